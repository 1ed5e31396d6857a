"""How much of `ucm_dinov2`'s gain is from the blocks that it reads, and not from captions.

    python benchmarks/blocks.py WORKSPACE

WORKSPACE is a finished small profile. This probes frozen DINOv2 on the same blocks.
"""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from recipe import profile

from cutline.backbones.embedder import BackboneEmbedder
from cutline.backbones.encoder import ImageEncoder
from cutline.backbones.folder import ModelFolder
from cutline.corpus.artifact import LabelledSet
from cutline.evaluation.extract import extract_features
from cutline.evaluation.features import ProbeFeatures
from cutline.evaluation.probe import Splits, probe
from cutline.evaluation.settings import ProbeSettings


def main():
    data, small = Path(sys.argv[1], "data"), profile("small")
    model, labelled = ModelFolder.read(data / "backbones/dinov2"), data / "labelled/ucm"
    blocks = small["backbones"]["ucm_dinov2"]["adapter"]["blocks"]
    encoder = ImageEncoder(model.load_backbone(), blocks=blocks).eval()
    settings = ProbeSettings(draws=small["tasks"]["probe_ucm"]["draws"])
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.object(ModelFolder, "load_encoder", return_value=encoder),
    ):
        out, crop = Path(scratch, "features"), small["labelled"]["ucm"]["center_crop"]
        extract_features(BackboneEmbedder(model), labelled, crop, False, out)
        splits = Splits.of(LabelledSet.read(labelled), settings.score_on)
        scores = probe(splits, ProbeFeatures.read(out), settings, "blocks", "probe_ucm")
    for result in scores.results:
        if result.is_headline:
            print(result.metric, *(f"{x:.3f}" for x in (result.value, result.low, result.high)))


if __name__ == "__main__":
    main()
