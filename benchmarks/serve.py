"""Time `cutline serve` and `cutline search` with a trained workspace's model.

    python benchmarks/serve.py WORKSPACE FOLDER start|load|PICTURES...

start     The first and a later start on the workspace's own corpus, and the disk that it takes.
PICTURES  New queries over a synthetic corpus of so many: real captions, real vectors with noise,
          and fields drawn at random. A fifth have no caption, and borrow from the others.
          It is made in FOLDER at the first run, and a later run uses it again.
load      Eight clients for five minutes, while the workspace's input is indexed afresh.
"""

import itertools
import json
import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from index import MODEL, TOP, queries, synthetic
from record import record

from cutline.collection.borrowing import Borrowing
from cutline.collection.collection import Collection
from cutline.collection.page_order import Ordering
from cutline.collection.places import Places
from cutline.core.cache import cache_root
from cutline.core.folders import write_artifact
from cutline.corpus import picture_table
from cutline.corpus.shards import ShardWriter, StoredImage
from cutline.inference.loading import open_for_search

FILTERS = {  # by the share of the pictures that pass
    "none": lambda _: [],
    "fifth": lambda rng: [f"Origin=country {rng.randrange(5)}"],
    "hundredth": lambda rng: [f"Type=type {rng.randrange(100)}"],
}
CORPUS = "data/corpora/photos"


