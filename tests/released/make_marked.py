"""Write the stored example of users' work, with the code of a4c1aaf first on PYTHONPATH.

    python tests/released/make_marked.py tests/released/format-1-marked.tar.xz

It holds a trained workspace with marks.sqlite and corrections.json, the marks of a plain folder,
and an index of that folder.
"""

import json
import os
import re
import shutil
import sys
import tarfile
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

import cutline
from tests.helpers import photo, write
from tests.services import background, until
from tests.towers import tiny_base, write_landscapes

NOT_STORED = (".lib", "input", ".links", ".git", "tmp", ".state", "__pycache__")


def stored(member):
    is_scratch = member.name in ("cache", "log")
    return None if is_scratch or Path(member.name).name in NOT_STORED else member


@contextmanager
def serving(*arguments):
    with background("cutline", "serve", *arguments, "--port", 0, log=Path("log")):
        address = until(lambda: re.search(r"http://[\d.:]+", Path("log").read_text()))[0]
        with httpx.Client(base_url=f"{address}/api/", timeout=180) as api:
            until(lambda: api.get("status").json()["ready"], 400)
            hits = api.get("search?top=999").json()["hits"]
            yield api, {Path(hit["path"]).name: hit["id"] for hit in hits}


def work_on(api, ids, first, second):
    api.post("classes", json={"names": ["tank", "ship", "removed"]})
    for path, label, fits in (
        (first, "tank", True),
        (second, "ship", False),
        (second, "removed", True),
    ):
        api.post("marks", json={"picture": ids[path], "label": label, "fits": fits})
    api.delete("classes", params={"name": "removed"})
    api.post("selection", json={"name": "Chapter 1", "add": [ids[second], ids[first]]})
    api.post("selection", json={"name": "empty"})


def make():
    photos = write_landscapes(Path("photos"), 60, 24, 10)
    shutil.copy(photos / "30.jpg", photos / "copy.jpg")
    with (photos / "captions.csv").open("a") as table:
        table.write("copy.jpg,The same again.,val\n")
    base = tiny_base(Path("base"))
    cutline.train(photos, "w", base=base)
    with serving("w") as (api, ids):  # These reach the corpus, which then gains a second source.
        api.put(f"corrections/{ids['40.jpg']}", json={"left_out": True})
        api.put(f"corrections/{ids['41.jpg']}", json={"captions": ["Dusk at Tromsø."]})
        api.post("selection", json={"name": "gone", "add": [ids["40.jpg"]]})
    write(Path("more/a.jpg"), photo(1))
    write(Path("more/a.txt"), "A frigate.")
    cutline.train([photos, "more"], "w", base=base)
    with serving("w") as (api, ids):
        work_on(api, ids, "50.jpg", "51.jpg")
        api.put(f"corrections/{ids['copy.jpg']}", json={"left_out": True})
        api.put(f"corrections/{ids['a.jpg']}", json={"captions": ["One.", "Two."]})
        upload = api.post("uploads", content=photo(9)).json()["id"]
    for number in range(3):
        write(Path(f"folder/{number}.jpg"), photo(20 + number))
    model = "w/data/backbones/model"
    with serving(model, "folder") as (api, in_folder):
        work_on(api, in_folder, *sorted(in_folder)[:2])
    hits = cutline.load(model).search("folder", text="blue sky", index="index")
    expected = {"ids": ids, "upload": upload, "hits": dict(hits)}
    write(Path("expected.json"), json.dumps(expected))


def main():
    out = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ.update(XDG_CACHE_HOME=f"{scratch}/cache", XDG_DATA_HOME=f"{scratch}/user")
        make()
        with tarfile.open(out, "w:xz") as archive:
            for part in sorted(Path().iterdir()):
                archive.add(part, filter=stored)


if __name__ == "__main__":
    main()
