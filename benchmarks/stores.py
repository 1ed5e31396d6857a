"""Compare stores for a collection: LanceDB, and usearch with SQLite.

    pip install lancedb usearch
    python benchmarks/stores.py FOLDER PICTURES [STORE...]

FOLDER has the real.npz that index.py wrote there.
The collection is synthetic: real vectors with noise, and a field that a filter narrows to a tenth.
Each store is asked for the best 20, and has the vectors of the real queries ready.
"""

import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from record import record

TOP, SHORTLIST, NOISE = 20, 400, 0.3


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def synthetic(real, count):
    rng = np.random.default_rng(0)
    vectors = real[np.arange(count) % len(real)]
    for block in np.array_split(vectors, count // 10_000 + 1):
        block[:] = unit(block + NOISE * unit(rng.standard_normal(block.shape, np.float32)))
    return vectors, rng.integers(0, 10, count)


def lance(vectors, origins, folder, index=None):
    import lancedb

    column = pa.FixedSizeListArray.from_arrays(vectors.astype("f2").ravel(), vectors.shape[1])
    rows = pa.table({"row": np.arange(len(vectors)), "origin": origins, "vector": column})
    table = lancedb.connect(folder).create_table("pictures", rows, mode="overwrite")
    table.create_index("origin", config=lancedb.index.Bitmap())
    if index:
        table.create_index("vector", config=getattr(lancedb.index, index)(distance_type="dot"))

    def search(query, origin):
        asked = table.search(query).distance_type("dot").select(["row", "_distance"]).limit(TOP)
        asked = asked.nprobes(50).refine_factor(SHORTLIST // TOP) if index else asked
        asked = asked if origin is None else asked.where(f"origin = {origin}")
        return asked.to_arrow()["row"].to_numpy()

    return search


def with_sqlite(vectors, origins, folder, graph):
    from usearch.index import Index, MetricKind, search

    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE pictures (row INTEGER PRIMARY KEY, origin)")
    database.executemany("INSERT INTO pictures VALUES (?, ?)", enumerate(origins.tolist()))
    database.execute("CREATE INDEX by_origin ON pictures (origin)")
    mean = vectors[:10_000].mean(0)
    step = np.quantile(np.abs(vectors[:10_000] - mean), 0.9999) / 127
    blocks = np.array_split(vectors, len(vectors) // 10_000 + 1)
    codes = np.concatenate(
        [((b - mean) / step).round().clip(-127, 127).astype("i1") for b in blocks]
    )
    if graph:
        index = Index(ndim=vectors.shape[1], metric="ip", dtype="i8", expansion_search=SHORTLIST)
        index.add(np.arange(len(codes)), codes)

    def find(query, origin):
        code, rows = (query * 127 / np.abs(query).max()).round().astype("i1"), np.arange(len(codes))
        if origin is not None:
            ask = "SELECT group_concat(row) FROM pictures WHERE origin = ?"
            rows = np.fromstring(database.execute(ask, [origin]).fetchone()[0], int, sep=",")
        if graph:  # which takes no filter, so it is asked for more
            near = index.search(code, SHORTLIST * len(codes) // len(rows)).keys.astype(int)
            near = near if origin is None else near[np.isin(near, rows)]
        else:
            subset = codes if origin is None else codes[rows]
            near = rows[search(subset, code, SHORTLIST, MetricKind.IP, exact=True).keys]
        return near[np.argsort(-np.einsum("ij,j->i", vectors[near], query))[:TOP]]

    return find


STORES = {
    "lance-exact": ("lancedb", lance),
    "lance-ivf-sq": ("lancedb", lambda *given: lance(*given, "IvfSq")),
    "lance-ivf-rq": ("lancedb", lambda *given: lance(*given, "IvfRq")),
    "usearch-exact": ("usearch.index", lambda *given: with_sqlite(*given, graph=False)),
    "usearch-hnsw": ("usearch.index", lambda *given: with_sqlite(*given, graph=True)),
}


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def main(real, queries, folder, count, names):
    vectors, origins = synthetic(real, count)
    scores = queries @ vectors.T
    for name in names:
        module, build = STORES[name]
        _, start = timed(lambda m=module: subprocess.run([sys.executable, "-c", f"import {m}"]))
        search, building = timed(lambda b=build: b(vectors, origins, folder))
        record(str(count), name, "seconds_importing", start)
        record(str(count), name, "seconds_building", building)
        for origin in (None, 3):
            allowed = np.where((origins == origin) | (origin is None), scores, -np.inf)
            best = np.argpartition(-allowed, TOP)[:, :TOP]
            hits, seconds = zip(
                *(timed(lambda q=q, s=search, o=origin: s(q, o)) for q in queries), strict=True
            )
            recall = np.mean([np.isin(*pair) for pair in zip(best, hits, strict=True)])
            kind = "none" if origin is None else "tenth"
            record(
                str(count), name, f"p95_ms/{kind}", 1000 * np.percentile(seconds, 95), n=len(hits)
            )
            record(str(count), name, f"recall/{kind}", recall, n=len(hits))


if __name__ == "__main__":
    with np.load(Path(sys.argv[1], "real.npz")) as saved:
        real_vectors = saved["pictures"], saved["texts"]
    main(*real_vectors, Path(sys.argv[1], "stores"), int(sys.argv[2]), sys.argv[3:] or STORES)