@contextmanager
def serving(*arguments: object, ready: bool = True, **variables: str) -> Iterator[httpx.Client]:
    command = ["cutline", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as process:
        try:
            address = process.stdout.readline().split()[-1].decode()
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as api:
                api.pid = process.pid
                while ready and not api.get("/api/status").json()["ready"]:
                    time.sleep(0.1)
                yield api
        finally:
            process.terminate()


def start(workspace: Path) -> None:
    began = time.perf_counter()
    with serving(workspace):
        record("first_start", "cutline", "seconds", time.perf_counter() - began)
    files = [f.lstat() for folder in (workspace, cache_root()) for f in folder.rglob("*")]
    size = sum({file.st_ino: file.st_size for file in files}.values())
    record("disk", "cutline", "gigabytes", size / 1e9)
    began = time.perf_counter()
    with serving(workspace, ready=False) as api:
        while (api.get("/api/search?q=a+ship").json().get("hits") or [{}])[0].get("score") is None:
            pass
        record("later_start", "cutline", "seconds", time.perf_counter() - began)
    search = ["cutline", "search", workspace / MODEL, workspace / CORPUS, "--text", "a ship"]
    in_torch = "import sys; from cutline.inference.loading import open_embedder as o; "
    in_torch += "o(sys.argv[1]).texts(['a ship'])"
    commands = {"cutline": search, "torch": [sys.executable, "-c", in_torch, workspace / MODEL]}
    for model, command in commands.items():
        runs = []
        for _ in range(3):
            began = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            runs.append(time.perf_counter() - began)
        record("search_command", model, "seconds", np.median(runs), n=len(runs))


class Noisy:
    """Stands in for the model while the synthetic pictures, which are named by row, are indexed."""

    def __init__(self, workspace: Path) -> None:
        with Collection.open(workspace) as collection:
            pictures = collection.search(limit=len(collection))
            self.real = collection.store.vectors.of(np.array([each.row for each in pictures]))
        self._model = open_for_search(str(workspace / MODEL))
        self.captions = [each.caption or "" for each in pictures]

    def __getattr__(self, name: str) -> object:
        return getattr(self._model, name)

    def cached_vectors(self, hashes: list[str], _: object) -> dict[str, np.ndarray]:
        parts = np.array_split(np.array(hashes, int), 1 + len(hashes) // 256)
        vectors = np.concatenate([synthetic(self.real, part, "copies") for part in parts])
        return dict(zip(hashes, vectors, strict=True))


def synthetic_corpus(corpus: Path, count: int, texts: list[str]) -> None:
    names, rng = [str(row) for row in range(count)], random.Random(0)
    fields = (
        json.dumps({"Origin": f"country {rng.randrange(5)}", "Type": f"type {rng.randrange(100)}"})
        for _ in names
    )
    with write_artifact(corpus, "corpus") as (folder, _), closing(ShardWriter(folder)) as shards:
        for name in names:
            shards.add(StoredImage(name, b"", 1, 1, name))
        columns = {"id": names, "image_id": names, "split": ["train"] * count}
        columns["text"] = list(itertools.islice(itertools.cycle(texts), count))
        is_captioned = np.arange(count) % 5 > 0
        pq.write_table(pa.table(columns).filter(is_captioned), folder / "captions.parquet")
        columns = dict.fromkeys(picture_table.PICTURES.names, [None] * count)
        columns |= dict.fromkeys(("image_id", "content", "file_hash", "checksum"), names)
        columns["path"] = [f"{name}.jpg" for name in names]  # which gives them a page order
        table = pa.table(columns | {"fields": list(fields)}, picture_table.PICTURES)
        pq.write_table(table, folder / picture_table.FILE)


def latency(workspace: Path, folder: Path, count: int) -> None:
    corpus, texts = folder / f"corpus-{count}", queries(workspace)
    note = partial(record, str(count), "cutline")
    if not corpus.exists():
        synthetic_corpus(corpus, count, (noisy := Noisy(workspace)).captions)
        began = time.perf_counter()
        with Collection(Places.of(workspace / MODEL, corpus), lambda: noisy).refreshed() as made:
            note("seconds_indexing", time.perf_counter() - began)
            # Both kinds of borrowing are turned on, as that is the slowest case.
            both = Borrowing(1.0, 0.5, Ordering(), int(made.lenders().sum()))
            made.store.set_fact("borrowing", json.dumps(asdict(both)))
    began, hit_ids, rng = time.perf_counter(), [], random.Random(0)
    with serving(workspace / MODEL, corpus) as api:
        note("seconds_starting", time.perf_counter() - began)
        for turn, (name, draw) in enumerate(FILTERS.items()):
            times = []
            for text in texts:  # The model remembers a text, so each round's differ.
                asked = {"q": text + "." * turn, "top": TOP, "where": draw(rng), "distinct": True}
                began = time.perf_counter()
                api.get("/api/search", params=asked).raise_for_status()
                times.append(1000 * (time.perf_counter() - began))
            note(f"p95_ms/{name}", np.percentile(times, 95), n=len(times))
        for text in texts[:40]:
            asked = {"q": text, "top": TOP, "words": False, "borrow": False}
            hit_ids.append([h["id"] for h in api.get("/api/search", params=asked).json()["hits"]])
        note("gigabytes", psutil.Process(api.pid).memory_info().rss / 1e9)
        api.post("/api/classes", json={"names": ["tank", "ship", "aircraft", "infantry"]})
        unsure, sorts = api.get("/api/sorting").json()["hits"], []
        for hit, fits in [(hit, answer) for answer in (False, None) for hit in unsure[:3]]:
            began = time.perf_counter()
            api.post("/api/marks", json={"picture": hit["id"], "label": hit["label"], "fits": fits})
            api.get("/api/sorting").raise_for_status()
            sorts.append(time.perf_counter() - began)
        note("seconds_sorting", np.median(sorts), n=len(sorts))
    note("recall", recall(workspace, corpus, texts[:40], hit_ids), n=40)


def recall(workspace: Path, corpus: Path, texts: list[str], hit_ids: list[list[str]]) -> float:
    """Of the hits of an exact scan."""
    weights = open_for_search(str(workspace / MODEL)).texts(texts).T
    with Collection.open(workspace / MODEL, corpus) as collection:
        rows = np.flatnonzero(collection.shown())
        blocks = collection.store.vectors.blocks(rows, 2048)
        scores = np.concatenate([vectors @ weights for _, vectors in blocks])
        exact = [
            collection.pictures(rows[np.argpartition(-query_scores, TOP)[:TOP]])
            for query_scores in scores.T
        ]
    return np.mean(
        [hit.id in ids for hits, ids in zip(exact, hit_ids, strict=True) for hit in hits]
    )


def load(workspace: Path, folder: Path) -> None:
    texts, outcomes, lock = queries(workspace), Counter[object](), threading.Lock()
    homes = {
        f"XDG_{kind}_HOME": str(folder / f"load-{time.time():.0f}") for kind in ("CACHE", "DATA")
    }
    homes["HF_HOME"] = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))

    def client(seed: int) -> None:
        rng, end = random.Random(seed), time.monotonic() + 300
        for turn in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            picture = rng.choice(pictures)
            replies = [
                api.get("/api/search", params={"q": " ".join(rng.sample(texts, 2))}),
                api.get("/api/search", params={"like": picture}),
                api.get(f"/api/pictures/{picture}/{('thumbnail', 'large')[turn % 2]}"),
                api.post("/api/selection", json={"name": str(seed), "add": [picture]}),
                api.post(
                    "/api/marks", json={"picture": picture, "label": "tank", "fits": turn % 2}
                ),
                api.get("/api/sorting"),
            ]
            with lock:
                outcomes.update(reply.status_code for reply in replies)

    with serving(workspace / MODEL, workspace / "input", ready=False, **homes) as api:
        while not api.get("/api/status").json()["indexed"]:
            time.sleep(0.5)
        pictures = [hit["id"] for hit in api.get("/api/search?top=1000").json()["hits"]]
        api.post("/api/classes", json={"names": ["tank", "ship"]})
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(client, range(8)))
        status = api.get("/api/status").json()
    print(
        f"replies by status: {dict(outcomes)}; {status['indexed']} of {status['pictures']} indexed"
    )


if __name__ == "__main__":
    root, scratch = (Path(each).resolve() for each in sys.argv[1:3])
    for part in sys.argv[3:]:
        if part.isdecimal():
            latency(root, scratch, int(part))
        else:
            load(root, scratch) if part == "load" else start(root)
