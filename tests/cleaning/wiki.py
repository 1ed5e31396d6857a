"""A made-up class graph, and a server that answers for it as Wikidata's API does."""

import json
from urllib.parse import parse_qsl, urlsplit

from tests.server import Reply


def entity(qid, label, *, aliases=(), description="", language="en", links=0, year=None, **claims):
    def claim(value, rank="normal"):
        return {"mainsnak": {"snaktype": "value", "datavalue": {"value": value}}, "rank": rank}

    stated = {
        name: [claim({"numeric-id": abs(n)}, "deprecated" if n < 0 else "normal") for n in numbers]
        for name, numbers in claims.items()
    }
    stated["P729"] = [claim({"time": f"+{year}-00-00T00:00:00Z"})] if year else []
    stated["P571"] = [{"mainsnak": {"snaktype": "somevalue"}, "rank": "normal"}]
    return {
        "id": f"Q{qid}",
        "labels": {language: {"language": language, "value": label}},
        "aliases": {language: [{"value": alias} for alias in aliases]} if aliases else [],
        "descriptions": {"en": {"value": description}},
        "claims": stated,
        "sitelinks": {f"{n}wiki": {} for n in range(links)},
    }


GRAPH = [
    entity(1, "ship", P31=[2]),
    entity(2, "ship class"),
    entity(3, "aircraft carrier", P279=[1], P31=[2]),
    entity(4, "Queen Elizabeth-class aircraft carrier", P31=[2], P279=[3]),
    entity(5, "HMS Prince of Wales", aliases=["R09"], P31=[1], P289=[4], year=2019),
    entity(6, "HMS Prince of Wales (53)", P31=[7], year=1941, links=40),
    entity(7, "battleship", P279=[1]),
    entity(8, "Prince of Wales", description="title of the heir to the throne", P31=[9]),
    entity(9, "noble title"),
    entity(10, "weapon model"),
    entity(11, "cannon", P279=[12]),
    entity(12, "artillery piece", P279=[11]),  # a loop
    entity(13, "M1969 Mountain Gun", P31=[10], P279=[-17, 11]),
    entity(14, "Apache", P31=[15], links=90),
    entity(15, "ethnic group"),
    entity(16, "Boeing AH-64 Apache", aliases=["Apache", "AH-64"], P31=[18], P279=[17], links=50),
    entity(17, "helicopter"),
    entity(18, "aircraft family"),
    entity(19, "Lockheed Martin F-35 Lightning II", aliases=["F-35"], P31=[18], P279=[20]),
    entity(20, "fighter"),
    entity(
        21, "USS Freedom", language="mul", P31=[2, 99], P289=[98]
    ),  # Q98 was merged, Q99 deleted
    entity(22, "littoral combat ship", P279=[1]),
    entity(23, "XM99", P31=[10]),
    entity(24, "Portsmouth", description="city in England", P31=[25]),
    entity(25, "city"),
    entity(26, "Portsmouth", P31=[1]),
    entity(27, "M4", P279=[28], links=30),
    entity(28, "tank"),
    entity(29, "M4", P279=[30], links=25),
    entity(30, "carbine"),
    entity(31, "Northern Gannet", P31=[32]),
    entity(32, "seabird", P279=[33]),
    entity(33, "bird"),
    entity(34, "G7", P31=[15], links=90),
    entity(35, "G7", P279=[11], links=5),
    entity(36, "Queen Elizabeth", P31=[9], links=90),
    entity(37, "Queen Elizabeth", P31=[1], links=20),
    entity(38, "USS Gerald R. Ford", P31=[3]),
    entity(39, "Leopard 2", P279=[40, 28]),
    entity(40, "tracked vehicle"),
    entity(41, "Type 23 frigate", P31=[2], P279=[42]),
    entity(42, "frigate", P279=[1]),
]
BY_ID = {each["id"]: each for each in GRAPH}
MERGED = {"Q98": "Q22"}


def dump():
    documents = [*GRAPH, *(BY_ID[to] | {"id": old} for old, to in MERGED.items())]
    return "[\n" + ",\n".join(map(json.dumps, documents)) + "\n]\n"


def api(asked):
    query = dict(parse_qsl(urlsplit(asked.path).query))
    if query["action"] == "wbsearchentities":
        return _json({"search": list(_hits(query["search"].lower()))})
    ids = query["ids"].split("|")
    if len(ids) > 50:
        return _json({"error": {"code": "toomanyvalues"}})
    if any(i not in BY_ID | MERGED for i in ids):
        return _json({"error": {"code": "no-such-entity"}})
    return _json({"entities": {MERGED.get(i, i): BY_ID[MERGED.get(i, i)] for i in ids}})


def _hits(start):
    for each in GRAPH:
        (label,) = (value["value"] for value in each["labels"].values())
        names = [label, *(a["value"] for group in dict(each["aliases"]).values() for a in group)]
        if match := next((name for name in names if name.lower().startswith(start)), None):
            yield {"id": each["id"], "label": label, "match": {"text": match}}


def _json(value):
    return Reply(json.dumps(value).encode(), headers={"Content-Type": "application/json"})
