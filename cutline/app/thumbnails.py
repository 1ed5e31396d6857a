"""Small copies of pictures, each made once."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cutline.core.cache import cache_folder
from cutline.core.memo import Memo, key_of
from cutline.pictures.decode import to_stored_jpeg
from cutline.search.catalogue import Catalogue
from cutline.search.indexing import places_of
from cutline.search.sources import CorpusSource, Row

_SHORT_SIDE, _LONG_SIDE = 384, 768  # as a corpus stores them by default


class Thumbnails:
    def __init__(self, sources: Sequence[Path]) -> None:
        self._memo = Memo(cache_folder("thumbnails", *places_of(sources)) / "jpegs.sqlite")

    def of(self, catalogue: Catalogue, about: Row) -> bytes:
        if (key := key_of(about["id"], about["stamp"])) in self._memo:
            return self._memo[key]["jpeg"].tobytes()
        data = catalogue.read(about)
        jpeg, *_ = to_stored_jpeg(data, _SHORT_SIDE, _LONG_SIDE, 85)
        if jpeg is not data and not isinstance(catalogue.sources[about["source"]], CorpusSource):
            self._memo.put([(key, {"jpeg": np.frombuffer(jpeg, np.uint8)})])
        return jpeg
