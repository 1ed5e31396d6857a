import gzip
import json
import string
import subprocess
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cutline
from cutline.cleaning.spelling import drop_parentheses
from tests.cleaning import wiki
from tests.helpers import environment, write

THESIS = {
    "The future HMS Prince of Wales puts to sea from Rosyth on 19 September.": (
        "the future aircraft carrier puts to sea from location on date"
    ),
    "M1969 Mountain Gun": "cannon",
    "Fifty soldiers arrived in Pakistan on April "
    "12.": "quantity soldiers arrived in location on date",
}
NAMES = {
    "An F-35B hovers.": "A fighter hovers.",
    "Two Lockheed Martin F-35A Lightning IIs taxi.": "Two fighters taxi.",
    "F-35s and the F-35's engine": "fighters and the fighter's engine",
    "USS Freedom (LCS 1) under way": "littoral combat ship under way",
    "USS Gerald R. Ford and a Type 23 frigate": "aircraft carrier and a frigate",
    "A Queen Elizabeth-class ship": "An aircraft carrier",
    "Two Leopard 2s follow a Leopard 2A6.": "Two tanks follow a tank.",
    "F-35 Arrives at Marham": "fighter Arrives at Marham",
    "An Apache lands.": "A helicopter lands.",
    "A British Apache helicopter lands.": "A British helicopter lands.",
    "The aircraft carrier HMS Prince of Wales sails.": "The aircraft carrier sails.",
    "A soldier with an M4 carbine": "A soldier with a carbine",
}
UNCHANGED = [
    "The Apache people live in Apache County.",
    "The Prince of Wales waves.",
    "Queen Elizabeth meets sailors at the G7 summit.",
    "An Apache dancer performs.",
    "The F-35 Joint Program Office met.",
    "An M4 in the mud",  # a tank or a carbine
    "The XM99 on show",  # only its bookkeeping class is known
    "Crowds wait in Portsmouth.",
    "A Northern Gannet dives.",
    "An AH-1Z lifts off.",
]
ONLY_NAMES = {"entities": False, "punctuation": False, "case": False}
OFF = dict.fromkeys(
    ["parentheses", "entities", "punctuation", "accents", "case", "whitespace"], False
)


@pytest.fixture
def dump(tmp_path):
    return write(tmp_path / "dump.json", wiki.dump())


@pytest.fixture(params=["api", "dump", "packed dump", "one document"])
def source(request, site, dump):
    site.routes["/w/api.php"] = wiki.api
    document = {"entities": {each["id"]: each for each in json.loads(wiki.dump())}}
    return {
        "api": site.url,
        "dump": dump,
        "packed dump": write(dump.with_suffix(".json.gz"), gzip.compress(dump.read_bytes())),
        "one document": write(dump.with_name("one.json"), json.dumps(document, indent=1)),
    }[request.param]


def test_every_source_gives_the_same_words(source):
    assert cutline.clean(THESIS, wikidata=source) == list(THESIS.values())
    cleaned = cutline.clean([*NAMES, *UNCHANGED], wikidata=source, **ONLY_NAMES)
    assert cleaned == [*NAMES.values(), *UNCHANGED]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "name,class\nHMS Prince of Wales,aircraft carrier\nM1969 Mountain Gun,cannon"),
        (
            "a.tsv",
            "Our list\n\nClass\tName\nAircraft Carrier\tHMS Prince of "
            "Wales\nCannon\tm1969 mountain gun\n",
        ),
        ("a.json", '{"HMS Prince of Wales": "aircraft carrier", "M1969 Mountain Gun": "cannon"}'),
        (
            "a.jsonl",
            '{"label": "HMS Prince of Wales", "instance_of": ["ship class"], '
            '"description": "2017 aircraft carrier of a navy"}\n'
            '{"label": "M1969 Mountain Gun", "instance_of": ["weapon model"], '
            '"description": "type of cannon"}',
        ),
    ],
)
def test_a_table_of_names_serves_too(tmp_path, name, text):
    assert cutline.clean(THESIS, wikidata=write(tmp_path / name, text)) == list(THESIS.values())


