"""The one image decoder: any common file in, upright 8-bit sRGB out."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageFile

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # Pillow only warns at its limit; `open_image` refuses at ours.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # about damaged metadata

MAX_PIXELS = 150_000_000
MAX_FILE_BYTES = 512 << 20
# Named, because some of Pillow's other formats start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF", "JPEG2000", "PPM")
SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif",
    ".tif", ".tiff", ".bmp", ".gif", ".jp2", ".ppm", ".pgm",
})  # fmt: skip
_TURNS: dict[object, Image.Transpose] = {  # by EXIF's orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class BadImageError(Exception):
    """A picture that cannot be used. `reason` is one of a few fixed phrases."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason, self.detail = reason, detail


@contextmanager
def open_image(data: bytes, max_pixels: int = MAX_PIXELS) -> Iterator[ImageFile.ImageFile]:
    """Read the header only. Whatever fails inside the block becomes a `BadImageError`."""
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > max_pixels:
                detail = f"{image.width} x {image.height} is over max_pixels ({max_pixels:,})"
                raise BadImageError("oversized image", detail)
            yield image
    except BadImageError:
        raise
    except Image.UnidentifiedImageError:
        raise BadImageError("unreadable image", "not in a known image format") from None
    except Exception as error:  # Damaged files raise many kinds, which differ by codec.
        reason = "truncated image" if "truncated" in str(error).lower() else "unreadable image"
        raise BadImageError(reason, str(error)) from None


def decode(data: bytes) -> Image.Image:
    with open_image(data) as image:
        return _upright_rgb(image)


def decode_reduced(image: Image.Image, enough: tuple[float, float]) -> Image.Image:
    """A JPEG may come out smaller, which is quicker, but with no less than `enough` pixels."""
    image.draft(None, (math.ceil(enough[0]), math.ceil(enough[1])))
    return _upright_rgb(image)


def to_stored_jpeg(
    data: bytes, short_side: int, long_side: int, quality: int, max_pixels: int = MAX_PIXELS
) -> tuple[bytes, int, int]:
    """Decode in full, and return a JPEG within the bounds with its width and height.

    A plain JPEG that already fits is kept byte for byte. Nothing is enlarged, and no
    metadata, such as a place or an owner's name, is carried over.
    """
    with open_image(data, max_pixels) as image:
        scale = min(1.0, short_side / min(image.size), long_side / max(image.size))
        width, height = (max(1, round(side * scale)) for side in image.size)
        plain = (
            image.format == "JPEG"
            and image.mode == "RGB"
            and all(marker == "APP0" for marker, _ in getattr(image, "applist", ()))
            and len(data) <= 3 * width * height + 1024
        )
        rgb = decode_reduced(image, (width, height))
    if plain and scale == 1:
        return data, width, height
    if (rgb.width - rgb.height) * (width - height) < 0:  # it was turned upright
        width, height = height, width
    small = rgb.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3.0)
    small.info.clear()
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue(), width, height


def _upright_rgb(image: Image.Image) -> Image.Image:
    image.load()
    # Not by Pillow's exif_transpose, which fails on any tag that it cannot write back.
    turn, profile = _TURNS.get(_orientation(image)), image.info.get("icc_profile")
    is_deep = 16 in getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, ())
    if image.mode.startswith("I") or image.mode == "F":
        image = _eight_bit(image)
    elif is_deep and image.mode == "RGB" and (top := int(np.asarray(image).max())) < 64:
        # Pillow has kept only the high byte of 10, 12 or 14 bits.
        image = image.point(lambda value: value * 255 // next(n for n in (3, 15, 63) if n >= top))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if profile and (to_srgb := _to_srgb(profile, image.mode)):
        image = to_srgb.apply(image)
    image = image if image.mode == "RGB" else image.convert("RGB")
    return image if turn is None else image.transpose(turn)


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # damaged metadata raises many kinds, and leaves the pixels good
        return None


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a profile that is damaged or is not of this mode."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "srgb" in (source.profile.profile_description or "").lower():
            return None
        flags = ImageCms.Flags.BLACKPOINTCOMPENSATION | ImageCms.Flags.NOCACHE  # threads share it
        intent = ImageCms.Intent.RELATIVE_COLORIMETRIC
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", intent, flags
        )
    except (ImageCms.PyCMSError, OSError):
        return None


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey to 8 bits. A 16-bit file often holds only 10 or 12."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    top = float(values.max())
    depths = [1.0] if image.mode == "F" else [2.0**bits - 1 for bits in (8, 10, 12, 14, 16)]
    full = next((each for each in depths if each >= top), top)
    return Image.fromarray((values.clip(0) * (255 / full)).round().astype(np.uint8))


def as_plain_jpeg(data: bytes) -> tuple[bytes, int, int]:
    """For a GPU's decoder, which knows no other format. What ingest has stored is that already."""
    with open_image(data) as image:
        if image.format == "JPEG" and image.mode == "RGB" and "exif" not in image.info:
            return data, *image.size
        side = max(image.size)
    return to_stored_jpeg(data, side, side, quality=95)
