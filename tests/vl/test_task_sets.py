import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cutline
from cutline.core.errors import CutlineError
from cutline.core.settings import validate
from cutline.vl.readers.questions import ingest_questions
from cutline.vl.readers.sequences import ingest_sequences
from cutline.vl.readers.settings import QuestionsSettings, SequencesSettings, TextSettings
from cutline.vl.readers.texts import passages
from tests.helpers import pairs, reasons, rows, write, write_pictures


def questions(tmp_path, source, table="questions", **settings):
    ingest_questions(validate(QuestionsSettings, {"source": source, **settings}), tmp_path / "out")
    return rows(tmp_path / f"out/{table}.parquet")


def sequences(tmp_path, source, **settings):
    ingest_sequences(validate(SequencesSettings, {"source": source, **settings}), tmp_path / "out")
    return rows(tmp_path / "out/sequences.parquet")


def test_the_official_vqa_files(real_data, tmp_path):
    source = sorted((real_data / "vqa2").glob("v2_*.json"))
    stored = questions(tmp_path, source, images=real_data / "vqa2/images.zip")
    assert Counter(row["answer_type"] for row in stored) == {
        "yes/no": 77,
        "number": 22,
        "other": 106,
    }
    assert {(row["split"], len(row["answers"])) for row in stored} == {("val", 10)}
    with pytest.raises(CutlineError, match="list its annotations file"):
        questions(tmp_path, source[:1], images=real_data / "vqa2/images.zip")


@pytest.mark.parametrize(
    "text",
    [
        'image,question,answer,split\na.jpg,"Red, or not?",007,train\nb.jpg,What?,None,test\n',
        "My questions\n\nSplit;Answer;Question;File Name\nTRAIN;007;Red, or "
        "not?;A.JPG\n;;;\ntest;None;What?;b\n",
    ],
)
def test_a_table_of_questions_however_it_is_saved(tmp_path, text):
    write_pictures(tmp_path / "d", "a.jpg", "b.jpg")
    stored = questions(tmp_path, write(tmp_path / "d/q.csv", text))
    assert [(r["image_id"], r["text"], r["answers"], r["split"]) for r in stored] == [
        ("a.jpg", "Red, or not?", ["007"], "train"),
        ("b.jpg", "What?", ["None"], "test"),
    ]


def test_vqa_test_dev_is_a_test_split(tmp_path):
    write_pictures(tmp_path / "d", "test2015/COCO_test2015_000000000007.jpg")
    asked = {"questions": [{"question_id": 7000, "image_id": 7, "question": "How many?"}]}
    source = write(
        tmp_path / "d/v2_OpenEnded_mscoco_test-dev2015_questions.json", json.dumps(asked)
    )
    (row,) = questions(tmp_path, source)
    assert (row["id"], row["split"], row["answers"]) == ("7000", "test", [])


def test_only_a_test_question_may_lack_its_answer(tmp_path):
    write_pictures(tmp_path / "d", "a.jpg", "b.jpg")
    text = (
        "image,question,answer1,answer2,split\na.jpg,q,x,y,train\na.jpg,r,,,train\nb.jpg,s,,,test"
    )
    stored = questions(tmp_path, write(tmp_path / "d/q.csv", text))
    assert [row["answers"] for row in stored] == [["x", "y"], []]
    assert reasons(tmp_path / "out") == ["no answer"]


def test_visual_genome_gives_captions_and_questions(tmp_path):
    write_pictures(tmp_path / "vg", "VG_100K/9.jpg", "VG_100K_2/10.jpg")
    regions = [{"id": n, "regions": [{"phrase": f"door {n}"}, {"phrase": " "}]} for n in (9, 10)]
    write(tmp_path / "vg/region_descriptions.json", json.dumps(regions))
    cutline.ingest(tmp_path / "vg", tmp_path / "corpus")
    assert pairs(tmp_path / "corpus") == [
        ("VG_100K/9.jpg", "door 9"),
        ("VG_100K_2/10.jpg", "door 10"),
    ]
    qas = [{"id": 9, "qas": [{"question": "Who?", "answer": "A man."}]}, {"id": 10, "qas": []}]
    (stored,) = questions(tmp_path, write(tmp_path / "vg/question_answers.json", json.dumps(qas)))
    assert (stored["text"], stored["answers"]) == ("Who?", ["A man"])


def vcr_record(**changes):
    return {
        "annot_id": "val-0",
        "img_fn": "film.1/a.b@1.jpg",
        "metadata_fn": "film.1/a.b@1.json",
        "objects": ["person", "tie"],
        "question": ["Why", [1, 0], "?"],
        "answer_choices": [["No"], [[0], "fell"], ["x"], ["y"]],
        "answer_label": 1,
        "answer_orig": "LEAK",
        "answer_match_iter": ["LEAK"],
        "answer_sources": ["LEAK"],
        "rationale_choices": [["a"], ["b"], ["c"], ["d"]],
        "rationale_label": 0,
        "rationale_orig": "LEAK",
    } | changes