@pytest.mark.parametrize("domain", ["bird", "Q33"])
def test_the_users_domain_decides_what_is_replaced(dump, domain):
    captions = ["A Northern Gannet dives.", "An F-35B hovers."]
    cleaned = cutline.clean(captions, wikidata=dump, domain=domain, **ONLY_NAMES)
    assert cleaned == ["A seabird dives.", "An F-35B hovers."]


def test_append_keeps_the_name_and_adds_the_hypernym_once(dump):
    captions = ["An F-35B hovers.", "An Apache helicopter lands."]
    cleaned = cutline.clean(captions, wikidata=dump, hypernyms="append", **ONLY_NAMES)
    assert cleaned == ["An F-35B fighter hovers.", "An Apache helicopter lands."]


def test_an_unknown_designation_is_not_taken_for_a_place_or_a_number():
    assert cutline.clean("An AH-1Z flies past USS Texas and a Type 23.") == [
        "an ah1z flies past uss texas and a type 23"
    ]


@pytest.mark.parametrize(
    ("step", "cleaned"),
    [
        ("parentheses", "Émile's  tug, in Norway."),
        ("punctuation", "Émiles  tug left top in Norway"),
        ("accents", "Emile's  tug (left [top]), in Norway."),
        ("case", "émile's  tug (left [top]), in norway."),
        ("whitespace", "Émile's tug (left [top]), in Norway."),
        ("entities", "Émile's  tug (left [top]), in location."),
    ],
)
def test_each_step_has_its_own_switch(step, cleaned):
    assert cutline.clean("Émile's  tug (left [top]), in Norway.", **OFF | {step: True}) == [cleaned]


def test_other_scripts_keep_their_marks():
    assert cutline.clean(["Новый катер", "がんばれ", "जहाज़"], entities=False) == [
        "новый катер",
        "がんばれ",
        "जहाज़",
    ]


@given(st.text(string.ascii_letters + string.digits + string.punctuation + " \té–’"))
def test_spelling_leaves_plain_words_and_is_done_after_one_pass(text):
    (once,) = cutline.clean(text, entities=False)
    assert set(once) <= set(string.ascii_lowercase + string.digits + " ")
    assert cutline.clean(once, entities=False) == [once]


@given(st.text("ab ()"))
def test_brackets_go_as_they_would_from_the_inside_out(text):
    expected = text
    while "(" in expected[: expected.rfind(")") + 1]:
        close = next(i for i, c in enumerate(expected) if c == ")" and "(" in expected[:i])
        expected = expected[: expected.rfind("(", 0, close)] + expected[close + 1 :]
    assert drop_parentheses(text).replace(" ", "") == expected.replace(" ", "")


def test_the_command_gives_one_line_for_each_in_order(dump):
    lines = [*THESIS, "", "(all aside)", "Café\u2028wall"] * 40  # enough for several processes
    done = subprocess.run(
        ["cutline", "clean", "--wikidata", dump],
        input="\r\n".join(lines).encode("utf-16"),
        capture_output=True,
        env=environment(),
    )
    assert done.stdout.decode().splitlines() == [*THESIS.values(), "", "", "cafe wall"] * 40, (
        done.stderr
    )


def test_a_short_designation_needs_its_context(real_data):
    expected = {
        "Lorries on the A10 near Cambridge": "lorries on the a10 near cambridge",
        "Vitamin B2": "vitamin b2",
        "An A4 sheet": "an a4 sheet",
        "Queues at Gate B-2": "queues at gate b-2",
        "An A-10 fires its cannon": "an aircraft fires its cannon",
        "An A10 takes off": "an aircraft takes off",
        "The B2 bomber lands": "the bomber lands",
    }
    table = real_data / "wikidata/equipment.jsonl"
    cleaned = cutline.clean(list(expected), wikidata=table, entities=False, punctuation=False)
    assert cleaned == list(expected.values())


def test_both_normal_forms_give_the_same_words():
    caption = "Die Brücke von Köln, près de Liège, 전차"
    for settings in ({}, {"accents": False}):
        one, other = cutline.clean([caption, unicodedata.normalize("NFD", caption)], **settings)
        assert one == other
