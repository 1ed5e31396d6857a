import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

import cutline
from cutline.encoders.hub import HubEmbedder
from tests.colours import write_colours
from tests.helpers import encode, photo, run, write
from tests.towers import WINDOW, WORDS, tiny_base

SIGLIP2 = "google/siglip2-base-patch16-224"


def by_transformers(name, file, texts, length, masked):
    model = AutoModel.from_pretrained(name).eval()
    options = {"padding": "max_length", "truncation": True, "max_length": length}
    tokens = AutoTokenizer.from_pretrained(name)(texts, return_tensors="pt", **options)
    pixels = AutoImageProcessor.from_pretrained(name)([Image.open(file)], return_tensors="pt")
    mask = {"attention_mask": tokens["attention_mask"]} if masked else {}
    with torch.no_grad():
        found = model(input_ids=tokens["input_ids"], **mask, **pixels)
    return found.image_embeds.numpy(), found.text_embeds.numpy()


@pytest.mark.parametrize("family", ["siglip", "siglip2", "clip"])
def test_a_folder_gives_the_vectors_of_transformers(tmp_path, family):
    folder, file = (
        tiny_base(tmp_path / "base", family),
        write(tmp_path / "a.jpg", photo(0, (32, 32))),
    )
    texts = ["blue sky", "a green ground lies in this old photo " * 3]
    pictures, expected = by_transformers(folder, file, texts, WINDOW, family == "clip")
    model = cutline.load(folder)
    np.testing.assert_allclose(model.embed(file).vectors, pictures, atol=1e-5)
    np.testing.assert_allclose(model.embed_texts([t.upper() for t in texts]), expected, atol=1e-5)


def test_it_sees_the_edges_of_a_wide_picture(tmp_path):
    wide = Image.new("RGB", (160, 32), "white")
    write(tmp_path / "photos/plain.png", encode(wide, "PNG"))
    wide.paste("red", (0, 0, 30, 32))
    write(tmp_path / "photos/marked.png", encode(wide, "PNG"))
    one, other = (
        cutline.load(tiny_base(tmp_path / "base", "clip")).embed(tmp_path / "photos").vectors
    )
    assert one @ other < 0.999


def test_windows_hold_every_token_once(tmp_path):
    windows = HubEmbedder(str(tiny_base(tmp_path, "clip"))).windows
    (found,) = windows.of(["Blue " * 10 + "sky"])
    blue, sky = WORDS.index("blue"), WORDS.index("sky")
    assert found[:, 0].tolist() == [[2, *[blue] * 10, 3], [2, sky, 3, *[0] * 9]]
    assert found[:, 1].sum(1).tolist() == [12, 3]


def test_the_default_base_works_by_name_in_any_language(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    photos, model = write_colours(tmp_path / "photos", 1), cutline.load(SIGLIP2)
    file, texts = photos / "red/0.jpg", ["rouge", "синий", "绿色"]
    pictures, expected = by_transformers(SIGLIP2, file, texts, 64, False)
    assert (model.embed(file).vectors @ pictures.T).item() > 0.999
    np.testing.assert_allclose(model.embed_texts(texts), expected, atol=1e-4)
    assert [guess.label for guess in model.classify(photos, texts)] == ["синий", "绿色", "rouge"]
    assert model.search(photos, text="a giraffe on a bicycle", allow_none=True) == []
    assert [g.label for g in model.classify(file, ["giraffe", "bicycle"], allow_none=True)] == [
        None
    ]
    assert [g.label for g in model.classify(file, ["red", "bicycle"], allow_none=True)] == ["red"]


def test_mistakes_say_why(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos, clip = (
        write_colours(tmp_path / "photos", 1),
        cutline.load(tiny_base(tmp_path / "b", "clip")),
    )
    write(tmp_path / "bert/config.json", '{"model_type": "bert"}')
    for call, expected in (
        (lambda: cutline.load("bert"), "give SigLIP or CLIP"),
        (lambda: cutline.load("photos/model"), "no such folder"),
        (lambda: clip.search(photos, text="sky", allow_none=True), "cannot tell when nothing fits"),
        (lambda: clip.search(photos, like=photos, allow_none=True), "by text alone"),
        (lambda: clip.classify(photos, examples=photos, allow_none=True), "takes names"),
        (lambda: clip.export("out", ["timm"]), "exported as onnx"),
    ):
        with pytest.raises(cutline.CutlineError, match=expected):
            call()
    done = run(
        "cutline", "embed", "no/such", photos, "--out", "v.parquet", ok=False, HF_HUB_OFFLINE="1"
    )
    assert "'no/such' could not be fetched" in done.stderr
