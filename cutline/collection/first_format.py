"""Import the vectors of a legacy search index. That "first format" is FAISS's IndexFlatIP."""

import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from cutline.collection.store import DESCRIBED, Store
from cutline.collection.vectors import damaged
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.core.parquet import read_table, schema
from cutline.corpus.identity import former_id

KIND = "search index"
FILES = ("index.faiss", "pictures.parquet")
_PICTURES = schema(source=pa.string(), name=pa.string(), stamp=pa.string()).append(
    pa.field("path", pa.string())
)
# Its type, width, rows, two unused numbers, that it is trained, its metric, and how many numbers.
_HEADER = struct.Struct("<4siqqq?iQ")


def take_over(folder: Path, store: Store, keys: Mapping[str, str]) -> None:
    """Fill an empty store from the legacy index in `folder`.

    The next refresh fills in the other columns, and does not encode the pictures again.

    Args:
        keys: The key of each source in the store, by its absolute path, where those differ.
    """
    try:
        pictures = read_table(folder / FILES[1], _PICTURES).to_pylist()
        # The header's second item is the vectors' width.
        width = _HEADER.unpack_from(stored := np.memmap(folder / FILES[0], mode="r").data)[1]
        vectors = np.frombuffer(stored, "<f4", offset=_HEADER.size).reshape(len(pictures), width)
    except (CutlineError, OSError, ValueError, struct.error):
        raise damaged(folder) from None
    with store.writing():
        numbers = {
            place: store.source_number(keys.get(place, place), place)
            for place in dict.fromkeys(each["source"] for each in pictures)
        }
        for chunk in in_chunks(enumerate(pictures), 4096):
            rows = [
                dict.fromkeys(DESCRIBED)
                | each
                | {"source": numbers[each["source"]], "id": former_id(each["source"], each["name"])}
                | {"document": Path(each["source"]).name}
                for _, each in chunk
            ]
            store.put(rows)
            # A chunk holds (position, picture) pairs, so this slices out its pictures' vectors.
            store.put_vectors([row["row"] for row in rows], vectors[chunk[0][0] : chunk[-1][0] + 1])
