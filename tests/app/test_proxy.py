"""The app behind a real nginx."""

import os
import re
import sys
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from tests.helpers import write
from tests.services import background, free_ports, installed, until
from tests.towers import landscape

CONFIG = """
daemon off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t; client_body_buffer_size 1m; proxy_max_temp_file_size 0;
    server { listen 127.0.0.1:PORT; location LOCATION }
}
"""
LOCATIONS = {
    "default": ("", "/ { proxy_pass APP; }"),
    "prefix taken off": ("/photos", "/photos/ { proxy_pass APP/; }"),
    "prefix left on": ("/photos", "/photos/ { proxy_pass APP; proxy_set_header Host $host; }"),
}


@contextmanager
def nginx(api, folder, location):
    (port,) = free_ports(1)
    config = CONFIG.replace("LOCATION", location).replace("PORT", str(port))
    write(folder / "nginx.conf", config.replace("APP", str(api.base_url)))
    command = installed("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"
    with background(*command, log=folder / "log"):
        until(lambda: httpx.get(f"http://127.0.0.1:{port}/", trust_env=False))
        yield port


def token_of(api):
    return re.search(r"\?token=(\S+)", api.log.read_text())[1]


@pytest.mark.parametrize(
    "directives",
    [
        "",
        "proxy_http_version 1.1; proxy_set_header X-Forwarded-For $remote_addr;",
        pytest.param(
            'proxy_http_version 1.1; proxy_set_header Connection "";',
            marks=pytest.mark.skipif(
                sys.platform != "linux" or os.geteuid() != 0,
                reason="nginx runs its workers as another user only if root starts it",
            ),
        ),
    ],
)
def test_a_forwarded_request_needs_the_token(api, tmp_path, directives):
    thumbnail = api.get("/api/search").json()["hits"][0]["thumbnail"]
    with (
        nginx(api, tmp_path, f"/ {{ proxy_pass APP; {directives} }}") as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as stranger,
    ):
        for path in ("/", "/api/search", thumbnail, "/x/api/search", "/api/search?token="):
            assert stranger.get(path).status_code == 401
        assert stranger.get(f"/?token={token_of(api)}").status_code == 303
        assert stranger.get(thumbnail).headers["content-type"] == "image/jpeg"
        forged = {"headers": {"Origin": "http://other.example"}, "content": b"{}"}
        assert stranger.post("/api/uploads", **forged).status_code == 403


@pytest.mark.parametrize(("prefix", "location"), LOCATIONS.values(), ids=LOCATIONS)
def test_the_app_works_behind_a_proxy(api, browser, tmp_path, prefix, location):
    expect.set_options(timeout=180_000)
    with nginx(api, tmp_path, location) as port, browser.new_context() as context:
        base, faults = f"http://127.0.0.1:{port}{prefix}/", []
        context.on("request", lambda each: each.url.startswith(base) or faults.append(each.url))
        context.on("response", lambda each: each.status < 400 or faults.append(each.url))
        context.on("weberror", lambda each: faults.append(each.error))
        page = context.new_page()
        page.goto(f"{base}?q=M4A1&token={token_of(api)}")
        page.locator("main .tile a").first.click()
        expect(page.locator("#picture .caption")).to_contain_text("Saipan")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download", exact=True).click()
        assert download.value.suggested_filename == "m4.zip"
        page.keyboard.press("Escape")
        file = write(tmp_path / "query.jpg", landscape("blue", "green", 3))
        page.locator("input[type=file]").set_input_files(file)
        expect(page).to_have_url(re.compile(f"^{base}.*like=u"))
        page.get_by_role("link", name="Selections").click()
        expect(page).to_have_url(f"{base}selections")
        page.reload()
        expect(page.locator("header [aria-current]")).to_have_text("Selections")
    assert not faults
