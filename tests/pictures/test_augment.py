import colorsys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import ks_2samp
from torchvision import transforms

from cutline.pictures.augment import (
    apply_view,
    augment,
    center_crop,
    crop_box,
    draw_view,
    swap_sides,
)
from cutline.pictures.decode import decode
from cutline.pictures.jitter import jittered
from cutline.pictures.settings import AugmentSettings
from tests.helpers import photo, picture

NOTHING = {"crop_area": [1.0, 1.0], "crop_aspect": [1.0, 1.0], "flip": 0.0, "jitter": 0.0}


def test_only_whole_words_swap():
    before = "Left: a bright leftover, right of the left-hand copyright"
    assert swap_sides(before) == "right: a bright leftover, left of the right-hand copyright"


@given(st.integers(1, 2000), st.integers(1, 2000), st.integers(0, 1000))
def test_crops_lie_inside_with_an_allowed_aspect(width, height, seed):
    x1, y1, x2, y2 = crop_box(width, height, AugmentSettings(), np.random.default_rng(seed))
    assert 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height
    assert 0.749 < (x2 - x1) / (y2 - y1) < 1.334


def test_crops_are_distributed_like_torchvisions():
    torch.manual_seed(0)
    rng, image = np.random.default_rng(0), Image.new("L", (640, 480))
    ours = np.array([crop_box(640, 480, AugmentSettings(), rng) for _ in range(1500)])
    get = transforms.RandomResizedCrop.get_params
    top, left, h, w = np.transpose([get(image, [0.2, 1], [0.75, 1.333]) for _ in range(1500)])
    for mine, theirs in zip(ours.T, (left, top, left + w, top + h), strict=True):
        assert ks_2samp(mine, theirs).pvalue > 0.001


def test_the_flip_that_is_reported_is_the_flip_that_was_made():
    image = decode(data := picture(size=(32, 32)))
    settings = AugmentSettings(**NOTHING | {"flip": 0.5})
    views = [augment(data, 32, settings, np.random.default_rng(seed)) for seed in range(20)]
    assert {flipped for _, flipped in views} == {True, False}
    for view, flipped in views:
        assert (view == np.asarray(image)[:, :: -1 if flipped else 1]).all()


@pytest.mark.parametrize("kind", ["brightness", "contrast", "saturation", "hue"])
def test_each_jitter_acts_alone(kind):
    image = decode(data := picture(size=(32, 32)))
    still = dict.fromkeys(["brightness", "contrast", "saturation", "hue"], 0.0)
    settings = AugmentSettings(**NOTHING | still | {"jitter": 1.0, kind: 0.4})
    view, _ = augment(data, 32, settings, np.random.default_rng(3))
    assert np.abs(view.astype(int) - np.asarray(image)).mean() > 1


@pytest.mark.parametrize("turn", [-0.5, -0.1, 0.0, 0.03, 1 / 3, 0.5])
def test_a_turn_of_hue_equals_the_standard_librarys(turn):
    colours = np.random.default_rng(0).integers(0, 256, (300, 3), np.uint8)
    colours[:100] = colours[:100] // 128 * 255  # greys, and bands that tie
    shifted = jittered(colours[None], [(3, turn)])[0]
    for colour, turned in zip(colours / 255, shifted, strict=True):
        hue, *rest = colorsys.rgb_to_hsv(*colour)
        expected = 255 * np.array(colorsys.hsv_to_rgb((hue + turn) % 1, *rest))
        assert np.abs(turned - expected).max() < 0.501


@pytest.mark.parametrize("seed", range(12))
def test_jitter_in_any_order_equals_torchvisions_on_floats(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (20, 30, 3), np.uint8)
    strengths = [*rng.uniform(0.3, 1.6, 3).tolist(), rng.uniform(-0.5, 0.5)]
    steps = [(number, strengths[number]) for number in rng.permutation(4)]
    expected = transforms.functional.to_tensor(pixels)
    for number, strength in steps:
        name = ("brightness", "contrast", "saturation", "hue")[number]
        expected = getattr(transforms.functional, f"adjust_{name}")(expected, strength)
    gap = np.abs(jittered(pixels, steps) - 255 * expected.permute(1, 2, 0).numpy())
    assert gap.max() < 3 and gap.mean() < 0.6


def test_the_centre_crop_matches_torchvisions():
    image = decode(picture(size=(480, 320)))
    theirs = transforms.CenterCrop(224)(transforms.Resize(256)(image))
    assert np.abs(center_crop(image, 224, 0.875).astype(int) - np.asarray(theirs)).max() <= 2


def test_decoding_small_gives_the_view_that_decoding_in_full_does():
    data, settings = photo(size=(800, 600)), AugmentSettings(jitter=0.0, turn=True)
    for seed in range(8):
        view = draw_view(800, 600, 64, settings, np.random.default_rng(seed))
        quick, _ = augment(data, 64, settings, np.random.default_rng(seed))
        assert np.abs(quick.astype(int) - apply_view(decode(data), view)).mean() < 2


def test_turns_give_all_four_quarters():
    data, settings = picture(size=(32, 32)), AugmentSettings(**NOTHING, turn=True)
    views = {augment(data, 32, settings, np.random.default_rng(n))[0].tobytes() for n in range(30)}
    assert views == {np.asarray(decode(data).rotate(90 * n)).tobytes() for n in range(4)}
