"""The dashboard in headless Chromium, worked by keyboard alone."""

import gzip
import time

import pytest

from harness import blob, forges
from harness.browser import ENTER, ESCAPE, LEFT, TAB, Browser
from harness.build_tools import ToolClient
from harness.clock import let_time_pass
from harness.management import DESCRIPTION, Management
from harness.payloads import NOT_SMALL
from harness.server import Server
from harness.tokens import READ_WRITE, numeric_id
from harness.volume import heed_permissions, set_store_writable
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

HTML = "<img src=x onerror=\"document.title='broken'\">&amp;</td>"


@pytest.fixture(scope="module")
def browser():
    with Browser() as service:
        yield service


@pytest.fixture
def site(issuer, browser):
    server = Server(issuer, ALLOWED_REPOSITORIES="octo-org/*, ocot-org/*")
    heed_permissions(server)
    with server:
        browser.take_errors()
        yield server
        browser.evaluate("sessionStorage.clear()")
        browser.open("about:blank")
        browser.resize(0, 0)


def sign_in(browser, server, key=None):
    browser.open(server.url)
    browser.wait_for("#sign-in")
    browser.press((key or Management(server).key) + ENTER)


def refresh(browser):
    """Does what the page does every 10 seconds, and on coming back into view."""
    browser.evaluate("dispatchEvent(new Event('visibilitychange'))")


def type_into(browser, selector, text):
    browser.focus(selector)
    browser.press(text)


def test_a_wrong_key_shows_nothing_and_an_empty_server_shows_how_to_connect(browser, site):
    sign_in(browser, site, "wrong-kéy")
    browser.wait_for("#failure", "That is not the management key.")
    assert browser.texts("main") == []

    site.client(repository="stranger/app").send_lookup("deps")
    sign_in(browser, site)
    browser.wait_for("#welcome", f"curl -fsS {site.url}/connect.sh | sh -s ")
    browser.wait_for("#loopback", "HOST=0.0.0.0")
    browser.wait_for("#notices", f"add {numeric_id('stranger/app')} to ALLOWED_REPOSITORIES")
    browser.wait_for("#notices", "ocot-org/* cannot be resolved: GitHub shows no such owner")


def test_the_repositories_budget_is_not_stated_against_the_rules(browser, site, tmp_path):
    site.client(repository="octo-org/app").save("deps", b"payload")
    rules = tmp_path / "rules.yaml"
    rules.write_text("repositories: {match: octo-org/app, budget: 5GiB}")
    site.settings |= {"CACHE_REPOSITORY_MAX_SIZE_BYTES": "1GiB", "RULES_FILE": rules}
    site.restart()
    sign_in(browser, site)
    browser.wait_for("#volume", "a repository, unless a rule gives it another budget")


def test_a_runner_that_saves_gzip_archives_gets_a_notice(browser, site):
    client = site.client(repository="octo-org/app")
    client.headers |= {"User-Agent": "@actions/cache-4.0.3", "X-Forwarded-For": HTML}
    client.save("deps", gzip.compress(b"an archive"))
    sign_in(browser, site)
    browser.wait_for("#notices", f"on {HTML}. Install zstd")


def test_html_in_keys_and_names_stays_text_in_light_and_dark(browser, site):
    client = site.client(
        repository=f"octo-org/{HTML}", scopes={HTML: READ_WRITE}, run_id=HTML, id_token=True
    )
    client.headers["User-Agent"] = HTML
    client.save(HTML, bytes(2048), version=HTML)
    client.restore(HTML, version=HTML)
    client.lookup(HTML)
    sign_in(browser, site)

    browser.wait_for("#repositories", HTML)
    browser.wait_for("#hit-rate", "50%")
    browser.wait_for("#traffic", "2 KiB down")
    assert "Other version" in browser.wait_for("#misses", HTML)
    for opener, title in {"#misses button": "would miss now", "#entries button": "Entry 1"}.items():
        browser.focus(opener)
        browser.press(ENTER)
        assert browser.wait_for("dialog", title).count(HTML) >= 5
        assert browser.evaluate("[document.images.length, document.title]") == [0, "actions-cached"]
        browser.press(ESCAPE)

    browser.focus("#lookups svg")
    browser.press(LEFT)
    browser.wait_for("#lookups", "Lookups from ")
    backgrounds = set()
    for scheme in ("dark", "light"):
        browser.prefer_scheme(scheme)
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    loaded = browser.evaluate("performance.getEntriesByType('resource').map(item => item.name)")
    assert {url.startswith(f"{site.url}/") for url in loaded} == {True}
    assert browser.take_errors() == []


