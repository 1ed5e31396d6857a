"""What a crawl must not store, keep or fetch, under default settings."""

import time

import pytest

import cutline
from cutline import CutlineError
from tests.harvest.pages import figure, page
from tests.helpers import photo, reasons, rows, run, splits, write
from tests.server import Reply, redirect


def texts(corpus):
    return sorted(row["text"] for row in rows(corpus / "captions.parquet"))


def listing(path, site, captions):
    lines = (f"{site.url}/{name},{text}\n" for name, text in captions.items())
    return write(path, "url,caption\n" + "".join(lines))


def test_no_key_in_an_address_is_stored_or_logged_and_nothing_is_fetched_twice(site, tmp_path):
    names = ["token", "X-Amz-Signature", "zq"]
    sources = [f"/p.jpg?{name}=hush{n}" for n, name in enumerate(names)] + ["/gone.jpg?k=hush"]
    site.routes["/p.jpg"] = lambda asked: photo(int(asked.path[-1]))
    site.routes["/"] = page(links=["/a.html?session=hush", "/dead.html?api_key=hush"])
    site.routes["/a.html"] = page(*(figure(src, f"Ship {n}.") for n, src in enumerate(sources)))
    out = tmp_path / "out"
    for _ in range(2):
        done = run("cutline", "scrape", f"{site.url}/?access_token=hush", "--out", out)
        stored = [rows(file) for file in out.rglob("*.parquet")]
        assert "hush" not in f"{stored}{(out / 'artifact.json').read_text()}{done.stderr}"
        assert len({row["image_url"] for row in rows(out / "captions.parquet")}) == 3
        assert texts(out) == ["Ship 0.", "Ship 1.", "Ship 2."]
    assert [len(site.hits(source)) for source in sources[:3]] == [1, 1, 1]


def test_a_list_replaces_its_own_rows_and_no_others(site, tmp_path):
    site.routes |= {f"/{n}.jpg": photo(n) for n in range(4)}
    out, first = tmp_path / "out", {"0.jpg": "A frigat", "1.jpg": "Deleted", "2.jpg": "Same"}
    cutline.scrape(listing(tmp_path / "2023/list.csv", site, first), out, test_share=0.5)
    cutline.scrape(listing(tmp_path / "2024/list.csv", site, {"3.jpg": "Another list"}), out)
    before = splits(out)
    corrected = {"0.jpg": "A frigate", "2.jpg": "Same"}
    cutline.scrape(listing(tmp_path / "2023/list.csv", site, corrected), out)
    assert texts(out) == ["A frigate", "Another list", "Same"]
    assert splits(out).items() < before.items() and len(site.hits("/0.jpg")) == 1
    with pytest.raises(CutlineError, match="holds a crawl"):
        write(tmp_path / "photos/a.txt", "a wall")
        cutline.ingest(write(tmp_path / "photos/a.jpg", photo()).parent, out)
    assert len(texts(out)) == 3


def test_a_page_that_is_read_again_updates_its_captions_and_loses_no_picture(site, tmp_path):
    site.routes |= {f"/{n}.jpg": photo(n) for n in range(3)}
    site.routes["/old.html"] = page(figure("/2.jpg", "On a page that goes."))
    site.routes["/"] = page(
        figure("/0.jpg", "A frigat."), figure("/1.jpg", "Last week's."), links=["/old.html"]
    )
    cutline.scrape(f"{site.url}/", tmp_path / "out")
    site.routes["/"] = page(figure("/0.jpg", "A frigate."))
    cutline.scrape(f"{site.url}/", tmp_path / "out")
    assert texts(tmp_path / "out") == ["A frigate.", "Last week's.", "On a page that goes."]


def test_stand_ins_and_pictures_that_opt_out_are_left(site, tmp_path):
    site.routes |= {f"/{n}.jpg": redirect("/static/grey.jpg") for n in range(6)}
    site.routes |= {
        "/static/grey.jpg": photo(0),
        "/new.jpg": photo(1),
        "/moved.jpg": redirect("/new.jpg"),
    }
    site.routes |= {
        "/lone.jpg": redirect("/photo_unavailable.jpg"),
        "/photo_unavailable.jpg": photo(5),
    }
    for seed, (name, tag) in enumerate(
        {"no": "noindex, NoAI", "nor": "noimageai", "yes": "other: noai"}.items(), 2
    ):
        site.routes[f"/{name}.jpg"] = Reply(photo(seed), headers={"X-Robots-Tag": tag})
    names = [*range(6), "lone", "moved", "no", "nor", "yes"]
    cutline.scrape(
        listing(tmp_path / "list.csv", site, {f"{n}.jpg": f"Of {n}" for n in names}),
        tmp_path / "out",
    )
    assert texts(tmp_path / "out") == ["Of moved", "Of yes"]
    assert reasons(tmp_path / "out") == ["dead link"] * 7 + ["opted out"] * 2


@pytest.mark.parametrize("stall", [0, 3], ids=["dropped", "timed out"])
def test_with_no_answer_for_robots_txt_nothing_is_fetched(site, tmp_path, stall):
    def broken():
        yield b"User-"
        time.sleep(stall)

    def hang_up(_):
        if not stall:
            raise ConnectionAbortedError
        return Reply(broken(), headers={"Content-Length": 100})

    site.routes |= {
        "/robots.txt": hang_up,
        "/": page(figure("/a.jpg", "A ship.")),
        "/a.jpg": photo(),
    }
    with pytest.raises(CutlineError, match=r"when robots\.txt was asked for"):
        cutline.scrape(f"{site.url}/", tmp_path / "out", timeout=1, retries=0)
    assert {each.path for each in site.asked} == {"/robots.txt"}
