"""Sort pictures into classes: a linear probe that starts from the classes' names.

The logits are the names' zero-shot ones plus a linear term, which is fitted to the marks. "None of
these" starts as a constant: the score under which the model finds that no name fits.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cutline.app.archive import Archive, View
from cutline.app.marks import NONE
from cutline.core.imports import IMPORTING
from cutline.encoders.embedder import phrasings, unit

C = 100.0  # the inverse strength of the penalty, for vectors that are centred and of about length 1
_SAMPLE = 2000


@dataclass(frozen=True)
class Sorted:
    labels: list[str]  # the classes, and then NONE
    guesses: np.ndarray  # (N,) each picture's place in `labels`, or -1 if it is not indexed
    shares: np.ndarray  # (N,) the probability of that
    margins: np.ndarray  # (N,) its lead over the next class
    confirmed: np.ndarray  # (N,) whether it was marked as of that class


def fit_probe(x: np.ndarray, prior: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """(D, K) weights that raise each example's probability of being in a class that is possible.

    Args:
        x: (M, D) examples.
        prior: (M, K) their logits before any weights.
        possible: (M, K) one class for a picture marked right, and the others for one marked wrong.
    """
    with IMPORTING:
        from scipy.optimize import minimize
        from scipy.special import logsumexp, softmax

    basis = np.linalg.svd(x, full_matrices=False)[2]  # the weights lie in the examples' span
    x = x @ basis.T

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = prior + x @ (weights := flat.reshape(x.shape[1], -1))
        masked = np.where(possible, logits, -np.inf)
        value = (logsumexp(logits, 1) - logsumexp(masked, 1)).sum() + flat @ flat / (2 * C)
        return value, (x.T @ (softmax(logits, 1) - softmax(masked, 1)) + weights / C).ravel()

    start = np.zeros(x.shape[1] * prior.shape[1])
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return np.asarray(basis.T @ found.x.reshape(x.shape[1], -1))


class Sorter:
    def __init__(self, archive: Archive, view: View) -> None:
        self._marks, self._view, self._lock = archive.marks, view, threading.Lock()
        self._sort, self._name = lru_cache(1)(self._sorted), lru_cache(256)(self._name_vector)

    def sorted(self) -> Sorted:
        marks, indexed = tuple(self._marks.marks()), int(self._view.vectors.has.sum())
        with self._lock:
            return self._sort(tuple(self._marks.classes()), marks, indexed)

    def _sorted(
        self, classes: Sequence[str], marks: Sequence[tuple[str, str, bool]], indexed: int
    ) -> Sorted:
        labels, vectors = [*classes, NONE], self._view.vectors
        logits = np.zeros((len(labels), len(vectors.has)), np.float32)
        possible = self._possible(labels, marks)
        if indexed and classes:
            weights, offsets = self._fit(classes, possible)
            for own, weight, offset in zip(logits, weights.T, offsets, strict=True):
                own[:] = vectors.scores(weight) + offset
        for row, allowed in possible.items():
            logits[~allowed, row] = -np.inf
        shares = np.exp(logits - logits.max(0))
        guesses, columns = shares.argmax(0), np.arange(shares.shape[1])
        shares /= shares.sum(0)
        best = shares[guesses, columns]
        shares[guesses, columns] = 0
        confirmed = np.zeros(len(best), bool)
        rows = self._view.catalogue.rows_of([picture for picture, _, fits in marks if fits])
        confirmed[[row for row in rows if row is not None]] = True
        guesses = np.where(vectors.has | confirmed, guesses, -1)
        return Sorted(labels, guesses, best, best - shares.max(0), confirmed)

    def _possible(
        self, labels: list[str], marks: Sequence[tuple[str, str, bool]]
    ) -> dict[int, np.ndarray]:
        """The classes that each marked picture may still be of."""
        found: dict[int, np.ndarray] = {}
        rows = self._view.catalogue.rows_of([picture for picture, _, _ in marks])
        for row, (_, label, fits) in sorted(zip(rows, marks, strict=True), key=lambda m: m[1][2]):
            if row is not None and label in labels:
                is_own = np.array(labels) == label
                found[row] = is_own if fits else found.get(row, True) & ~is_own
        return {row: own if own.any() else np.array(labels) == NONE for row, own in found.items()}

    def _fit(
        self, classes: Sequence[str], possible: dict[int, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """(D, K) weights and (K,) offsets, on the pictures' own vectors."""
        model, vectors = self._view.model(), self._view.vectors
        sample = vectors.of(vectors.sample(_SAMPLE))
        mean, weights = sample.mean(0), np.zeros((sample.shape[1], len(classes) + 1))
        offsets = np.zeros(len(classes) + 1)
        if model.reads_text:
            weights[:, :-1] = np.transpose([self._name(name) for name in classes])
            best = np.einsum("nd,dk->nk", sample, weights[:, :-1]).max(1)
            offsets[-1] = model.thresholds.classify if model.thresholds else np.quantile(best, 0.1)
            weights, offsets = weights / model.temperature, offsets / model.temperature
        if rows := [row for row in possible if vectors.has[row]]:
            spread = max(float(np.sqrt(((sample - mean) ** 2).sum(1).mean())), 1e-6)
            own = vectors.of(np.array(rows))
            x = np.hstack([(own - mean) / spread, np.full((len(own), 1), 0.3)])  # with a bias
            fitted = fit_probe(x, own @ weights + offsets, np.array([possible[r] for r in rows]))
            weights = weights + fitted[:-1] / spread
            offsets = offsets + 0.3 * fitted[-1] - mean @ fitted[:-1] / spread
        return weights, offsets

    def _name_vector(self, name: str) -> np.ndarray:
        with self._view.reading:
            return unit(self._view.model().names(phrasings([name])).mean(0))
