import base64
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from sklearn.cluster import KMeans

import cutline
from cutline.backbones.folder import ModelFolder
from cutline.backbones.network import Backbone, BackboneSpec
from cutline.backbones.settings import NetworkSettings
from cutline.backbones.start import save_baseline
from cutline.core.errors import CutlineError
from cutline.core.settings import validate
from cutline.pictures.decode import decode
from cutline.vl.jobs import PictureSet
from cutline.vl.regions.artifact import PictureRegions, RegionFile, RegionShape
from cutline.vl.regions.detectors import load_detector
from cutline.vl.regions.extract import make_regions, with_given
from cutline.vl.regions.extractor import NO_BOXES, RegionExtractor, grid_boxes
from cutline.vl.regions.pooling import pool_regions
from cutline.vl.regions.prepare import kmeans_layer, prepare_extractor
from cutline.vl.regions.settings import ExtractorSettings, SelectionSettings
from tests.helpers import photo, rows, tiny, write

NAMES = ["COCO_val2014_000000000007.jpg", "COCO_val2014_000000000012.jpg"]


@pytest.fixture
def corpus(tmp_path):
    """Two pictures of 400 x 200, stored at half that."""
    for seed, name in enumerate(NAMES):
        write(tmp_path / "raw" / name, photo(seed, (400, 200)))
        write((tmp_path / "raw" / name).with_suffix(".txt"), "a caption")
    cutline.ingest(tmp_path / "raw", tmp_path / "corpus", short_side=100, val_share=0, test_share=0)
    return tmp_path / "corpus"


def regions_of(corpus, backbone=None, files=(), fit_on=None, **given):
    settings, folder = validate(ExtractorSettings, given), corpus.parent
    if backbone:
        prepare_extractor(settings, backbone, fit_on, folder / "extractor")
    extractor, selection = backbone and folder / "extractor", SelectionSettings.part_of(settings)
    data = PictureSet(pictures=corpus, regions=folder / "regions")
    make_regions(data, extractor, list(map(str, files)), selection)
    stored = RegionFile(folder / "regions", {NAMES[1]: 0, NAMES[0]: 1}, folder / "scratch")
    return stored[1], stored[0]


def test_a_grid_cell_is_the_mean_of_its_part_of_the_feature_map():
    backbone = Backbone(BackboneSpec("test_resnet", 128)).eval()
    picture = torch.from_numpy(np.array(decode(photo(size=(256, 128)))))
    cells = backbone(picture[None]).view(2, 2, 2, 4, -1)  # a map of 4 x 8
    (pooled,) = pool_regions(backbone, [picture], [torch.from_numpy(grid_boxes(2))])
    torch.testing.assert_close(pooled, cells.mean((1, 3)).flatten(0, 1))


def test_a_grid_over_our_own_backbone_gets_classes_from_kmeans(corpus, model, scenes):
    first, _ = regions_of(
        corpus, model, fit_on=scenes / "corpus", grid=2, clusters=4, short_side=64
    )
    assert first.boxes.tolist()[:3] == [[0, 0, 1, 1], [0, 0, 0.5, 0.5], [0.5, 0, 1, 0.5]]
    np.testing.assert_allclose(first.classes.sum(1), 1, atol=2e-3)
    stored = pq.read_table(corpus.parent / "regions/00000.parquet")
    assert stored.schema.field("feature").type.value_type == pa.float16()
    image = decode(rows(corpus / "images")[0]["image"])
    (again,) = RegionExtractor.read(corpus.parent / "extractor")([image], [NO_BOXES])
    np.testing.assert_allclose(first.features, again.features, rtol=2e-3, atol=1e-4)


def test_the_kmeans_layer_names_the_nearest_centre():
    features = np.random.default_rng(0).normal(5, [1, 10, 0.5], (300, 3)).astype(np.float32)
    logits = kmeans_layer(features, ExtractorSettings(clusters=6))(torch.from_numpy(features))
    points = (features - features.mean(0)) / features.std(0)
    expected = KMeans(6, n_init=1, max_iter=50, random_state=0).fit_predict(points)
    assert (logits.argmax(1).numpy() == expected).mean() > 0.95


