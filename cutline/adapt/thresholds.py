"""The scores under which a search finds nothing, and a picture is in none of the classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cutline.adapt.phrases import phrase_matrix

# Things that most archives lack. Those that a corpus's captions name are left out.
EVERYDAY = (
    "pizza,giraffe,violin,wedding cake,laptop,ballet dancer,coral reef,teddy bear,sushi,penguin,"
    "chess board,hot air balloon,sunflower,skateboard,espresso machine,kitten,volcano,"
    "basketball game,oil painting,high heels,strawberries,galaxy,circuit board,christmas tree,"
    "parrot,roller coaster,bathtub,saxophone,yoga class,smartphone,pumpkin,totem pole,"
    "diamond ring,cartoon robot,surfer,bookshelf,igloo,knitting,racing car,ice cream,"
    "steam locomotive,fireworks,lipstick,koala,cathedral organ,toothbrush,snowman,bowl of noodles"
).split(",")
CLASSES_OFFERED = 7  # in one simulated classification
_DRAWS = 10  # simulated classifications of each picture
_FEWEST = 5  # cases of each kind that a threshold needs


class Cases(NamedTuple):
    """The best score of each case that should get an answer, and of each that should get none."""

    present: np.ndarray
    absent: np.ndarray

    @property
    def are_enough(self) -> bool:
        return min(map(len, self)) >= _FEWEST


def absent_things(captions: Sequence[Sequence[str]], split: str) -> list[str]:
    """List everyday things that no caption names, as queries that should find nothing.

    Val and test draw on different halves of `EVERYDAY`.
    """
    things = EVERYDAY[split == "test" :: 2]
    named = phrase_matrix([thing.split()[-1] for thing in things], captions)
    return [thing for thing, row in zip(things, named, strict=True) if not row.any()]


def search_cases(phrases: np.ndarray, holds: np.ndarray, absent: np.ndarray) -> Cases:
    """Collect the best scores of queries that should find something, and of those that should not.

    The inputs are (queries, pictures) scores. A phrase should be found if the captions of two
    pictures contain it.
    """
    return Cases(phrases[holds.sum(1) >= 2].max(1), absent.max(1))


def class_cases(names: np.ndarray, holds: np.ndarray) -> Cases:
    """Simulate classifying each picture among random phrases, and collect the best scores.

    In an absent case, no class is from the picture's captions. In a present case one is: the
    best-scoring of them, since a caption tells of much that is not in view. `names` holds (phrases,
    pictures) scores, and `holds` marks the phrases in each picture's captions.
    """
    rng, present, absent = np.random.default_rng(0), [], []
    for scores, is_member in zip(names.T, holds.T, strict=True):
        if is_member.any() and (others := scores[~is_member]).size:
            drawn = rng.choice(others, (_DRAWS, CLASSES_OFFERED))
            absent.append(drawn.max(1))
            present.append(np.maximum(drawn[:, 1:].max(1), scores[is_member].max()))
    return Cases(np.array(present), np.array(absent))


def best_threshold(cases: Cases) -> float:
    """Return the threshold with the best balanced accuracy on the present and absent cases."""
    present, absent = (np.sort(each, axis=None) for each in cases)
    scores = np.union1d(present, absent)
    cuts = np.append((scores[1:] + scores[:-1]) / 2, scores[0])
    right = np.searchsorted(absent, cuts) / len(absent) - np.searchsorted(present, cuts) / len(
        present
    )
    return float(cuts[right.argmax()])
