"""Features in two dimensions, by UMAP (Kern, section 2.7.2)."""

import warnings

import numpy as np
import umap
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import StandardScaler

from cutline.core.parquet import Row
from cutline.corpus.artifact import LabelledSet, in_splits
from cutline.evaluation.features import ProbeFeatures

MIN_POINTS = 8


def project(labelled: LabelledSet, features: ProbeFeatures, points: int) -> list[Row]:
    """Place up to `points` pictures that no probe trains on. Too few give no map."""
    table = in_splits(labelled.labels, ["val", "test"]).sort_by("image_id")
    table = table.take(np.random.default_rng(0).permutation(len(table))[:points])
    if len(table) < MIN_POINTS:
        return []
    vectors = StandardScaler().fit_transform(features.vectors(table["image_id"]))
    # UMAP works out a small set's distances one pair at a time, far slower than this.
    distances = pairwise_distances(vectors, metric="cosine")
    mapper = umap.UMAP(
        n_neighbors=min(15, len(table) - 1), metric="precomputed", random_state=0, n_jobs=1
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="umap")  # about features that are not used here
        places = mapper.fit_transform(distances)
    rows = zip(table.to_pylist(), places.tolist(), strict=True)
    return [row | {"x": x, "y": y} for row, (x, y) in rows]
