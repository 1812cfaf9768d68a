"""The files that deploy the server, through the tools that will read them."""

import os
import re
import subprocess

import pytest
import yaml

from harness import forges
from harness.tools import PROJECT_ROOT, find_tool, server_binary
from harness.web import request

pytestmark = pytest.mark.one_backend

ALLOWED = "allowedRepositories={octo-org/*,123456789}"
CLUSTER = "replicas=3,database.driver=postgres,storage.driver=s3,storage.bucket=cache"
PASSWORDS = {"POSTGRES_PASSWORD": "one", "VALKEY_PASSWORD": "two", "S3_PASSWORD": "three"}


@pytest.fixture
def tool(tmp_path):
    """Returns what the tool printed: its output, or its errors if it is to fail."""

    def run(name, *arguments, fails=False, **variables) -> str:
        result = subprocess.run(
            [find_tool(name), *arguments],
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), **variables},
            cwd=PROJECT_ROOT,
            capture_output=True,
            text=True,
            check=False,
        )
        assert bool(result.returncode) == fails, result.stdout + result.stderr
        return result.stderr if fails else result.stdout

    return run


@pytest.fixture(scope="module")
def setting_names():
    usage = subprocess.check_output([server_binary(), "--help"], text=True)
    return set(re.findall(r"\b[A-Z][A-Z0-9_]{3,}\b", usage))


@pytest.fixture
def render_chart(tool):
    def render(*options) -> dict:
        text = tool("helm", "template", "actions-cached", "conf/helm", "--set", ALLOWED, *options)
        return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(text)}

    return render


def pod_of(manifests):
    return manifests["StatefulSet"]["spec"]["template"]["spec"]


def settings_of(manifests):
    return {item["name"]: item["value"] for item in pod_of(manifests)["containers"][0]["env"]}


def test_the_chart_lints_and_has_the_binarys_version(tool):
    tool("helm", "lint", "--strict", "conf/helm", "--set", ALLOWED)
    chart = yaml.safe_load((PROJECT_ROOT / "conf/helm/Chart.yaml").read_text())
    assert chart["appVersion"] in subprocess.check_output([server_binary(), "--version"], text=True)


def test_the_default_charts_settings_and_probes_suit_the_server(render_chart, start_server):
    manifests = render_chart("--set", "shutdown.delaySeconds=0")
    settings = settings_of(manifests)
    assert settings["ALLOWED_REPOSITORIES"] == "octo-org/*,123456789"
    assert int(settings.pop("PORT")) == manifests["Service"]["spec"]["ports"][0]["port"]
    assert "PodDisruptionBudget" not in manifests
    assert settings.pop("RULES_FILE") == "/rules/rules.yaml"

    server = start_server(**settings)
    client = server.client(repository="octo-org/project")
    client.save("key", b"payload")
    assert client.restore("key") == b"payload"
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        path = pod_of(manifests)["containers"][0][probe]["httpGet"]["path"]
        request("GET", server.url + path).expect(200)


def test_the_manuals_rules_reach_the_server_and_change_no_pod(render_chart, start_server, tmp_path):
    example = (PROJECT_ROOT / "docs/rules.md").read_text().split("```yaml")[1].split("```")[0]
    values, file = tmp_path / "values.yaml", tmp_path / "rules.yaml"
    values.write_text(yaml.safe_dump({"rules": yaml.safe_load(example)}))
    manifests = render_chart("--values", values)
    assert manifests["StatefulSet"] == render_chart()["StatefulSet"]
    file.write_text(manifests["ConfigMap"]["data"]["rules.yaml"])
    start_server(RULES_FILE=file).wait_for_log("rules loaded", "repositories=2", "retention=2")


