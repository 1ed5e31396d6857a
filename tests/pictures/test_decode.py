import io
import itertools
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, TiffImagePlugin

from cutline.pictures.decode import (
    BadImageError,
    decode,
    decode_reduced,
    open_image,
    to_stored_jpeg,
)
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
    decoded = decode(encode(image, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags + value))
    assert decoded.size == (20, 40) and decoded.getpixel((10, 5))[0] < 20


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_16_bit_file_is_scaled_by_the_bits_that_it_uses(bits):
    ramp = np.linspace(0, 0.9 * (2**bits - 1), 10).round().astype(np.uint16)[None]
    levels = np.asarray(decode(encode(Image.fromarray(ramp), "TIFF")))[0, :, 0]
    np.testing.assert_allclose(levels, np.linspace(0, 0.9 * 255, 10), atol=1)


def icc_profile(kind, tags):
    start, table, body = 132 + 12 * len(tags), b"", b""
    for name, data in tags.items():
        table, body = table + name + struct.pack(">II", start + len(body), len(data)), body + data
    head = struct.pack(">I", start + len(body)) + b"\0\0\0\0\2\x10\0\0" + kind + bytes(12) + b"acsp"
    return head.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def fixed(*numbers):
    return struct.pack(f">{len(numbers)}i", *(round(65536 * x) for x in numbers))


@pytest.mark.parametrize(
    ("primaries", "gamma", "to_srgb"),
    [
        (
            [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)],
            2.2,
            [[1.3982, -0.3982, 0], [0, 1, 0], [0, -0.0429, 1.0429]],
        ),
        (
            [(0.7977, 0.2880, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249)],
            1.8,
            [[2.0341, -0.7274, -0.3067], [-0.2288, 1.2317, -0.0029], [-0.0086, -0.1533, 1.1619]],
        ),
    ],
    ids=["Adobe RGB", "ProPhoto"],
)
def test_a_colour_profile_is_applied(primaries, gamma, to_srgb):
    curve = b"curv" + struct.pack(">IIHH", 0, 1, round(256 * gamma), 0)
    tags = {
        name: b"XYZ \0\0\0\0" + fixed(*xyz)
        for name, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), primaries, strict=True)
    } | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve)
    colour = (150, 100, 70)
    expected = 255 * (1.055 * (to_srgb @ (np.array(colour) / 255) ** gamma) ** (1 / 2.4) - 0.055)
    image = Image.new("RGB", (8, 8), colour)
    decoded = decode(encode(image, "PNG", icc_profile=icc_profile(b"mntrRGB XYZ ", tags)))
    np.testing.assert_allclose(decoded.getpixel((0, 0)), expected, atol=1.5)
    assert decode(encode(image, "PNG", icc_profile=b"junk")).getpixel((0, 0)) == colour


def test_a_printers_profile_is_applied():
    """On this press cyan prints as the grey of L* = 50, which is 119 in sRGB."""
    inks = itertools.product((0, 1), repeat=4)
    grid = bytes(v for c, _, _, k in inks for v in (0 if k else 128 if c else 255, 128, 128))
    ramp = bytes(range(256))
    table = b"mft1\0\0\0\0\4\3\2\0" + fixed(*np.eye(3).ravel()) + 4 * ramp + grid + 3 * ramp
    profile = icc_profile(b"prtrCMYKLab ", {b"A2B0": table, b"A2B1": table})
    cyan = encode(Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "TIFF", icc_profile=profile)
    np.testing.assert_allclose(decode(cyan).getpixel((0, 0)), 119, atol=2)


@pytest.mark.parametrize(
    ("size", "dpi", "orientation", "expected"),
    [
        ((612, 196), (204, 98), 1, (612, 408)),
        ((294, 408), (98, 204), 1, (612, 408)),
        ((612, 196), (204, 98), 6, (408, 612)),
        ((612, 196), (300, 1), 1, (612, 196)),  # a wrong tag
    ],
)
def test_a_tiffs_pixels_are_made_square(size, dpi, orientation, expected):
    data = encode(Image.new("L", size), "TIFF", dpi=dpi, tiffinfo={274: orientation})
    assert decode(data).size == expected
    assert to_stored_jpeg(data, 204, 1000, 90)[1 + (expected[0] > expected[1])] == min(
        204, *expected
    )
    assert max(to_stored_jpeg(data, 1000, 306, 90)[1:]) == 306


def test_a_tiffs_thumbnail_is_not_taken_for_its_picture():
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO(), new=True) as frames:
        for side, kind in ((16, 1), (64, 0)):
            Image.new("RGB", (side, side)).save(frames, "TIFF", tiffinfo={254: kind})
            frames.newFrame()
        data = file.getvalue()
    assert decode(data).size == (64, 64)


def test_a_200_megapixel_jpeg_is_decoded_at_reduced_size():
    large = Image.new("L", (16320, 12240), 40)
    large.paste(220, (0, 0, 8160, 12240))
    data = encode(large, "JPEG")
    jpeg, width, height = to_stored_jpeg(data, 384, 768, 90)
    assert (width, height) == (512, 384)
    assert [decode(jpeg).getpixel((x, 9))[0] for x in (9, 500)] == pytest.approx([220, 40], abs=2)
    assert decode(data).size == (8160, 6120)
    with pytest.raises(BadImageError, match="16320 x 12240 is over max_pixels"):
        to_stored_jpeg(data, 384, 768, 90, max_pixels=10**8)


@pytest.mark.parametrize("mode", ["RGBA", "P", "I;16"])
def test_converting_in_strips_gives_the_same_picture(mode, monkeypatch):
    rng = np.random.default_rng(0)
    deep = np.linspace(0, 4000, 90 * 70).astype(np.uint16).reshape(90, 70)
    image = Image.fromarray(deep if mode == "I;16" else rng.integers(0, 256, (90, 70, 4), np.uint8))
    data = encode(image.convert(mode), "PNG")
    whole = decode(data)
    monkeypatch.setattr("cutline.pictures.decode._STRIP_PIXELS", 2000)
    assert decode(data).tobytes() == whole.tobytes()
    with open_image(data) as opened:
        assert decode_reduced(opened, (11, 14)).tobytes() == whole.reduce(3).tobytes()