def test_classes_can_come_from_the_backbones_classifier(corpus, tmp_path):
    donor = timm.create_model("test_resnet", num_classes=7).eval()
    torch.save(donor.state_dict(), tmp_path / "w.pth")
    start = NetworkSettings(
        architecture="test_resnet", image_size=64, weights=str(tmp_path / "w.pth")
    )
    save_baseline(start, tmp_path / "backbone")
    first, _ = regions_of(corpus, tmp_path / "backbone", classes="classifier")
    expected = donor.fc(torch.tensor(first.features).float()).softmax(1).detach()
    np.testing.assert_allclose(first.classes, expected, atol=1e-3)


@pytest.mark.parametrize("layout", ["coco", "genome", "vcr"])
def test_given_boxes_are_rescaled_with_the_stored_picture(corpus, model, tmp_path, layout):
    size = {"width": 400, "height": 200}
    box = {"x": 100, "y": 50, "width": 100, "height": 500}  # it overruns the picture
    notes = [{"image_id": 7, "bbox": list(box.values()), "iscrowd": crowd} for crowd in (0, 1)]
    files = {
        "coco": {
            "instances.json": {
                "images": [{"id": 7, "file_name": NAMES[0]} | size],
                "annotations": notes,
            }
        },
        "genome": {
            "regions.json": [{"id": 7, "regions": [box]}],
            "image_data.json": [{"image_id": 7} | size],
        },
        "vcr": {NAMES[0].replace("jpg", "json"): {"boxes": [[100, 50, 200, 550, 0.9]]} | size},
    }[layout]
    for name, document in files.items():
        write(tmp_path / "boxes" / name, json.dumps(document))
    first, second = regions_of(corpus, model, [tmp_path / "boxes"], kind="boxes", classes="none")
    assert (first.boxes.tolist(), first.given) == ([[0, 0, 1, 1], [0.25, 0.25, 0.5, 1]], 1)
    assert second.boxes.tolist() == [[0, 0, 1, 1]] and second.features.any()


def test_a_backbone_trained_on_tokens_gives_its_vocabulary_as_classes(
    corpus, pretrain_into, tmp_path
):
    folder = pretrain_into(tmp_path / "run", tiny(objective="tokens"))
    first, _ = regions_of(corpus, folder, classes="classifier")
    logits = ModelFolder.read(folder).load_model().head(torch.tensor(first.features).float())
    np.testing.assert_allclose(first.classes, logits.softmax(1).detach(), atol=1e-3)


def test_a_given_box_takes_the_imported_feature_that_it_overlaps_most():
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]])
    given = np.float32([[0.6, 0.6, 1, 1], [0, 0, 0.4, 0.5]])
    merged = with_given(PictureRegions(boxes, np.float32([[7], [8], [9]]), np.eye(3)), given)
    assert (merged.features.ravel().tolist(), merged.given) == ([7, 9, 8, 8, 9], 2)
    np.testing.assert_array_equal(merged.boxes[1:3], given)


def tsv_row(image_id, boxes, features):
    encoded = (base64.b64encode(np.float32(each).tobytes()).decode() for each in (boxes, features))
    return "\t".join([str(image_id), "400", "200", str(len(boxes)), *encoded]) + "\r\n"


def test_bottom_up_tsv(corpus, tmp_path):
    text = tsv_row(99, [[0, 0, 1, 1]], [[9, 9]]) + tsv_row(12, [[0, 0, 40, 40]], [[5, 6]]) + "\n"
    text += 2 * tsv_row(7, [[100, 50, 200, 100], [0, 0, 400, 100]], [[1, 2], [3, 6]])
    first, second = regions_of(corpus, files=[write(tmp_path / "f.tsv", text)], kind="imported")
    assert first.features.tolist() == [[2, 4], [1, 2], [3, 6]]
    assert first.boxes[1].tolist() == [0.25, 0.25, 0.5, 0.5] and len(second) == 2
    assert RegionShape.read(tmp_path / "regions") == RegionShape(2, 0, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            tsv_row(7, [[0, 0, 1, 1]], [[1]]),
            "no features for 1 of 2 pictures, such as COCO_val2014_0+12",
        ),
        ("7\t400\t200\t2\tAAAA\tAAAA", r"f\.tsv:1: is not a row"),
        ("7,400,200", "with tabs between"),
        (
            tsv_row(7, [[0, 0, 1, 1]], [[1e6]]) + tsv_row(12, [[0, 0, 1, 1]], [[1]]),
            "half precision",
        ),
        (tsv_row(7, [[0, 0, 1, 1]], [[1, 2]]) + tsv_row(12, [[0, 0, 1, 1]], [[1]]), "not as wide"),
    ],
)
def test_a_bad_tsv_is_named_and_leaves_nothing(corpus, tmp_path, text, message):
    with pytest.raises(CutlineError, match=message):
        regions_of(corpus, files=[write(tmp_path / "f.tsv", text)], kind="imported")
    assert not (tmp_path / "regions").exists()


