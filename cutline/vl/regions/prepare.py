"""Assemble a region extractor once, so that every set of pictures gets the same classes."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn

from cutline.backbones.folder import ModelFolder
from cutline.backbones.settings import NetworkSettings
from cutline.backbones.start import save_baseline
from cutline.core.errors import CutlineError
from cutline.core.folders import write_artifact
from cutline.corpus.artifact import in_splits
from cutline.corpus.fingerprints import read_fingerprints
from cutline.learn.weights_file import linear_layer
from cutline.vl.regions.detectors import load_detector
from cutline.vl.regions.extract import extract_all
from cutline.vl.regions.extractor import KIND, RegionExtractor
from cutline.vl.regions.patches import PatchFeatures
from cutline.vl.regions.settings import IMAGENET_WEIGHTS, ExtractorSettings

DEFAULT_BACKBONE = NetworkSettings(weights=IMAGENET_WEIGHTS)


def prepare_extractor(
    settings: ExtractorSettings, backbone: Path | None, fit_on: Path | None, out: Path
) -> None:
    if settings.embedder:
        extractor = RegionExtractor(settings, PatchFeatures(settings.embedder, settings.short_side))
    else:
        extractor = _of_backbone(settings, backbone)
    if fit_on:
        extractor.classifier = kmeans_layer(_sample(extractor, fit_on), settings)
    if settings.detector:
        extractor.detector = load_detector(settings.detector)
    with write_artifact(out, KIND) as (folder, _):
        extractor.write(folder)


def _of_backbone(settings: ExtractorSettings, backbone: Path | None) -> RegionExtractor:
    with TemporaryDirectory() as scratch:
        if not backbone:
            save_baseline(DEFAULT_BACKBONE, backbone := Path(scratch, "backbone"))
        model = ModelFolder.read(backbone)
        extractor = RegionExtractor(settings, model.load_backbone())
        if settings.class_source == "classifier":
            extractor.classifier = model.load_classifier()
    return extractor


def _sample(extractor: RegionExtractor, pictures: Path) -> np.ndarray:
    """Return (N, D) features of a grid over some train pictures, as no other boxes exist yet."""
    settings = extractor.settings
    ids = sorted(in_splits(read_fingerprints(pictures), ["train"])["image_id"].to_pylist())
    drawn = np.random.default_rng(settings.seed).permutation(len(ids))[: settings.sample]
    if len(drawn) * settings.grid**2 < settings.clusters:
        raise CutlineError(
            f"{pictures}: {len(drawn)} train pictures are too few for {settings.clusters} "
            "clusters; lower clusters"
        )
    gridded = RegionExtractor(settings.model_copy(update={"kind": "grid"}), extractor.backbone)
    extracted = extract_all(gridded, pictures, {}, [ids[index] for index in drawn])
    return np.concatenate([regions.features[1:] for _, regions in extracted])


def kmeans_layer(features: np.ndarray, settings: ExtractorSettings) -> nn.Linear:
    """Fit k-means, and return a layer whose softmax falls with the squared distance to a centre.

    The distance is between standardised features, in units of the mean gap between the nearest
    centre and the next. So the nearest gets most of the weight, and not all.
    """
    from sklearn.cluster import KMeans

    mean, scale = features.mean(0), features.std(0) + 1e-3 * features.std() + 1e-12
    points = (features - mean) / scale
    kmeans = KMeans(settings.clusters, n_init=1, max_iter=50, random_state=settings.seed).fit(
        points
    )
    nearest = np.partition(kmeans.transform(points) ** 2, 1, axis=1)
    gap = max(float((nearest[:, 1] - nearest[:, 0]).mean()), 1e-6)
    # -|x - c|² is 2 x·c - |c|², apart from a term that the softmax ignores.
    weight = 2 * kmeans.cluster_centers_ / scale / gap
    bias = -(kmeans.cluster_centers_**2).sum(1) / gap - weight @ mean
    return linear_layer(torch.from_numpy(weight), torch.from_numpy(bias))
