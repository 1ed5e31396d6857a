"""The places and names on the map."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from cutline.app import embedding_map, layout
from cutline.app.embedding_map import EmbeddingMap, Layout, visible_words
from cutline.app.layout import fit_layout, region_words
from cutline.app.live import ServedCollection
from tests.collection.plain import opened
from tests.helpers import picture, write


def test_a_name_keeps_only_the_words_that_the_model_sees_in_its_region():
    is_inside = np.arange(100) < 20
    scores = np.random.default_rng(0).normal(size=(100, 3)) + np.outer(is_inside, [0, 3, 5])
    assert visible_words(["used", "ships", "smoke"], scores, is_inside) == ["smoke", "ships"]


def test_regions_are_named_by_the_words_that_set_them_apart():
    captions = [
        "A photo of tanks",
        "The photo of a tank, and tanks",
        "Photo: ships",
        "Ships, photo",
    ]
    assert region_words(captions, np.array([0, 0, 1, 1])) == [["tanks"], ["ships"]]
    assert region_words(["", ""], np.array([0, 1])) == [[], []]


def test_even_one_picture_has_a_place():
    for count in (1, 2, 5):
        fitted = Layout(fit_layout(np.eye(8)[:count]))
        assert fitted.places.shape == (count, 2) and np.isfinite(fitted.places).all()
        assert np.isfinite(fitted.place(np.eye(8))).all()


def test_further_pictures_are_placed_between_those_of_the_sample():
    rng = np.random.default_rng(0)
    square = rng.random((219, 2))
    vectors = square @ np.linalg.qr(rng.normal(size=(30, 2)))[0].T + 1
    fitted = Layout(fit_layout(vectors[:19]))  # So few are laid out by PCA, which is linear.
    affine = np.column_stack([square, np.ones(len(square))])
    true = (affine @ np.linalg.lstsq(affine[:19], fitted.places)[0]).clip(0, 100)
    np.testing.assert_allclose(fitted.place(vectors), true, atol=1)


def test_a_lasso_takes_the_pictures_that_are_neither_laid_out_nor_drawn(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(embedding_map, "LAID_OUT", 15)
    monkeypatch.setattr(embedding_map, "DRAWN", 30)
    for number in range(40):
        write(Path(f"photos/{number}.jpg"), picture(number))

    def spawn(_, work):
        return SimpleNamespace(wait=lambda: layout._main(Path(work)))

    with opened(Path("photos").resolve()) as collection:
        atlas = EmbeddingMap(SimpleNamespace(spawn=spawn), ServedCollection(collection, "ready"))
        atlas._making.join()
        about = atlas.describe()
        assert (about["pictures"], about["drawn"]) == (40, 30)
        data = atlas.points(about["key"])
        rows, x = np.frombuffer(data, "<u4", 30), np.frombuffer(data, "<u2", 30, 120) / 655.35
        assert len(set(rows)) == 30 and len(set(x)) > 15
        edge = np.median(x)
        left, right = (
            atlas.inside(f"{about['key']},{edge},-1,{far},-1,{far},101,{edge},101")
            for far in (-1, 101)
        )
        np.testing.assert_array_equal(left[rows], x < edge)
        np.testing.assert_array_equal(left ^ right, collection.shown())
