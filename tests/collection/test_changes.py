"""The log of changes, with a real git."""

import json
from pathlib import Path

import pytest

import cutline
from cutline.corpus.changes import ChangeLog, Edit
from tests.collection.plain import by_name, ingested, opened
from tests.helpers import photo, run, write


def commit(folder):
    run("git", "add", "changes.jsonl", ".gitattributes", cwd=folder)
    run("git", "commit", "--message", "Work", cwd=folder)


def test_two_peoples_work_merges_while_their_collections_are_open():
    for number in range(3):
        write(Path(f"photos/{number}.jpg"), photo(number))
    ours = opened(ingested("ours", "../photos"))
    a, b, c = (each.id for each in by_name(ours).values())
    ours.work.add_classes(["tank"])
    run("git", "init", "--initial-branch", "main", "ours")
    commit("ours")
    run("git", "clone", "ours", "theirs")
    theirs = opened(ingested("theirs", "../photos"))
    ours.work.mark(a, "tank", True)
    ours.work.correct(c, "Ours, earlier.")
    ours.work.select("kept", [a])
    theirs.work.mark(b, "tank", False)
    theirs.work.correct(c, "Theirs, later.")
    theirs.work.leave_out(a)
    theirs.work.select("kept", [b])
    for folder in ("ours", "theirs"):
        commit(folder)
    run("git", "pull", "--no-rebase", "../theirs", "main", cwd="ours")
    run("git", "pull", "--no-rebase", "../ours", "main", cwd="theirs")
    for collection in (ours, theirs):
        assert [hit.id for hit in collection.search('"theirs"')] == [c]
        assert [hit.id for hit in collection.search()] == [b, c]
        assert collection.work.marks() == [(a, "tank", True), (b, "tank", False)]
        assert collection.work.selections() == {"kept": [a, b]}
    assert ours.work.mark(b, "tank", True)


def test_two_ids_for_one_file_become_one():
    place = {"source": "photos", "path": "a.jpg", "content": "c0ffee"}
    for picture, field in (("first", "left_out"), ("second", "selection: kept")):
        ChangeLog(Path(picture)).write([Edit(picture, "file", place), Edit(picture, field, True)])
    merged = ChangeLog(
        write(Path("merged"), Path("second").read_bytes() + Path("first").read_bytes())
    )
    assert merged.values("left_out") == merged.values("selection: kept") == {"first": True}


def test_a_later_change_wins_over_one_from_a_clock_that_runs_ahead():
    line = {"time": "2999-01-01T00:00:00+00:00", "who": "x", "change": "1", "picture": "a"}
    file = write(Path("log"), json.dumps(line | {"field": "class", "value": "tank"}))
    ChangeLog(file).write([Edit("a", "class", "ship")])
    assert ChangeLog(file).value("a", "class") == "ship"


def test_a_damaged_line_costs_only_itself(caplog):
    log = ChangeLog(file := Path("log"))
    log.write([Edit("a", "captions", ['Zoë\u2028 "x"\n'])])
    write(file, b"<<<<<<< HEAD\r\n" + file.read_bytes() + b'{"time": "2026-')
    log.write([Edit("b", "left_out", True)])
    read = ChangeLog(file)
    assert read.value("a", "captions") == ['Zoë\u2028 "x"\n'] and read.value("b", "left_out")
    assert "line 1 is no change" in caplog.text
    with pytest.raises(cutline.CutlineError, match="later release"):
        ChangeLog(write(file, '{"format_version": 2}\n'))


def test_marks_follow_their_rules_and_each_change_can_be_undone():
    write(Path("photos/a.jpg"), photo())
    with opened("photos") as collection:
        work, picture = collection.work, collection.search()[0].id
        work.add_classes(["Tank", "ship", "tank", "none of these"])
        work.mark(picture, "Tank", True)
        work.mark(picture, "ship", True)
        work.remove_class("ship")
        assert (work.classes(), work.marks()) == (["Tank"], [])
        work.add_classes(["SHIP"])
        assert work.marks() == [(picture, "ship", True)]
        work.undo(work.mark(picture, "ship", False))
        assert work.marks() == [(picture, "ship", True)]
        work.select("kept", [picture])
        work.remove_selection("kept")
        work.undo()
        assert work.selections() == {"kept": [picture]}
        first = work.correct(picture, "One.")
        work.correct(picture, "Two.")
        with pytest.raises(cutline.CutlineError, match="changed again since"):
            work.undo(first)
        with pytest.raises(cutline.CutlineError, match="no picture with the id"):
            work.leave_out("0123")
