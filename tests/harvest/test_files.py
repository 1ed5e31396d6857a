"""Sources that lie on this machine: lists of addresses, saved pages and PDFs."""

import json

import pytest

import cutline
from cutline.corpus.readers.files import open_file
from cutline.harvest.lists import list_entries
from cutline.harvest.settings import SiteSettings
from tests.harvest.pages import Sheet, figure, issue, page
from tests.helpers import pairs, photo, reasons, rows, write, zipped

A, B = "http://a.example/1.jpg?w=1,2", "https://b.example/2.jpg"
FIRST, SECOND = '"Valiant" at dusk, from the pier', "A tug"


@pytest.mark.parametrize(
    "files",
    [
        {"cc3m.tsv": f"{FIRST}\t{A}\n{SECOND}\t{B}\n"},
        {"cc12m.tsv": f"{A}\t{FIRST}\r\n\r\n{B}\t{SECOND}"},
        {"semicolons.csv": f"\ufeff{A};{FIRST};\n{B};{SECOND};\n"},
        {
            "table.csv": f'My list\nID;Image URL;Caption\n1;{A};"""Valiant"" at dusk, from the '
            f'pier"\n2;{B};{SECOND}'
        },
        {
            "rows.jsonl": "\n".join(
                json.dumps({"URL": u, "TEXT": t}) for u, t in ((A, FIRST), (B, SECOND))
            )
        },
        {"sbu.json": json.dumps({"image_urls": [A, B], "captions": [FIRST, SECOND]})},
        {"SBU_urls.txt": f"{A}\r\n{B}\r\n", "SBU_captions.txt": f"{FIRST}\n{SECOND}"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_each_form_of_list_reads_the_same(tmp_path, files):
    path, *_ = (write(tmp_path / name, text) for name, text in files.items())
    entries = list_entries(open_file(path)[0], SiteSettings(source=[str(path)]))
    assert [(find.versions, find.caption) for find in entries] == [([A], FIRST), ([B], SECOND)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a_urls.txt": f"{A}\n{B}", "a_captions.txt": "One"}, "not lists of one length"),
        ({"wide.tsv": f"{B}\t7\tOne\n{B}\t8\tTwo"}, "add a header row"),
        ({"photos/a.doc": "x"}, "holds no saved pages"),
    ],
)
def test_an_unclear_source_is_refused(tmp_path, files, message):
    for name, text in files.items():
        write(tmp_path / name, text)
    with pytest.raises(cutline.CutlineError, match=message):
        cutline.scrape(tmp_path / next(iter(files)).split("/")[0], tmp_path / "c")


def test_a_list_is_downloaded_once_and_its_dead_links_are_rejects(site, tmp_path):
    site.routes |= {"/1.jpg": photo(1), "/copy.jpg": photo(1), "/parked.jpg": "<p>For sale</p>"}
    lines = [
        ("1.jpg", "One"),
        ("1.jpg", "Uno"),
        ("copy.jpg", "Eins"),
        ("gone.jpg", "Two"),
        ("parked.jpg", "Three"),
    ]
    text = "url,caption,split\n" + "".join(
        f"{site.url}/{name},{words},test\n" for name, words in lines
    )
    counts = cutline.scrape(
        write(tmp_path / "list.csv", text + "file:///etc/hosts,Four,test"), tmp_path / "c"
    )
    assert (counts["images"]["test"], counts["rows"]["test"], len(site.hits("/1.jpg"))) == (1, 3, 1)
    rejects = {row["source"]: row["reason"] for row in rows(tmp_path / "c/rejects.parquet")}
    assert rejects == {
        "list.csv:5": "dead link",
        "list.csv:6": "unreadable image",
        "list.csv:7": "unusable address",
    }


@pytest.mark.parametrize("pack", [False, True], ids=["folder", "zip"])
def test_saved_pages_use_their_saved_pictures_and_nothing_outside(site, tmp_path, pack):
    saved, site.routes["/2.jpg"] = tmp_path / "saved", photo(2)
    figures = [
        figure(src, words)
        for src, words in (("./a%20b_files/1.jpg", "Saved."), ("/2.jpg", "Fetched."))
    ]
    write(saved / "a b.html", page(*figures, head=f'<link rel="canonical" href="{site.url}/a">'))
    write(saved / "a b_files/1.jpg", photo(1))
    write(saved / "a b_files/frame.html", page(figure("1.jpg", "An advert.")))
    write(
        saved / "b.HTM",
        page(figure("../private.jpg", "Outside."), figure(tmp_path / "private.jpg", "Rooted.")),
    )
    write(tmp_path / "private.jpg", photo(3))
    write(saved / "2021/issue.pdf", issue())
    write(saved / "2021/scan.pdf", Sheet().picture(0, 0, 600, 800).data())
    cutline.scrape(zipped(saved, tmp_path / "saved.zip") if pack else saved, tmp_path / "c")
    assert pairs(tmp_path / "c") == [
        ("2021/issue.pdf#page=1&box=50,50,250,200", "A frigate at anchor."),
        ("a b_files/1.jpg", "Saved."),
        (f"{site.url}/2.jpg", "Fetched."),
    ]
    assert reasons(tmp_path / "c") == ["missing image", "missing image"]
    (kept,) = rows(tmp_path / "c/uncaptioned/images")
    assert kept["path"] == "2021/scan.pdf#page=1&box=0,0,600,800"


def test_two_issues_of_one_name_are_both_kept(tmp_path):
    first = write(tmp_path / "may/issue.pdf", issue("In May."))
    second = write(
        tmp_path / "june/issue.pdf",
        Sheet().picture(50, 50, data=photo(9)).text(50, 204, "In June.").data(),
    )
    cutline.scrape([first, second], tmp_path / "together")
    for path in (first, second, second):
        cutline.scrape(path, tmp_path / "in turn")
    for name in ("together", "in turn"):
        assert len(rows(tmp_path / name / "images")) == len(pairs(tmp_path / name)) == 2


def test_a_folder_with_other_files_is_refused_before_anything_is_fetched(site, tmp_path):
    write(tmp_path / "mine/notes.txt", "Keep me")
    with pytest.raises(cutline.CutlineError, match="choose a new folder"):
        cutline.scrape(site.url, tmp_path / "mine")
    assert site.asked == []
