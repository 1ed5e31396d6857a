"""The real spider against real servers on loopback."""

import asyncio
import gzip
import itertools
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest
from scrapy import Request
from scrapy.http import Response

import cutline
from cutline.harvest.settings import SiteSettings
from cutline.harvest.web import middleware
from tests.harvest.pages import figure, issue, page
from tests.helpers import environment, photo, reasons, rows, run, write
from tests.server import Reply, redirect

SECRET = "k3y-0123456789abcdef"


def publish(site, *numbers, links=()):
    """An article with one picture for each number. Returns the articles' paths."""
    for n in numbers:
        site.routes[f"/{n}.html"] = page(figure(f"/{n}.jpg", f"Picture {n}."), links=links)
        site.routes[f"/{n}.jpg"] = photo(n)
    return [f"/{n}.html" for n in numbers]


def texts(corpus):
    return sorted(row["text"] for row in rows(corpus / "captions.parquet"))


def test_a_site_with_every_flaw_gives_its_good_pictures_and_a_reason_for_the_rest(
    site, other_site, tmp_path
):
    crawl_ended = threading.Event()

    def endless():
        return Reply(itertools.repeat(b" " * 2**20), headers={"Content-Type": "text/html"})

    def stalled():
        yield b"\xff"
        crawl_ended.wait(120)

    publish(site, 1, 2, 3, 4, links=["/", "/1.html#top", "/2.html?utm_source=x"])
    flawed = ["/broken.jpg", "/gone.jpg", "/huge.jpg", "/slow.jpg", "/staff/x.jpg"]
    links = [
        "/1.html",
        "/moved",
        "/3.html",
        "/4.html",
        "/down",
        "/circle",
        "/huge",
        "/bomb",
        "/away",
    ]
    links += [
        "/issue.pdf",
        "/broken.pdf",
        "/staff/",
        "/film",
        "/logout",
        other_site.url,
        "file:///etc/hosts",
    ]
    fallback = (
        '<figure><img src="/5.jpg" srcset="/5-big.jpg 900w"><figcaption>Picture 5. (Photo: '
        "Navy)</figcaption></figure>"
    )
    dated = '<meta property="article:published_time" content="2021-09-19T08:00:00Z">'
    site.routes |= {
        "/": page(fallback, *(figure(src, "Lost.") for src in flawed), links=links, head=dated),
        "/robots.txt": b"User-agent: *\nDisallow: /staff/",
        "/5.jpg": photo(5),
        "/moved": redirect("/2.html"),
        "/3.html": [Reply(status=429, headers={"Retry-After": 1}), site.routes["/3.html"]],
        "/4.html": [Reply(status=500), site.routes["/4.html"]],
        "/down": Reply(status=500),
        "/circle": redirect("/circle"),
        "/away": redirect(other_site.url),
        "/huge": lambda _: endless(),
        "/bomb": Reply(
            gzip.compress(b" " * (40 << 20)),
            headers={"Content-Encoding": "gzip", "Content-Type": "text/html"},
        ),
        "/film": Reply(b"0" * 99, headers={"Content-Type": "video/mp4"}),
        "/huge.jpg": photo(6) + bytes(2 << 20),
        "/slow.jpg": lambda _: Reply(stalled(), headers={"Content-Length": 9}),
        "/broken.jpg": photo(7)[:900],
        "/issue.pdf": issue(),
        "/broken.pdf": issue()[:300],
    }
    limits = "--max-image-mb", 1, "--timeout", 3, "--retries", 1
    run(
        "cutline",
        "scrape",
        site.url,
        "--out",
        tmp_path / "c",
        *limits,
        CUTLINE_CONTACT="desk@review.example",
    )
    crawl_ended.set()

    assert texts(tmp_path / "c") == [
        "A frigate at anchor.",
        *(f"Picture {n}." for n in range(1, 6)),
    ]
    assert Counter(reasons(tmp_path / "c")) - Counter({"repeated row": 9}) == {
        "dead link": 2,
        "forbidden by robots.txt": 2,
        "not a page": 1,
        "other site": 1,
        "oversized image": 1,
        "oversized page": 2,
        "server error": 1,
        "timed out": 1,
        "truncated image": 1,
        "unreadable PDF": 1,
    }
    kept = {row["text"]: row for row in rows(tmp_path / "c/captions.parquet")}
    origin = [kept["Picture 5."][key] for key in ("credit", "page_url", "image_url", "date")]
    assert origin == ["Navy", f"{site.url}/", f"{site.url}/5.jpg", "2021-09-19"]
    assert kept["A frigate at anchor."]["page_url"] == f"{site.url}/issue.pdf#page=1"
    assert [len(site.hits(path)) for path in ("/", "/1.html", "/down", "/staff/", "/logout")] == [
        1,
        1,
        2,
        0,
        0,
    ]
    assert other_site.asked == []
    assert len(site.hits("/3.html")) == 2
    assert all("desk@review.example" in each.headers["User-Agent"] for each in site.asked)
    assert [path.name for path in tmp_path.iterdir()] == ["c"]


