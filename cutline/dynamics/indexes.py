"""Search through a FAISS index: a flat one on GPUs, or an inverted file for approximate search."""

import math
from typing import Any

import faiss
import numpy as np

from cutline.dynamics.dcs import chunks
from cutline.dynamics.shortlist import Shortlist
from cutline.dynamics.sweep import search_rows

_FIRST_FETCH = 32
_GPU_MOST = 2048  # neighbours a query
_BATCH = 1 << 22  # results at once


def gpus() -> int:
    """0 unless FAISS was built for them, as faiss-gpu is."""
    return int(faiss.get_num_gpus())


def search_flat(shortlist: Shortlist) -> None:
    """Exact. The index ranks by an upper bound, so a row is done once that falls under its floor.

    Rows that stay open ask for more, and past the GPU's limit they go to the CPU.
    """
    table = shortlist.sketch.heads(shortlist.sketch.body.shape[1])
    index: Any = faiss.IndexFlatIP(table.shape[1])
    index = faiss.index_cpu_to_all_gpus(index) if gpus() else index
    index.add(table)
    rows, fetch = np.arange(len(table)), _FIRST_FETCH + 2 * shortlist.k
    while len(rows) and fetch <= _GPU_MOST:
        last = _fetch(shortlist, index, table, rows, fetch)
        rows, fetch = rows[last >= shortlist.floor[rows]], 8 * fetch
        shortlist.forget(rows)
    search_rows(shortlist, rows)


def search_inverted(shortlist: Shortlist, probes: int, *, on_gpus: bool) -> None:
    """Approximate: a row looks in its `probes` nearest cells or, if it finds too few, in all."""
    table = shortlist.sketch.heads(shortlist.sketch.body.shape[1])
    cells = max(1, min(round(2 * math.sqrt(len(table))), len(table) // 40))
    index: Any = faiss.index_factory(table.shape[1], f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
    index.nprobe, index.cp.niter, index.cp.min_points_per_centroid = probes, 8, 1
    index = faiss.index_cpu_to_all_gpus(index) if on_gpus else index
    index.train(table[np.random.default_rng(0).permutation(len(table))[: 48 * cells]])
    index.add(table)
    _fetch(shortlist, index, table, np.arange(len(table)), _FIRST_FETCH + 2 * shortlist.k)
    short = np.flatnonzero(shortlist.result()[0][:, -1] < 0)
    shortlist.forget(short)
    search_rows(shortlist, short)


def _fetch(
    shortlist: Shortlist, index: Any, table: np.ndarray, rows: np.ndarray, count: int
) -> np.ndarray:
    """Offer each row's nearest, and return the bound on all that were not fetched."""
    last, rest = np.empty(len(rows), np.float32), shortlist.sketch.rest
    for part in chunks(len(rows), _BATCH // count):
        bounds, found = index.search(table[rows[part]], count)
        is_row = found >= 0  # FAISS pads with -1
        owners, others = np.broadcast_to(rows[part, None], found.shape)[is_row], found[is_row]
        shortlist.offer(owners, others, bounds[is_row] - rest[owners] * rest[others])
        last[part] = np.where(is_row[:, -1], bounds[:, -1], -np.inf)
    return last
