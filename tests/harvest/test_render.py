"""A site that builds its pages by script, in a real browser."""

import json

import pytest

import cutline
from cutline.core.errors import CutlineError
from tests.harvest.pages import figure
from tests.harvest.test_crawl import SECRET, texts
from tests.helpers import photo, reasons
from tests.server import Reply, redirect

SHELL = (
    '<html><body><nav>Home</nav><div id="app"></div><script src="/app.js"></script></body></html>'
)
APP = """
fetch("/api" + location.pathname).then(reply => reply.json()).then(html => {
  document.getElementById("app").innerHTML = html;
});
"""


def script(text):
    return Reply(text.encode(), headers={"Content-Type": "text/javascript"})


@pytest.fixture
def app(site):
    first = figure("/1.jpg", "A frigate at Tromsø.") + '<a href="/next">more</a>'
    site.routes |= {"/": SHELL, "/next": SHELL, "/app.js": script(APP)}
    site.routes |= {"/api/": json.dumps(first), "/1.jpg": photo(1), "/2.jpg": photo(2)}
    site.routes["/api/next"] = json.dumps(figure("/2.jpg", "A tank in a field."))
    return site


def test_a_crawl_says_when_pages_are_empty_without_scripts(app, tmp_path, caplog):
    with pytest.raises(CutlineError, match="empty without scripts"):
        cutline.scrape(app.url, tmp_path / "c")
    assert "--render" in caplog.text and not app.hits("/app.js")


def test_pictures_and_links_that_scripts_add_are_found(app, chromium, tmp_path):
    cutline.scrape(app.url, tmp_path / "c", render=True)
    assert texts(tmp_path / "c") == ["A frigate at Tromsø.", "A tank in a field."]
    assert [len(app.hits(path)) for path in ("/", "/app.js", "/1.jpg")] == [1, 1, 1]
    assert all("cutline" in each.headers["User-Agent"] for each in app.asked)


def test_scripts_keep_to_the_rules_of_the_crawl(app, other_site, chromium, tmp_path, monkeypatch):
    sites = (app, other_site)
    monkeypatch.setenv("CUTLINE_HEADERS", "\n".join(f"{s.url} X-Key: {SECRET}" for s in sites))
    tries = f"""
        fetch("/staff/list"); fetch("{other_site.url}/direct"); fetch("/away");
        new WebSocket("{other_site.url.replace("http", "ws")}/socket");
        window.open("{other_site.url}/popup");
    """
    app.routes["/app.js"] = script(tries + APP)
    app.routes["/robots.txt"] = b"User-agent: *\nDisallow: /staff/"
    app.routes["/away"] = redirect(f"{other_site.url}/led")
    cutline.scrape(app.url, tmp_path / "c", render=True, max_depth=0)
    assert app.hits("/api/")[0].headers["X-Key"] == SECRET and not app.hits("/staff/list")
    asked = [each for each in other_site.asked if each.path != "/robots.txt"]
    assert {each.path for each in asked} == {"/direct", "/led"}
    assert not any("X-Key" in each.headers for each in asked)


def test_a_script_that_never_ends_costs_only_its_page(app, chromium, tmp_path):
    app.routes["/next"] = "<html><body><script>for (;;) {}</script></body></html>"
    cutline.scrape(app.url, tmp_path / "c", render=True, timeout=10)
    assert texts(tmp_path / "c") == ["A frigate at Tromsø."]
    assert "unreadable page" in reasons(tmp_path / "c")
