"""Compare the neighbours under DCS and under caption similarity (Ma et al., Figs. 5 and 6)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from cutline.core.folders import atomic_folder
from cutline.core.parquet import Row
from cutline.corpus.artifact import Corpus
from cutline.corpus.caption_pairs import NEIGHBOURS, OVERLAP
from cutline.corpus.shards import read_images
from cutline.dynamics.dcs import Similarity
from cutline.dynamics.metric import Metric
from cutline.dynamics.mine import require_compatible, splits
from cutline.dynamics.neighbours import NearestNeighbours, nearest
from cutline.dynamics.settings import MiningSettings
from cutline.encoders.embeddings import Embeddings
from cutline.pictures.decode import to_stored_jpeg

DEPTH = 10
QUERIES = 2000
SHOWN = 3  # neighbours under each metric
THUMBNAIL = 128


def compare(
    corpus: Corpus, path: Path, metric: Metric, examples: int
) -> tuple[list[Row], list[Row]]:
    """Return the top-k overlap and some examples, for random queries from the largest split."""
    embeddings = Embeddings.read(path)
    rows = max(
        (rows for _, rows in splits(embeddings, path)),
        key=lambda rows: (rows.images.any(), len(rows)),
    )
    queries = np.random.default_rng(0).permutation(len(rows))[:QUERIES]
    metrics = {"dcs": require_compatible(metric, embeddings, path), "caption": None}
    matches_by_metric = {
        name: nearest(Similarity.of(each), rows, MiningSettings(top_k=DEPTH), queries)
        for name, each in metrics.items()
    }
    agree = matches_by_metric["dcs"].rows[:, 0] == matches_by_metric["caption"].rows[:, 0]
    shown = []
    for number, at in enumerate(np.argsort(agree, kind="stable")[:examples]):
        shown.append({"query": number, "metric": "query", "row": queries[at], "score": 0.0})
        for name, matches in matches_by_metric.items():
            pairs = zip(matches.rows[at, :SHOWN], matches.scores[at], strict=False)
            shown += [
                {"query": number, "metric": name, "row": r, "score": s} for r, s in pairs if r >= 0
            ]
    ids = embeddings.keys["id"].take(rows.places[[each["row"] for each in shown]])
    captions = corpus.captions.take(
        pc.index_in(ids, corpus.captions["id"].combine_chunks())
    ).to_pylist()
    pictures = {
        stored.image_id: to_stored_jpeg(stored.image, THUMBNAIL, 2 * THUMBNAIL, 85)[0]
        for stored in read_images(corpus.path, [row["image_id"] for row in captions])
    }
    illustrated: list[Row] = [
        each | row | {"image": pictures[row["image_id"]]}
        for each, row in zip(shown, captions, strict=True)
    ]
    return list(overlap(matches_by_metric["dcs"], matches_by_metric["caption"])), illustrated


def overlap(first: NearestNeighbours, second: NearestNeighbours) -> Iterator[Row]:
    """Yield, for each k and count, the share of queries whose top-k lists share that many rows."""
    same = (first.rows[:, :, None] == second.rows[:, None, :]) & (first.rows[:, :, None] >= 0)
    for k in range(1, same.shape[1] + 1):
        counts = np.bincount(same[:, :k, :k].sum((1, 2)), minlength=k + 1)
        for common, count in enumerate(counts):
            yield {"k": k, "common": common, "share": count / len(same), "n": len(same)}


def write_neighbours(
    corpus: Corpus, embeddings: Path, metric: Metric, count: int, out: Path
) -> None:
    """Store the overlap and the examples for the report."""
    overlap, examples = compare(corpus, embeddings, metric, count)
    with atomic_folder(out) as folder:
        OVERLAP.write(folder / OVERLAP.kind, overlap)
        NEIGHBOURS.write(folder / NEIGHBOURS.kind, examples)
