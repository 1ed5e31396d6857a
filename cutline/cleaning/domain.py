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
    """Whether a class names something that a camera can see, unlike "ship class"."""
    return not _UNSEEN.fullmatch(label.lower())


class Domain:
    """The classes whose members' names are replaced by hypernyms."""

    def __init__(self, classes: Sequence[str]) -> None:
        """Build a domain from Wikidata ids or words. The default is military equipment."""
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
        """Whether a class belongs to the domain, by its id or head noun ("attack helicopter")."""
        text = label.lower()
        return class_id in self._ids or any(m.end() == len(text) for m in self._noun.finditer(text))

    def noun_in(self, phrase: str) -> str | None:
        """Return a phrase's head noun, if it is in the domain.

        For "towed howitzer of British origin", that is "howitzer".
        """
        head = _PHRASE_END.split(_BOOKKEEPING.sub("", phrase.lower()))[0].strip()
        head = re.sub(
            r"(?: (?:family|series|model|class|type|system|prototype|variant))+$", "", head
        )
        last = next((m for m in self._noun.finditer(head) if m.end() == len(head)), None)
        return last[1] if last else None

    def nouns(self, text: str) -> list[str]:
        """Return the domain's nouns that occur in a text, in the singular."""
        return self._noun.findall(text.lower())

    def noun_at_start(self, text: str) -> re.Match[str] | None:
        """Match the last of the domain nouns that open a text, as in "fighter jets"."""
        match = self._noun.match(text)
        while match and (further := self._noun.match(text, match.end() + 1)):
            match = further
        return match

    def are_compatible(self, first: str, second: str) -> bool:
        """Whether two nouns can name the same thing, as "jet" and "fighter" can."""
        families = [self._family.get(self.noun_in(noun) or "") for noun in (first, second)]
        if first.split()[-1] == second.split()[-1]:
            return True
        if "tanker" in (first, second) and "aircraft" in families:
            return True
        return families[0] is not None and families[0] == families[1] != "weapon"
