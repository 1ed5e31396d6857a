"""Small data and commands that many tests share."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image
from ruamel.yaml import YAML

from cutline.backbones.settings import BackboneSettings
from cutline.core.settings import merge, validate

REPOSITORY = Path(__file__).parent.parent
TINY = {
    "corpus": "scenes",
    "architecture": "test_resnet",
    "image_size": 32,
    "vocab_size": 100,
    "head": {"width": 32},
    "train": {
        "steps": 6,
        "batch_size": 8,
        "optimizer": "adamw",
        "backbone_lr": 0.003,
        "head_lr": 0.003,
        "validations": 2,
    },
}


def tiny(**changes):
    return validate(BackboneSettings, merge(TINY, changes))


def picture(seed=0, size=(40, 32), format="JPEG", **options):
    """The bytes of a smooth picture that differs from seed to seed."""
    cells = np.random.default_rng(seed).integers(0, 256, (3, 3, 3), np.uint8)
    return encode(Image.fromarray(cells).resize(size), format, **options)


def encode(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def write_pictures(folder, *names):
    for seed, name in enumerate(names):
        write(folder / name, picture(seed))
    return folder


def zipped(folder, path, prefix=""):
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(p for p in folder.rglob("*") if p.is_file()):
            archive.write(file, prefix + file.relative_to(folder).as_posix())
    return path


def rows(path):
    return pq.read_table(path).to_pylist()


def pairs(corpus):
    """(original path, caption) for each row of a corpus, read without cutline."""
    paths = {row["image_id"]: row["path"] for row in rows(corpus / "images")}
    return sorted(
        (paths[row["image_id"]], row["text"]) for row in rows(corpus / "captions.parquet")
    )


def uncaptioned(corpus):
    return sorted(row["path"] for row in rows(corpus / "uncaptioned/images"))


def splits(corpus):
    return {row["image_id"]: row["split"] for row in rows(corpus / "captions.parquet")}


def reasons(corpus):
    return sorted(row["reason"] for row in rows(corpus / "rejects.parquet"))


def environment(**extra):
    """As after activating the environment that runs the tests."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    identity = {
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in (("NAME", "test"), ("EMAIL", "test@localhost"))
    }
    return os.environ | {"PATH": path} | identity | extra


def run(*command, cwd=None, ok=True, **extra):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment(**extra), capture_output=True, text=True
    )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def repro(workspace, *arguments):
    """The stages that `dvc repro` ran, apart from plan."""
    lines = run("dvc", "repro", *arguments, cwd=workspace).stdout.splitlines()
    return {line.split("'")[1] for line in lines if line.startswith("Running stage")} - {"plan"}


def write_params(workspace, params):
    YAML().dump(json.loads(json.dumps(params)), workspace / "params.yaml")  # with no aliases


def edit_params(workspace, changes):
    write_params(workspace, merge(YAML(typ="safe").load(workspace / "params.yaml"), changes))


def photo(seed=0, size=(160, 120), quality=90):
    """The bytes of a picture with detail at every scale, as a photograph has."""
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)) for n in (3, 8, 20))
    mean = np.mean([layer.resize(size, Image.Resampling.BICUBIC) for layer in layers], axis=0)
    return encode(Image.fromarray(mean.astype(np.uint8)), "JPEG", quality=quality)
