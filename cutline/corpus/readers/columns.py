"""Work out which column of a table holds the picture, the caption, the split and so on."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from cutline.core.errors import CutlineError, listing

_CHOOSABLE = (
    "image",
    "caption",
    "split",
    "label",
    "sequence",
    "position",
    "text",
    "question",
    "answer",
)  # each has a setting


class NoSuchColumnError(CutlineError):
    """The table is not of the kind that was sought."""


def simplify(name: object) -> str:
    """Normalise a column name, so that File Name, file_name and FILENAME are equal."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def example_template(header: Sequence[str]) -> str:
    """Build an example caption template from a table's first columns, for an error message."""
    names = [name for name in header if name and not IMAGE.candidates([name])]
    return ", ".join(f"{{{name}}}" for name in names[:3])


@dataclass(frozen=True)
class Role:
    """A column to find. Names in an earlier tier win over those in a later one."""

    name: str
    tiers: tuple[str, ...]  # patterns over simplified names
    required: bool = True
    numbered: str = ""  # a pattern for columns that are all read, such as caption_1 and caption_2
    in_order: bool = False  # whether those go by their numbers, and not by where they stand
    chosen: tuple[str, ...] = ()  # by the user
    locate: Callable[[str], str | None] | None = None  # for pictures: the one that a cell leads to

    def choose(self, names: str | Sequence[str] | None) -> "Role":
        """Return this role with the columns that the user has named for it."""
        chosen = (names,) if isinstance(names, str) else tuple(names or ())
        return replace(self, chosen=chosen, required=self.required or bool(chosen))

    def candidates(self, header: Sequence[str]) -> list[int]:
        """Return the indices of the chosen columns, or else of those in the best matching tier."""
        if self.chosen:
            exact = [i for i, name in enumerate(header) if name in self.chosen]
            wanted = {simplify(name) for name in self.chosen}
            loose = [i for i, name in enumerate(header) if simplify(name) in wanted]
            if {simplify(header[i]) for i in loose} != wanted:
                return []
            return exact if len(exact) == len(self.chosen) else loose
        for tier in self.tiers:
            if matches := [
                i for i, name in enumerate(header) if re.fullmatch(tier, simplify(name))
            ]:
                return matches
        return []

    def is_plain_in(self, header: Sequence[str]) -> bool:
        """Whether the header has a first choice for this role, as a title row seldom does."""
        return bool(replace(self, tiers=self.tiers[:1]).candidates(header))

    def find(self, header: Sequence[str], where: str) -> list[int]:
        """Return the indices of this role's columns. Raise an error if missing or ambiguous."""
        indices = self.candidates(header)
        setting = f"{self.name}_column"
        if self.name in ("image", "caption", "split"):
            setting += f" (--{self.name}-column)"
        remedy = f"Set {setting}" if self.name in _CHOOSABLE else f"Name one column '{self.name}'"
        columns = f"its columns are: {listing(filter(None, header), 30) or 'none'}"
        if not indices and self.required:
            what = f"{self.name} column"
            if self.chosen:
                present = set(map(simplify, header))
                what = f"column '{listing(n for n in self.chosen if simplify(n) not in present)}'"
            if self.name == "caption" and sum(map(bool, header)) > 1:
                remedy += f", compose one with --caption '{example_template(header)}'"
            raise NoSuchColumnError(
                f"{where}: found no {what}; {columns}. {remedy}, or add a header row"
            )
        names = [simplify(header[i]) for i in indices]
        a_series = all(re.fullmatch(self.numbered, name) for name in names)
        if len(set(names)) < len(names) and not a_series:
            raise CutlineError(f"{where}: has two columns named '{header[indices[0]]}'; rename one")
        if len(indices) > max(1, len(self.chosen)) and not a_series:
            raise CutlineError(
                f"{where}: the {self.name} could be in any of "
                f"{listing(header[i] for i in indices)}; {columns}. {remedy}"
            )
        if self.in_order and len(indices) > 1:
            indices.sort(key=lambda index: int(re.sub(r"\D", "", header[index])))
        return indices


PICTURE_WORD = "(image|img|photo|picture|pic)"
IMAGE = Role(
    "image",
    (
        f"{PICTURE_WORD}s?|{PICTURE_WORD}?(file|filename|filepath|path)|{PICTURE_WORD}name|jpe?g|png|webp|sourcefile",
        f"{PICTURE_WORD}(id|url)",
        "id|name|key|url",
    ),
)
CAPTION = Role(
    "caption",
    (
        rf"{PICTURE_WORD}?(captions?|texts?|cutlines?|sentences?)\d*|txt",
        r"(?!.*(id|no|number|count|length|credit|by|date|lang(uage)?)$).*caption.*",
        rf"{PICTURE_WORD}?(descriptions?|comments?|alt|alttext|legend|title|prompt)",
    ),
    numbered=r"caption\d*|(text|sentence)\d+",
)
LABEL = Role("label", ("labels?|class|classname|category|wnid|synset|predictionstring", "classid"))
SPLIT = Role("split", ("split|subset|partition",), required=False)
