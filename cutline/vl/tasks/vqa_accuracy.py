"""The official accuracy of VQA (Antol et al.), with its normalisation of answers."""

import re
from collections.abc import Sequence
from functools import lru_cache

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_NUMBERS = {"none": "0"} | {
    word: str(value)
    for value, word in enumerate("zero one two three four five six seven eight nine ten".split())
}
_CONTRACTED = """
    ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mightn't mustn't
    needn't oughtn't shan't shouldn't wasn't weren't won't wouldn't
    could've might've must've not've should've they've we've what've where've who've would've you've
    he'd how'd it'd somebody'd someone'd something'd there'd they'd where'd who'd you'd
    he's how's somebody's someone's that's there's what's when's where's who's why's
    how'll it'll somebody'll someone'll something'll they'll what'll who'll why'll you'll
    there're they're what're why're you're ma'am o'clock 'twas y'all y'all'll y'all'd've 'ow's'at
    couldn't've hadn't've mightn't've shouldn't've wouldn't've he'd've it'd've she'd've
    somebody'd've someone'd've something'd've there'd've they'd've we'd've who'd've you'd've
""".split()
# Each with one of its apostrophes left out.
_CONTRACTIONS = {
    word[: apostrophe.start()] + word[apostrophe.end() :]: word
    for word in _CONTRACTED
    for apostrophe in re.finditer("'", word)
}
_MIN_ANSWERS = 4  # with fewer answers, the official formula could never reach 1


@lru_cache(1 << 16)
def normalise(answer: str) -> str:
    """Normalise an answer's punctuation, numbers, articles and contractions, as VQA does."""
    text, has_thousands = answer, re.search(r"\d,\d", answer)
    for mark in _PUNCTUATION:
        is_apart = f"{mark} " in answer or f" {mark}" in answer
        text = text.replace(mark, "" if is_apart or has_thousands else " ")
    words = [_NUMBERS.get(word, word) for word in re.sub(r"\.(?!\d)", "", text).lower().split()]
    return " ".join(_CONTRACTIONS.get(w, w) for w in words if w not in ("a", "an", "the"))


def accuracy(predicted: str, answers: Sequence[str]) -> float:
    """Leave out each answer in turn, take min(1, matches among the others / 3), and average.

    As in the official scorer, nothing is normalised when all the answers agree. A question with
    under four answers is right if any matches, in any letter case.
    """
    predicted, *answers = (re.sub(r"[\t\n]", " ", text).strip() for text in (predicted, *answers))
    if len(answers) < _MIN_ANSWERS:
        return float(predicted.casefold() in map(str.casefold, answers))
    if len(set(answers)) > 1:
        predicted, answers = normalise(predicted), list(map(normalise, answers))
    matches = answers.count(predicted)
    return sum(min(1, (matches - (each == predicted)) / 3) for each in answers) / len(answers)


def spellings(answers: Sequence[str]) -> list[str]:
    """Return each answer as a model should write it to be marked correct."""
    if len(answers) < _MIN_ANSWERS:
        return [each.casefold() for each in answers]
    return list(answers if len(set(answers)) == 1 else map(normalise, answers))
