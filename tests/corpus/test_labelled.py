import numpy as np
import pytest
import scipy.io

from cutline import CutlineError
from cutline.core.settings import validate
from cutline.corpus.artifact import LabelledSet
from cutline.corpus.ingest import ingest_labelled
from cutline.corpus.inputs import source_inputs
from cutline.corpus.settings import LabelledSettings
from tests.helpers import reasons, write, write_pictures, zipped

TANK, JEEP = "n04389033", "n03594945"
FIRST, SECOND = "ILSVRC2012_val_00000001", "ILSVRC2012_val_00000002"


@pytest.fixture
def read(tmp_path):
    def go(source, **settings):
        ingest_labelled(
            validate(LabelledSettings, {"source": source, **settings}), tmp_path / "out"
        )
        labelled = LabelledSet.read(tmp_path / "out")
        return [tuple(row.values()) for row in labelled.labels.to_pylist()], labelled.classes

    return go


def test_class_folders_with_or_without_splits(read, tmp_path):
    source = write_pictures(tmp_path / "in", "train/a/1.JPEG", "train/b/2.png", "val/a/3.jpg")
    labels, classes = read(source)
    assert labels == [
        ("train/a/1.JPEG", "a", "train"),
        ("train/b/2.png", "b", "train"),
        ("val/a/3.jpg", "a", "val"),
    ]
    assert classes == {"a": "a", "b": "b"}
    wrapped, _ = read(zipped(source, tmp_path / "in.zip", "wrapper/"))
    assert [row[1:] for row in wrapped] == [row[1:] for row in labels]
    assert [row[1] for row in read(source / "train")[0]] == ["a", "b"]


def test_a_class_may_be_called_train_and_no_folder_goes_unnoticed(read, tmp_path):
    assert list(read(write_pictures(tmp_path / "a", "train/1.jpg", "bus/2.jpg"))[1]) == [
        "bus",
        "train",
    ]
    read(write_pictures(tmp_path / "b", "train/bus/1.jpg", "holdout/bus/2.jpg"))
    assert reasons(tmp_path / "out") == ["outside the split folders"]


def test_decorated_split_folders_and_numbered_classes(read, tmp_path):
    source = write_pictures(
        tmp_path / "in", "seg_train/0/1.jpg", "seg_test/0/2.jpg", "seg_test/1/3.jpg"
    )
    assert [row[1:] for row in read(source, classes=[0])[0]] == [("0", "test"), ("0", "train")]


def kaggle(root):
    text = f"ImageId,PredictionString\n{SECOND},{JEEP} 1 2 3 4\n{FIRST},{TANK} 1 2 3 4 {TANK} 1\n"
    write(root / "LOC_val_solution.csv", text)


def tiny_imagenet(root):
    write(root / "val/val_annotations.txt", f"{FIRST}.JPEG\t{TANK}\t0\n{SECOND}.JPEG\t{JEEP}\t0\n")


def devkit(root):
    folder = root / "ILSVRC2012_devkit_t12/data"
    write(folder / "ILSVRC2012_validation_ground_truth.txt", "1\n2\n")
    synsets = np.array([(1, TANK), (2, JEEP)], [("ILSVRC2012_ID", "O"), ("WNID", "O")])
    scipy.io.savemat(folder / "meta.mat", {"synsets": synsets})


@pytest.mark.parametrize("add_labels", [kaggle, tiny_imagenet, devkit])
def test_a_flat_val_folder(read, tmp_path, add_labels):
    names = [f"train/{TANK}/1.JPEG", f"train/{JEEP}/images/2.JPEG", "test/9.JPEG"]
    source = write_pictures(tmp_path / "in", *names, f"val/{FIRST}.JPEG", f"val/{SECOND}.JPEG")
    with pytest.raises(CutlineError, match="val_labels"):
        read(source)
    add_labels(source)
    assert [label for _, label, split in read(source)[0] if split == "val"] == [TANK, JEEP]

    settings = validate(LabelledSettings, {"source": source, "classes": [TANK]})
    inputs = [path.relative_to(source).as_posix() for path in source_inputs(settings)]
    assert {f"train/{TANK}", "val"} <= set(inputs)
    assert not any(JEEP in path or path in ("train", ".", "test") for path in inputs)


@pytest.mark.parametrize(
    "text",
    [f"WNID;Name;Source\n{TANK};tank;x\n", f"{TANK} tank\n", f"{TANK},tank", f"\n{TANK}\ttank\r\n"],
)
def test_a_class_list_chooses_and_names_classes(read, tmp_path, text):
    source = write_pictures(tmp_path / "in", f"{TANK}/1.jpg", f"{JEEP}/2.jpg", f"{JEEP}/3.jpg")
    labels, classes = read(source, classes=write(tmp_path / "classes.txt", text))
    assert (len(labels), classes) == (1, {TANK: "tank"})
    assert reasons(tmp_path / "out") == ["class not listed"]


def test_a_table_of_labels(read, tmp_path):
    source = write_pictures(tmp_path / "in", "1.jpg", "2.jpg", "3.jpg", "4.jpg")
    text = "File;Class;Split\n1.jpg;Tank;train\n2.jpg;tank ;test\n3.jpg;jeep;train\n3.jpg;van;train"
    labels, _ = read(write(source / "labels.csv", text + "\n4.jpg;;train"))
    assert [row[1:] for row in labels] == [("Tank", "train"), ("Tank", "test"), ("jeep", "train")]
    assert reasons(tmp_path / "out") == ["empty label", "second label"]


def test_the_public_military_set(read, real_data):
    folder = real_data / "military10"
    labels, classes = read(folder / "images.zip", classes=folder / "classes.csv")
    assert (len(labels), len(classes), classes[TANK]) == (3000, 10, "tank")
