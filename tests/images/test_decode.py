import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cutline.images.decode import BadImageError, decode, to_stored_jpeg
from tests.helpers import encode, picture


def middle(data):
    image = decode(data)
    assert image.mode == "RGB"
    return image.getpixel((image.width // 2, image.height // 2))


def palette(transparent):
    image = Image.new("P", (16, 16), 1)
    image.putpalette([0, 0, 0, 200, 30, 60])
    return encode(image, "PNG", **({"transparency": 1} if transparent else {}))


RED = Image.new("RGB", (32, 32), (200, 30, 60))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        *((encode(RED, f), (200, 30, 60)) for f in ("JPEG", "PNG", "WEBP", "HEIF", "TIFF", "BMP")),
        (encode(Image.new("CMYK", (16, 16), (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (palette(False), (200, 30, 60)),
        (palette(True), (255, 255, 255)),
        (encode(Image.new("RGBA", (16, 16), (0, 0, 0, 128)), "PNG"), (127, 127, 127)),
        (encode(Image.new("LA", (16, 16), (0, 0)), "PNG"), (255, 255, 255)),
        (encode(Image.new("I;16", (16, 16), 16384), "PNG"), (64, 64, 64)),
        (encode(Image.new("I;16B", (16, 16), 16384), "TIFF"), (64, 64, 64)),
        (encode(Image.new("F", (16, 16), 0.5), "TIFF"), (128, 128, 128)),
        (encode(Image.new("1", (16, 16), 1), "PNG"), (255, 255, 255)),
    ],
    ids=lambda value: str(value) if isinstance(value, tuple) else "",
)
def test_every_mode_keeps_its_colour(data, expected):
    assert middle(data) == pytest.approx(expected, abs=4)
    assert middle(to_stored_jpeg(data, 16, 16, 95)[0]) == pytest.approx(expected, abs=5)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
def test_exif_rotation_is_applied_once(format):
    image = Image.new("RGB", (80, 40), "blue")
    image.paste("red", (0, 0, 40, 40))
    exif = Image.Exif()
    exif[274] = 6  # turn clockwise, which brings the left side to the top
    data, width, height = to_stored_jpeg(encode(image, format, exif=exif.tobytes()), 20, 100, 95)
    upright = decode(data)
    assert upright.size == (width, height) == (20, 40)
    assert upright.getpixel((10, 5))[0] > 200
    assert upright.getpixel((10, 35))[2] > 200


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from(["JPEG", "PNG"]))
def test_stored_pictures_fit_the_bounds_and_are_never_enlarged(w, h, format):
    data, width, height = to_stored_jpeg(picture(size=(w, h), format=format), 32, 64, 90)
    assert Image.open(io.BytesIO(data)).size == (width, height)
    assert min(width, height) <= 32 and max(width, height) <= 64
    assert width <= w and height <= h
    assert (width, height) == (w, h) or min(width, height) == 32 or max(width, height) == 64


def test_a_plain_jpeg_is_kept_and_metadata_is_not():
    assert to_stored_jpeg(picture(), 64, 64, 10)[0] == picture()
    exif = Image.Exif()
    exif[315] = "SECRET"
    for data in (picture(exif=exif), picture(comment="SECRET")):
        assert b"SECRET" in data
        assert b"SECRET" not in to_stored_jpeg(data, 64, 64, 90)[0]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (picture(size=(90, 90))[:-300], "truncated image"),
        (picture(size=(90, 90), format="PNG")[:-300], "truncated image"),
        (b"<html>404</html>", "unreadable image"),
        (b"", "unreadable image"),
        (picture(format="EPS"), "unreadable image"),
        (encode(Image.new("1", (200, 200)), "PNG"), "oversized image"),
    ],
    ids=range(6),
)
def test_a_bad_file_has_a_reason(data, reason):
    with pytest.raises(BadImageError) as error:
        to_stored_jpeg(data, 32, 32, 90, max_pixels=10_000)
    assert error.value.reason == reason


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "BMP"]), st.integers(0, 2**32))
def test_damage_gives_a_picture_or_a_reason(format, seed):
    rng = np.random.default_rng(seed)
    data = np.frombuffer(picture(format=format), np.uint8).copy()
    data[rng.integers(min(len(data), 200), size=4)] = rng.integers(256, size=4)
    try:
        stored, width, height = to_stored_jpeg(data.tobytes(), 32, 32, 90, max_pixels=10**6)
    except BadImageError as error:
        assert error.reason.endswith(" image")
    else:
        assert decode(stored).size == (width, height)
