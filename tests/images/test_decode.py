import io
import struct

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


@pytest.mark.parametrize(("kind", "value"), [(10, struct.pack("<ii", -1, 0)), (2, b"72 dpi\0\0")])
def test_a_bad_resolution_does_not_stop_the_turn(kind, value):
    tags = struct.pack("<HHHIHH", 2, 274, 3, 1, 6, 0)
    tags += struct.pack("<HHIII", 282, kind, 1 if kind == 10 else 8, 38, 0)
    image = Image.new("RGB", (40, 20), "white")
    image.paste("black", (0, 0, 20, 20))
    found = decode(encode(image, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags + value))
    assert found.size == (20, 40) and found.getpixel((10, 5))[0] < 20


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_16_bit_file_is_scaled_by_the_bits_that_it_uses(bits):
    ramp = np.linspace(0, 0.9 * (2**bits - 1), 10).round().astype(np.uint16)[None]
    found = np.asarray(decode(encode(Image.fromarray(ramp), "TIFF")))[0, :, 0]
    np.testing.assert_allclose(found, np.linspace(0, 0.9 * 255, 10), atol=1)


def test_a_colour_profile_is_applied():
    """Adobe RGB's primaries and curve, by hand."""
    primaries = [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)]
    tags = {
        name: b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(65536 * x) for x in xyz))
        for name, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), primaries, strict=True)
    } | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), b"curv\0\0\0\0\0\0\0\1\2\x33\0\0")
    start, table, body = 132 + 12 * len(tags), b"", b""
    for name, data in tags.items():
        table, body = table + name + struct.pack(">II", start + len(body), len(data)), body + data
    head = (
        struct.pack(">I", start + len(body))
        + b"\0\0\0\0\2\x10\0\0mntrRGB XYZ "
        + bytes(12)
        + b"acsp"
    )
    profile = head.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body

    colour = (150, 100, 60)
    to_srgb = np.array([[1.3982, -0.3982, 0], [0, 1, 0], [0, -0.0429, 1.0429]])
    expected = 255 * (1.055 * (to_srgb @ (np.array(colour) / 255) ** 2.2) ** (1 / 2.4) - 0.055)
    image = Image.new("RGB", (8, 8), colour)
    found = decode(encode(image, "PNG", icc_profile=profile))
    np.testing.assert_allclose(found.getpixel((0, 0)), expected, atol=1.5)
    assert decode(encode(image, "PNG", icc_profile=b"junk")).getpixel((0, 0)) == colour
