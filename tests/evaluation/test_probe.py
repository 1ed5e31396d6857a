import numpy as np
import pyarrow as pa
import pytest
import torch

from cutline import CutlineError
from cutline.backbones.embedder import BackboneEmbedder
from cutline.backbones.folder import ModelFolder
from cutline.core.intervals import share, share_over_draws
from cutline.core.state import State
from cutline.corpus.artifact import LabelledSet
from cutline.corpus.shards import read_images
from cutline.evaluation.extract import extract_features
from cutline.evaluation.features import ProbeFeatures, write_vectors
from cutline.evaluation.linear_probe import LinearProbe
from cutline.evaluation.probe import Splits, draw_shots, probe
from cutline.evaluation.settings import ProbeSettings, SgdProbeSettings
from cutline.evaluation.sgd_probe import sgd_predictions
from cutline.pictures.augment import center_crop
from cutline.pictures.decode import decode
from tests.helpers import encode, write


@pytest.mark.parametrize(
    ("hits", "n", "low", "high"),
    [(81, 263, 0.2553, 0.3662), (15, 148, 0.0624, 0.1605), (0, 20, 0, 0.1611)],
)
def test_wilson_intervals_worked_by_hand(hits, n, low, high):
    assert share(np.arange(n) < hits) == pytest.approx((hits / n, low, high, n), abs=1e-4)


def test_the_few_shot_interval_widens_with_either_source_of_chance():
    rng = np.random.default_rng(0)
    same_draws = np.tile(np.arange(400) < 200, (25, 1))
    for correct, n in ((same_draws, 400), (same_draws.T, 400)):
        value, low, high, _ = share_over_draws(correct, rng)
        assert (high - low) / 2 == pytest.approx(1.96 * 0.5 / n**0.5, rel=0.1)
        assert value == 0.5
    assert share_over_draws(np.zeros((5, 20), bool), rng).high == pytest.approx(0.1611, abs=1e-4)


def test_shots_are_distinct_and_even():
    y = np.array([0] * 9 + [1] * 3 + [2] * 20)
    picks = draw_shots(y, 5, np.random.default_rng(0))
    assert len(set(picks)) == 13
    assert np.bincount(y[picks]).tolist() == [5, 3, 5]


def score(tmp_path, vectors, labels, splits):
    ids = [f"{number:04d}" for number in range(len(labels))]
    table = pa.table({"image_id": ids, "label": labels, "split": splits})
    labelled = LabelledSet(tmp_path, {}, table, {label: label for label in sorted(set(labels))})
    write_vectors(tmp_path, None, [(ids[::-1], vectors[::-1].astype(np.float32))])
    splits = Splits.of(labelled, ["val", "test"])
    scores = probe(splits, ProbeFeatures(tmp_path, 0, []), ProbeSettings(draws=5), "m", "t")
    return {result.metric: result for result in scores.results}


def test_the_probe_reaches_the_bayes_rate_of_two_gaussians(tmp_path):
    y = np.arange(4000) % 2
    x = np.random.default_rng(0).normal(size=(4000, 4))
    x[:, 0] += 2 * y  # means two deviations apart: the best accuracy is 0.8413
    x[:, 0] *= 1e-4  # which standardising must undo
    results = score(tmp_path, x, list(y.astype(str)), ["train"] * 2000 + ["val", "test"] * 1000)
    assert results["top1"].low < 0.8413 < results["top1"].high
    assert results["top1"].n == 2000
    assert 0.6 < results["top1_5shot"].value < results["top1"].value
    by_class = (results["top1/0"].value + results["top1/1"].value) / 2
    assert by_class == pytest.approx(results["top1"].value)


def test_scored_labels_never_reach_the_probe(tmp_path):
    y = np.arange(200) % 2
    x = np.random.default_rng(0).normal(size=(200, 300))  # enough room to memorise anything
    results = score(tmp_path, x, list(y.astype(str)), ["train"] * 100 + ["val"] * 100)
    assert results["top1"].low < 0.5 < results["top1"].high


def test_a_set_that_cannot_be_probed_says_why(tmp_path):
    with pytest.raises(CutlineError, match="no pictures in val or test"):
        score(tmp_path, np.eye(2), ["a", "b"], ["train", "train"])
    with pytest.raises(CutlineError, match="two classes"):
        score(tmp_path, np.eye(2), ["a", "b"], ["train", "val"])


def test_cached_features_equal_one_picture_at_a_time(model, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("CUTLINE_MICRO_BATCH", "7")
    folder = ModelFolder.read(model)
    extract_features(BackboneEmbedder(folder), scenes / "labelled", 0.875, True, tmp_path / "f")
    features, stored = (
        ProbeFeatures.read(tmp_path / "f"),
        list(read_images(scenes / "labelled"))[50],
    )
    pixels = torch.tensor(center_crop(decode(stored.image), 32, 0.875))[None]
    vectors = [features.vectors(pa.chunked_array([[stored.image_id]]), step) for step in (None, 3)]
    for vector, step in zip(vectors, (None, 3), strict=True):
        expected = folder.load_backbone(step).pooled(pixels).detach()
        np.testing.assert_allclose(vector, expected, atol=1e-5)
    assert not np.allclose(*vectors)


def test_the_sgd_probe_learns_an_easy_task_with_the_backbone_frozen(model, tmp_path):
    from PIL import Image

    from cutline.corpus.ingest import ingest_labelled
    from cutline.corpus.settings import LabelledSettings

    for number in range(48):
        colour, split = ("red", "blue", "lime")[number % 3], "train" if number < 36 else "val"
        data = encode(Image.new("RGB", (32 + number, 32), colour), "PNG")
        write(tmp_path / f"in/{split}/{colour}/{number}.png", data)
    ingest_labelled(LabelledSettings(source=[str(tmp_path / "in")]), tmp_path / "set")
    folder, splits = ModelFolder.read(model), Splits.of(LabelledSet.read(tmp_path / "set"), ["val"])
    extract_features(BackboneEmbedder(folder), tmp_path / "set", 1.0, False, tmp_path / "f")
    settings = SgdProbeSettings(epochs=30, batch_size=12)
    features = ProbeFeatures.read(tmp_path / "f")
    predicted = sgd_predictions(folder, splits, features, settings, 0, State(tmp_path / "state"))
    assert predicted.tolist() == splits.labelled.class_numbers(splits.scored).tolist()

    layer = LinearProbe(folder.load_backbone(), 3).train()
    assert not any(module.training for module in layer.backbone.modules())
    assert sum(parameter.requires_grad for parameter in layer.parameters()) == 2
