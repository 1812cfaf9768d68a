"""The dashboard in headless Chromium, worked by keyboard alone."""

import gzip

import pytest

from harness.browser import ENTER, ESCAPE, LEFT, TAB, Browser
from harness.management import Management
from harness.server import Server
from harness.tokens import READ_WRITE, numeric_id
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

HTML = "<img src=x onerror=\"document.title='broken'\">&amp;</td>"


@pytest.fixture(scope="module")
def browser():
    with Browser() as service:
        yield service


@pytest.fixture
def site(issuer, browser):
    with Server(issuer, ALLOWED_REPOSITORIES="octo-org/*, ocot-org/*") as server:
        browser.take_errors()
        yield server
        browser.evaluate("sessionStorage.clear()")
        browser.open("about:blank")


def sign_in(browser, server, key=None):
    browser.open(server.url)
    browser.wait_for("#sign-in")
    browser.press((key or Management(server).key) + ENTER)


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
    assert Management(site).get("/cache-entries")["total"] == 16
    assert browser.take_errors() == []
