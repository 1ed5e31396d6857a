"""Measure the index of vectors alone: its time, recall and memory, without words or the app.

    python benchmarks/index.py WORKSPACE FOLDER copies|blends PICTURES build|search|cold...

The vectors are made from those of a trained workspace's pictures, and the queries are phrases
that its model encodes. Recall is of the best 20 by a float32 scan in NumPy.

copies  Real vectors with noise. They cluster far better than a real archive does.
blends  Random mixtures of four real vectors, as widely spread as the real ones, with that noise.

build   Add vectors to the index in FOLDER until it has PICTURES, as the indexer does.
search  Time the queries under each filter, once what a search scans is in the page cache.
cold    The same with no filter, and the float16 vectors dropped from the page cache before each.
"""

import json
import os
import random
import resource
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from record import record

from cutline.collection.collection import Collection
from cutline.collection.ranking import DEPTH
from cutline.collection.segments import SUFFIX, Segment
from cutline.collection.store import Store
from cutline.encoders.embedder import unit

QUERIES, TOP, BATCH = 100, 20, 8192
NOISE = 0.3  # its length, beside a vector's 1
MODEL = "data/backbones/model"


def queries(workspace: Path) -> list[str]:
    phrases = json.loads((workspace / MODEL / "config.json").read_bytes())["phrases"]
    return random.Random(0).sample(phrases, min(QUERIES, len(phrases)))


def synthetic(real: np.ndarray, rows: np.ndarray, kind: str) -> np.ndarray:
    """Return a vector for each row. It is made from the real one at `row % len(real)`."""
    rng, vectors = np.random.default_rng(rows[0]), real[rows % len(real)]
    if kind == "blends":
        mean = real.mean(0)
        weights = unit(rng.dirichlet(np.ones(4), len(rows))).astype(np.float32)
        vectors = mean + weights[:, :1] * (vectors - mean)
        for column in weights.T[1:]:
            vectors += column[:, None] * (real[rng.integers(len(real), size=len(rows))] - mean)
    vectors += NOISE * unit(rng.standard_normal(vectors.shape, np.float32))
    return unit(vectors)


def real_vectors(workspace: Path, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the vectors of the pictures and queries, and save them so that no model is needed."""
    if not (file := folder / "real.npz").exists():
        with Collection.open(workspace) as collection:
            pictures = collection.store.vectors.of(np.flatnonzero(collection.store.encoded()))
            texts = collection.embedder.queries(queries(workspace))[0]
        np.savez(file, pictures=pictures, texts=texts)
    with np.load(file) as saved:
        return saved["pictures"], saved["texts"]


def build(store: Store, real: np.ndarray, kind: str, count: int) -> None:
    first, seconds, longest = (store.fact("added") or 0) + 1, 0.0, 0.0
    for start in range(first, count + 1, BATCH):
        rows = np.arange(start, min(start + BATCH, count + 1))
        parts = np.array_split(rows, 1 + len(rows) // 256)
        vectors = np.concatenate([synthetic(real, part, kind) for part in parts])
        began = time.perf_counter()
        with store.writing():
            store.vectors.add(rows.tolist(), vectors)
            store.set_fact("added", int(rows[-1]))
        store.vectors.pack()
        seconds += (step := time.perf_counter() - began)
        longest = max(longest, step)
    size = sum(file.stat().st_size for file in store.folder.iterdir())
    note = partial(record, f"{kind}_{count}", "build")
    note("seconds", seconds, n=count + 1 - first)
    note("seconds_longest_step", longest)
    note("gigabytes_disk", size / 1e9)
    note("gigabytes", peak_memory())


def filters(count: int, real: int) -> dict[str, np.ndarray]:
    rows, draws = np.arange(count + 1, dtype=np.int32), np.random.default_rng(0).random(count + 1)
    masks = {"none": True, "fifth": draws < 0.2, "hundredth": draws < 0.01}
    masks["half_of_the_real"] = rows % real < real // 2
    return {name: mask & (rows > 0) for name, mask in masks.items()}


def true_best(store: Store, texts: np.ndarray, masks: dict[str, np.ndarray]) -> np.ndarray:
    """Return the (filters, queries, TOP) best rows, and save them for the next run."""
    rows = np.flatnonzero(masks["none"])
    if not (file := store.folder / f"best-{len(rows)}.npy").exists():
        best = np.zeros((len(masks), len(texts), TOP), np.int64)
        highest = np.full(best.shape, -np.inf, np.float32)
        for block, vectors in store.vectors.blocks(rows, 2048):
            scores = texts @ vectors.T
            for at, mask in enumerate(masks.values()):
                joined = np.hstack([highest[at], scores[:, mask[block]]])
                rivals = joined[:, TOP:].max(1, initial=-np.inf)
                for query in np.flatnonzero(rivals > highest[at].min(1)):
                    kept = np.argpartition(joined[query], -TOP)[-TOP:]
                    highest[at, query] = joined[query, kept]
                    best[at, query] = np.append(best[at, query], block[mask[block]])[kept]
        np.save(file, best)
    return np.load(file)


def drop_vectors_from_cache(folder: Path) -> None:
    for path in folder.glob(f"*{SUFFIX}"):
        with path.open("rb") as file:
            start, length = (segment := Segment(path)).rows.nbytes, segment.vectors.nbytes
            os.posix_fadvise(file.fileno(), start, length, os.POSIX_FADV_DONTNEED)


def search(store: Store, texts: np.ndarray, real: int, *, is_cold: bool) -> None:
    masks = filters(count := store.fact("added"), real)
    note = partial(record, f"{store.folder.name}_{count}", "cold" if is_cold else "search")
    truths = list(zip(masks.items(), true_best(store, texts, masks), strict=True))
    for segment in map(Segment, store.folder.glob(f"*{SUFFIX}")):
        (segment.lists.levels if segment.lists else segment.vectors).view(np.uint8).max()
    store.vectors.nearest(texts[0], masks["none"], DEPTH)
    for (name, mask), truth in truths[:1] if is_cold else truths:
        times, recalls = [], []
        for text, best in zip(texts, truth, strict=True):
            if is_cold:
                drop_vectors_from_cache(store.folder)
            began = time.perf_counter()
            rows, _ = store.vectors.nearest(text, mask, DEPTH)
            times.append(1000 * (time.perf_counter() - began))
            recalls.append(np.isin(best, rows[:TOP]).mean())
        note(f"p95_ms/{name}", np.percentile(times, 95), n=len(times))
        note(f"recall/{name}", np.mean(recalls), n=len(recalls))
        note(f"worst_recall/{name}", min(recalls), n=len(recalls))
    note("gigabytes", peak_memory())


def peak_memory() -> float:
    """Return the peak resident size in GB, which includes the mapped parts of files."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main(workspace: Path, folder: Path, kind: str, count: int, parts: list[str]) -> None:
    (folder / kind).mkdir(parents=True, exist_ok=True)
    (real, texts), store = real_vectors(workspace, folder), Store(folder / kind)
    store.ask("PRAGMA synchronous = OFF")  # as in the index stage
    for part in parts:
        if part == "build":
            build(store, real, kind, count)
        elif store.fact("added") != count:
            sys.exit(f"{store.folder} does not have {count:,} vectors")
        else:
            search(store, texts, len(real), is_cold=part == "cold")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]), sys.argv[5:])
