"""/metrics, and the alert rules and Grafana dashboard that read it."""

import json
import re
import subprocess
import time

import pytest
import yaml

from harness.management import Management
from harness.server import Server
from harness.tokens import MAIN, READ, REPOSITORY, numeric_id
from harness.tools import PROJECT_ROOT, find_tool
from harness.waiting import wait_until
from harness.web import request

MONITORING = PROJECT_ROOT / "conf" / "monitoring"
ALERTS = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((MONITORING / "grafana.json").read_text())["panels"]
PANEL_QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]

# For each alert: a series, its values by the minute when all is well, and when it is not.
SYMPTOMS = {
    "CacheReplicaDown": ("up", "", "1x180", "0x180"),
    "CacheDependencyDown": ("cache_dependency_up", 'dependency="store"', "1x180", "0x180"),
    "CacheValkeyDown": ("cache_dependency_up", 'dependency="valkey"', "1x180", "0x180"),
    "CacheVolumeFull": ("cache_refusals_total", 'reason="no_space"', "7x180", "0+1x180"),
    "CacheJobFailing": ("cache_job_failing", 'name="reap"', "0x170 1x10", "1x180"),
    "CacheTooSmall": ("cache_eviction_age_seconds_bucket", 'le="21600"', "7x180", "0+1x180"),
    "CacheLosingBytes": ("cache_removals_total", 'reason="dangling"', "0x170 1x10", "0+1x180"),
    "CacheUploadsAbandoned": ("cache_abandoned_uploads_total", "", "0+1x180", "0+3x180"),
    "CacheRepositoryRefused": ("cache_unlisted_requests_total", "", "7x180", "0+1x180"),
}


def promtool(*arguments, text=None):
    command = [find_tool("promtool"), *arguments]
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def used_server(issuer):
    settings = {"ALLOWED_REPOSITORIES": "octo-org/*", "CACHE_MAX_SIZE_BYTES": 1000}
    with Server(issuer, **settings) as server:
        client = server.client()
        client.save("secret-old", bytes(600))
        client.save("secret-new", bytes(700))
        wait_until(lambda: server.metrics()["cache_eviction_age_seconds_count"], "an eviction")
        client.restore("secret-new")
        client.lookup("secret-old")
        client.lookup("secret-new", version="other")
        client.send_lookup("").expect(400)
        server.client(scopes={MAIN: READ}).send_reserve("a")
        server.client("v1", repository="stranger/app").send_reserve("a").expect(403)
        Management(server).get("/status")
        yield server


@pytest.fixture(scope="module")
def scrape(used_server):
    return request("GET", f"{used_server.url}/metrics").expect(200).text


def test_the_metrics_count_what_happened(used_server):
    expected = {
        'cache_requests_total{result="hit"}': 1,
        'cache_requests_total{result="miss"}': 2,
        'cache_misses_total{reason="evicted"}': 1,
        'cache_misses_total{reason="other_version"}': 1,
        'cache_misses_total{reason="unexamined"}': 0,
        'cache_refusals_total{reason="invalid"}': 1,
        'cache_refusals_total{reason="denied"}': 2,
        "cache_unlisted_requests_total": 1,
        "cache_uploads_total": 2,
        'cache_transferred_bytes_total{direction="upload"}': 1300,
        'cache_transferred_bytes_total{direction="download"}': 700,
        'cache_removals_total{reason="evicted"}': 1,
        'cache_eviction_age_seconds_bucket{le="600"}': 1,
        'cache_request_duration_seconds_bucket{route="status",le="+Inf"}': 1,
        "cache_storage_bytes": 700,
        "cache_storage_budget_bytes": 1000,
        "cache_entries": 1,
        'cache_dependency_up{dependency="database"}': 1,
        'cache_dependency_up{dependency="valkey"}': None,
    }

    def counted():
        metrics = used_server.metrics()
        return {series: metrics.get(series) for series in expected}

    # A request is counted just after its reply.
    wait_until(lambda: counted() == expected, f"{expected}, from {counted()}")
    metrics = used_server.metrics()
    started = metrics["process_start_time_seconds"]
    succeeded = metrics['cache_job_last_success_timestamp_seconds{name="evict"}']
    assert time.time() - 600 < started <= succeeded + 2 <= time.time() + 2
    assert 1e6 < metrics["process_resident_memory_bytes"] < metrics["process_virtual_memory_bytes"]


def test_the_scrape_passes_promtool_and_names_no_repository_or_key(scrape):
    promtool("check", "metrics", text=scrape)
    assert not re.search(f"secret|octo-org|stranger|{numeric_id(REPOSITORY)}", scrape)


def test_the_reference_the_alerts_and_the_panels_name_real_metrics(scrape):
    def names_in(text):
        return set(re.findall(r"\b(?:cache|process)_[a-z_]+", text))

    reference = (PROJECT_ROOT / "docs" / "metrics.md").read_text()
    assert names_in(reference) == set(re.findall(r"# TYPE (\w+)", scrape))
    assert names_in(" ".join([alert["expr"] for alert in ALERTS] + PANEL_QUERIES)) <= names_in(
        scrape
    )


def test_every_panel_s_query_parses(tmp_path):
    queries = [re.sub(r"\$__\w+", "5m", query) for query in PANEL_QUERIES]
    rules = [{"record": f"query{place}", "expr": query} for place, query in enumerate(queries)]
    path = tmp_path / "panels.yaml"
    path.write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", path)


@pytest.mark.slow
def test_each_alert_fires_on_its_symptom_alone(scrape, tmp_path):
    def case(name, labels, values, firing):
        series = {f'{name}{{job="actions-cached",{labels}}}': values}
        series['cache_uploads_total{job="actions-cached"}'] = "0+1x180"
        samples = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in firing]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": key, "values": value} for key, value in series.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "3h", "exp_samples": samples}],
        }

    cases = []
    for alert in (rule["alert"] for rule in ALERTS):
        name, labels, well, unwell = SYMPTOMS[alert]
        assert name == "up" or "valkey" in labels or f"{name}{labels and '{'}{labels}" in scrape
        cases += [case(name, labels, well, []), case(name, labels, unwell, [alert])]
    path = tmp_path / "cases.yaml"
    rules = MONITORING / "alerts.yaml"
    path.write_text(yaml.safe_dump({"rule_files": [str(rules)], "tests": cases}))
    promtool("check", "rules", rules)
    promtool("test", "rules", path)
