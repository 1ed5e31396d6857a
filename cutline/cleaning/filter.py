"""Find the captions that do not describe their pictures, and drop them or weigh them down."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cutline.cleaning import pair_scores
from cutline.cleaning.settings import FilterSettings
from cutline.core import ranks
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.core.folders import read_manifest, write_artifact
from cutline.core.parquet import read_table, write_rows, write_tables
from cutline.core.progress import ProgressMeter
from cutline.core.state import State
from cutline.corpus import caption_weights
from cutline.corpus.artifact import REJECTS, Corpus
from cutline.corpus.caption_fit import caption_fits
from cutline.corpus.captions import CaptionsByImage
from cutline.corpus.shards import StoredImage, read_images
from cutline.encoders.hub import HubEmbedder
from cutline.encoders.settings import ScorerSettings
from cutline.learn.resumable import in_parts
from cutline.pictures.decode import to_stored_jpeg

log = logging.getLogger(__name__)

DISTRACTORS = 256  # other pictures that each caption is compared with
WORST_SHOWN = 24
_MAX_CACHED_TEXTS = 50_000
REASON = "caption does not fit its picture"


def score_pairs(corpus: Corpus, settings: ScorerSettings, state: State, out: Path) -> None:
    """Score how well each training caption fits its picture, and write the scores."""
    captions = CaptionsByImage(corpus.split("train"))
    numbers = {name: number for number, name in enumerate(captions.ids.to_pylist())}
    if len(numbers) < 2:
        raise CutlineError(f"{corpus.path}: the filter needs at least two training pictures")
    drawn = captions.ids.take(np.random.default_rng(0).permutation(len(numbers))[:DISTRACTORS])
    sample = list(read_images(corpus.path, drawn.to_pylist()))
    model = HubEmbedder(settings.model)
    distractors = model.files([stored.image for stored in sample])
    text_cache: dict[str, np.ndarray] = {}  # captions often repeat
    known = {stored.image_id: place for place, stored in enumerate(sample)}

    def score(chunk: list[StoredImage]) -> ranks.Arrays:
        new = [stored.image for stored in chunk if stored.image_id not in known]
        new_embeddings = iter(model.files(new) if new else ())
        rows, cosines, fits = [], [], []
        by_picture = [captions.texts_of(numbers[stored.image_id]) for stored in chunk]
        if len(text_cache) > _MAX_CACHED_TEXTS:
            text_cache.clear()
        if fresh := list({t: 0 for _, texts in by_picture for t in texts if t not in text_cache}):
            text_cache.update(zip(fresh, model.texts(fresh), strict=True))
        for stored, (caption_rows, texts) in zip(chunk, by_picture, strict=True):
            place, vectors = (
                known.get(stored.image_id),
                np.stack([text_cache[text] for text in texts]),
            )
            cosine = vectors @ (next(new_embeddings) if place is None else distractors[place])
            others = (
                vectors @ (distractors if place is None else np.delete(distractors, place, 0)).T
            )
            rows.append(caption_rows)
            cosines.append(cosine)
            fits.append(caption_fits(cosine, others))
        columns = {"rows": rows, "cosine": cosines, "fit": fits}
        return {name: np.concatenate(parts) for name, parts in columns.items()}

    def work(done: int) -> Iterator[tuple[int, pa.Table]]:
        left = islice(read_images(corpus.path, numbers), done, None)
        meter = ProgressMeter("picture", len(numbers), done)
        for chunk, scores in ranks.in_turns(in_chunks(left, 64), score):
            columns = [captions.caption_ids.take(scores["rows"]), scores["cosine"], scores["fit"]]
            yield len(chunk), pa.table(columns, pair_scores.SCORES.names)
            meter.advance(len(chunk))

    inputs = [corpus.path, *([Path(settings.folder)] if settings.folder else [])]
    tables = in_parts(state, settings.model, inputs, work)
    if not ranks.is_first():
        return ranks.help_with(tables)
    with write_artifact(out, pair_scores.KIND) as (folder, _):
        write_tables(folder / pair_scores.FILE, pair_scores.SCORES, tables)


def apply_filter(corpus: Corpus, scores: Path, settings: FilterSettings, out: Path) -> None:
    """Drop or down-weight the training captions whose fit is below the threshold.

    Val and test are left as they are, so that the filter cannot inflate a score.
    """
    read_manifest(scores, pair_scores.KIND)
    table, train = read_table(scores / pair_scores.FILE, pair_scores.SCORES), corpus.split("train")
    fits = table["fit"].take(pc.index_in(train["id"], table["id"].combine_chunks()))
    ranked = train.append_column("fit", fits).sort_by([("fit", "ascending"), ("id", "ascending")])
    poor = ranked.filter(pc.field("fit") < settings.threshold)
    if len(poor) == len(train):
        raise CutlineError("every training caption is below filter.threshold; lower it")
    kept = corpus.captions
    with write_artifact(out, pair_scores.FILTERED) as (folder, facts):
        rejects = []
        if settings.weight:
            weights = pa.table({"id": poor["id"], "weight": np.full(len(poor), settings.weight)})
            pq.write_table(
                weights.cast(caption_weights.WEIGHTS), folder / caption_weights.WEIGHTS_FILE
            )
        else:
            kept = kept.filter(pc.invert(pc.is_in(kept["id"], poor["id"].combine_chunks())))
            rejects = [
                {"source": row["id"], "reason": REASON, "detail": f"its fit is {row['fit']:.2f}"}
                for row in poor.select(["id", "fit"]).to_pylist()
            ]
        pq.write_table(kept, folder / "captions.parquet")
        write_rows(folder / "rejects.parquet", REJECTS, rejects)
        write_rows(folder / pair_scores.WORST_FILE, pair_scores.WORST, _worst(poor, corpus.path))
        facts.update(
            pairs=len(train), poor=len(poor), threshold=settings.threshold, weight=settings.weight
        )
    if len(poor):
        log.info(
            "%d of %d training captions fit their pictures poorly, so they were %s",
            len(poor),
            len(train),
            "given less weight" if settings.weight else "dropped",
        )


def _worst(poor: pa.Table, pictures: Path) -> list[dict[str, object]]:
    """Return the worst-fitting pairs for the report, one for each picture, with thumbnails."""
    ids = pc.unique(poor["image_id"])[:WORST_SHOWN]
    rows = poor.take(pc.index_in(ids, poor["image_id"].combine_chunks())).to_pylist()
    small = {
        stored.image_id: to_stored_jpeg(stored.image, 160, 320, quality=85)[0]
        for stored in read_images(pictures, ids.to_pylist())
    }
    return [
        row | {"text": row["original"] or row["text"], "image": small[row["image_id"]]}
        for row in rows
    ]
