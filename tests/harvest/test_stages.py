"""A site, through real DVC, to the captions that a model trains on."""

import shutil

import pytest

import cutline
from tests.cleaning import wiki
from tests.harvest.pages import figure, page
from tests.helpers import TINY, edit_params, photo, repro, rows, write_params

SECRET = "k3y-0123456789abcdef"


def publish(site, numbers):
    site.routes["/"] = page(
        *(figure(f"/{n}.jpg", f"An F-35B (no. {n}) over Norway.") for n in numbers)
    )
    site.routes |= {f"/{n}.jpg": photo(n) for n in numbers}


def test_a_site_is_crawled_once_cleaned_and_trained_on(site, other_site, tmp_path, monkeypatch):
    monkeypatch.setenv("CUTLINE_HEADERS", f"{site.url} Cookie: session={SECRET}")
    publish(site, range(12))
    other_site.routes["/w/api.php"] = wiki.api
    cutline.init(workspace := tmp_path / "w")
    params = {
        "sites": {"review": {"source": site.url}},
        "corpora": {
            "raw": {"site": "review"},
            "tidy": {"extends": "raw", "clean": {"wikidata": other_site.url}},
        },
        "backbones": {"model": TINY | {"corpus": "tidy", "objective": "tokens"}},
    }
    write_params(workspace, params)
    cutline.check(workspace)
    assert site.asked == other_site.asked == []
    repro(workspace)

    row = rows(workspace / "data/captions/tidy/captions.parquet")[0]
    assert (row["text"], row["original"]) == (
        "a fighter over location",
        "An F-35B (no. 0) over Norway.",
    )
    assert row["page_url"] == f"{site.url}/" and len(site.hits("/0.jpg")) == 1
    assert b"fighter" in (workspace / "data/backbones/model/tokenizer.model").read_bytes()
    report = (workspace / "data/report/index.html").read_text("utf-8")
    assert "F-35B → fighter <small>×12" in report and "<strong>4</strong> after" in report
    assert SECRET in site.asked[-1].headers["Cookie"]
    assert not any(SECRET.encode() in p.read_bytes() for p in workspace.rglob("*") if p.is_file())

    publish(site, range(11, 14))
    edit_params(workspace, {"sites": {"review": {"max_pages": 2000}}})
    cutline.check(workspace)
    repro(workspace, "-f", "-s", "scrape-review")
    assert len(rows(workspace / "data/sites/review/captions.parquet")) == 14
    assert len(site.hits("/11.jpg")) == 1

    # As for a teammate, who has the artifacts but no state and no network.
    repro(workspace, "clean-tidy")
    shutil.rmtree(workspace / ".state")
    other_site.routes.clear()
    edit_params(workspace, {"corpora": {"tidy": {"clean": {"hypernyms": "append"}}}})
    assert repro(workspace, "clean-tidy") == {"clean-tidy"}
    assert (
        rows(workspace / "data/cleaned/tidy/captions.parquet")[0]["text"]
        == "an f35b fighter over location"
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"corpora": {"magazine": {"site": "revue"}}}, "did you mean 'review'"),
        ({"corpora": {"magazine": {"site": None, "source": []}}}, "source is empty"),
        ({"corpora": {"scenes": {"source": "https://review.example/"}}}, "entry of sites"),
        ({"corpora": {"magazine": {"short_side": 500}}}, r"raise sites\.review\.short_side"),
        (
            {"corpora": {"magazine": {"clean": {"wikidata": "names.csv"}}}},
            r"clean\.wikidata: names\.csv does not",
        ),
        ({"corpora": {"magazine": {"clean": {"accent": True}}}}, "did you mean 'accents'"),
        (
            {"corpora": {"magazine": {"clean": {"spacy_model": "xx_none"}}}},
            "spacy download xx_none",
        ),
        ({"sites": {"review": {"follow": "("}}}, "not a regular expression"),
    ],
)
def test_check_names_a_mistake(tmp_path, changes, message):
    cutline.init(tmp_path / "w")
    edit_params(tmp_path / "w", changes)
    with pytest.raises(cutline.CutlineError, match=message):
        cutline.check(tmp_path / "w")