def test_nothing_is_fetched_while_robots_txt_fails(site, tmp_path):
    site.routes |= {"/": page(links=publish(site, 1)), "/robots.txt": Reply(status=500)}
    with pytest.raises(cutline.CutlineError, match=r"robots\.txt could not be read"):
        cutline.scrape(site.url, tmp_path / "c")
    assert {each.path for each in site.asked} == {"/robots.txt"}


def test_feeds_and_plain_lists_serve_as_sitemaps(site, tmp_path):
    first, second = (site.url + path for path in publish(site, 1, 2))
    site.routes["/feed"] = (
        f"<rss><channel><item><link>{first}</link></item></channel></rss>".encode()
    )
    site.routes["/pages.txt"] = f"{second}\n".encode()
    cutline.scrape([f"{site.url}/feed", f"{site.url}/pages.txt"], tmp_path / "c")
    assert texts(tmp_path / "c") == ["Picture 1.", "Picture 2."]


def test_the_crawl_delay_in_robots_txt_reaches_the_rate_limiter(site, tmp_path):
    site.routes["/robots.txt"] = b"User-agent: cutline\nCrawl-delay: 9000"
    with pytest.raises(cutline.CutlineError, match="asks for a wait"):
        cutline.scrape(site.url, tmp_path / "c")
    assert [each.path for each in site.asked] == ["/robots.txt"]


