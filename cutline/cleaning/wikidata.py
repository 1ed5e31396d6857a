"""Parse Wikidata's entity documents, which have the same form in its API and its dumps."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from cutline.cleaning.lookup_table import Item
from cutline.cleaning.names import keys_of

LANGUAGES = ("en", "mul")  # a name that is the same in every language is only under mul
_VESSEL_CLASS, _INSTANCE_OF, _SUBCLASS_OF = "P289", "P31", "P279"
_DATES = ("P729", "P571", "P606")  # service entry, inception, first flight


def parse_item(document: Mapping[str, Any], item_id: str | None = None) -> Item:
    """Parse an entity document.

    `item_id` is the id that was requested, which differs from the document's if two items were
    merged.
    """
    labels, descriptions, aliases = (
        document.get(k) or {} for k in ("labels", "descriptions", "aliases")
    )
    names = [labels[code]["value"] for code in LANGUAGES if code in labels]
    names += [alias["value"] for code in LANGUAGES for alias in aliases.get(code, ())]
    years = (re.match(r"\+(\d{4})-", value.get("time", "")) for value in _values(document, *_DATES))
    return Item(
        id=item_id or document["id"],
        label=names[0] if names else "",
        aliases=tuple(dict.fromkeys(names[1:])),
        description=descriptions.get("en", {}).get("value", ""),
        instance_of=_ids(document, _VESSEL_CLASS, _INSTANCE_OF),
        subclass_of=_ids(document, _SUBCLASS_OF),
        sitelinks=len(document.get("sitelinks") or ()),
        year=max((int(year[1]) for year in years if year), default=0),
    )


def item_keys(item: Item) -> set[str]:
    return {key for name in (item.label, *item.aliases) for key in keys_of(name)}


def _ids(document: Mapping[str, Any], *properties: str) -> tuple[str, ...]:
    values = _values(document, *properties)
    return tuple(dict.fromkeys(value.get("id") or f"Q{value['numeric-id']}" for value in values))


def _values(document: Mapping[str, Any], *properties: str) -> Iterator[dict[str, Any]]:
    """Yield these properties' values, preferred first, skipping deprecated and empty claims."""
    for name in properties:
        claims = (document.get("claims") or {}).get(name, ())
        for claim in sorted(claims, key=lambda claim: claim.get("rank") != "preferred"):
            value = claim["mainsnak"].get("datavalue", {}).get("value")
            if claim.get("rank") != "deprecated" and isinstance(value, dict):
                yield value
