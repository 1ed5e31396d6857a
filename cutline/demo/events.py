"""Synthetic sequences of events: a vehicle's day, told in stages that always come in one order."""

import numpy as np

from cutline.demo.scenes import COLOURS, GROUNDS, SHAPES, pick

_STAGES = (
    ("The crew inspects the {thing}.", "Engineers prepare the {thing} at dawn."),
    ("The {thing} is loaded with supplies.", "Workers fuel the {thing}."),
    ("The {thing} sets out for the {ground}.", "The {thing} leaves its base."),
    (
        "The {thing} is photographed near the {ground}.",
        "Onlookers watch the {thing} pass the {ground}.",
    ),
    ("The {thing} comes home at dusk.", "After the trip, the {thing} is washed and put away."),
)


def stories(count: int, rng: np.random.Generator) -> list[tuple[object, ...]]:
    """Generate a table of stories, with a header and then one sentence per row."""
    rows: list[tuple[object, ...]] = [("sequence", "position", "text")]
    for number in range(count):
        thing = f"{pick(list(COLOURS), rng)} {pick(list(SHAPES), rng)}"
        ground = pick(list(GROUNDS), rng)
        rows += [
            (number, position, pick(stage, rng).format(thing=thing, ground=ground))
            for position, stage in enumerate(_STAGES)
        ]
    return rows