def test_crawl_delay_and_retry_after_space_out_concurrent_requests(monkeypatch):
    clock, starts = SimpleNamespace(now=0.0), []

    async def sleep(seconds):
        end = clock.now + seconds
        await asyncio.sleep(0)
        clock.now = max(clock.now, end)

    monkeypatch.setattr(middleware, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(middleware, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    url = "http://127.0.0.1/"
    crawler = SimpleNamespace(
        spider=SimpleNamespace(site=SiteSettings(source=[url], concurrency=4), mirror=None),
        settings={"ROBOTSTXT_USER_AGENT": "cutline"},
        signals=SimpleNamespace(connect=lambda *_: None),
    )
    limiter = middleware.RateLimiter(crawler)
    limiter._read_robots(SimpleNamespace(crawl_delay=lambda _: 3), Request(url))

    async def fetch(**reply):
        await limiter.process_request(request := Request(url))
        starts.append(clock.now)
        await asyncio.sleep(0)
        limiter.process_response(request, Response(url, **reply))

    async def crawl():
        await asyncio.gather(fetch(), fetch(), fetch())
        await fetch(status=429, headers={"Retry-After": "20"})
        await fetch()

    asyncio.run(crawl())
    assert starts == [0, 3, 6, 9, 29]


@pytest.mark.parametrize(
    ("limits", "kept"),
    [({"max_depth": 1}, [1, 2]), ({"max_pages": 2}, [1]), ({"follow": r"[23]\.html"}, [2, 3])],
)
def test_limits_cut_the_crawl(site, tmp_path, limits, kept):
    site.routes["/"] = page(links=publish(site, 1, 2, links=publish(site, 3)))
    cutline.scrape(site.url, tmp_path / "c", **limits)
    assert texts(tmp_path / "c") == [f"Picture {n}." for n in kept]
    assert sum(each.path.endswith(".html") for each in site.asked) == len(kept)


def test_a_later_crawl_of_a_sitemap_fetches_only_what_is_new(site, tmp_path):
    def listing(kind, tag, paths):
        entries = "".join(f"<{tag}><loc>{site.url}{path}</loc></{tag}>" for path in paths)
        return f'<?xml version="1.0"?><{kind} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{kind}>'.encode()

    site.routes["/sitemap.xml"] = listing("sitemapindex", "sitemap", ["/part.xml.gz"])
    for numbers in ([1, 2], [2, 3]):
        paths = publish(site, *numbers, links=publish(site, 9))
        site.routes["/part.xml.gz"] = gzip.compress(listing("urlset", "url", paths))
        cutline.scrape(f"{site.url}/sitemap.xml", tmp_path / "c", max_pages=2)
    assert texts(tmp_path / "c") == ["Picture 1.", "Picture 2.", "Picture 3."]
    assert len(site.hits("/2.html")) == 1


def test_a_later_crawl_keeps_what_it_had_and_retries_what_failed(site, tmp_path):
    site.routes["/"] = page(links=[*publish(site, 1, 2, 3), "/issue.pdf"])
    site.routes |= {"/issue.pdf": issue(), "/3.jpg": [Reply(status=404), photo(3)]}
    cutline.scrape(site.url, tmp_path / "c", val_share=0.4, test_share=0.4)
    first, images = rows(tmp_path / "c/captions.parquet"), rows(tmp_path / "c/images")
    site.routes["/"] = page(links=[*publish(site, 2, 3, 4), "/issue.pdf"])
    cutline.scrape(site.url, tmp_path / "c")
    assert (
        rows(tmp_path / "c/captions.parquet")[:3] == first
        and rows(tmp_path / "c/images")[:3] == images
    )
    assert texts(tmp_path / "c")[1:] == [f"Picture {n}." for n in (1, 2, 3, 4)]
    assert [len(site.hits(path)) for path in ("/1.jpg", "/2.jpg", "/issue.pdf")] == [1, 1, 1]
    assert reasons(tmp_path / "c") == []

    site.routes["/"] = Reply(status=500)
    with pytest.raises(cutline.CutlineError, match="HTTP 500"):
        cutline.scrape(site.url, tmp_path / "c")
    assert len(texts(tmp_path / "c")) == 5


def wait_until_journalled(state, count):
    """Block until the crawl's journal holds `count` pages and pictures."""
    (journal,) = state.glob("[0-9a-f]" * 16 + ".sqlite")
    query = "SELECT (SELECT count(*) FROM pages) + (SELECT count(*) FROM outcomes)"
    deadline = time.monotonic() + 30
    with closing(sqlite3.connect(journal)) as database:
        while database.execute(query).fetchone()[0] < count:
            assert time.monotonic() < deadline, "the crawl did not record what it had fetched"
            time.sleep(0.02)


def test_a_killed_crawl_resumes_without_fetching_again(site, tmp_path):
    reached, released = threading.Event(), threading.Event()

    def held(_):
        reached.set()
        released.wait(60)
        return photo(4)

    site.routes["/"] = page(links=publish(site, *range(1, 7)))
    site.routes["/4.jpg"] = held
    command = ["cutline", "scrape", site.url, "--out", tmp_path / "c"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE) as crawl:
        assert reached.wait(60)
        answered = {each.path for each in site.asked} - {"/robots.txt", "/4.jpg"}
        wait_until_journalled(tmp_path / ".c.crawl", len(answered))
        with pytest.raises(cutline.CutlineError, match="another crawl"):
            cutline.scrape(site.url, tmp_path / "c")
        crawl.kill()
        crawl.communicate(timeout=30)  # the pipe closes only once the spider's process has gone too
    released.set()
    assert not (tmp_path / "c").exists()
    run(*command)
    repeated = {path for path, n in Counter(each.path for each in site.asked).items() if n > 1}
    assert repeated == {"/robots.txt", "/4.jpg"}
    cutline.scrape(site.url, tmp_path / "whole")
    assert rows(tmp_path / "c/captions.parquet") == rows(tmp_path / "whole/captions.parquet")


@pytest.fixture
def walled(site, other_site):
    """Its article needs a cookie. One picture lies elsewhere, and one redirects there."""
    figures = figure(f"{other_site.url}/1.jpg", "One."), figure(f"/2.jpg?session={SECRET}", "Two.")

    def article(asked):
        return page(*figures) if SECRET in asked.headers.get("Cookie", "") else redirect("/login")

    site.routes |= {
        "/": page(links=["/story"]),
        "/story": article,
        "/login": '<title>Sign in</title><form><input type="password"></form>'
        + figure("/3.jpg", "Join us."),
        "/2.jpg": redirect(f"{other_site.url}/2.jpg"),
        "/3.jpg": photo(3),
    }
    other_site.routes |= {"/1.jpg": photo(1), "/2.jpg": photo(2)}
    return site


def test_credentials_go_only_to_their_site_and_are_never_stored(walled, other_site, tmp_path):
    headers = f"{walled.url} Cookie: session={SECRET}\n{walled.url} X-Key: {SECRET}"
    done = run("cutline", "scrape", walled.url, "--out", tmp_path / "c", CUTLINE_HEADERS=headers)
    assert texts(tmp_path / "c") == ["One.", "Two."]
    assert walled.hits("/story")[0].headers["X-Key"] == SECRET
    assert len(other_site.asked) == 3 and SECRET not in str(other_site.asked)
    stored = [rows(path) for path in (tmp_path / "c").rglob("*.parquet")]
    assert SECRET not in f"{stored}{done}{(tmp_path / 'c/artifact.json').read_text()}"


def test_a_browsers_cookie_file_is_read(walled, tmp_path, monkeypatch):
    lines = [
        f"#HttpOnly_127.0.0.1\tFALSE\t/story\tFALSE\t0\tsession\t{SECRET}",
        "other.example\tFALSE\t/\tFALSE\t0\tk\tforeign",
    ]
    file = write(tmp_path / "cookies.txt", "\n".join(["# Netscape HTTP Cookie File", *lines, ""]))
    monkeypatch.setenv("CUTLINE_COOKIES", str(file))
    cutline.scrape(walled.url, tmp_path / "c")
    assert [each.path for each in walled.asked if "Cookie" in each.headers] == ["/story"]
    assert "foreign" not in str(walled.asked)


def test_a_crawl_that_meets_only_login_pages_fails_and_says_why(walled, tmp_path):
    done = run("cutline", "scrape", walled.url, "--out", tmp_path / "c", ok=False)
    assert "only login pages" in done.stderr and "CUTLINE_COOKIES" in done.stderr
    assert list(tmp_path.iterdir()) == []
