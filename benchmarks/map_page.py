"""Time the map of a large collection in Chromium, and save screenshots of it in FOLDER.

    python benchmarks/map_page.py WORKSPACE FOLDER PICTURES

It takes the synthetic corpus that `serve.py WORKSPACE FOLDER PICTURES` has made. The layout is
cached, so only the first run times it.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from index import MODEL
from playwright.sync_api import Page, sync_playwright
from record import record
from serve import serving

from cutline.harvest.web.browser import installed_chromium

# Turns the wheel once a frame, and gives the milliseconds between frames.
ZOOM = """async (map) => {
    const times = [], frame = () => new Promise(requestAnimationFrame);
    for (let turn = 0; turn < 40; turn++) {
        const options = { deltaY: turn < 20 ? -20 : 20, clientX: 640, clientY: 450 };
        const began = performance.now();
        map.dispatchEvent(new WheelEvent("wheel", options));
        await frame();
        times.push(performance.now() - began);
    }
    return times;
}"""


@contextmanager
def timed(count: int, what: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    record(str(count), what, "seconds", time.perf_counter() - began)


def explore(page: Page, folder: Path, count: int) -> None:
    with timed(count, "opening"):
        page.goto("/map")
        points = int(page.locator("#map[data-points]").get_attribute("data-points"))
    page.screenshot(path=folder / "map-whole.png")
    frames = page.locator("#map").evaluate(ZOOM)
    print(f"{points:,} points")
    record(str(count), "frame", "seconds", np.percentile(frames, 95) / 1000, n=len(frames))
    name = page.locator("#map .name").first.bounding_box()
    page.mouse.move(name["x"] + name["width"] / 2, name["y"] + name["height"] / 2)
    page.mouse.wheel(0, -1000)
    page.wait_for_timeout(500)
    page.screenshot(path=folder / "map-zoomed.png")
    page.get_by_role("button", name="Show all").click()
    circle = [(640 + 300 * np.cos(a), 450 + 250 * np.sin(a)) for a in np.linspace(0, 6, 60)]
    page.mouse.move(*circle[0])
    page.mouse.down()
    for corner in circle:
        page.mouse.move(*corner)
    page.screenshot(path=folder / "map-lasso.png")
    with timed(count, "lasso"):
        page.mouse.up()
        page.locator("main .tile[data-id]").first.wait_for()
    print(page.locator("#summary").inner_text())


def main(workspace: Path, folder: Path, count: int) -> None:
    with serving(workspace / MODEL, folder / f"corpus-{count}") as api, sync_playwright() as driver:
        with timed(count, "layout"):
            while api.get("/api/map").status_code == 503:
                pass
        browser = driver.chromium.launch(executable_path=installed_chromium())
        size = {"width": 1280, "height": 800}
        explore(browser.new_page(base_url=str(api.base_url), viewport=size), folder, count)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), int(sys.argv[3]))
