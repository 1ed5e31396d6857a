"""Time `cutline serve` and `cutline search` with a trained workspace's model.

    python benchmarks/serve.py WORKSPACE FOLDER start|load|PICTURES...

start     From the command to the first hits, on the workspace's own corpus.
PICTURES  New queries over a synthetic corpus of so many: real captions, real vectors with noise.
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
from pathlib import Path

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from cutline.core.folders import write_artifact
from cutline.corpus.shards import ShardWriter, StoredImage, read_listing
from cutline.encoders.embedder import unit
from cutline.inference.index import PICTURES, IndexFile, SearchIndex
from cutline.inference.indexing import default_folder, source_key
from cutline.inference.loading import open_embedder, open_quickly

QUERIES, TOP = 100, 20
NOISE = 0.3  # its length, beside a vector's 1
MODEL, CORPUS = "data/backbones/model", "data/corpora/photos"


@contextmanager
def serving(*arguments: object, ready: bool = True, **variables: str) -> Iterator[httpx.Client]:
    command = ["cutline", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as process:
        try:
            address = process.stdout.readline().split()[-1].decode()
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as api:
                api.pid = process.pid
                while ready and not api.get("/api/status").json()["ready"]:
                    time.sleep(0.5)
                yield api
        finally:
            process.terminate()


def queries(workspace: Path) -> list[str]:
    phrases = json.loads((workspace / MODEL / "config.json").read_bytes())["phrases"]
    return random.Random(0).sample(phrases, min(QUERIES, len(phrases)))


def start(workspace: Path) -> None:
    with serving(workspace):
        pass
    began = time.perf_counter()
    with serving(workspace, ready=False) as api:
        while (api.get("/api/search?q=a+ship").json().get("hits") or [{}])[0].get("score") is None:
            pass
        print(f"serve, to the first hits: {time.perf_counter() - began:.1f} s")
    search = ["cutline", "search", workspace / MODEL, workspace / CORPUS, "--text", "a ship"]
    in_torch = "import sys; from cutline.inference.loading import open_embedder as o; "
    in_torch += "o(sys.argv[1]).texts(['a ship'])"
    seconds = []
    for command in (search, [sys.executable, "-c", in_torch, workspace / MODEL]):
        runs = []
        for _ in range(3):
            began = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            runs.append(time.perf_counter() - began)
        seconds.append(np.median(runs))
    print(
        "search: {:.2f} s; its query in torch: {:.1f} s; ratio {:.1f}".format(
            *seconds, seconds[1] / seconds[0]
        )
    )


def synthetic_corpus(workspace: Path, corpus: Path, count: int, digest: str) -> None:
    texts = pq.read_table(workspace / CORPUS / "captions.parquet")["text"]
    real = SearchIndex.read(default_folder(digest, [workspace / CORPUS])).vectors
    names, of = [f"{row}.jpg" for row in range(count)], np.arange(count) % len(real)
    with write_artifact(corpus, "corpus") as (folder, _), closing(ShardWriter(folder)) as shards:
        for name in names:
            shards.add(StoredImage(name, b"", 1, 1, name))
        columns = {
            "id": names,
            "image_id": names,
            "text": texts.take(of),
            "split": ["train"] * count,
        }
        pq.write_table(pa.table(columns), folder / "captions.parquet")
    vectors, rng = real[of], np.random.default_rng(0)
    for block in np.array_split(vectors, count // 10_000 + 1):
        block[:] = unit(block + NOISE * unit(rng.standard_normal(block.shape, np.float32)))
    known = [[source_key(corpus)] * count, names, read_listing(corpus)["checksum"], names]
    SearchIndex(digest, vectors, pa.table(known, schema=PICTURES)).write(
        default_folder(digest, [corpus])
    )


def latency(workspace: Path, folder: Path, count: int) -> None:
    digest, texts = open_quickly(workspace / MODEL).digest, queries(workspace)
    if not (corpus := folder / f"corpus-{count}").exists():
        synthetic_corpus(workspace, corpus, count, digest)
        began = time.perf_counter()
        with serving(workspace / MODEL, corpus):
            print(f"{count:,}: first start: {time.perf_counter() - began:.0f} s")
    began, times, found = time.perf_counter(), [], []
    with serving(workspace / MODEL, corpus) as api:
        started = time.perf_counter() - began
        for text in texts:
            began = time.perf_counter()
            api.get("/api/search", params={"q": text, "top": TOP}).raise_for_status()
            times.append(time.perf_counter() - began)
        for text in texts:
            asked = {"q": text, "top": TOP, "words": False, "anyway": True}
            found.append([h["path"] for h in api.get("/api/search", params=asked).json()["hits"]])
        api.post("/api/classes", json={"names": ["tank", "ship", "aircraft", "infantry"]})
        unsure, sorts = api.get("/api/sorting").json()["hits"], []
        for hit, fits in [(hit, own) for own in (False, None) for hit in unsure[:5]]:
            began = time.perf_counter()
            api.post("/api/marks", json={"picture": hit["id"], "label": hit["label"], "fits": fits})
            api.get("/api/sorting").raise_for_status()
            sorts.append(time.perf_counter() - began)
        print(f"{count:,}: from a mark to the new sorting, a median of {np.median(sorts):.2f} s")
        memory = psutil.Process(api.pid).memory_info().rss
    model, exact, plain = open_embedder(workspace / MODEL), [], []
    with closing(IndexFile(default_folder(digest, [corpus]))) as file:
        vectors = file.read(0, count)
    for text in texts[:40]:
        began = time.perf_counter()
        exact.append(np.argpartition(-(vectors @ model.texts([text])[0]), TOP)[:TOP])
        plain.append(time.perf_counter() - began)
    recall = np.mean(
        [f"{row}.jpg" in own for rows, own in zip(exact, found, strict=False) for row in rows]
    )
    ours, theirs = (1000 * np.percentile(each, 95) for each in (times, plain))
    print(
        f"{count:,}: p95 {ours:.0f} ms (median {1000 * np.median(times):.0f}), "
        f"{memory / 1e9:.1f} GB, recall@{TOP} {recall:.3f}, start {started:.1f} s; "
        f"torch and an exact scan, with no words: {theirs:.0f} ms; ratio {theirs / ours:.1f}"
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
