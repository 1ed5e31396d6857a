"""The stored results of Wikidata look-ups, which let cleaning run again with no network."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from cutline.core.folders import read_manifest, write_artifact
from cutline.core.parquet import read_table, schema, write_rows

KIND = "look-ups"
MAX_DEPTH = 12  # of classes above an item; the links can also go in circles

_STRINGS = pa.list_(pa.string())
NAMES = schema(name=pa.string(), ids=_STRINGS)
ITEMS = schema(
    id=pa.string(),
    label=pa.string(),
    aliases=_STRINGS,
    description=pa.string(),
    instance_of=_STRINGS,
    subclass_of=_STRINGS,
    sitelinks=pa.int32(),
    year=pa.int32(),
    from_table=pa.bool_(),
)


@dataclass(frozen=True, slots=True)
class Item:
    """The parts of a Wikidata entity that cleaning uses."""

    id: str
    label: str = ""
    aliases: tuple[str, ...] = ()
    description: str = ""
    instance_of: tuple[str, ...] = ()  # with a ship's class
    subclass_of: tuple[str, ...] = ()
    sitelinks: int = 0  # how many Wikipedias describe it
    year: int = 0  # when it was built or entered service
    from_table: bool = False  # a user's table gave its class

    @property
    def parents(self) -> tuple[str, ...]:
        """The ids of the classes directly above this item.

        A common noun's `instance_of` is skipped, because it holds only metaclasses such as "ship
        type".
        """
        is_noun = self.label.islower() and not self.from_table
        return self.subclass_of if is_noun else self.instance_of + self.subclass_of


@dataclass
class Lookups:
    """A table from names to their candidate items, with those items and their classes."""

    names: dict[str, list[str]] = field(default_factory=dict)  # an empty list is "no match"
    items: dict[str, Item] = field(default_factory=dict)

    def ancestors(self, ids: Iterable[str]) -> Iterator[str]:
        """Yield `ids` and then their classes, nearest first. Some may not be in `items` yet."""
        level, seen = list(dict.fromkeys(ids)), set(ids)
        for _ in range(MAX_DEPTH):
            yield from level
            above = (parent for i in level if i in self.items for parent in self.items[i].parents)
            level = [parent for parent in dict.fromkeys(above) if parent not in seen]
            seen.update(level)

    def missing(self) -> list[str]:
        """Return the ids of the items and classes that the names need, but that are not loaded."""
        return [i for i in self.ancestors(self._matched_ids()) if i not in self.items]

    def cut_to(self, names: Iterable[str]) -> "Lookups":
        """Return a table with only these names, and the items that they need."""
        cut = Lookups({name: self.names[name] for name in names}, self.items)
        return Lookups(
            cut.names,
            {i: self.items[i] for i in cut.ancestors(cut._matched_ids()) if i in self.items},
        )

    def write(self, path: Path, source: str) -> None:
        with write_artifact(path, KIND) as (folder, facts):
            names = [{"name": name, "ids": ids} for name, ids in sorted(self.names.items())]
            write_rows(folder / "names.parquet", NAMES, names)
            items = [
                {c: getattr(item, c) for c in ITEMS.names} for _, item in sorted(self.items.items())
            ]
            write_rows(folder / "items.parquet", ITEMS, items)
            facts["source"] = source

    @classmethod
    def read(cls, path: Path) -> "Lookups":
        read_manifest(path, KIND)
        names = read_table(path / "names.parquet", NAMES).to_pylist()
        items = (
            Item(**{key: tuple(v) if isinstance(v, list) else v for key, v in row.items()})  # type: ignore[arg-type]
            for row in read_table(path / "items.parquet", ITEMS).to_pylist()
        )
        return cls({row["name"]: row["ids"] for row in names}, {item.id: item for item in items})

    def _matched_ids(self) -> list[str]:
        return [i for ids in self.names.values() for i in ids]
