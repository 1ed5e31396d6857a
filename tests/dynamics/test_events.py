import json

import pytest

from cutline import CutlineError
from cutline.corpus.readers.visualcomet import plain_words
from cutline.dynamics.events import EventSet
from cutline.dynamics.ingest import ingest_events, read_events
from cutline.dynamics.readers import EventPair
from cutline.dynamics.settings import EventsSettings
from tests.helpers import reasons, rows, write

A, B, C = "She woke up.", '"Late," she said.', "She ran off."
QUOTED = '"""Late,"" she said."'


def read(path, **settings):
    records = read_events(EventsSettings(source=[str(path)], **settings))
    return [(e.earlier, e.later) if isinstance(e, EventPair) else e[1].reason for e in records]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bare.tsv", f"{A}\t{B}\t{C}\t\r\n\r\n"),
        ("roc.csv", f"storyid,storytitle,sentence1,sentence2,sentence3\nx1,Late,{A},{QUOTED},{C}"),
        ("shuffled.csv", f"My stories\n\nSentence 10;Sentence 2;Sentence 1\n{C};{QUOTED};{A}"),
        ("long.csv", f"Book,Position,Text\n1,10,{C}\n1,2,{A}\n1,9,{QUOTED}"),
        ("timed.csv", f"video;start;text\nv;1:00;{C}\nv;7,5;{A}\nv;0:59;{QUOTED}"),
        ("two.csv", f"later,earlier\n{QUOTED},{A}\n{C},{QUOTED}"),
        ("three.csv", f"before,event,after\n{A},{QUOTED},{C}"),
        ("named.tsv", f"First sentence\tSecond sentence\n{A}\t{B}\n{B}\t{C}"),
        ("comet.jsonl", json.dumps({"img_fn": "a@1.jpg", "event": B, "before": [A], "after": [C]})),
        (
            "dated.tsv",
            f"clip\ttime\ttext\nv\t2024-01-02\t{C}\nv\t2024-01-01 "
            f"09:00\t{A}\nv\t2024-01-01 10:00\t{B}",
        ),
        ("bare-two.tsv", f"{A}\t{B}\n{B}\t{C}"),
        ("lists.jsonl", json.dumps({"sentences": [A, B, C]})),
        (
            "net.json",
            json.dumps({"v": {"timestamps": [[10, 12], [2, 30], [9, 11]], "sentences": [C, A, B]}}),
        ),
        (
            "cook.json",
            json.dumps(
                {
                    "database": {
                        "v": {
                            "annotations": [
                                {"segment": [n, 9], "sentence": s} for n, s in enumerate((A, B, C))
                            ]
                        }
                    }
                }
            ),
        ),
    ],
)
def test_each_form_gives_the_same_pairs(tmp_path, name, text):
    assert read(write(tmp_path / name, text)) == [(A, B), (B, C)]


@pytest.mark.parametrize(
    "text", ["image,words\na.jpg,A tank in mud", "First, she woke up.\nThen, sadly, she ran."]
)
def test_a_table_of_something_else_is_refused(tmp_path, text):
    with pytest.raises(CutlineError, match="earlier and later"):
        read(write(tmp_path / "t.csv", text))


def test_an_unclear_order_is_a_reject(tmp_path):
    text = f"sequence,position,text\na,1,{A}\na,1,{C}\nb,soon,{A}\nc,1,{A}"
    assert read(write(tmp_path / "t.csv", text)) == [
        "malformed row",
        "unclear order",
        "single sentence",
    ]


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("2 hands 1 a rope", "a person hands another person a rope"),
        ("take 1's hat from 3, 4 and 5.", "take another person's hat from people."),
        (
            "wait 10 minutes until 5:30 for $20 in room 310",
            "wait 10 minutes until 5:30 for $20 in room 310",
        ),
        ("score 99", "score 99"),
    ],
)
def test_person_tags_become_words_and_other_numbers_stay(text, plain):
    assert plain_words(text, subject="2") == plain


def test_visualcomet_gives_every_inference_and_keeps_a_clip_in_one_split(tmp_path):
    records = [
        {
            "img_fn": f"film/{clip}@{frame}.jpg",
            "event": "1 rows",
            "before": ["get in", "wave to 2"],
            "after": ["land"],
            "intent": ["cross"],
        }
        for clip in range(30)
        for frame in (9, 10)
    ]
    file = write(
        tmp_path / "train_annots.json",
        json.dumps([*records, {"img_fn": "a@1.jpg", "event": "1 sits"}, 7]),
    )
    ingest_events(EventsSettings(source=[str(file)], val_share=0.3), tmp_path / "e")
    stored = rows(tmp_path / "e/events.parquet")
    assert [(row["earlier"], row["later"], row["now"]) for row in stored[:3]] == [
        ("get in", "a person rows", "later"),
        ("wave to another person", "a person rows", "later"),
        ("a person rows", "land", "earlier"),
    ]
    assert len(stored) == 180 and len({(row["sequence"], row["split"]) for row in stored}) == 30
    assert reasons(tmp_path / "e") == ["malformed row", "no inferences"]
    pairs = EventSet.read(tmp_path / "e").pairs("val")
    assert (
        pairs.later_is_now[:3].tolist()
        == [True, True, False]
        == (~pairs.earlier_is_now[:3]).tolist()
    )


def test_files_give_their_splits_and_may_number_their_sequences_alike(tmp_path):
    table = "sequence,position,text\n" + "".join(f"{n},{p},Step {p}\n" for n in "12" for p in "12")
    files = [str(write(tmp_path / f"{split}.csv", table)) for split in ("train", "test")]
    ingest_events(EventsSettings(source=files), tmp_path / "e")
    assert [row["split"] for row in rows(tmp_path / "e/events.parquet")] == [
        "train",
        "train",
        "val",
        "val",
    ]
    with pytest.raises(CutlineError, match="each needs two"):
        ingest_events(EventsSettings(source=files[:1]), tmp_path / "few")


def test_a_story_never_lies_in_two_splits(tmp_path):
    chained = "story,earlier,later\n" + "".join(
        f"{n},a {n},b {n}\n{n},b {n},c {n}\n" for n in range(40)
    )
    bare = "".join(f"d {n}\te {n}\n" for n in range(40))
    files = [
        str(write(tmp_path / name, text))
        for name, text in (("a.csv", chained), ("b.tsv", bare), ("c.tsv", bare))
    ]
    ingest_events(EventsSettings(source=files, val_share=0.5), tmp_path / "e")
    stored = rows(tmp_path / "e/events.parquet")
    placed = {(row[side], row["split"]) for row in stored for side in ("earlier", "later")}
    assert len(placed) == len(dict(placed)) == 200


def test_the_public_sets_read_whole(real_data):
    assert len(read(real_data / "events/rocstories.val.tsv")) == 4 * 2000
    videos = json.loads((real_data / "events/youcook2.val.json").read_bytes())
    assert len(read(real_data / "events/youcook2.val.json")) == sum(
        len(v["sentences"]) - 1 for v in videos.values()
    )
    pairs = read(real_data / "visualcomet/val_annots.json")
    numbers = {word for pair in pairs for word in " ".join(pair).split() if word.isdecimal()}
    assert len(pairs) == 400 and numbers == {"111", "310"}  # slips in the data, and no box
    assert set(read(real_data / "visualcomet/test_annots.json")) == {"no inferences"}
