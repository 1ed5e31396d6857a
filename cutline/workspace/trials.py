"""A stage's real work on a sample of its corpus, timed and scaled to the whole.

The trials of one corpus share a folder, in which each leaves its outputs for the next.
"""

import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from cutline.adapt.settings import AdaptJob
from cutline.artifacts.corpus import Corpus
from cutline.artifacts.folder import read_json, write_json
from cutline.artifacts.images import read_images
from cutline.config import jobs
from cutline.workspace.console import console

PICTURES = 96
ROW_BYTES = 2000  # of memory for each caption; benchmarks/scale.py shows 800 to 1,900


@dataclass(frozen=True)
class Sample:
    folder: Path
    pictures: int  # in the whole corpus
    captions: int
    train_share: float

    @property
    def train(self) -> int:
        return max(2, round(self.pictures * self.train_share))

    @property
    def corpus(self) -> Corpus:
        return Corpus.read(self.folder / "corpus")

    @classmethod
    def read(cls, folder: Path) -> "Sample":
        return cls(folder, **read_json(folder / "sample.json"))


@dataclass(frozen=True)
class Cost:
    start: float  # seconds that do not grow with the corpus, as for imports
    work: float
    disk: float


def ingest(job: jobs.IngestJob, folder: Path) -> Cost:
    from cutline.sources.captioned import caption_records
    from cutline.sources.collect import screen
    from cutline.sources.ingest import write_corpus
    from cutline.sources.records import Picture, Record

    given, rows, splits = job.settings, Counter[str](), dict[str, str | None]()

    def usable() -> Iterator[tuple[str, Record]]:
        for record in screen(caption_records(given), "caption", given):
            if isinstance(record.picture, Picture):
                yield record.picture.image_id, record

    for name, record in usable():
        rows[name] += 1
        splits[name] = record.split
    start, chosen = _age(), set(list(rows)[:: max(1, len(rows) // PICTURES)][:PICTURES])
    records = [replace(record, split="train") for name, record in usable() if name in chosen]
    lenient = given.model_copy(update={"max_reject_share": 1.0})
    seconds = _timed(lambda: write_corpus(records, lenient, folder / "corpus", {}))
    pictures = min(len(rows), given.max_images or len(rows))
    each = sum(min(count, given.max_captions or count) for count in rows.values()) / len(rows)
    counts, hashed = Counter(splits.values()), 1 - given.val_share - given.test_share
    share = (counts["train"] + hashed * counts[None]) / len(rows)
    facts = {"pictures": pictures, "captions": round(each * pictures), "train_share": share}
    write_json(folder / "sample.json", facts)
    scale = pictures / len(chosen)
    return Cost(start, scale * seconds, 2 * scale * _bytes(folder / "corpus"))


def score_pairs(job: jobs.ScorePairsJob, folder: Path) -> Cost:
    from cutline.encoders.hub import HubEmbedder

    sample, scorer = Sample.read(folder), HubEmbedder(job.settings.model)
    pictures = [stored.image for stored in read_images(sample.corpus.path)][:16]
    texts = sample.corpus.captions["text"].to_pylist()[:32]
    scorer.files(pictures[:2])
    start, captions = _age(), sample.captions * sample.train_share
    seconds = _timed(lambda: scorer.files(pictures)) * sample.train / len(pictures)
    seconds += _timed(lambda: scorer.texts(texts)) * captions / len(texts)
    return Cost(start, seconds, 2 * 40 * captions)


def adapt(job: AdaptJob, folder: Path) -> Cost:
    """Encoding, and tuning by the operations that it takes. Fitting takes under a minute."""
    from cutline.adapt.fit import PHRASES
    from cutline.adapt.pairs import CAPTIONS_EACH, HELD_OUT
    from cutline.encoders.hub import HubEmbedder

    sample, settings = Sample.read(folder), job.settings
    base, texts = HubEmbedder(settings.base), sample.corpus.captions["text"].to_pylist()
    files = [stored.image for stored in read_images(sample.corpus.path)][:16]
    base.files(files[:2])
    start, train = _age(), min(sample.train, settings.max_pictures)
    pictures = train + min(max(0, sample.pictures - sample.train), 2 * HELD_OUT)
    each = min(CAPTIONS_EACH, sample.captions / sample.pictures)
    each *= sum(map(len, base.windows.of(list(set(texts))))) / len(texts)
    picture = _timed(lambda: base.files(files)) / len(files)
    window = _timed(lambda: base.texts(texts[:24])) / len(texts[:24])
    seconds = pictures * (picture + each * window) + min(PHRASES, train / 3) * window
    weights = sum(parameter.nbytes for parameter in base.network.parameters())
    disk = 2 * weights + pictures * (1 + each) * 12_000
    if settings.blocks:
        pair = 2 * (base.state_sizes[0] + each * base.state_sizes[1])
        states = min(pictures * pair, settings.lora.cache_gb * 1e9)
        share = settings.blocks / len(base.network.picture_tower.blocks)
        # Forwards and backwards, on half of the patches.
        step = 3 * share * (picture / 2 + window)
        seconds += settings.lora.epochs * min(train, states / pair) * step
        disk += states
    return Cost(start, seconds, disk)


def embed(job: jobs.EmbedJob, folder: Path) -> Cost:
    from cutline.artifacts.embeddings import OF_CAPTIONS
    from cutline.text import embedding
    from cutline.text.sentences import load_encoder

    sample, out, seconds = Sample.read(folder), folder / job.out, 0.0
    captions = sample.corpus.captions
    embedding.embed(captions.select(OF_CAPTIONS.names), captions["text"], job.settings, out)
    start, scale = _age(), sample.captions / len(captions)
    if not job.settings.vectors:
        encoder, texts = load_encoder(job.settings.model), captions["text"].unique().to_pylist()
        seconds = _timed(lambda: encoder.encode(texts, batch_size=64, show_progress_bar=False))
    return Cost(start, scale * seconds, 3 * scale * _bytes(out))


def views(job: jobs.ViewsJob, folder: Path) -> Cost:
    from cutline.models.device import pictures_at_once
    from cutline.models.encoder import ImageEncoder
    from cutline.training.encoding import encode_all
    from cutline.training.length import auto_views
    from cutline.training.session import State
    from cutline.training.start import starting_backbone
    from cutline.training.views import cache_views

    sample, out = Sample.read(folder), folder / job.out
    count, backbone = auto_views(job.views, sample.train), starting_backbone(job.network)
    trial = job.model_copy(update={"views": 2, "corpus": str(sample.corpus.path), "out": str(out)})
    size = job.network.image_size
    blank = np.zeros((size, size, 3), np.uint8)  # a device's first pass is slow
    list(encode_all(ImageEncoder(backbone), [blank] * pictures_at_once(size), np.asarray))
    start, seconds = _age(), _timed(lambda: cache_views(trial, backbone, State(folder / "state")))
    scale = count * sample.train / (2 * sample.corpus.facts["images"]["train"])
    return Cost(start, scale * seconds, 2 * scale * _bytes(out))


def pretrain_backbone(job: jobs.PretrainJob, folder: Path) -> Cost:
    from cutline.text.sentences import copy_encoder
    from cutline.text.tokenizer import Tokenizer
    from cutline.training.feeding import Inputs
    from cutline.training.length import with_length
    from cutline.training.rehearsal import rehearse

    sample, given = Sample.read(folder), job.alignment
    corpus, settings = sample.corpus, with_length(job.settings, sample.train)
    tokenizer = alignment = None
    if job.tokenizer:
        tokenizer = Tokenizer.train(corpus.captions["text"].to_pylist(), settings.vocab_size)
    if given:
        moved = {"embeddings": given.embeddings, "views": given.views}
        alignment = given.model_copy(update={k: str(folder / v) for k, v in moved.items() if v})
    scratch = folder / job.out
    scratch.mkdir(parents=True)
    step, rehearsed, weights = rehearse(
        settings, Inputs(corpus, tokenizer, None, alignment), scratch
    )
    copies = sample.train / corpus.facts["images"]["train"] * _bytes(scratch)
    # The model and its snapshots, here and in the cache, and a checkpoint with its optimiser.
    disk = copies + weights * (2 + 3 * settings.train.snapshots + 4)
    if given and not given.encoder.vectors:
        copy_encoder(given.encoder.model, scratch / "encoder")
        disk += 2 * _bytes(scratch / "encoder")
    return Cost(_age() - rehearsed, step * int(settings.train.steps), disk)


TRIALS: dict[str, tuple[type[jobs.Job], Callable[[Any, Path], Cost]]] = {
    "ingest": (jobs.IngestJob, ingest),
    "score_pairs": (jobs.ScorePairsJob, score_pairs),
    "adapt": (AdaptJob, adapt),
    "embed": (jobs.EmbedJob, embed),
    "views": (jobs.ViewsJob, views),
    "pretrain_backbone": (jobs.PretrainJob, pretrain_backbone),
}


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _age() -> float:
    return time.time() - psutil.Process().create_time()


def _bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _watch_memory() -> list[int]:
    """The peak so far, in a cell. The system's own figure starts from the parent process's."""
    process, peak = psutil.Process(), [0]

    def watch() -> None:
        while True:
            peak[0] = max(peak[0], process.memory_info().rss)
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    return peak


def main() -> None:
    (kind, trial), folder, peak = TRIALS[sys.argv[1]], Path(sys.argv[2]), _watch_memory()
    with console():
        cost = trial(kind.model_validate_json(sys.stdin.buffer.read()), folder)
    torch = sys.modules.get("torch")
    found = {
        "seconds": cost.start + cost.work,
        "memory": peak[0] + ROW_BYTES * Sample.read(folder).captions,
        "disk": round(cost.disk),
        "gpu_memory": torch.cuda.max_memory_reserved() if torch else 0,
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
