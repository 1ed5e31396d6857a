"""The manual's commands and params, as they are printed."""

import io
import re
import shlex
from pathlib import Path

import httpx
import numpy as np
import pytest
import typer.main
from huggingface_hub import constants
from PIL import ExifTags, Image
from ruamel.yaml import YAML

import cutline
from cutline.cli.main import app
from pipeline.__main__ import parser
from tests.harvest.pages import Sheet
from tests.helpers import REPOSITORY, edit_params, encode, photo, rows, run, write
from tests.services import Prefect, background, until

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text("utf-8"))
    return [(language, text) for language, text in found if language in languages]


def commands(page):
    for language, text in blocks(page, "sh", "console"):
        for line in text.replace("\\\n", " ").splitlines():
            if language == "sh" or line.startswith("$ "):
                for command in re.split(
                    r" (?:&&|\||>) |; (?=dvc|cutline)", line.removeprefix("$ ").partition("  #")[0]
                ):
                    words = shlex.split(command)
                    yield [word for word in words if not re.fullmatch(r"[A-Z_]+=.*", word)]


def test_every_printed_command_has_options_that_exist():
    group, count = typer.main.get_command(app), 0
    for words in (words for page in PAGES for words in commands(page)):
        if words[:1] == ["cutline"]:
            group.commands[words[1]].make_context(words[1], words[2:])
            count += 1
        elif words[:3] == ["python", "-m", "pipeline"]:
            parser().parse_args([word.strip("[]") for word in words[3:]])
    assert count > 40


def inputs_of_the_examples(folder):
    pairs, pages, questions = (
        ["image,caption"],
        ["sequence,position,image,text"],
        ["image,question,answer"],
    )
    for n in range(60):
        write(folder / f"photos/{n}.jpg", photo(n))
        write(folder / f"by_class/{'ab'[n % 2]}/{n}.jpg", photo(100 + n))
        pairs.append(f"{n}.jpg,A tank in field {n}")
        pages.append(f"{n // 3},{n},{n}.jpg,Step {n} is taken")
        questions.append(f"{n}.jpg,What is it?,tank")
    for name, lines in (("captions", pairs), ("pages", pages), ("questions", questions)):
        write(folder / f"{name}.csv", "\n".join(lines))
    for split in ("train", "val"):
        stories = (f"Crew {n} wakes.\tCrew {n} eats.\tCrew {n} sails." for n in range(5))
        write(folder / f"stories.{split}.tsv", "\n".join(stories))
    write(folder / "magazine/may.pdf", magazine_issue(0))
    return folder


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        if not page.name.startswith("tutorial")
        for number, (_, text) in enumerate(blocks(page, "yaml"))
    ],
)
def test_each_printed_params_file_passes_check_by_itself(text, tmp_path):
    cutline.init(workspace := tmp_path / "w")
    write(workspace / "params.yaml", text)
    status = cutline.check(workspace, data=inputs_of_the_examples(tmp_path / "data"))
    assert not status.off and len(status.stages) > 3


def magazine_issue(number):
    sheet = Sheet()
    for n in range(12 * number, 12 * number + 12):
        left, top = 50 + 280 * (n % 2), 50
        sheet.picture(left, top, data=photo(n, (320, 240)))
        sheet.text(left, top + 154, f"Frigate number {n} lies at anchor off the coast.").prose(
            left, top + 190
        )
        if n % 2:
            sheet.canvas.showPage()
    return sheet.data()


class Reader:
    """Follows tutorials in a home folder: runs their commands, and makes their edits."""

    def __init__(self, home):
        self.home = self.folder = home
        self.variables = {
            "HOME": str(home),
            "HF_HUB_CACHE": constants.HF_HUB_CACHE,
            "CUTLINE_DEVICE": "cpu",
        }

    def follow(self, name):
        """Returns what each block of commands printed."""
        printed = []
        for language, text in blocks(DOCS / f"tutorial-{name}.md", "sh", "yaml"):
            if language == "yaml":
                edit_params(self.folder, YAML(typ="safe").load(text))
            elif "--ui" in text:
                printed.append(self._last_run_in_the_ui(text))
            else:
                done = run("bash", "-ec", f"{text}pwd", cwd=self.folder, **self.variables)
                self.folder = Path(done.stdout.splitlines()[-1])
                printed.append(done.stdout + done.stderr)
        return printed

    def _last_run_in_the_ui(self, command):
        log, url = self.home / "ui.log", "http://127.0.0.1:4200"
        with background("bash", "-c", command, cwd=self.folder, log=log, **self.variables):
            until(lambda: url in log.read_text() and httpx.get(f"{url}/api/health").is_success)
            return Prefect(f"{url}/api", self.home).last_run()["state_name"]


def trained_in(log):
    return set(re.findall(r"Running stage 'pretrain_\w+-(\w+)'", log))


def test_the_tutorials_of_caption_pretraining_and_of_a_team(tmp_path):
    for number in range(3):
        write(tmp_path / f"magazine/issue-{number}.pdf", magazine_issue(number))
    for n in range(40):
        write(tmp_path / f"by_class/{'ab'[n % 2]}/{n}.jpg", photo(100 + n))
    reader = Reader(tmp_path)

    _, first, second = reader.follow("caption-pretraining")
    assert trained_in(first) == {"bicaption", "mlm", "tokens", "simclr"}
    assert trained_in(second) == {"wide_head"}
    scored = {(r.task, r.model) for r in cutline.results(tmp_path / "study")}
    models = {"bicaption", "mlm", "tokens", "simclr", "random", "imagenet"}
    assert scored >= {(task, model) for task in ("retrieval", "probe") for model in models}
    assert ("probe", "wide_head") in scored

    _, joined, _, shown, pulled = reader.follow("team")
    assert "stages are up to date" in joined and "stages are up to date" in pulled
    assert shown == "Completed"
    assert cutline.results(tmp_path / "study") == cutline.results(tmp_path / "joined")
    assert "data/scores/retrieval/tokens" in pulled and "retrieval/mlm" not in pulled


def test_the_tutorial_of_dynamic_contexts(tmp_path):
    names = np.random.default_rng(0).permutation(60)
    for n, name in enumerate(names):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2021:05:04 10:{n:02}:00"
        exif[ExifTags.Base.ImageDescription] = f"The team reaches camp {n} on the ridge."
        picture = Image.open(io.BytesIO(photo(n)))
        write(tmp_path / f"expedition/{name}.jpg", encode(picture, "JPEG", exif=exif))

    _, ordered, ran, checked = Reader(tmp_path).follow("dynamic-contexts")
    assert "by when they were taken" in ordered
    placed = rows(tmp_path / "contexts/data/sequences/stories/sequences.parquet")
    assert len(placed) > 54
    for row in placed:
        assert f"camp {12 * (int(row['sequence']) - 1) + int(row['position'])} " in row["text"]
    assert trained_in(ran) == {"shared", "plain", "dce", "control"}
    found = {(r.task, r.model, r.metric) for r in cutline.results(tmp_path / "contexts")}
    for task in ("event_order", "image_order"):
        assert {(task, "dce", f"accuracy/vs_{rival}") for rival in ("plain", "control")} <= found
    assert "pretrain_vl-control-seed2" in checked
