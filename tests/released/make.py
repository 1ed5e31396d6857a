"""Write the stored example of a release, with that release's code first on PYTHONPATH.

python tests/released/make.py tests/released/format-1.tar.xz
"""

import json
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import cutline
from tests.colours import write_colours
from tests.helpers import TINY, repro, write_params

LINKS = (".lib", "input", ".git", "tmp", ".state", "__pycache__")


def main():
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        photos, workspace = write_colours(root / "photos", 6), root / "w"
        cutline.init(workspace, data=photos)
        corpus = {"source": "input", "val_share": 0.2}
        params = {"corpora": {"scenes": corpus}, "backbones": {"a": TINY}}
        write_params(workspace, params | {"report": {"examples": 0}})
        cutline.check(workspace)
        repro(workspace)
        model = cutline.load(workspace / "data/backbones/a")
        hits = model.search(photos, like=photos / "red/0.jpg", top=18, index=root / "index")
        paths, vectors = model.embed(photos)
        expected = {
            "vectors": dict(
                zip((p.removeprefix(f"{photos}/") for p in paths), vectors.tolist(), strict=True)
            ),
            "hits": {hit.path.removeprefix(f"{photos}/"): hit.score for hit in hits},
        }
        (root / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(sys.argv[1], "w:xz") as archive:
            for part in sorted(root.iterdir()):
                archive.add(
                    part, part.name, filter=lambda m: None if Path(m.name).name in LINKS else m
                )


if __name__ == "__main__":
    main()
