import itertools
import json
from types import SimpleNamespace

import pytest

import cutline
from cutline.cleaning import wikidata_api
from cutline.cleaning.lookup_table import Lookups
from cutline.cleaning.wikidata import parse_item
from cutline.cleaning.wikidata_api import WikidataApi
from tests.cleaning import wiki
from tests.server import Reply

LAGGED = Reply(b'{"error": {"code": "maxlag", "lag": 0.3}}')
CAPTION = "An F-35B hovers."


@pytest.fixture
def clock(monkeypatch):
    """Replace the API client's clock with one that moves only when the client sleeps."""
    fake = SimpleNamespace(now=0.0)
    fake.monotonic = lambda: fake.now
    fake.sleep = lambda seconds: setattr(fake, "now", fake.now + seconds)
    monkeypatch.setattr(wikidata_api, "time", fake)
    return fake


def test_lag_and_refusals_are_waited_out(site, monkeypatch, clock):
    monkeypatch.setenv("CUTLINE_CONTACT", "desk@review.example")
    busy = Reply("<h1>Slow down</h1>", 429, {"Retry-After": 1})
    failures, times = [LAGGED, busy, Reply(status=502)], []

    def api(asked):
        times.append(clock.now)
        return failures.pop(0) if failures else wiki.api(asked)

    site.routes["/w/api.php"] = api
    assert cutline.clean(CAPTION, wikidata=site.url, requests_per_second=10) == ["a fighter hovers"]
    gaps = [b - a for a, b in itertools.pairwise(times)]
    # The stated lag, Retry-After, the back-off, and then the request rate.
    assert len(gaps) > 3 and gaps == pytest.approx([0.3, 1, 1] + [0.1] * (len(gaps) - 3))
    assert all(
        "maxlag=5" in each.path and "desk@" in each.headers["User-Agent"] for each in site.asked
    )
    assert not any("hovers" in each.path for each in site.asked)


@pytest.mark.parametrize(
    "failure", [LAGGED, Reply(status=503), Reply("<p>Proxy</p>"), Reply(b"{}"), Reply(status=403)]
)
def test_an_outage_is_an_error_and_is_not_stored_as_no_match(site, tmp_path, monkeypatch, failure):
    monkeypatch.setattr(wikidata_api, "ATTEMPTS", 2)
    monkeypatch.setattr(wikidata_api, "LONGEST_LAG", 1)
    settings = {"wikidata": f"{site.url}/w/api.php", "lookups": tmp_path / "known"}
    site.routes["/w/api.php"] = [wiki.api, failure]
    with pytest.raises(cutline.CutlineError, match=site.url):
        cutline.clean(CAPTION, **settings)
    site.routes["/w/api.php"] = wiki.api
    assert cutline.clean(CAPTION, **settings) == ["a fighter hovers"]
    assert len(site.hits(site.asked[0].path)) == 1

    site.asked.clear()
    assert cutline.clean(CAPTION, **settings) == cutline.clean(CAPTION, wikidata=tmp_path / "known")
    assert site.asked == []
    with pytest.raises(cutline.CutlineError, match="other captions"):
        cutline.clean("An Apache lands.", wikidata=tmp_path / "known")


def test_a_lag_of_minutes_is_waited_out(site, clock):
    site.routes["/w/api.php"] = lambda asked: LAGGED if clock.now < 600 else wiki.api(asked)
    assert cutline.clean(CAPTION, wikidata=site.url) == ["a fighter hovers"]
    assert len(site.asked) < 60


def test_items_are_asked_for_fifty_at_a_time(site, monkeypatch):
    monkeypatch.setattr(
        wiki, "BY_ID", {f"Q{n}": wiki.entity(n, f"Hull {n}") for n in range(200, 320)}
    )
    site.routes["/w/api.php"], lookups = wiki.api, Lookups({"Hull": list(wiki.BY_ID)})
    list(WikidataApi(site.url, None).extend(lookups, ["Hull"]))
    assert (len(site.asked), lookups.items["Q319"].label) == (3, "Hull 319")


def test_wikidata_itself_is_not_asked_without_a_contact(monkeypatch):
    monkeypatch.delenv("CUTLINE_CONTACT", raising=False)
    with pytest.raises(cutline.CutlineError, match="CUTLINE_CONTACT"):
        WikidataApi("https://www.wikidata.org/w/api.php", None)


def test_real_documents_are_read_as_their_index_says(real_data):
    for line in (real_data / "wikidata/entities.jsonl").read_text("utf-8").splitlines():
        row = json.loads(line)
        text = (real_data / f"wikidata/entities/{row['qid']}.json").read_text("utf-8")
        item = parse_item(json.loads(text.replace('"deprecated"', '"normal"')))  # as in the index
        assert set(item.instance_of) == {*row["P31"], *row["P289"]}
        assert set(item.subclass_of) == set(row["P279"])
        assert row["label"] in (item.label, None)
    captions = ["HMS Terrapin dives.", "The Mary Rose sinks.", "Rain falls on Oxford."]
    cleaned = cutline.clean(captions, wikidata=real_data / "wikidata/entities", entities=False)
    assert cleaned == ["submarine dives", "the warship sinks", "rain falls on oxford"]


def test_real_replies_are_understood(real_data, site):
    def stored(name):
        return (real_data / f"wikidata/api/{name}.json").read_bytes()

    names = ["wbsearchentities-display", "wbsearchentities-empty", "entitydata-Q16231742"]
    site.routes["/w/api.php"] = list(map(stored, names))
    api, lookups = WikidataApi(site.url, None), Lookups()
    list(itertools.islice(api.extend(lookups, ["Lucretia Marinella", "Nothing"]), 2))
    assert lookups.names == {"Lucretia Marinella": ["Q1873744"], "Nothing": []}
    merged = Lookups({"Merged": ["Q16231742"]})
    next(api.extend(merged, []))
    assert merged.items["Q16231742"].label