def test_uniter_npz_keeps_the_confident_boxes_and_loads_no_pickle(corpus, tmp_path):
    (folder := tmp_path / "npz").mkdir()
    arrays = {
        "features": np.arange(6.0).reshape(3, 2),
        "norm_bb": np.full((3, 6), 0.5),
        "soft_labels": np.eye(3),
    }
    np.savez(folder / "coco_val2014_000000000007.npz", conf=[0.9, 0.3, 0.1], **arrays)
    np.savez(folder / "coco_val2014_000000000012.npz", conf=[0.1, 0.1, 0.1], **arrays)
    first, second = regions_of(corpus, files=[folder], kind="imported")
    assert first.features.tolist() == [[1, 2], [0, 1], [2, 3]]
    assert first.classes.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
    assert len(second) == 1
    assert len(regions_of(corpus, files=[folder], kind="imported", min_regions=2)[1]) == 3
    np.savez(folder / "coco_val2014_000000000012.npz", **arrays | {"features": np.array([{}])})
    with pytest.raises(CutlineError, match=r"12\.npz: is not UNITER's"):
        regions_of(corpus, files=[folder], kind="imported")


def test_detr_agrees_with_its_own_library_and_a_blank_picture_keeps_its_whole(
    real_data, model, tmp_path
):
    name = "facebook/detr-resnet-50"
    settings = validate(ExtractorSettings, {"detector": name, "threshold": 0.9})
    prepare_extractor(settings, model, None, tmp_path / "extractor")
    archive = zipfile.ZipFile(real_data / "coco/images.zip")
    image = decode(archive.read(min(n for n in archive.namelist() if n.endswith(".jpg"))))
    blank = Image.new("RGB", (64, 64), "grey")
    detected, nothing = RegionExtractor.read(tmp_path / "extractor")([image, blank], [NO_BOXES] * 2)

    processor = transformers.AutoImageProcessor.from_pretrained(name)
    with torch.no_grad():
        outputs = transformers.AutoModelForObjectDetection.from_pretrained(name)(
            **processor(image, return_tensors="pt")
        )
    (expected,) = processor.post_process_object_detection(outputs, threshold=0.9)
    order = expected["scores"].argsort(descending=True)
    assert (
        len(order) and detected.classes[1:].argmax(1).tolist() == expected["labels"][order].tolist()
    )
    np.testing.assert_allclose(detected.boxes[1:], expected["boxes"][order].clip(0, 1), atol=1e-4)
    assert nothing.boxes.tolist() == [[0, 0, 1, 1]] and nothing.classes.shape == (1, 91)


def test_a_torchvision_detector_with_random_weights_is_saved_whole(tmp_path, monkeypatch):
    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    torch.manual_seed(0)
    state = torchvision.models.get_model(name, weights_backbone=None).state_dict()
    state["roi_heads.box_predictor.cls_score.bias"][3] = 9
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: state)
    detector, picture = (
        load_detector(f"torchvision/{name}"),
        torch.from_numpy(np.array(decode(photo()))),
    )
    detector.net.backbone.body["0"][1].eps = 0.0  # as torchvision sets it for some weights
    detector.save(tmp_path / "saved")
    assert (
        load_detector(f"torchvision/{name}", tmp_path / "saved").net.backbone.body["0"][1].eps
        < 1e-9
    )
    with torch.no_grad():
        boxes, _, classes = detections = detector(picture)
        torch.testing.assert_close(
            load_detector(f"torchvision/{name}", tmp_path / "saved")(picture), detections
        )
    assert len(boxes) and 0 <= boxes.min() < boxes.max() <= 1 and (classes.argmax(1) == 2).all()
    torch.testing.assert_close(classes.sum(1), torch.ones(len(boxes)))
