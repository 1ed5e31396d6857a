"""The classes that a user cares about, and the everyday words for them."""

import re
from collections.abc import Sequence

# The default domain. A family's name is its vaguest word.
FAMILIES = {
    "aircraft": (
        "airplane, aeroplane, plane, jet, fighter, fighter aircraft, fighter jet, jet fighter, "
        "bomber, airliner, airlifter, transport aircraft, tanker aircraft, trainer aircraft, "
        "attack aircraft, interceptor aircraft, gunship, biplane, glider, seaplane, flying boat, "
        "airship, helicopter, attack helicopter, rotorcraft, tiltrotor, drone, unmanned aerial "
        "vehicle"
    ),
    "ship": (
        "warship, vessel, watercraft, boat, aircraft carrier, helicopter carrier, supercarrier, "
        "battleship, battlecruiser, cruiser, destroyer, frigate, corvette, submarine, patrol "
        "boat, gunboat, minesweeper, minehunter, amphibious assault ship, landing craft, "
        "hovercraft, cutter, oiler, tanker, icebreaker, tugboat, ferry, yacht, cargo ship, cruise"
        " ship"
    ),
    "combat vehicle": (
        "vehicle, tank, tankette, light tank, main battle tank, tank destroyer, assault gun, "
        "armored car, armoured car, armored vehicle, armoured vehicle, personnel carrier, "
        "infantry fighting vehicle, half-track, truck, jeep"
    ),
    "gun": (
        "cannon, autocannon, howitzer, mortar, artillery, firearm, rifle, assault rifle, sniper "
        "rifle, carbine, pistol, handgun, revolver, shotgun, musket, machine gun, submachine gun,"
        " grenade launcher, rocket launcher, flamethrower"
    ),
    "weapon": (
        "missile, ballistic missile, cruise missile, rocket, torpedo, bomb, grenade, land mine, "
        "naval mine, cartridge, bayonet, sword, sabre, knife"
    ),
    "equipment": ("radar, sonar, satellite, spacecraft"),
}
# Too broad to stand for a name, unless nothing closer is known.
VAGUE = {*FAMILIES, "vehicle", "vessel", "watercraft", "warship"}
# Not what a camera sees, whatever else is known.
_UNSEEN = re.compile(
    r"(?:.* )?(?:model|class|family|type|series|variant|version|designation|project|program(?:me)?"
    r"|prototype|concept|category|page|article|wreck|shipwreck|flagship|object|entity|product)e?s?"
    r"|(?:lead|museum|preserved|proposed|fictional|sunken|former|sister|type of|class of) .*"
    r"|weapon(?: system)?|(?:military )?equipment"
)
_PHRASE_END = re.compile(
    r"[,;(]| (?:by|for|of|from|in|on|with|based|used|that|which|developed|designed|built|made) "
)
_BOOKKEEPING = re.compile(r"\b(?:family|series|type|class|model|variant|version)s? of\b")


def is_visible(label: str) -> bool:
    return not _UNSEEN.fullmatch(label.lower())


class Domain:
    def __init__(self, classes: Sequence[str]) -> None:
        """`classes` are Wikidata ids or words. With none, the domain is military equipment."""
        self._family = {
            word: name for name, words in FAMILIES.items() for word in (name, *words.split(", "))
        }
        self._ids = {each for each in classes if re.fullmatch(r"Q\d+", each)}
        self._words = (
            {re.sub("(?<![su])s$", "", each.lower()) for each in set(classes) - self._ids}
            if classes
            else set(self._family)
        )
        nouns = (
            "|".join(map(re.escape, sorted(self._words, key=lambda word: (-len(word), word))))
            or "(?!)"
        )
        self._noun = re.compile(rf"(?<![\w-])({nouns})(?:e?s)?(?![\w-])")

    def names(self, class_id: str, label: str) -> bool:
        """Whether a class is one of the domain's own, as "attack helicopter" is by its head."""
        text = label.lower()
        return class_id in self._ids or any(m.end() == len(text) for m in self._noun.finditer(text))

    def noun_in(self, phrase: str) -> str | None:
        """The word for the thing that a phrase is about: "towed howitzer of British origin"."""
        head = _PHRASE_END.split(_BOOKKEEPING.sub("", phrase.lower()))[0].strip()
        head = re.sub(
            r"(?: (?:family|series|model|class|type|system|prototype|variant))+$", "", head
        )
        last = next((m for m in self._noun.finditer(head) if m.end() == len(head)), None)
        return last[1] if last else None

    def nouns(self, text: str) -> list[str]:
        """The domain's words in a text, in the singular."""
        return self._noun.findall(text.lower())

    def noun_at_start(self, text: str) -> re.Match[str] | None:
        """The longest run of the domain's words there, as in "fighter jets"."""
        match = self._noun.match(text)
        while match and (further := self._noun.match(text, match.end() + 1)):
            match = further
        return match

    def are_kin(self, first: str, second: str) -> bool:
        """Whether two nouns can name one thing."""
        families = [self._family.get(self.noun_in(noun) or "") for noun in (first, second)]
        if first.split()[-1] == second.split()[-1]:
            return True
        if "tanker" in (first, second) and "aircraft" in families:
            return True
        return families[0] is not None and families[0] == families[1] != "weapon"
