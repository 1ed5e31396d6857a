import shutil

import pytest
from PIL import Image

import cutline
from tests.helpers import encode, picture, run, tiny, write

CAPTIONS = {"red": "a red flag", "blue": "the sea at night"}


def test_a_moved_model_writes_the_captions_it_learned(pretrain_into, tmp_path):
    for colour, text in CAPTIONS.items():
        write(tmp_path / f"in/{colour}.png", encode(Image.new("RGB", (40, 40), colour), "PNG"))
        write(tmp_path / f"in/{colour}.txt", text.title())
    cutline.ingest(tmp_path / "in", tmp_path / "corpus", val_share=0, test_share=0)
    settings = tiny(augment={"jitter": 0}, train={"steps": 100, "lookahead_steps": 0})
    model = pretrain_into(tmp_path / "run", settings, tmp_path / "corpus")
    moved = shutil.move(model, tmp_path / "elsewhere")
    shutil.rmtree(tmp_path / "run")
    write(tmp_path / "in/broken.jpg", b"junk")

    done = run("cutline", "caption", moved, "in", "in/red.png", cwd=tmp_path)
    names = ("blue", "red", "red")
    assert done.stdout.splitlines() == [f"in/{name}.png\t{CAPTIONS[name]}" for name in names]
    assert "skipped in/broken.jpg" in done.stderr


def test_what_cannot_be_captioned_says_why(model, pretrain_into, scenes, tmp_path):
    image = write(tmp_path / "a.jpg", picture())
    damaged = shutil.copytree(model, tmp_path / "damaged")
    write(damaged / "model.safetensors", b"junk")
    for folder, path, expected in (
        (pretrain_into(tmp_path, tiny(objective="mlm")), image, "mlm, which cannot write"),
        (scenes / "corpus", image, "holds a corpus, not a model"),
        (damaged, image, "model.safetensors: missing or damaged"),
        (model, tmp_path / "gone.jpg", "gone.jpg: no such file"),
        (model, write(tmp_path / "b.jpg", b"junk"), "no picture that could be read"),
    ):
        with pytest.raises(cutline.CutlineError, match=expected):
            list(cutline.caption(folder, path))
