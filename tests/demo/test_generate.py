import numpy as np
import pytest

from cutline.demo.generate import generate
from cutline.demo.scenes import COLOURS, SHAPES, Scene
from cutline.demo.settings import DemoSettings


def test_the_same_seed_draws_the_same_files(scenes, tmp_path):
    generate(DemoSettings(captioned=40, labelled=96), tmp_path / "raw")
    for name in ("labelled.zip", "captioned/images.zip", "captioned/pairs.csv"):
        assert (tmp_path / "raw" / name).read_bytes() == (scenes / "raw" / name).read_bytes()


@pytest.mark.parametrize("kind", SHAPES)
def test_a_scene_shows_what_its_captions_say(kind):
    rng = np.random.default_rng(0)
    for side, sign in (("on the left", -1), ("on the right", 1)):
        scene = Scene(kind, "red", "coast", "noon", side)
        pixels = np.asarray(scene.draw(rng)).astype(int)
        _, x = np.nonzero(np.abs(pixels - COLOURS["red"]).max(2) < 40)
        assert sign * (x.mean() - 48) > 0
        assert all(kind in text for text in scene.captions(6, rng))
