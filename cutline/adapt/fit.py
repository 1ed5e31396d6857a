"""The stage that adapts a base to a corpus."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

from cutline.adapt.choose import Chooser, Queries
from cutline.adapt.maps import fit_maps
from cutline.adapt.model import KIND, AdaptedFolder, Fitted
from cutline.adapt.pairs import Encoded, Pairs, encode_pictures
from cutline.adapt.phrases import common_phrases, holders
from cutline.adapt.settings import AdaptSettings
from cutline.adapt.split_scores import SplitScores
from cutline.adapt.stages import Adapt
from cutline.adapt.thresholds import absent_things, best_threshold
from cutline.core import ranks
from cutline.core.errors import CutlineError
from cutline.core.folders import write_artifact
from cutline.core.model_card import write_card
from cutline.core.state import State
from cutline.encoders.embedder import Thresholds
from cutline.encoders.features import FeatureCache
from cutline.encoders.hub import HubEmbedder

log = logging.getLogger(__name__)

FEWEST_TRAIN, FEWEST_VAL = 50, 20
PHRASES = 300
NAMES = 80  # the commonest phrases, among which are the kinds of thing that the field has
BANK = 2048  # captions
_PHRASE_PICTURES = 5000


def adapt(stage: Adapt, state: State) -> None:
    """Test pictures are encoded here with the others, and nothing reads their vectors."""
    settings, captions = stage.settings, stage.captions
    train = Pairs.read(captions, "train", settings.max_pictures)
    val, test = (Pairs.read(captions, split) for split in ("val", "test"))
    log.info("loading %s%s", settings.base, "" if settings.base_folder else " (fetched once)")
    base = HubEmbedder(settings.base)
    depth = min(len(base.network.picture_tower.blocks), len(base.network.text_tower.blocks))
    if settings.blocks > depth:
        raise CutlineError(f"blocks is {settings.blocks}, and {settings.base} has only {depth}")
    refusal = _too_few(len(train), len(val))
    used = train.first(0) if refusal else train
    tuned = used.first(
        _max_cached_images(base, settings, [train, val, test]) if settings.blocks else 0
    )
    sample = train.first(_PHRASE_PICTURES)
    phrases = [] if refusal else common_phrases(sample.captions, min(PHRASES, len(train) // 3))
    absent = absent_things(train.captions + val.captions, "val") if phrases else []

    blocks = 0 if refusal else settings.blocks
    with closing(FeatureCache(base, blocks)) as cache:
        held, deep = [*val.ids, *test.ids], bool(cache.blocks)
        keys = encode_pictures(cache, stage.corpus, used.ids + held, (tuned.ids + held) * deep)
        encoded = Encoded(cache, keys)
        encoded.add_texts(used.texts + val.texts, tuned.texts + val.texts, phrases + absent)
        Encoded(cache, keys, exact=True).add_texts(test.texts, test.texts, phrases)
        if deep:
            from cutline.adapt.lora import tune  # it loads the train loop

            identity = [[keys[name].hex() for name in tuned.ids], tuned.captions]
            with state.run(settings.model_dump(), identity) as folder:
                encoded.tops = tune(tuned, encoded, settings, folder)
        if not ranks.is_first():
            return
        model, fitted = AdaptedFolder(Path(), settings.model_dump(), len(train), refusal), None
        if not refusal:
            log.info("fitting to %d pictures, and choosing on %d", len(train), len(val))
            model = replace(model, phrases=_visible(phrases, sample, encoded))
            bank = (tuned if deep else train).texts
            model, fitted = _fit(model, train, val, phrases[:NAMES], bank, encoded)
            judged = SplitScores(fitted.mix if fitted else None, encoded, val, model.phrases)
            model = _calibrated(model, judged, absent)
    _write(model, base, fitted, stage.out)


def _too_few(train: int, val: int) -> str | None:
    if not train + val:
        return "there is no caption to learn from"
    if train < FEWEST_TRAIN:
        return f"it takes {FEWEST_TRAIN} captioned pictures to learn from, and there are {train}"
    if val < FEWEST_VAL:
        return f"it takes {FEWEST_VAL} validation pictures to check a gain, and there are {val}"
    return None


def _max_cached_images(base: HubEmbedder, settings: AdaptSettings, splits: Sequence[Pairs]) -> int:
    """How many train pictures' states fit in `cache_gb`, after those of val and test."""
    train, *held = splits
    sample = train.first(256)
    windows = sum(map(len, base.windows.of(sample.texts))) / max(1, len(sample))
    picture, window = base.state_sizes
    each = 2 * (picture + windows * window)
    fitting = int(settings.lora.cache_gb * 1e9 / each) - sum(map(len, held))
    return max(FEWEST_TRAIN, fitting)


