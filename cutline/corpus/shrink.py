"""All that is made of a picture's file when it is read: its stored copy, hashes and metadata."""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cutline.core.array_cache import ArrayCache, key_of
from cutline.corpus.fields import read_embedded
from cutline.corpus.identity import hash_of
from cutline.corpus.readers.records import Picture, Problem
from cutline.pictures.decode import BadImageError, to_stored_jpeg
from cutline.pictures.fingerprint import fingerprint, sketch
from cutline.pictures.metadata import without_metadata

if TYPE_CHECKING:
    from cutline.corpus.settings import StoreSettings

Limits = tuple[int, int, int, int]  # the short side, the long side, the quality, and max_pixels


@dataclass(frozen=True, slots=True)
class Shrunk:
    jpeg: bytes
    width: int
    height: int
    fingerprint: bytes
    content: str  # a hash of the original, less its metadata
    file_hash: str
    embedded: dict[str, Any]

    @property
    def checksum(self) -> str:
        return hash_of(self.jpeg)

    @property
    def sketch(self) -> bytes:
        return sketch(self.fingerprint)


def shrink(
    picture: Picture, settings: "StoreSettings", memo: ArrayCache | None = None
) -> Shrunk | Problem:
    """`memo` keeps each result, so that a run which is stopped decodes no picture again."""
    try:
        shrunk = shrink_file(picture.read(), settings.limits, memo)
    except BadImageError as error:
        return Problem(error.reason, f"{picture.path}: {error.detail}")
    return replace(shrunk, **picture.inherited) if picture.inherited else shrunk


def shrink_file(data: bytes, limits: Limits, memo: ArrayCache | None = None) -> Shrunk:
    key = key_of(data, repr(limits)) if memo else b""
    if memo and key in memo:
        kept = {name: array.tobytes() for name, array in memo[key].items()}
        return Shrunk(kept["jpeg"], fingerprint=kept["look"], **json.loads(kept["about"]))
    jpeg, width, height = to_stored_jpeg(data, *limits)
    about: dict[str, Any] = {
        "width": width,
        "height": height,
        "content": hash_of(without_metadata(data, limits[3])),
        "file_hash": hash_of(data),
        "embedded": read_embedded(data, limits[3]),
    }
    shrunk = Shrunk(jpeg, fingerprint=fingerprint(jpeg), **about)
    if memo:
        parts = {"jpeg": jpeg, "look": shrunk.fingerprint, "about": json.dumps(about).encode()}
        memo.put([(key, {name: np.frombuffer(part, np.uint8) for name, part in parts.items()})])
    return shrunk