def test_entries_are_searched_and_deleted_only_after_a_question(browser, site):
    client = site.client()
    for key in [*(f"node-{number}" for number in range(16)), "rust-1", "rust-2", "rust-3"]:
        client.save(key, b"x")
    sign_in(browser, site)
    browser.wait_for("#entry-count", "1 to 15 of 19 entries")
    browser.focus("#next")
    browser.press(ENTER)
    browser.wait_for("#entry-count", "16 to 19 of 19 entries")

    browser.focus("#search input")
    browser.press("rust")
    browser.wait_for("#entry-count", "1 to 3 of 3 entries")
    browser.focus("#entries button")
    browser.press(TAB + ENTER)
    browser.wait_for("dialog", "rust-3")
    browser.press(ENTER)  # Cancel has the focus.
    wait_until(lambda: not browser.texts("dialog"), "the dialog to close")
    assert client.lookup("rust-3")

    browser.press(ENTER)
    browser.wait_for("dialog", "rust-3")
    browser.press(TAB + ENTER)
    browser.wait_for("#entry-count", "1 to 2 of 2 entries")
    browser.press(TAB + ENTER)
    browser.wait_for("dialog", "Delete 2 entries (2 B)?")
    browser.press(TAB + ENTER)
    browser.wait_for("#entry-count", "No entry matches.")
    browser.wait_for("#deleting", "Deleted 2 entries (2 B).")
    assert Management(site).get("/cache-entries")["total"] == 16
    assert browser.take_errors() == []


def test_one_run_s_misses_are_found_behind_many_others(browser, site):
    api = Management(site)
    for number in range(6):
        site.client(run_id="111", id_token=True).lookup(f"wanted-{number}")
    for number in range(60):
        site.client(repository="octo-org/busy", run_id="222", id_token=True).lookup(
            f"noise-{number}"
        )
        api.get(
            "/lookups", limit=1
        )  # This writes the journal, so that no miss is left out of the sample.
    sign_in(browser, site)
    browser.wait_for("#misses li", "run 222")
    browser.wait_for(".pair", "only a sample is recorded")
    for shown in ("21 to 40", "41 to 60", "61 to 66"):
        browser.activate("#older")
        browser.wait_for("#miss-count", shown)
    assert browser.evaluate("document.getElementById('older').disabled")

    for field, text in {"missRun": "111 ", "missRepoId": "octo-org/app"}.items():
        browser.open(site.url)
        browser.wait_for("#repositories", "octo-org/app")
        type_into(browser, f"[name={field}]", text)
        browser.wait_for("#miss-count", "1 to 6.")
        assert browser.texts("#misses button") == [
            f"wanted-{number}" for number in range(5, -1, -1)
        ]


def test_build_tools_are_told_apart(browser, site):
    client = site.client()
    client.save("archive", b"x")
    client.lookup("wanted")
    bazel = ToolClient(site.url, "bazel", client.token)
    bazel.put("ac/unusable", b"\xff").expect(200)
    assert bazel.read("ac/unusable") is None
    sign_in(browser, site)
    assert browser.wait_for("#tools", "bazel").split()[:6] == ["bazel", "0%", "0", "1", "1", "0"]
    browser.wait_for("#entry-count", "of 2 entries")
    assert "unusable" not in browser.wait_for("#misses", "wanted")

    type_into(browser, "[name=missTool]", "bazel")
    assert "wanted" not in browser.wait_for("#misses", "Outputs gone")
    type_into(browser, "[name=tool]", "bazel")
    browser.wait_for("#entry-count", "of 1 entry")
    assert browser.texts("#entries td")[:2] == ["ac/unusable", "bazel"]
    assert browser.take_errors() == []


def test_a_search_by_ref_and_run_and_the_period_survive_a_reload(browser, site):
    for ref, run in [
        ("7/merge", "111"),
        ("7/head", "111"),
        ("7/merge", "222"),
        ("70/merge", "111"),
    ]:
        site.client(scopes={f"refs/pull/{ref}": READ_WRITE}, run_id=run, id_token=True).save(
            run, b"x"
        )
    sign_in(browser, site)
    browser.wait_for("#entry-count", "of 4 entries")
    browser.wait_for("#repositories", "octo-org/app")
    type_into(browser, "#period", "Last d")
    type_into(browser, "[name=repoId]", "octo")
    type_into(browser, "[name=ref]", "pull/7/*")
    browser.wait_for("#entry-count", "of 3 entries")
    type_into(browser, "[name=run]", "111 ")
    browser.wait_for("#entry-count", "of 2 entries")

    address = browser.evaluate("location.href")
    browser.open("about:blank")
    browser.open(address)
    browser.wait_for("#entry-count", "of 2 entries")
    chosen = browser.evaluate(
        "['period', 'repoId'].map(name => document.getElementsByName(name)[0].value)"
    )
    assert chosen == ["day", numeric_id("octo-org/app")]
    browser.activate("#delete-matching")
    assert "refs/pull/7/*" in browser.wait_for("dialog", "Delete 2 entries")