def test_vcr_ties_tags_to_boxes_and_stores_nothing_that_leaks(tmp_path):
    write_pictures(tmp_path / "vcr/vcr1images", "film.1/a.b@1.jpg", "film.1/c@1.jpg")
    metadata = {"boxes": [[0, 0, 20, 16, 0.9], [10, 8, 40, 32, 0.8]], "width": 40, "height": 32}
    write(tmp_path / "vcr/vcr1images/film.1/a.b@1.json", json.dumps(metadata))
    records = [
        vcr_record(),
        vcr_record(),
        vcr_record(annot_id="val-1", question=[[2]]),
        vcr_record(annot_id="val-2", answer_label=None),
        vcr_record(annot_id="val-3", img_fn="film.1/c@1.jpg", metadata_fn="film.1/c@1.json"),
    ]
    source = write(tmp_path / "vcr/val.jsonl", "\n".join([*map(json.dumps, records), "{"]))
    (row,) = questions(tmp_path, source, "choices", max_reject_share=1)
    words = [(each["word"], each["object"]) for each in row["question"]]
    assert words == [("Why", 0), ("tie", 2), ("and", 0), ("person", 1), ("?", 0)]
    assert row["boxes"] == [[0, 0, 0.5, 0.5], [0.25, 0.25, 1, 1]]
    assert (row["split"], row["answer"], row["rationale"]) == ("val", 1, 0)
    assert "LEAK" not in str(row)
    assert reasons(tmp_path / "out") == [*["malformed row"] * 3, "missing boxes", "repeated id"]


def test_visualcomet_gives_now_events_as_captions_and_frames_in_number_order(tmp_path):
    write_pictures(tmp_path / "d", "m/c@10.jpg", "m/c@9.jpg")
    records = [
        {
            "img_fn": "m/c@10.jpg",
            "split": "val",
            "event": "1 hands 2 a rope",
            "before": ["row", "wave"],
            "after": ["land"],
        },
        {"img_fn": "m/c@9.jpg", "split": "val", "event": "2 waits"},
    ]
    source = write(tmp_path / "d/val_annots.json", json.dumps(records))
    cutline.ingest(source, tmp_path / "corpus")
    assert pairs(tmp_path / "corpus") == [
        ("m/c@10.jpg", "a person hands another person a rope"),
        ("m/c@9.jpg", "a person waits"),
    ]
    places = [(r["sequence"], r["position"], r["relation"]) for r in sequences(tmp_path, source)]
    assert places == [
        *(("m/c", 10, r) for r in ("before", "before", "now", "after")),
        ("m/c", 9, "now"),
    ]


def test_a_sequence_lies_in_one_split(tmp_path):
    write_pictures(tmp_path / "d", *(f"{n}.jpg" for n in range(61)))
    lines = ["Book;Page;Photo;Text", *(f"{n // 3};{n % 3};{n}.jpg;words" for n in range(60))]
    lines += ["0;0;60.jpg;a second first page", "1;soon;60.jpg;x"]
    stored = sequences(tmp_path, write(tmp_path / "d/p.csv", "\n".join(lines)), test_share=0.4)
    assert len({(row["sequence"], row["split"]) for row in stored}) == 20
    assert {"train", "test"} <= {row["split"] for row in stored}
    assert reasons(tmp_path / "out") == ["malformed row", "unclear order"]


def test_passages_never_cross_a_blank_line_or_a_file(tmp_path):
    write(
        tmp_path / "a.txt", "\ufeffone two\r\nthree\r\n \r\n\r\nfour\rfive six seven eight nine ten"
    )
    write(tmp_path / "b.TXT", "eleven")
    texts = list(passages(TextSettings(source=[str(tmp_path)], words=4)))
    assert texts == ["one two three", "four", "five six seven eight", "nine ten", "eleven"]
    write(tmp_path / "a.txt", "café".encode("cp1252"))
    with pytest.raises(CutlineError, match=r"a\.txt: is not in UTF-8"):
        list(passages(TextSettings(source=[str(tmp_path)])))
    assert next(passages(TextSettings(source=[str(tmp_path)], encoding="cp1252"))) == "café"


@given(text=st.text("ab \n", min_size=1).filter(str.strip), words=st.integers(1, 5))
def test_passages_lose_no_word(tmp_path_factory, text, words):
    file = write(tmp_path_factory.getbasetemp() / "words.txt", text)
    passage_words = [
        each.split() for each in passages(TextSettings(source=[str(file)], words=words))
    ]
    assert [word for each in passage_words for word in each] == text.split()
    assert all(1 <= len(each) <= words for each in passage_words)
