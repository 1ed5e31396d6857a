"""Regions from the patch tokens of SigLIP and CLIP, against transformers' own passes."""

import numpy as np
import pytest
import torch
import transformers

import cutline
from cutline.core.errors import CutlineError
from cutline.core.settings import merge
from cutline.encoders.hub import HubEmbedder
from cutline.pictures.decode import decode
from cutline.vl.regions.extractor import grid_boxes
from cutline.vl.regions.patches import PatchFeatures, patch_coverage
from tests.helpers import photo, rows, write_params
from tests.towers import tiny_base
from tests.vl.test_stages import BASE, TRAIN, workspace  # noqa: F401
from tests.vl_helpers import run_stages

WHOLE = torch.tensor([[0.0, 0, 1, 1]])


def test_the_cover_of_a_box_is_what_a_fine_raster_counts():
    corners = np.sort(np.random.default_rng(0).integers(0, 41, (30, 2, 2)), axis=1).reshape(-1, 4)
    coverage = patch_coverage(torch.from_numpy(corners / 40), 4)
    for (x1, y1, x2, y2), box_coverage in zip(corners, coverage, strict=True):
        raster = torch.zeros(40, 40)
        raster[y1:y2, x1:x2] = 1
        expected = raster.view(4, 10, 4, 10).mean((1, 3)).flatten()
        torch.testing.assert_close(box_coverage, expected, atol=2e-3, rtol=0)
    assert (
        patch_coverage(torch.tensor([[1.0, 1, 1, 1], [0.5, 0.5, 0.5, 0.5]]), 4).sum(1) > 0
    ).all()


@pytest.mark.parametrize("family", ["siglip", "siglip2", "clip"])
def test_the_whole_is_the_pictures_own_vector_whatever_stands_beside_it(tmp_path, family):
    base, files = str(tiny_base(tmp_path, family)), [photo(0), photo(1)]
    boxes = [WHOLE, torch.cat([WHOLE, torch.from_numpy(grid_boxes(2))])]
    features = PatchFeatures(base, None)(list(map(decode, files)), boxes)
    assert list(map(len, features)) == [1, 5]
    np.testing.assert_allclose(
        [regions[0] for regions in features], HubEmbedder(base).files(files), atol=1e-5
    )
    assert PatchFeatures(base, 50)([decode(files[0])], [WHOLE])[0].shape == features[0].shape


@torch.no_grad()
def test_a_cell_is_siglips_pooling_of_its_patches_alone_at_another_size(tmp_path):
    patches, image = PatchFeatures(str(tiny_base(tmp_path)), 48), decode(photo())
    (features,) = patches([image], [torch.from_numpy(grid_boxes(2))])
    vision = transformers.AutoModel.from_pretrained(tmp_path).vision_model
    pixels = torch.from_numpy(patches.embedder.pixels(image)).permute(2, 0, 1)[None] / 127.5 - 1
    tokens = vision(pixels, interpolate_pos_encoding=True).last_hidden_state.view(6, 6, -1)
    top_right = vision.head(tokens[:3, 3:].flatten(0, 1)[None])[0]
    torch.testing.assert_close(features[1], top_right / top_right.norm(), atol=1e-5, rtol=0)


def test_a_finetuned_model_keeps_an_embedder_that_came_from_a_folder(workspace):  # noqa: F811
    tiny_base(workspace / "towers")
    changes = {
        "regions": {"r": {"backbone": None, "embedder": "./towers"}},
        "questions": {"q": {"source": "mine/pages.csv"}},
        "tasks": {"t": {"kind": "vqa", "questions": "q", "train": TRAIN}},
    }
    for wrong, why in (
        ({"regions": {"r": {"backbone": "b"}}}, "not both"),
        ({"regions": {"r": {"embedder": "./mine"}}}, "regions.r.embedder"),
        ({"vl": {"m": {"family": "vlbert", "pixels": True}}}, "needs a backbone"),
    ):
        write_params(workspace, merge(merge(BASE, changes), wrong))
        with pytest.raises(CutlineError, match=why):
            cutline.check(workspace)
    write_params(workspace, merge(BASE, changes))
    run_stages(workspace, "finetune-m")
    (workspace / "towers").rename(workspace / "gone")
    first = rows(workspace / "data/scores/t/m/predictions.parquet")[0]
    picture = workspace / "mine" / first["image_ids"][0]
    assert (
        cutline.ask(workspace / "data/finetuned/t/m", picture, first["text"]) == first["predicted"]
    )
