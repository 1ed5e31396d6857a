"""Time the filter's scoring, for `check --time`."""

from pathlib import Path

from cutline.core.trial import Cost, Sample, process_age, timed
from cutline.corpus.artifact import read_captions
from cutline.corpus.shards import read_images
from cutline.encoders.hub import HubEmbedder
from cutline.encoders.settings import ScorerSettings


def try_score_pairs(settings: ScorerSettings, folder: Path) -> Cost:
    sample, scorer = Sample.read(folder), HubEmbedder(settings.model)
    pictures = [stored.image for stored in read_images(sample.corpus)][:16]
    texts = read_captions(sample.corpus)["text"].to_pylist()[:32]
    scorer.files(pictures)
    start, captions = process_age(), sample.captions * sample.train_share
    seconds = timed(lambda: scorer.files(pictures)) * sample.train / len(pictures)
    seconds += timed(lambda: scorer.texts(texts)) * captions / len(texts)
    return Cost(start, seconds, 2 * 40 * captions)