def _visible(phrases: list[str], train: Pairs, encoded: Encoded) -> list[str]:
    """The half that the base finds best, which drops such words as "during".

    That favours the base, so the choice of phrases lends the model no gain.
    """
    if not phrases:
        return []
    scores = encoded.base_texts(phrases) @ encoded.base_pictures(train.ids).T
    holds = holders(phrases, train.captions)
    standard = (scores - scores.mean(1, keepdims=True)) / scores.std(1, keepdims=True).clip(1e-9)
    lift = (standard * holds).sum(1) / holds.sum(1).clip(1)
    best = np.argsort(-lift, kind="stable")[: max(30, len(phrases) // 2)]
    return [phrases[row] for row in sorted(best)]


def _fit(
    model: AdaptedFolder,
    train: Pairs,
    val: Pairs,
    names: Sequence[str],
    bank: Sequence[str],
    encoded: Encoded,
) -> tuple[AdaptedFolder, Fitted | None]:
    bank = list(dict.fromkeys(bank))[:BANK]
    mix = fit_maps(train, encoded, model.phrases, len(bank))
    pictures = encoded.base_pictures(val.ids)

    def queries(texts: Sequence[str], truth: np.ndarray) -> Queries:
        return Queries(encoded.texts(texts), encoded.base_texts(texts) @ pictures.T, truth)

    captions = queries(val.texts, val.owners)
    phrases = [queries(own, holders(own, val.captions)) for own in (model.phrases, names) if own]
    parts = mix.picture_parts(encoded.pictures(val.ids))
    choice = Chooser(mix, parts, captions, phrases, encoded.texts(bank)).choose()
    model = replace(model, refusal=choice.refusal, validation=choice.figures)
    if choice.refusal:
        return model, None
    return replace(model, mix=mix.spec), Fitted(mix, encoded.tops)


def _calibrated(model: AdaptedFolder, val: SplitScores, absent: Sequence[str]) -> AdaptedFolder:
    """With its thresholds, and the temperature that best foretells which phrase a caption has."""
    cases, thresholds = val.cases(absent), None
    if all(each.are_enough for each in cases.values()):
        long = float(np.quantile(val.captions.max(1), 0.02)) if model.mix else None
        thresholds = Thresholds(
            **{k: best_threshold(v) for k, v in cases.items()}, long_search=long
        )
    named = val.holds.any(0)

    def loss(temperature: float) -> float:
        logits = val.names[:, named] / temperature
        return float((logsumexp(logits, 0) - logsumexp(logits, 0, b=val.holds[:, named])).sum())

    temperature = min(np.geomspace(0.005, 0.2, 25), key=loss) if named.any() else 0.02
    validation = model.validation | {"temperature": float(temperature)}
    return replace(model, thresholds=thresholds, validation=validation)


def _write(model: AdaptedFolder, base: HubEmbedder, fitted: Fitted | None, out: Path) -> None:
    settings = AdaptSettings(**model.settings)
    name = Path(settings.base).name if settings.base_folder else settings.base
    summary = (
        f"{name}, unchanged, because {model.refusal}."
        if model.refusal
        else f"{name}, adapted to the captions of {model.pictures:,} pictures of the corpus "
        f"{settings.corpus}{f', with {settings.blocks} blocks tuned' * bool(settings.blocks)}."
    )
    with write_artifact(out, KIND) as (folder, facts):
        replace(model, path=folder).write(base, fitted)
        usage = "Open it with `cutline.load`. `base/` is the model that it starts from."
        write_card(folder, out.name, summary, usage)
        facts.update(summary=summary, base=name)
    log.info("%s is %s", out, summary)
