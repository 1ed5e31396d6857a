"""Each row's best matches on other pictures. Rows come in the order of their ids."""

import hashlib
import logging
from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from cutline.core import ranks
from cutline.core.machine import Machine
from cutline.dynamics.crowds import crowd_matches
from cutline.dynamics.dcs import Similarity, chunks, unit
from cutline.dynamics.score_bounds import Projection
from cutline.dynamics.settings import MiningSettings
from cutline.dynamics.shortlist import Shortlist
from cutline.dynamics.sweep import search_rows, sweep

log = logging.getLogger(__name__)

RECALL_SAMPLE = 1000


@dataclass(frozen=True)
class Rows:
    """Some rows of a table of vectors, with a number for each one's picture."""

    vectors: np.ndarray  # (all, D)
    places: np.ndarray  # (N,) in `vectors`
    images: np.ndarray  # (N,)

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.vectors, self.places[rows], self.images[rows])

    def scores(self, similarity: Similarity, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return similarity.scores(self.vectors, self.places[first], self.places[second])


@dataclass(frozen=True)
class Matches:
    rows: np.ndarray  # (N, k), best first, and -1 where the other pictures have no more rows
    scores: np.ndarray  # (N, k)
    recall: np.ndarray | None = None  # of an approximate search, for each row of a sample


def nearest(
    similarity: Similarity, rows: Rows, settings: MiningSettings, queries: np.ndarray | None = None
) -> Matches:
    """For every row, or exactly and only for a few `queries`."""
    k, repeats = settings.top_k, _Repeats(rows, settings.top_k)
    needed = rows.take(repeats.kept)
    projection = Projection.of(similarity, needed.vectors, needed.places)

    def new_shortlist() -> Shortlist:
        return Shortlist(
            projection,
            needed.images,
            k,
            lambda a, b: needed.scores(similarity, a, b) / similarity.total,
        )

    def features(subset: np.ndarray) -> np.ndarray:
        return similarity.features(needed.vectors[needed.places[subset]].astype(np.float64))

    shortlist, recall, crowds = new_shortlist(), None, []
    if queries is None:
        if not settings.approximate:
            crowds = list(crowd_matches(projection, needed.images, k, features))
        for members, _, _ in crowds:
            shortlist.floor[members] = 2  # over any score
        _search(shortlist, settings)
    else:
        search_rows(shortlist, np.unique(repeats.stand_in[queries]))
    match_rows, scores = shortlist.result()
    for members, matches, best in crowds:
        match_rows[members], scores[members] = matches, best
    if settings.approximate and queries is None:
        sample = np.random.default_rng(0).permutation(len(needed))[:RECALL_SAMPLE]
        search_rows(exact := new_shortlist(), sample)
        recall = _recall(scores[sample], exact.result()[1][sample])
    match_rows = np.where(match_rows >= 0, repeats.kept[match_rows], -1)[repeats.stand_in]
    scores = similarity.total * scores[repeats.stand_in]
    for row, twins in repeats.answered.items():
        match_rows[row] = twins
    answered = np.fromiter(repeats.answered, int)
    leaders, of_row = np.unique(repeats.stand_in[answered], return_inverse=True)
    scores[answered] = needed.scores(similarity, leaders, leaders)[of_row, None]
    chosen = slice(None) if queries is None else queries
    return Matches(match_rows[chosen], scores[chosen], recall)


def at_random(similarity: Similarity, rows: Rows, k: int, rng: np.random.Generator) -> Matches:
    """The control: `k` different rows, each as likely as any other that is on another picture."""
    by_image, sizes = np.argsort(rows.images, kind="stable"), np.bincount(rows.images)
    starts, same_picture_count = (np.cumsum(sizes) - sizes)[rows.images], sizes[rows.images]
    draws = np.empty((len(rows), 0), np.int64)
    for taken in range(k):
        draw = rng.integers(np.maximum(1, len(rows) - same_picture_count - taken))
        for earlier in np.sort(draws).T:
            draw += draw >= earlier
        draws = np.column_stack([draws, draw])
    exists = np.arange(k) < (len(rows) - same_picture_count)[:, None]
    skipping = np.where(exists, draws + (draws >= starts[:, None]) * same_picture_count[:, None], 0)
    match_rows, scores = np.where(exists, by_image[skipping], -1), np.full(draws.shape, -np.inf)
    scores[exists] = rows.scores(similarity, exists.nonzero()[0], match_rows[exists])
    return Matches(match_rows, scores)


class _Repeats:
    """Of many vectors with one direction, only the first few can be a match and are searched."""

    def __init__(self, rows: Rows, k: int) -> None:
        pieces = (rows.vectors[rows.places[part]].astype(np.float64) for part in chunks(len(rows)))
        directions = (unit(piece).astype(np.float32) + 0 for piece in pieces)  # + 0 unsigns a zero
        digests = (hashlib.sha1(row).digest()[:16] for piece in directions for row in piece)
        keys = np.frombuffer(b"".join(digests), "V16")
        _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        stand_in = np.arange(len(rows))
        self.answered: dict[int, list[int]] = {}  # rows whose own equals are their best matches
        members: dict[int, list[tuple[int, int]]] = {}
        for row in np.flatnonzero(sizes[groups] > k).tolist():
            kept, image = members.setdefault(groups[row], []), int(rows.images[row])
            counts = Counter(each for _, each in kept)
            if counts[image] == k:
                stand_in[row] = next(other for other, each in kept if each == image)
            elif len(kept) - max(counts.values(), default=0) >= k:  # enough for any picture
                stand_in[row] = kept[0][0]
                self.answered[row] = [other for other, each in kept if each != image][:k]
            else:
                kept.append((row, image))
        self.kept, self.stand_in = np.unique(stand_in, return_inverse=True)


def _search(shortlist: Shortlist, settings: MiningSettings) -> None:
    machine = Machine.from_environment()
    threads = machine.cores if machine.workers is None else machine.threads
    if not find_spec("faiss"):
        why = "mining exactly, on the CPU, as FAISS is absent; install cutline[cpu] or cutline[gpu]"
        log.log(logging.WARNING if settings.approximate else logging.INFO, why)
        sweep(shortlist, threads)
    else:
        from cutline.dynamics import indexes  # FAISS brings its own OpenMP, so only mining loads it

        gpus = indexes.gpus() if machine.device in ("auto", "cuda") else 0
        log.info("mining on %s", f"{gpus} GPU(s)" if gpus else "the CPU; cutline[gpu] uses a GPU")
        if settings.approximate:
            indexes.search_cells(shortlist, settings.probes, threads, on_gpus=gpus > 0)
        elif gpus:
            indexes.search_flat(shortlist)
        else:
            sweep(shortlist, threads)
    if ranks.size() > 1:
        shortlist.merge_ranks()


def _recall(approximate: np.ndarray, true: np.ndarray) -> np.ndarray:
    """By score, so that a match which ties with a true one counts."""
    exists = np.isfinite(true)
    least = np.where(exists, true, np.inf).min(1, keepdims=True)
    return np.asarray((approximate >= least - 1e-9).sum(1) / exists.sum(1))
