"""Time exact top-1 DCS beside FAISS's flat search, search against search, and compare their scores.

    python benchmarks/mine.py real METRIC DATA SCRATCH
    python benchmarks/mine.py random|crowded|memory METRIC ROWS SCRATCH

METRIC is data/metrics/causality of the small profile. `real` embeds DATA's Flickr8k captions and
ROCStories sentences once, into SCRATCH. `random` draws vectors with no structure, and `crowded`
puts half of them within 0.1% of one. `memory` draws close twins, which are quick to search, and
gives the whole command's peak, with no baseline.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from record import record
from threadpoolctl import threadpool_info

from cutline.dynamics.dcs import Similarity
from cutline.dynamics.embed import embed
from cutline.dynamics.metric import Metric
from cutline.dynamics.mine import splits
from cutline.dynamics.neighbours import nearest
from cutline.dynamics.settings import MiningSettings
from cutline.encoders.embeddings import Embeddings, write_embeddings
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


def synthetic(count: int, metric: Metric, kind: str, out: Path) -> None:
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((count, len(metric.w)), np.float32)
    if kind == "crowded":
        vectors[1::2] = vectors[0] + 0.001 * vectors[1::2]
    elif kind == "memory":
        vectors[1::2] = vectors[: count - 1 : 2] + 0.001 * vectors[1::2]
    images = [str(image) for image in rng.permutation(count) // PER_IMAGE]
    write_embeddings(out, _keys(images), vectors, np.arange(count), metric.encoder or "")


def _keys(images: list[str]) -> pa.Table:
    return pa.table({"id": [f"{row:08d}" for row in range(len(images))], "image_id": images})


def command(embeddings: Path, metric: Path) -> None:
    out, start = embeddings.with_suffix(".parquet"), time.perf_counter()
    arguments = ["cutline", "mine", embeddings, "--metric", metric, "--out", out]
    # Started from a small process, as Linux counts the parent's memory in a child's peak.
    done = subprocess.run(
        [sys.executable, "-c", _WATCH, *arguments], stdout=subprocess.PIPE, check=True
    )
    seconds, peak = time.perf_counter() - start, int(done.stdout.splitlines()[-1])
    record(embeddings.name, "cutline", "seconds", seconds)
    record(embeddings.name, "cutline", "gigabytes", peak * 1024 / 1e9)


_WATCH = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def start_when_idle() -> float:
    """One library's threads spin for a while after their work, and would slow the other's."""
    time.sleep(0.3)
    return time.perf_counter()


def search(embeddings: Embeddings, metric: Metric) -> tuple[float, np.ndarray]:
    """With its own features and projection, though FAISS is given its features."""
    ((_, rows),), start = splits(embeddings, Path()), start_when_idle()
    matches = nearest(Similarity.of(metric), rows, MiningSettings())
    return time.perf_counter() - start, matches.scores[:, 0]


def faiss_at_its_best():
    """Its old OpenBLAS takes some processors for a Pentium 4, and is then six times slower."""
    architectures = {each.get("architecture") for each in threadpool_info()}
    if architectures & {"SkylakeX", "Cooperlake", "SapphireRapids"}:
        os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX")
    elif architectures & {"Haswell", "Zen"}:
        os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell")
    import faiss

    return faiss


def flat(embeddings: Embeddings, metric: Metric) -> tuple[float, np.ndarray]:
    """Only the index's own work is timed."""
    faiss, x, terms = faiss_at_its_best(), embeddings.vectors, []
    for weight, part in ((metric.delta, x @ metric.w.T), (1, x), (metric.delta_t, x @ metric.w)):
        terms.append(weight**0.5 * part / np.linalg.norm(part, axis=1, keepdims=True))
    joined, start = np.concatenate(terms, axis=1), start_when_idle()
    index = faiss.IndexFlatIP(joined.shape[1])
    index.add(joined)
    scores, neighbours = index.search(joined, PER_IMAGE + 1)
    seconds = time.perf_counter() - start
    images = np.unique(embeddings.keys["image_id"].to_pylist(), return_inverse=True)[1]
    return seconds, np.where(images[neighbours] == images[:, None], -np.inf, scores).max(1)


def main(kind: str, folder: str, source: str, scratch: str) -> None:
    faiss_at_its_best()  # before mining loads it
    metric = Metric.read(Path(folder))
    path = Path(scratch, kind if kind == "real" else f"{kind}-{source}")
    if not path.exists():
        if kind == "real":
            real(Path(source), path)
        else:
            synthetic(int(source), metric, kind, path)
    if kind == "memory":
        command(path, Path(folder))
        return
    embeddings = Embeddings.read(path)
    turns = 1 if len(embeddings.keys) > 20_000 else 5
    turn_results = [(search(embeddings, metric), flat(embeddings, metric)) for _ in range(turns)]
    ours, theirs = np.median([[result[0] for result in turn] for turn in turn_results], 0)
    (_, scores), (_, expected) = turn_results[0]
    record(path.name, "cutline", "seconds", ours, n=len(scores))
    record(path.name, "baseline", "seconds", theirs, n=len(scores))
    record(
        path.name, "cutline", "greatest_difference", np.abs(scores - expected).max(), n=len(scores)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
