from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

import cutline
from cutline.dynamics.directed import RIDGE, fit_direction
from cutline.dynamics.events import EventPairs
from cutline.dynamics.metric import Metric
from tests.helpers import rows

STORIES = [[0, 1, 2, 3], [4, 1, 5], [6, 7]]  # two share a sentence
VECTORS = normalize(np.random.default_rng(0).normal(size=(60, 6)) + 0.5).astype(np.float32)


def fitted():
    steps = [(a, b, n) for n, story in enumerate(STORIES) for a, b in pairwise(story)]
    return fit_direction(VECTORS, EventPairs(*np.array(steps).T, *np.ones((2, len(steps)), bool)))


def test_the_map_is_ridge_regression_to_the_future_less_the_past():
    def way(sentences):
        return normalize([VECTORS[sentences].sum(0)])[0]

    x = VECTORS[np.concatenate(STORIES)]
    y = [way(story[at + 1 :]) - way(story[:at]) for story in STORIES for at in range(len(story))]
    assert np.allclose(fitted().map, Ridge(RIDGE).fit(x, y).coef_.T, atol=1e-5)


def test_directed_pairs_equal_brute_force(tmp_path):
    names = [f"{row:02d}" for row in range(len(VECTORS))]
    table = pa.table({"id": names, "image_id": names, "vector": list(VECTORS)})
    pq.write_table(table, file := tmp_path / "vectors.parquet")
    (metric := tmp_path / "metric").mkdir()
    Metric(np.eye(6, dtype=np.float32), 1, 1).write(metric)
    with pytest.raises(cutline.CutlineError, match="no directed map"):
        cutline.mine(file, tmp_path / "p.parquet", metric=metric, similarity="directed")
    Metric(np.eye(6, dtype=np.float32), 1, 1, None, direction := fitted()).write(metric)
    cutline.mine(file, tmp_path / "p.parquet", metric=metric, similarity="directed")
    predicted = normalize((VECTORS - direction.centre) @ direction.map)
    best = (predicted @ predicted.T - 9 * np.eye(len(names))).argmax(1)
    assert [int(row["match_id"]) for row in rows(tmp_path / "p.parquet")] == best.tolist()
