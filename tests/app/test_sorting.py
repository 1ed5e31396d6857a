import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from cutline.app.layout import lay_out, region_names
from cutline.app.sorting import C, fit_probe


def test_with_no_prior_the_probe_is_logistic_regression():
    rng = np.random.default_rng(0)
    y = np.arange(30) % 3
    x = (rng.normal(size=(3, 50))[y] + 3 * rng.normal(size=(30, 50))) / 22
    new = rng.normal(size=(20, 50)) / 7
    reference = LogisticRegression(C=C, fit_intercept=False, tol=1e-8).fit(x, y)
    found = softmax(new @ fit_probe(x, np.zeros((30, 3)), np.eye(3, dtype=bool)[y]), 1)
    assert np.allclose(found, reference.predict_proba(new), atol=0.01)


def test_a_wrong_mark_moves_its_like_to_the_next_likeliest_class():
    x, prior = np.array([[1.0, 0.0]]), np.array([[2.0, 1.0, -3.0]])
    weights = fit_probe(x, prior, np.array([[False, True, True]]))
    like, unlike = prior + np.array([[0.9, 0.1], [0.0, 1.0]]) @ weights
    assert (like.argmax(), unlike.argmax()) == (1, 0)


def test_regions_are_named_by_the_words_that_set_them_apart():
    captions = [
        "A photo of tanks",
        "The photo of a tank, and tanks",
        "Photo: ships",
        "Ships, photo",
    ]
    assert region_names(captions, np.array([0, 0, 1, 1])) == ["tanks", "ships"]
    assert region_names(["", ""], np.array([0, 1])) == ["", ""]


def test_even_one_picture_has_a_place():
    for count in (1, 2, 5):
        places, _ = lay_out(np.eye(8)[:count])
        assert places.shape == (count, 2) and np.isfinite(places).all()
