"""What a search asks for, and what it finds."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from cutline.collection.field_values import Where


@dataclass(frozen=True)
class Query:
    """A search request. With neither a text nor an example, it lists the pictures in order.

    Args:
        like: The ids of pictures in the collection. They are left out of the hits.
        examples: Other pictures, as paths or as the contents of files. With those of `like`, they
            count as much as the text.
        where: For each field, its value, a range as "low..high" or (low, high), or a list of those.
        source: Only pictures from these files, folders or sites.
        since: Only those of this date or later, as YYYY, YYYY-MM or YYYY-MM-DD.
        until: Only those of this date or earlier.
        captioned: Only those with a caption or, if false, those without.
        words: Put first the pictures whose captions or fields have the text's words.
        by_model: If false, search the words alone, without waiting for the model.
        by_base: Encode the text with the base model, as it was before adaptation.
        among: A mask of the only rows to search, such as those in a part of the map.
    """

    text: str = ""
    like: str | Sequence[str] = ()
    examples: Sequence[str | os.PathLike[str] | bytes] = ()
    where: "Where" = field(default_factory=dict)
    source: str | Sequence[str] = ()
    since: str | None = None
    until: str | None = None
    captioned: bool | None = None
    words: bool = True
    by_model: bool = True
    by_base: bool = False
    among: "np.ndarray | None" = None


@dataclass(frozen=True)
class Hit:
    """A picture of a collection, with users' corrections applied and, in a search, its score."""

    id: str
    path: str  # of the original, or its address
    caption: str | None
    credit: str | None
    licence: str | None
    title: str | None  # of its document
    date: str | None
    source: str  # the file, folder or site that it is from
    fields: Mapping[str, str | list[str]]  # as they were typed
    left_out: bool
    corrected: bool
    stored: Mapping[str, Any] = field(repr=False, compare=False)  # its columns in the index
    score: float | None = None  # the model's cosine
    matched: tuple[str, ...] = ()  # "words" for its caption or fields, "model" for what it shows

    @property
    def row(self) -> int:
        """The picture's number in the index, by which masks and vectors are addressed."""
        return int(self.stored["row"])


class Hits(list[Hit]):
    """One page of a search's hits, the best first."""

    total: int = 0  # hits on all pages
    by_words: int = 0  # how many pictures match the query's words
    nothing_fits: bool = False  # no picture matches the words, and even the nearest is a weak hit
