"""Choose a Wikidata item's hypernym: the common noun for what a camera sees of it."""

import re
from dataclasses import dataclass
from functools import cache

from cutline.cleaning.domain import VAGUE, Domain, is_visible
from cutline.cleaning.lookup_table import Item, Lookups
from cutline.cleaning.names import key, words_of

_PLACE = re.compile(
    r"(?i)\b(?:city|town|village|capital|country|state|municipality|settlement|island|county|province)\b"
)


@dataclass(frozen=True)
class Sense:
    """One thing that a name may mean."""

    item: Item
    hypernym: str | None  # None outside the domain, or where no word is known
    in_domain: bool
    is_exact: bool  # the name is its label or an alias, and no short form
    is_place: bool
    words: frozenset[str]  # the keys of the words in its names


class Senses:
    """Finds the possible meanings of a name, each with its hypernym."""

    def __init__(self, lookups: Lookups, domain: Domain) -> None:
        self._lookups, self._domain = lookups, domain
        self.of = cache(self._of)

    def _of(self, name: str) -> list[Sense]:
        """Return a name's senses. Common nouns are skipped, even if a headline capitalises them."""
        items = (self._lookups.items[i] for i in self._lookups.names.get(name, ()))
        return [
            self._sense(name, item) for item in items if item.from_table or not item.label.islower()
        ]

    def _sense(self, name: str, item: Item) -> Sense:
        above = self._classes(item.instance_of + item.subclass_of)
        hypernym = self._hypernym(item, above)
        in_domain = hypernym is not None
        if not hypernym and item.from_table:  # the user's own word, in whatever field
            hypernym = next(
                (c.label.lower() for c in above[:1] if is_visible(c.label) and c.label), None
            )
        names = (item.label, *item.aliases)
        return Sense(
            item,
            hypernym,
            in_domain,
            is_exact=key(name) in map(key, names),
            is_place=any(
                _PLACE.search(text) for text in (item.description, *(c.label for c in above[:3]))
            ),
            words=frozenset(key(word.text) for each in names for word in words_of(each)),
        )

    def _hypernym(self, item: Item, above: list[Item]) -> str | None:
        """Return the most specific noun among an item's classes, or else in its description."""
        if any(re.match("(?i)fictional|wikimedia", each.label) for each in above[:3]):
            return None
        reached = self._visible_ancestors(item)
        nouns = [c for c in reached if _is_noun(c.label, item) and self._lies_in_domain(c)]
        broader = {c.id for noun in nouns for c in self._classes(noun.subclass_of) if c is not noun}
        words = [c.label.lower() for c in nouns if c.id not in broader] or [
            c.label.lower() for c in nouns
        ]
        direct = self._known(item.instance_of + item.subclass_of)
        # A description alone counts only where the classes are unknown or say nothing against it.
        if words or all(
            self._domain.noun_in(c.label) or not is_visible(c.label) or not c.label for c in direct
        ):
            phrases = [item.description, *(c.label for c in direct)]
            words += filter(None, map(self._domain.noun_in, phrases))
            label_noun = self._domain.noun_in(
                item.label
            )  # "XM8 rifle", but no aircraft is a "radar"
            words += (
                [label_noun]
                if label_noun
                and all(self._domain.are_compatible(label_noun, word) for word in words)
                else []
            )
        words = list(filter(is_visible, words))
        # "Land-based aircraft" says no more than "aircraft", and "twinjet" less than "fighter".
        return min(words, key=self._vagueness, default=None)

    def _vagueness(self, word: str) -> tuple[bool, bool]:
        head = self._domain.noun_in(word)
        return word in VAGUE, head is None or head in VAGUE

    def _visible_ancestors(self, item: Item) -> list[Item]:
        """Return an item's classes, nearest first, up to abstract ones such as "ship class"."""
        reached = self._known(item.instance_of + item.subclass_of)
        seen = {c.id for c in reached}
        for each in reached:
            is_bookkeeping = not is_visible(each.label) and each.label.islower()
            for parent in () if is_bookkeeping else self._known(each.parents):
                reached += [] if parent.id in seen else [parent]
                seen.add(parent.id)
        return [c for c in reached if is_visible(c.label)]

    def _lies_in_domain(self, noun: Item) -> bool:
        items = self._lookups.items
        ids = self._lookups.ancestors([noun.id])
        return any(self._domain.names(i, items[i].label if i in items else "") for i in ids)

    def _classes(self, ids: tuple[str, ...]) -> list[Item]:
        return self._known(tuple(self._lookups.ancestors(ids)))

    def _known(self, ids: tuple[str, ...]) -> list[Item]:
        return [self._lookups.items[i] for i in ids if i in self._lookups.items]


def _is_noun(label: str, of: Item) -> bool:
    """Whether a label is a common noun, unlike "Type 23 frigate", which is a name.

    Wikidata writes common nouns in lower case.
    """
    return (
        (label.islower() or of.from_table) and not re.search(r"\d|-class\b", label) and label != ""
    )