@pytest.mark.parametrize("panel", ["#entries", "#misses", "#lookups"])
def test_a_panel_that_has_the_focus_goes_on_updating_and_keeps_it(browser, site, panel):
    client = site.client()
    client.lookup("first")
    client.save("first", b"x")
    sign_in(browser, site)
    browser.wait_for(f"{panel} :is(button, strong)")
    browser.activate(f"{panel} :is(button, svg)")
    identity = browser.evaluate(
        "document.querySelector(arguments[0]).dataset.identity", f"{panel} [data-identity]"
    )
    if panel != "#lookups":
        browser.wait_for("dialog")

    for number, key in enumerate(["second", "third"], 2):
        client.lookup(key)
        client.save(key, b"x")
        refresh(browser)
        browser.wait_for(panel, f"{number} missed" if panel == "#lookups" else key)
        browser.press(ESCAPE)
        wait_until(
            lambda: browser.evaluate("document.activeElement.dataset.identity") == identity,
            "the focus",
        )


def test_a_miss_that_a_repository_s_budget_caused_gets_advice_about_that_budget(browser, site):
    site.settings["CACHE_REPOSITORY_MAX_SIZE_BYTES"] = 1500
    site.restart()
    client = site.client()
    for key in ("old", "new"):
        client.save(key, bytes(1000))
    Management(site).post("/cleanup")
    assert not client.lookup("old")
    sign_in(browser, site)
    browser.wait_for("#misses", "its repository's budget")
    browser.activate("#misses button")
    assert "CACHE_MAX_SIZE" not in browser.wait_for("dialog", "CACHE_REPOSITORY_MAX_SIZE_BYTES")
    browser.wait_for("dialog code", "actions-cached list")
    assert "CACHE_REPOSITORY_MAX_SIZE_BYTES" in site.run("explain", "old").stdout


def test_each_miss_shows_its_true_reason_and_every_reason_has_a_label(browser, site):
    client, elsewhere = site.client(), site.client(scopes={"refs/heads/other": READ_WRITE})
    elsewhere.reserve("uploading")
    elsewhere.save("deleted", b"x")
    Management(site).delete("/cache-entries", key="deleted")
    client.save("near", b"x", version="other")
    long_keys = [str(digit) * 500 for digit in range(9)]
    for keys in (["uploading"], ["deleted"], [*long_keys, "near"], ["late"]):
        client.lookup(*keys)
    time.sleep(0.05)
    site.client().reserve("late")

    sign_in(browser, site)
    reasons = {
        "uploading\n": "is being saved on refs/heads/other",
        "deleted\n": "There, it was deleted",
        long_keys[0]: '"near" is saved under version other',
        "late\n": "Never saved",
    }
    for key, reason in reasons.items():
        assert reason in browser.wait_for("#misses li", key)
    offered = browser.evaluate("[...document.getElementById('reason').options].map(o => o.value)")
    assert {*offered, "hit"} == {*DESCRIPTION["components"]["schemas"]["Outcome"]["enum"], "miss"}


def test_a_rotated_key_signs_the_page_out(browser, site):
    sign_in(browser, site)
    browser.wait_for("#welcome")
    assert site.run("rotate", "management-key").returncode == 0
    refresh(browser)
    browser.wait_for("#sign-in")
    assert browser.texts("main") == []
    browser.press(Management(site).key + ENTER)
    browser.wait_for("#welcome")


def test_a_store_that_cannot_be_written_gets_one_notice(browser, site):
    set_store_writable(site, False)
    blob.put_blob(site.client().reserve("deps").url, bytes(NOT_SMALL)).expect(503)
    site.client().lookup("deps")
    sign_in(browser, site)
    assert browser.wait_for("#notices", "cannot be written").count("cannot be written") == 1
    browser.wait_for("#dependencies", "Store down")
    browser.wait_for("#misses", "Store failed")
    assert site.run("status").returncode == 3
    set_store_writable(site, True)


def test_a_frozen_or_stopped_server_has_no_green_light_and_deletes_nothing(browser, site):
    site.client().save("deps", b"x")
    sign_in(browser, site)
    browser.wait_for("#entries", "deps")
    site.freeze()
    browser.wait_for("#failure", "The server does not answer.")
    assert browser.texts("#dependencies") == ["Server does not answer"]
    site.thaw()
    browser.wait_for("#dependencies", "Store up")

    site.stop()
    browser.activate("#entries .danger")
    browser.wait_for("dialog", "Delete this entry?")
    browser.press(TAB + ENTER)
    browser.wait_for("#deleting", "Not deleted: The server does not answer.")
    browser.wait_for("#dependencies", "Server does not answer")


