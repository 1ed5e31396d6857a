"""Find candidate names in a caption by their capitals and digits.

spaCy misses designations such as F-35B and USS Freedom, so this does not rely on it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from cutline.cleaning.spelling import drop_accents

MAX_WORDS = 6
_WORD = re.compile(
    r"(?:[A-Z]\.){2,}|\w+(?:(?:[-‐‑–]|(?:(?<=\b[A-Z])|(?<=\bAN))/|/(?=[A-Z]\b)|(?<=\d)\.(?=\d))\w+)*"
)
_BASE = r"\d?[A-Z][A-Za-z/]{0,5}[-‐‑–]?\d+"
_DESIGNATION = re.compile(rf"{_BASE}[\w/‐‑–-]*")
_NUMBER = re.compile(r"(\d{1,4})(?:-\d+|[A-Z]{1,2}\d?)?s?")  # after a word: Leopard 2A6, Type 23
SHIP_PREFIXES = frozenset(
    "HMS USS USNS USCGC RFA HMAS HMCS HMNZS HNLMS HNoMS HSwMS HDMS INS PNS FGS FS ITS ESPS ORP TCG "
    "ROKS JS BRP KRI RSS ARA BNS NRP SMS RMS SS MV RV".split()
)
_JOINING = frozenset("of de del der la van von the".split())
# A capital on one of these only marks the start of a sentence or a headline.
FUNCTION_WORDS = frozenset(
    "a an the this that these those its their his her our in on at of to for from by with and "
    "or as after before during over under near aboard one two three four five six seven eight "
    "nine ten several some both each another he she it they we is are was were".split()
)
MONTHS = re.compile(
    r"(?:Jan|Feb)(?:r?uary)?|March|April|May|June|July|Aug(?:ust)?|Sept?(?:ember)?|Oct(?:ober)?"
    r"|(?:Nov|Dec)(?:ember)?|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
)


@dataclass(frozen=True)
class Word:
    """A word of a caption, with its character offsets."""

    text: str
    start: int
    end: int

    @property
    def is_designation(self) -> bool:
        return bool(_DESIGNATION.fullmatch(self.text))


@dataclass(frozen=True)
class Candidate:
    """A span that may be a name: words `first` to `last` of a run of capitalised words."""

    run: Sequence[Word]
    first: int
    last: int

    @property
    def words(self) -> Sequence[Word]:
        return self.run[self.first : self.last + 1]

    @property
    def is_ship(self) -> bool:
        return self.words[0].text.replace(".", "") in SHIP_PREFIXES

    @property
    def is_plain(self) -> bool:
        """Whether its form gives no sign that it names equipment: Apache may be a people."""
        words = self.words
        is_numbered = any(_NUMBER.fullmatch(word.text) for word in words[1:])
        is_class = words[-1].text.endswith("-class")
        return not (self.is_ship or is_numbered or is_class or any(w.is_designation for w in words))

    def spellings(self) -> Iterator[tuple[str, bool]]:
        """Yield the names to look up, closest first, each with whether it is plural here."""
        *before, last = (f"{w.text}." if _is_initial(w, self.words) else w.text for w in self.words)
        if self.is_ship:
            yield " ".join([before[0].replace(".", ""), *before[1:], last]), False
            return
        is_plural = last.endswith("s") and len(last) > 3 - 2 * bool(before) and "-class" not in last
        if not (is_plural and re.search(r"\d", last)):
            yield " ".join([*before, last]), False
        if is_plural:
            yield " ".join([*before, last := last[:-1]]), True
        number = _NUMBER.fullmatch(last) if before else None
        if (base := number[1] if number else last if before else base_designation(last)) != last:
            yield " ".join([*before, base]), is_plural


def _is_initial(word: Word, among: Sequence[Word]) -> bool:
    return len(word.text) == 1 and word.text.isupper() and word not in (among[0], among[-1])


def words_of(text: str) -> list[Word]:
    return [Word(match[0], *match.span()) for match in _WORD.finditer(text)]


def base_designation(word: str) -> str:
    """Strip the variant from a designation: F-35B becomes F-35, and M1A2 becomes M1."""
    match = re.match(_BASE, word)
    return match[0] if match and _DESIGNATION.fullmatch(word) else word


@lru_cache(1 << 16)
def key(name: str) -> str:
    """Normalise a name for matching.

    F-35 and f35 get the same key, as does a ship with or without its number in brackets.
    """
    plain = drop_accents(re.sub(r"\s*\([^()]*\)\s*$", "", name)).casefold()
    return "".join(re.findall(r"[^\W_]", plain))


def keys_of(name: str) -> set[str]:
    """Return the keys of a name and of its short forms, which omit the maker or the nickname."""
    words = [word.text for word in words_of(re.sub(r"\s*\([^()]*\)\s*$", "", name))]
    forms = [name]
    if at := [i for i, word in enumerate(words) if _DESIGNATION.fullmatch(word)]:
        nickname = words[at[0] + 1 :]
        forms += [" ".join(words[at[0] :]), words[at[0]]]
        if nickname and all(word[0].isupper() for word in nickname):
            forms += [" ".join(nickname), re.sub(r" [IV]+$", "", " ".join(nickname))]
    for at_number in (i for i, word in enumerate(words) if i and word.isdecimal()):
        forms += [" ".join(words[at_number - 1 : end]) for end in (at_number + 1, None)]
    forms += re.findall(r"^.*-class\b", name)
    return set(map(key, forms)) - {""}


def candidates(text: str) -> Iterator[list[Candidate]]:
    """Yield, for each run of capitalised words, the spans worth looking up, longest first."""
    for run in _runs(text):
        spans = (
            Candidate(run, first, first + length - 1)
            for length in range(min(MAX_WORDS, len(run)), 0, -1)
            for first in range(len(run) - length + 1)
        )
        yield [span for span in spans if _is_plausible(span)]


def names_in(text: str) -> set[str]:
    return {name for spans in candidates(text) for span in spans for name, _ in span.spellings()}


def _is_plausible(span: Candidate) -> bool:
    words, after = span.words, span.run[span.last + 1 : span.last + 2]
    if (
        words[0].text in _JOINING
        or words[-1].text in _JOINING
        or (_NUMBER.fullmatch(words[0].text) and span.first)
    ):
        return False
    if span.is_ship:
        return len(words) > 1
    if not span.is_plain:
        is_whole = not after or after[0].text in _JOINING or after[0].text.isdecimal()
        return len(words) == 1 or is_whole or bool(_NUMBER.fullmatch(words[-1].text))
    # Apache County is no Apache, nor Leopard 2 a Leopard.
    if after:
        return after[0].text in _JOINING
    return len(words) > 1 or len(words[0].text) > 2


def _runs(text: str) -> Iterator[list[Word]]:
    run: list[Word] = []
    for word in [*words_of(text), Word("", len(text), len(text))]:
        is_name = word.text[:1].isupper() or word.is_designation
        is_name &= word.text.lower() not in FUNCTION_WORDS and not MONTHS.fullmatch(word.text)
        if run and _continues(text, run, word, is_name):
            run.append(word)
            continue
        while run and run[-1].text in _JOINING:
            run.pop()
        yield from [run] if run else []
        run = [word] if is_name else []


def _continues(text: str, run: list[Word], word: Word, is_name: bool) -> bool:
    gap, last = text[run[-1].end : word.start], run[-1].text
    if gap == ". ":  # USS Gerald R. Ford
        return is_name and len(run) > 2 and len(last) == 1 and run[-3].text in SHIP_PREFIXES
    in_ship = word.text == "The" and last in SHIP_PREFIXES
    return gap.isspace() and bool(
        is_name or in_ship or word.text in _JOINING or _NUMBER.fullmatch(word.text)
    )
