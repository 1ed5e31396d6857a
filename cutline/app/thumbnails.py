"""Small copies of pictures, each made once, and the pictures that were uploaded as queries."""

import numpy as np

from cutline.collection.collection import Collection
from cutline.collection.query import Hit
from cutline.core.array_cache import key_of
from cutline.core.user_cache import UserCache, upload_key
from cutline.pictures.decode import to_stored_jpeg

_SHORT_SIDE, _LONG_SIDE = 384, 768  # as a corpus stores them by default


class Thumbnails:
    """Thumbnails and uploaded query pictures, stored as JPEGs in the user's cache."""

    def __init__(self) -> None:
        self._cache = UserCache()

    def of(self, collection: Collection, picture: Hit) -> bytes:
        key = key_of("thumbnail", picture.stored["input_hash"] or picture.id)
        if kept := self._cache.get(key):
            return kept["jpeg"].tobytes()
        data = collection.read(picture)
        jpeg, *_ = to_stored_jpeg(data, _SHORT_SIDE, _LONG_SIDE, 85)
        # A JPEG that was small enough already is not worth caching.
        if jpeg is not data:
            self._put(key, jpeg)
        return jpeg

    def upload(self, name: str) -> bytes | None:
        """Return the uploaded picture with this id, or None if the cache does not have it."""
        return kept["jpeg"].tobytes() if (kept := self._cache.get(upload_key(name))) else None

    def add_upload(self, name: str, jpeg: bytes) -> None:
        self._put(upload_key(name), jpeg)

    def _put(self, key: bytes, jpeg: bytes) -> None:
        self._cache.put([(key, {"jpeg": np.frombuffer(jpeg, np.uint8)})])