def test_refusals_share_one_notice_and_go_once_admitted(browser, site):
    for number in range(13):
        site.client(repository=f"stranger/{number}").send_lookup("deps")
    sign_in(browser, site)
    assert browser.wait_for("#refusals") == "13 repositories were refused"

    site.settings["ALLOWED_REPOSITORIES"] = ",".join(
        numeric_id(f"stranger/{number}") for number in range(12)
    )
    site.restart()
    refresh(browser)
    notices = browser.wait_for("#notices", f"add {numeric_id('stranger/12')} to")
    assert notices.count("refused") == 1


def test_a_laptop_shows_each_repository_whole_and_on_one_line(browser, site):
    for name in ("octo-org/app", "octo-org/payments-gateway-service"):
        client = site.client(repository=name, id_token=True)
        client.save("deps", bytes(900_000))
        client.restore("deps")
        client.lookup("other")
    browser.resize(1360, 800)
    sign_in(browser, site)
    browser.wait_for("#repositories", "payments")
    rows = "[...document.querySelectorAll('#repositories tr')]"
    first, second = browser.evaluate(f"{rows}.map(row => row.clientHeight)")
    assert first == pytest.approx(second, abs=2)
    box = "document.querySelector('#repositories').closest('.scroller')"
    assert browser.evaluate(f"{box}.scrollWidth <= {box}.clientWidth")


def test_a_small_screen_shows_the_reason_first_and_names_whole(browser, site):
    names = [f"octo-org/{'a-very-long-name-' * 4}{end}" for end in ("one", "two")]
    client = site.client(repository=names[0], id_token=True)
    for number in range(8):
        client.save("deps", b"x", version=str(number))
    client.lookup("deps")
    site.client(repository=names[1], id_token=True).save("deps", b"x")
    site.client(token=Management(site).post("/tokens", {"repository": names[1]})["token"]).save(
        "deps", b"x"
    )
    browser.resize(375, 560)
    sign_in(browser, site)

    browser.wait_for("#repositories", "own token")
    assert sorted(browser.texts("#repositories .name")) == [*names, f"{names[1]} (own token)"]
    assert site.run("status").stdout.count(f"{names[1]} (own token)") == 1
    browser.wait_for("#entries", "own token")
    boxes = "[...document.querySelectorAll('.name, html')]"
    assert browser.evaluate(f"{boxes}.every(box => box.scrollWidth <= box.clientWidth)")

    browser.wait_for("#misses button")
    browser.activate("#misses button")
    browser.wait_for("dialog", "Other version")
    is_in_view = """(node => {
        const { left, top } = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(left + 20, top + 8));
    })(document.querySelector(arguments[0]))"""
    assert browser.evaluate(is_in_view, "dialog p")
    assert not browser.evaluate(is_in_view, "dialog tr:last-child")


def test_the_last_day_is_that_of_status_and_one_miss_shows_in_the_hit_rate(browser, issuer):
    with Server(issuer) as server:
        for seconds_ago, keys in {24 * 3600 - 120: ["deps"] * 299, 0: ["deps", "other"]}.items():
            let_time_pass(server, 24 * 3600 - seconds_ago)
            client = server.client(exp=int(time.time()) + 2 * 24 * 3600)
            if seconds_ago:
                client.save("deps", b"x")
            for key in keys:
                client.lookup(key)
        day = Management(server).get("/status")["lastDay"]
        assert (day["hits"], day["misses"]) == (300, 1)
        browser.open(f"{server.url}/#period=day")
        browser.wait_for("#sign-in")
        browser.press(Management(server).key + ENTER)
        browser.wait_for("#lookups", "300 hit")
        browser.wait_for("#hit-rate", "99.7%")
        browser.wait_for("#repositories", "99.7%")


def test_a_forges_entries_are_named_and_found_by_their_shared_ref(browser, site):
    site.settings["RUNNER_CACHE_SECRET"] = forges.SECRET
    site.restart()
    forges.GiteaRunner(site.url).job("team/app").save("of-gitea", b"payload")
    site.client(repository="octo-org/app").save("of-github", b"payload")
    sign_in(browser, site)
    browser.wait_for("#repositories", "gitea:team/app")
    browser.wait_for("#entries", "of-github")

    type_into(browser, "#search [name=ref]", "shared" + ENTER)
    wait_until(lambda: "of-github" not in browser.texts("#entries")[0], "the search")
    browser.wait_for("#entries", "of-gitea")
