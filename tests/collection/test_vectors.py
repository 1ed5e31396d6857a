"""The nearest vectors, loose and in usearch's index, against brute force."""

from pathlib import Path

import numpy as np
import pytest

from cutline.collection import vectors
from cutline.collection.ranking import Masks, _any_fits, rank
from cutline.collection.store import Store
from cutline.encoders.embedder import unit


def store_of(values, packed=0):
    store = Store(Path())
    for part in np.split(np.arange(len(values)), [packed]):
        rows = [{"source": 1, "name": int(number)} for number in part]
        store.put(rows)
        store.put_vectors([row["row"] for row in rows], values[part])
        store.vectors.pack() if packed and part[0] == 0 else None
    return store


@pytest.mark.parametrize("packed", [0, 1500])
@pytest.mark.parametrize("share", [1, 0.5, 0.01])
def test_the_best_under_a_mask_are_those_of_brute_force(monkeypatch, packed, share):
    for name, value in (("MOST_LOOSE", 1000), ("_FEW", 64)):
        monkeypatch.setattr(vectors, name, value)
    rng = np.random.default_rng(0)
    values = unit(rng.normal(size=(2000, 32)).astype(np.float32) + 0.5)
    store_of(values, packed).close()
    store = Store(Path())
    assert len(list(Path().glob("*.usearch"))) == bool(packed)
    store.remove([5, 1999])
    np.testing.assert_allclose(store.vectors.of(np.array([2000, 1])), values[[1999, 0]], atol=1e-3)
    for query in unit(rng.normal(size=(4, 32)).astype(np.float32)):
        exact = np.append(-9, values @ query)
        # The second filter keeps out just the nearest, so that asking for more does not help.
        for passes in (rng.random(2001) < share, exact <= np.quantile(exact, share)):
            allowed = passes & store.present()
            rows, scores = store.vectors.nearest(query, allowed, 15)
            assert allowed[rows].all() and len(set(rows)) == min(15, allowed.sum())
            np.testing.assert_allclose(scores, np.sort(exact[allowed])[::-1][:15], atol=1e-3)


def test_pages_neither_overlap_nor_leave_gaps():
    values = unit(np.random.default_rng(0).normal(size=(100, 8)).astype(np.float32)).repeat(3, 0)
    store = store_of(values)
    every = store.present()
    masks = Masks(every, every, every, every & (np.arange(301) % 7 == 0))
    pages = (
        rank(store.vectors, masks, values[0], slice(at, at + 20), None) for at in range(0, 300, 20)
    )
    assert sorted(row for page in pages for row in page.rows) == list(range(1, 301))


def test_captions_come_first_with_the_uncaptioned_that_look_as_likely():
    scores = np.array([0.6, 0.9, 0.1, 0.7, 0.5, 0.8, 0.05], np.float32)
    store = store_of(np.stack([scores, np.sqrt(1 - scores**2)], 1))

    def ranked(with_words, least=None):
        masks = Masks(
            store.present(), store.present(), *map(store.mask_of, (range(1, 6), with_words))
        )
        return rank(store.vectors, masks, np.array([1, 0], np.float32), slice(9), least)

    assert ranked([2, 3, 4]).rows == [2, 6, 4, 3, 1, 5, 7]
    assert ranked([3]).rows[:2] == [3, 2]  # which the model knows nothing of
    assert not ranked([3], least=0.95).nothing_fits and ranked([], least=0.95).nothing_fits


def test_the_best_of_many_has_to_score_higher():
    class Scores:
        def of(self, rows):
            return many[rows, None]

    def fits(count, best, shift=0.0):
        seen = np.arange(len(many)) < count
        return _any_fits(Scores(), np.ones(1), seen, best, 0.07 - shift)

    many = np.random.default_rng(0).normal(0, 0.02, 50_000)  # whose best is near 0.085
    assert not fits(50_000, many.max()) and fits(150, 0.075)
    assert fits(50_000, 0.12) and fits(50_000, many.max(), shift=0.04)
