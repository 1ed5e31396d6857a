import json
import sys

import pytest

from tests.helpers import pairs, run, write, write_pictures


def test_importing_and_help_load_no_torch():
    code = """if True:
        import sys, cutline
        from cutline.cli.main import app
        app(["--help"], standalone_mode=False)
        cutline.ingest, cutline.init
        assert "torch" not in sys.modules
    """
    assert "ingest" in run(sys.executable, "-c", code).stdout


def test_ingest_prints_counts_and_logs_apart(tmp_path):
    write_pictures(tmp_path / "photos", "a.jpg")
    write(tmp_path / "lists/pairs.csv", "ref,one,two\na.jpg,x,y\ngone.jpg,x,\n")
    flags = [
        "--image-column",
        "ref",
        "--caption-column",
        "one",
        "--caption-column",
        "two",
        "--max-captions",
        "1",
    ]
    command = ["ingest", "lists/pairs.csv", "--images", "photos", "--out", "corpus", *flags]
    done = run("cutline", *command, cwd=tmp_path)
    assert json.loads(done.stdout)["rejected"] == {"missing image": 1}
    assert "kept 1 rows" in done.stderr
    assert pairs(tmp_path / "corpus") == [("a.jpg", "x")]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("ingest gone.csv --out x", "gone.csv: no such file"),
        ("ingest . --out x --val-share 2", "val_share: should be less than or equal to 1"),
        ("check", "params.yaml: not found"),
        ("results", "no report yet"),
        ("init w --profile smal", "did you mean 'small'"),
        ("init w --profile small", "needs a folder that holds"),
        ("init w --data gone", "--data: gone is not a folder"),
    ],
)
def test_a_mistake_gives_one_message_and_leaves_nothing(tmp_path, command, expected):
    done = run("cutline", *command.split(), cwd=tmp_path, ok=False)
    assert expected in done.stderr
    assert (done.stdout, done.stderr.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])
