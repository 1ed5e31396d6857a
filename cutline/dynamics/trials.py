"""Time the sentence encoder, for `check --time`."""

from pathlib import Path

from cutline.core.folders import size_of
from cutline.core.trial import Cost, Sample, process_age, timed
from cutline.corpus.artifact import read_captions
from cutline.dynamics.embed import embed
from cutline.dynamics.stages import Embed
from cutline.encoders.embeddings import OF_CAPTIONS
from cutline.encoders.sentences import load_encoder


def try_embed(stage: Embed, folder: Path) -> Cost:
    """Estimate the time and disk space of encoding all captions, from a sample."""
    sample, out, seconds = Sample.read(folder), folder / stage.out, 0.0
    captions = read_captions(sample.corpus)
    embed(captions.select(OF_CAPTIONS.names), captions["text"], stage.settings, out)
    start, scale = process_age(), sample.captions / len(captions)
    if not stage.settings.vectors:
        encoder, texts = load_encoder(stage.settings.model), captions["text"].unique().to_pylist()
        seconds = timed(lambda: encoder.encode(texts, batch_size=64, show_progress_bar=False))
    return Cost(start, scale * seconds, 3 * scale * size_of(out))