def test_a_cluster_on_a_bucket_renders_whole(render_chart, setting_names, tmp_path):
    values = tmp_path / "values.yaml"
    values.write_text(
        "volume: {size: 100Gi}\napiBaseUrl: https://cache.test\ntls: {existingSecret: tls}\n"
        "existingSecrets: [database]\nsettings: {CACHE_MAX_SIZE_BYTES: 107374182400}\n"
    )
    manifests = render_chart("--set", CLUSTER, "--values", values)

    settings, pod = settings_of(manifests), pod_of(manifests)
    assert set(settings) <= setting_names
    assert settings["LOCAL_CACHE_MAX_SIZE_BYTES"] == str(70 * 2**30)
    assert settings["CACHE_MAX_SIZE_BYTES"] == "107374182400"
    assert settings["API_BASE_URL"] == "https://cache.test"
    assert pod["containers"][0]["envFrom"] == [{"secretRef": {"name": "database"}}]
    assert pod["containers"][0]["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"
    stopping = int(settings["SHUTDOWN_DELAY_SECONDS"]) + int(settings["SHUTDOWN_TIMEOUT_SECONDS"])
    assert pod["terminationGracePeriodSeconds"] > stopping
    assert manifests["PodDisruptionBudget"]["spec"]["maxUnavailable"] == 1


def test_the_chart_names_a_container_and_asks_for_its_identity(render_chart, setting_names):
    manifests = render_chart(
        *("--set", "storage.driver=azblob,storage.bucket=cache,settings.STORAGE_AZBLOB_ACCOUNT=ci"),
        *("--set-json", 'serviceAccount.annotations={"azure.workload.identity/client-id":"id"}'),
    )
    assert set(settings_of(manifests)) <= setting_names
    assert settings_of(manifests)["STORAGE_AZBLOB_CONTAINER"] == "cache"
    labels = manifests["StatefulSet"]["spec"]["template"]["metadata"]["labels"]
    assert labels["azure.workload.identity/use"] == "true"


def test_the_chart_serves_a_forge_alone(render_chart, start_server):
    manifests = render_chart("--set", "allowedRepositories=none,existingSecrets={runners}")
    assert pod_of(manifests)["containers"][0]["envFrom"] == [{"secretRef": {"name": "runners"}}]
    allowed = settings_of(manifests)["ALLOWED_REPOSITORIES"]
    server = start_server(ALLOWED_REPOSITORIES=allowed, RUNNER_CACHE_SECRET=forges.SECRET)
    forges.GiteaRunner(server.url).job("team/app").save("deps", b"payload")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("replicas=1", "set allowedRepositories"),
        (f"{ALLOWED},replicas=2", "SQLite serves one replica"),
        (f"{ALLOWED},{CLUSTER},settings.DB_DRIVER=sqlite", "settings.DB_DRIVER"),
        (f"{ALLOWED},replicas=2,database.driver=postgres", "share one store"),
        (f"{ALLOWED},storage.bucket=cache", "go together"),
        (f"{ALLOWED},replicaCount=2", "replicaCount"),
    ],
)
def test_the_chart_refuses_what_cannot_work(tool, values, cause):
    assert cause in tool("helm", "template", "conf/helm", "--set", values, fails=True)


@pytest.mark.parametrize(
    ("name", "required"), [("compose.yaml", {}), ("compose.cluster.yaml", PASSWORDS)]
)
def test_a_compose_file_is_valid_and_has_no_default_secrets(tool, setting_names, name, required):
    command = ("docker-compose", "--env-file", os.devnull, "--file", f"docker/{name}", "config")
    required = required | {"ALLOWED_REPOSITORIES": "octo-org/*"}

    for service in yaml.safe_load(tool(*command, **required))["services"].values():
        assert service["healthcheck"]["test"]
        assert service["volumes"]
        if "build" in service:
            assert set(service["environment"]) <= setting_names
    for missing in required:
        assert missing in tool(*command, fails=True, **required | {missing: ""})


@pytest.mark.parametrize("values", ["values.yaml", "values-dind.yaml"])
def test_the_arc_values_mount_the_files_where_the_settings_look_for_them(tool, values):
    manifests = yaml.safe_load_all(tool("kustomize", "build", "conf/runner"))
    maps = {manifest["metadata"]["name"]: manifest["data"] for manifest in manifests}
    pod = yaml.safe_load((PROJECT_ROOT / "conf/arc" / values).read_text())["template"]["spec"]
    settings = maps[pod["containers"][0]["envFrom"][0]["configMapRef"]["name"]]
    files = maps[pod["volumes"][0]["configMap"]["name"]]
    mount = pod["containers"][0]["volumeMounts"][0]["mountPath"]

    assert files["job-started.sh"] == (PROJECT_ROOT / "conf/runner/job-started.sh").read_text()
    assert "NODE_OPTIONS" not in settings
    assert settings["ACTIONS_RUNNER_HOOK_JOB_STARTED"] == f"{mount}/job-started.sh"


def test_the_workflows_pass_actionlint(tool):
    assert tool("actionlint", *PROJECT_ROOT.glob("*/workflows/*.yaml")) == ""


def test_the_unit_is_valid_and_hardened(tool, tmp_path):
    # `verify` wants the program to exist.
    text = (PROJECT_ROOT / "conf/package/actions-cached.service").read_text()
    unit = tmp_path / "actions-cached.service"
    unit.write_text(text.replace("ExecStart=actions-cached", f"ExecStart={server_binary()}"))

    tool("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit)
    tool("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_man_page_and_the_settings_file_list_every_setting(tool):
    usage = subprocess.check_output([server_binary(), "--help"], text=True)
    manual = server_binary().with_name("actions-cached.1")
    settings = server_binary().with_name("settings.env").read_text()

    assert tool("mandoc", "-T", "lint", "-W", "warning", manual) == ""
    names = re.findall(r"^#([A-Z0-9_]+)=", settings, re.M)
    assert {"PORT", "ALLOWED_REPOSITORIES", "DB_POSTGRES_URL"} <= set(names)
    assert all(name in usage and name in manual.read_text() for name in names)
    assert all(line.startswith("#") for line in settings.splitlines() if line)
