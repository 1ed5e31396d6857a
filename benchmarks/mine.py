"""Time the whole `cutline mine` command beside FAISS's flat search, and compare their scores.

    python benchmarks/mine.py real METRIC DATA SCRATCH
    python benchmarks/mine.py random METRIC ROWS SCRATCH
    python benchmarks/mine.py memory METRIC ROWS SCRATCH

METRIC is data/metrics/causality of the small profile. `real` embeds DATA's Flickr8k captions and
ROCStories sentences once, into SCRATCH. `random` draws vectors with no structure. `memory` draws
them as close twins, which are quick to search, and runs no baseline.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cutline.dynamics.embed import embed
from cutline.dynamics.embeddings import Embeddings, write_embeddings
from cutline.dynamics.metric import Metric
from cutline.encoders.settings import MINILM, EncoderSettings

PER_IMAGE = 5


def real(data: Path, out: Path) -> None:
    """A story stands for a picture, so its own sentences are no match."""
    lines = (data / "flickr8k/Flickr8k.token.txt").read_text("utf-8").splitlines()
    rows = [(name.split("#")[0], text) for name, text in (line.split("\t") for line in lines)]
    for path in sorted(data.glob("events/rocstories.*.tsv")):
        for number, line in enumerate(path.read_text("utf-8").splitlines()):
            rows += [(f"{path.stem}{number}", text) for text in line.split("\t")]
    images, texts = zip(*rows, strict=True)
    embed(_keys(list(images)), pa.chunked_array([texts]), EncoderSettings(model=MINILM), out)


def synthetic(count: int, metric: Metric, twinned: bool, out: Path) -> None:
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((count, len(metric.w)), np.float32)
    if twinned:
        vectors[1::2] = vectors[: count - 1 : 2] + 0.001 * vectors[1::2]
    images = [str(image) for image in rng.permutation(count) // PER_IMAGE]
    write_embeddings(out, _keys(images), vectors, np.arange(count), metric.encoder or "")


def _keys(images: list[str]) -> pa.Table:
    return pa.table({"id": [f"{row:08d}" for row in range(len(images))], "image_id": images})


def command(embeddings: Path, metric: Path, *flags: str) -> tuple[float, np.ndarray]:
    out, start = embeddings.with_suffix(".parquet"), time.perf_counter()
    arguments = ["cutline", "mine", embeddings, "--metric", metric, "--out", out, *flags]
    # Started from a small process, as Linux counts the parent's memory in a child's peak.
    done = subprocess.run(
        [sys.executable, "-c", _WATCH, *arguments], stdout=subprocess.PIPE, check=True
    )
    seconds, (facts, peak) = time.perf_counter() - start, done.stdout.splitlines()
    recall = json.loads(facts).get("recall")
    print(
        f"cutline mine {' '.join(flags)}: {seconds:.1f} s, peak {int(peak) * 1024 / 1e9:.2f} GB"
        + (f", recall {recall:.3f}" if recall else "")
    )
    return seconds, pq.read_table(out)["score"].to_numpy()


_WATCH = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def flat(embeddings: Embeddings, metric: Metric) -> tuple[float, np.ndarray]:
    """Only the index's own work is timed."""
    x, terms = embeddings.vectors, []
    for weight, part in ((metric.delta, x @ metric.w.T), (1, x), (metric.delta_t, x @ metric.w)):
        terms.append(weight**0.5 * part / np.linalg.norm(part, axis=1, keepdims=True))
    joined, start = np.concatenate(terms, axis=1), time.perf_counter()
    index = faiss.IndexFlatIP(joined.shape[1])
    index.add(joined)
    scores, found = index.search(joined, PER_IMAGE + 1)
    seconds = time.perf_counter() - start
    images = np.unique(embeddings.keys["image_id"].to_pylist(), return_inverse=True)[1]
    return seconds, np.where(images[found] == images[:, None], -np.inf, scores).max(1)


def main(kind: str, folder: str, source: str, scratch: str) -> None:
    metric = Metric.read(Path(folder))
    path = Path(scratch, kind if kind == "real" else f"{kind}-{source}")
    if not path.exists():
        if kind == "real":
            real(Path(source), path)
        else:
            synthetic(int(source), metric, kind == "memory", path)
    ours, scores = command(path, Path(folder))
    if kind == "real":
        command(path, Path(folder), "--approximate")
    if kind != "memory":
        theirs, expected = flat(Embeddings.read(path), metric)
        print(
            f"IndexFlatIP on {len(scores):,} rows: {theirs:.1f} s; ratio {theirs / ours:.1f}; "
            f"scores differ by at most {np.abs(scores - expected).max():.0e}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
