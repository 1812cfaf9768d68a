"""RULES_FILE on a running server."""

import json
import signal
from base64 import b64encode

import pytest

from harness.management import Management
from harness.tokens import READ_WRITE, numeric_id
from harness.waiting import wait_until

KIB = 1024


class Rules:
    """A server and its file."""

    def __init__(self, start_server, file, text, **settings):
        self.file = file
        file.write_text(text)
        self.server = start_server(RULES_FILE=file, **settings)
        self.server.wait_for_log("rules loaded")
        self.api = Management(self.server)

    def readings(self) -> int:
        log = self.server.log()
        return log.count("rules loaded") + log.count("keeping the old rules")

    def change(self, text: str):
        before = self.readings()
        self.file.write_text(text)
        self.server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.readings() > before, "the file to be read")

    def admits(self, repository: str) -> bool:
        return self.server.client("v1", repository=repository).send_listing("a").status == 200

    def keys(self, **filters) -> set[str]:
        self.api.post("/cleanup")
        return {item["key"] for item in self.api.items("/cache-entries", **filters)}


@pytest.fixture
def start_rules(start_server, tmp_path):
    return lambda text, **settings: Rules(start_server, tmp_path / "rules.yaml", text, **settings)


@pytest.mark.one_backend
def test_a_mistake_keeps_the_old_rules_and_is_shown_with_its_line(start_rules):
    rules = start_rules("allow: [partner/*]\n", ALLOWED_REPOSITORIES=numeric_id("own/app"))
    rules.server.client(repository="partner/app", id_token=True).save("key", b"payload")
    assert not rules.admits("other/app")

    for text, cause in [("allow: []\nretention:\n  - rev: a\n", "line 3"), ("", "is empty")]:
        rules.change(text)
        assert rules.admits("partner/app")
        rules.server.wait_for_log("keeping the old rules", cause)
        assert cause in rules.api.get("/status")["rules"]["problem"]
        assert cause in rules.server.run("status").stdout

    rules.change("{}")
    assert rules.api.get("/status")["rules"]["problem"] is None
    assert not rules.admits("partner/app")
    assert rules.admits("own/app")


@pytest.mark.one_backend
def test_a_mistake_stops_a_start(server, tmp_path):
    server.stop()
    file = tmp_path / "rules.yaml"
    assert "RULES_FILE: cannot open" in server.run(RULES_FILE=file).stderr
    file.write_text("\nallow: [*]\n")
    assert "line 2: a value that starts with * needs quotes" in server.run(RULES_FILE=file).stderr


@pytest.mark.slow
@pytest.mark.one_backend
def test_a_config_map_is_followed_with_no_signal(start_server, tmp_path):
    def publish(name: str, text: str):
        (tmp_path / name).mkdir()
        (tmp_path / name / "rules.yaml").write_text(text)
        (tmp_path / "..new").symlink_to(name)
        (tmp_path / "..new").rename(tmp_path / "..data")

    publish("..1", "{}")
    (tmp_path / "rules.yaml").symlink_to("..data/rules.yaml")
    server = start_server(RULES_FILE=tmp_path / "rules.yaml", ALLOWED_REPOSITORIES="none")
    client = server.client("v1")
    client.send_listing("a").expect(403)
    publish("..2", f"allow: [{numeric_id('octo-org/app')}]")
    wait_until(lambda: client.send_listing("a").status == 200, "the new rules")


def test_each_repository_is_held_to_its_narrowest_budget(start_rules):
    rules = start_rules("{}")
    names = ["octo-org/big", "octo-org/small", "other/app"]
    for name in names:
        for number in range(5):
            rules.server.client(repository=name).save(f"key-{number}", bytes(20 * KIB))

    rules.change(f"""
        repositories:
          - {{match: "*", budget: 30KiB}}
          - {{match: repository_owner_id={numeric_id("octo-org")}, budget: 50KiB}}
          - {{match: {numeric_id("octo-org/big")}, budget: none}}
        """)
    assert [len(rules.keys(repoId=numeric_id(name))) for name in names] == [5, 2, 1]


def test_a_first_save_meets_its_owners_budget(start_rules):
    owner = f"repository_owner_id={numeric_id('octo-org')}"
    rules = start_rules(
        f"repositories: [{{match: {owner}, budget: 50KiB}}]", CACHE_REPOSITORY_MAX_SIZE_BYTES="9KiB"
    )
    client = rules.server.client("v1", repository="octo-org/new")
    client.save("fits", bytes(20 * KIB))
    reply = client.send_chunk(client.reserve("too-large"), 0, bytes(60 * KIB))
    assert "budget" in client.refusal(reply, 400)


def test_a_check_foretells_what_the_rules_do_and_explain_names_them(start_rules, tmp_path):
    rules = start_rules(f"allow: [{numeric_id('old/app')}]", ALLOWED_REPOSITORIES="octo-org/*")
    client = rules.server.client(id_token=True)
    for key in ("ccache-1", "ccache-2", "ccache-3", "npm"):
        client.save(key, bytes(KIB))
    pull = rules.server.client(scopes={"refs/pull/1/merge": READ_WRITE})
    pull.save("ccache-4", bytes(KIB))
    assert rules.admits("old/app")
    assert not rules.admits("partner/app")

    text = f"""allow: [{numeric_id("partner/app")}]
repositories: [{{match: octo-org/*, budget: 4608B}}]
retention:
  - {{match: Octo-Org/*, prefix: ccache-, keep-newest: 2}}
  - {{ref: refs/pull/*, unused-for: 3d}}
"""
    (tmp_path / "new.yaml").write_text(text)
    said = rules.server.run("rules", "check", tmp_path / "new.yaml").stdout
    assert f"Admit     {numeric_id('partner/app')}" in said
    assert f"Refuse    {numeric_id('old/app')}" in said
    assert "Evict     from octo-org/app" in said
    preview = rules.api.post("/rules/check", {"file": b64encode(text.encode()).decode()})
    assert preview["retention"] == [
        {"line": 4, "entries": 1, "sizeBytes": KIB},
        {"line": 5, "entries": 0, "sizeBytes": 0},
    ]
    assert len(rules.keys()) == 5

    rules.change(text.replace("4608B", "1MiB"))
    assert rules.keys() == {"ccache-2", "ccache-3", "ccache-4", "npm"}
    assert client.restore("ccache-1") is None
    explanation = json.loads(rules.server.run("explain", "ccache-1", "--json").stdout)
    assert explanation["outcome"] == "retention"
    assert "keep-newest" in explanation["summary"]


@pytest.mark.one_backend
def test_a_check_finds_mistakes_with_no_server(server, tmp_path):
    server.stop()
    file = tmp_path / "rules.yaml"
    file.write_text("retention:\n- ref: dev/*\n  prefix: a-\n  keep-newest: 1\n- unused-for: 3d\n")
    result = server.run("rules", "check", file)
    assert result.returncode == 0
    assert "line 2 covers keys a-* on refs refs/heads/dev/* in repositories *" in result.stdout
    assert "line 5 covers keys * on refs * in repositories *" in result.stdout

    for text, cause in [
        ("retention:\n  - unused-for: 3\n", "line 2: unused-for: '3' needs a unit"),
        ("repositories: [{match: a/b, budget: 0}]", "For no budget, write none"),
    ]:
        file.write_text(text)
        result = server.run("rules", "check", file)
        assert (result.returncode, cause in result.stderr) == (2, True)
