"""A site that builds its pages by script, in a real browser."""

import json
import os
import subprocess

import pytest

import cutline
from cutline.core.errors import CutlineError
from tests.harvest.pages import figure
from tests.harvest.test_crawl import SECRET, texts
from tests.helpers import environment, photo, reasons, rows, write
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


@pytest.fixture(autouse=True)
def _runs_anywhere(monkeypatch):
    """Root and many containers cannot start the sandbox, and these sites are the tests' own."""
    monkeypatch.setenv("CUTLINE_BROWSER_SANDBOX", "0")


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


def test_a_picture_does_not_fail_to_load_and_so_lose_its_place(site, chromium, tmp_path):
    fallback = """<img src="/1.jpg" onerror="this.src='/missing.jpg'">"""
    lazy = """<script>new IntersectionObserver((seen) => seen[0].isIntersecting &&
        (seen[0].target.src = "/2.jpg")).observe(document.getElementById("lazy"))</script>"""
    gap = '<div style="height: 9000px"></div>'
    site.routes["/"] = (
        f"<html><body><figure>{fallback}<figcaption>A frigate at Tromsø.</figcaption></figure>{gap}"
        f'<figure><img id="lazy"><figcaption>A tank in a field.</figcaption></figure>{gap}{lazy}'
    )
    site.routes |= {"/1.jpg": photo(1), "/2.jpg": photo(2), "/missing.jpg": photo(3)}
    cutline.scrape(site.url, tmp_path / "c", render=True)
    stored = {row["image_url"]: row["text"] for row in rows(tmp_path / "c/captions.parquet")}
    assert stored == {
        f"{site.url}/1.jpg": "A frigate at Tromsø.",
        f"{site.url}/2.jpg": "A tank in a field.",
    }


def test_the_sandbox_is_on_unless_the_user_turns_it_off(app, chromium, tmp_path, monkeypatch):
    monkeypatch.delenv("CUTLINE_BROWSER_SANDBOX")
    wrapper = f'#!/bin/sh\necho "$@" >> "{tmp_path}/flags"\nexec "{chromium}" "$@"\n'
    write(tmp_path / "bin/chromium", wrapper).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    done = subprocess.run(
        ["cutline", "scrape", app.url, "--render", "--out", tmp_path / "c"],
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert "--no-sandbox" not in (tmp_path / "flags").read_text()
    if done.returncode:  # as it must for root
        assert "CUTLINE_BROWSER_SANDBOX=0" in done.stderr and not app.hits("/app.js")
    else:
        assert len(texts(tmp_path / "c")) == 2


def test_the_browser_may_have_its_own_event_loop_as_on_windows(
    app, chromium, tmp_path, monkeypatch
):
    startup = """if True:
        import scrapy.settings.default_settings as defaults
        from scrapy.core.engine import ExecutionEngine
        import threading

        def checked(self, request, download=ExecutionEngine.download_async):
            assert threading.current_thread() is threading.main_thread()
            return download(self, request)

        ExecutionEngine.download_async, defaults._PLAYWRIGHT_THREADED_LOOP = checked, True
    """
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "up/sitecustomize.py", startup).parent))
    app.routes["/"] = SHELL.replace("Home", '<a href="/stuck">more</a>')
    app.routes["/stuck"] = "<html><body><script>for (;;) {}</script></body></html>"
    cutline.scrape(app.url, tmp_path / "c", render=True, timeout=10)
    assert texts(tmp_path / "c") == ["A frigate at Tromsø.", "A tank in a field."]
