"""Synthetic scenes: one vehicle, whose kind is independent of its colour and surroundings."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from PIL import Image, ImageDraw

SIZE = 96
_CANVAS = 2 * SIZE  # drawn large and shrunk, for smooth edges

# Each part is a kind of stroke, then x, y pairs in a square from -10 to 10.
_Part = tuple[str, tuple[float, ...]]
SHAPES: dict[str, list[_Part]] = {
    "ship": [
        ("polygon", (-10, 2, 10, 2, 7, 6, -8, 6)),
        ("rectangle", (-5, -2, 3, 2)),
        ("line", (-1, -2, -1, -8)),
    ],
    "jet": [
        ("polygon", (-9, -1.2, 6, -1.2, 10, 0, 6, 1.2, -9, 1.2)),
        ("polygon", (4, 0, -4, -9, -3, 0, -4, 9)),
        ("polygon", (-6, 0, -10, -4, -10, 4)),
    ],
    "tank": [
        ("ellipse", (-9, 1, 8, 7)),
        ("rectangle", (-7, 0, 6, 4)),
        ("ellipse", (-5, -4, 2, 2)),
        ("line", (0, -2, 10, -4)),
    ],
    "helicopter": [
        ("ellipse", (-2, -2, 8, 4)),
        ("line", (0, 1, -9, 0, -10, -3)),
        ("line", (3, -2, 3, -5)),
        ("line", (-5, -5, 10, -5)),
        ("line", (-1, 6.5, 8, 6.5)),
    ],
    "truck": [
        ("rectangle", (-9, -6, 2, 3)),
        ("polygon", (3.5, -3, 7, -3, 10, 1, 10, 3, 3.5, 3)),
        ("ellipse", (-8, 3, -3, 8)),
        ("ellipse", (4, 3, 9, 8)),
    ],
    "rocket": [
        ("polygon", (0, -10, 2, -6, 2, 8, -2, 8, -2, -6)),
        ("polygon", (0, 2, 5, 10, -5, 10)),
    ],
    "balloon": [
        ("ellipse", (-7, -10, 7, 3)),
        ("line", (-4, 1, -1, 8, 1, 8, 4, 1)),
        ("rectangle", (-2, 7, 2, 10)),
    ],
    "mast": [
        ("line", (-6, 10, 0, -9, 6, 10)),
        ("line", (-3, 1, 5, 7, -5, 7, 3, 1, -3, 1)),
        ("line", (-6, -6, 6, -6)),
    ],
}
COLOURS = {
    "red": (205, 45, 40),
    "yellow": (245, 215, 40),
    "white": (245, 245, 245),
    "black": (20, 20, 25),
}
GROUNDS = {"coast": (50, 110, 160), "desert": (185, 145, 90), "plain": (80, 135, 70)}
SKIES = {"noon": (120, 170, 215), "dusk": (150, 115, 150)}
SIDES = {"on the left": 0.36, "in the middle": 0.5, "on the right": 0.64}
_PHRASINGS = (
    "A {colour} {kind} {side}.",
    "The {kind} is {colour} and is seen {side} at {sky}.",
    "At {sky}, a {colour} {kind} by the {ground}.",
    "This {kind} was photographed near the {ground}.",
    "{side}, one {colour} {kind}.",
    "A view of the {ground} with a {kind}.",
)

Item = TypeVar("Item")


def pick(options: Sequence[Item], rng: np.random.Generator) -> Item:
    return options[int(rng.integers(len(options)))]


@dataclass(frozen=True)
class Scene:
    """The attributes of one synthetic picture, from which it is drawn and captioned."""

    kind: str
    colour: str
    ground: str
    sky: str
    side: str

    @classmethod
    def random(cls, kind: str, rng: np.random.Generator) -> "Scene":
        return cls(kind, *(pick(list(each), rng) for each in (COLOURS, GROUNDS, SKIES, SIDES)))

    def captions(self, count: int, rng: np.random.Generator) -> list[str]:
        texts = [_PHRASINGS[i].format(**vars(self)) for i in rng.permutation(len(_PHRASINGS))]
        return [text[0].upper() + text[1:] for text in texts[:count]]

    def draw(self, rng: np.random.Generator) -> Image.Image:
        image = Image.new("RGB", (_CANVAS, _CANVAS), _vary(SKIES[self.sky], rng))
        pen = ImageDraw.Draw(image)
        left, right = rng.uniform(0.45, 0.8, 2) * _CANVAS
        land = [(0, left), (_CANVAS, right), (_CANVAS, _CANVAS), (0, _CANVAS)]
        pen.polygon(land, _vary(GROUNDS[self.ground], rng))
        for x, y, radius in rng.uniform((0, 0, 4), (_CANVAS, _CANVAS, 12), (6, 3)):
            shade = _vary(
                SKIES[self.sky] if y < min(left, right) else GROUNDS[self.ground], rng, 35
            )
            pen.ellipse((x - 2 * radius, y - radius, x + 2 * radius, y + radius), shade)

        unit = rng.uniform(0.026, 0.036) * _CANVAS
        centre = np.array([SIDES[self.side], rng.uniform(0.42, 0.58)]) * _CANVAS
        facing = np.array([pick([-1, 1], rng), 1])
        paint = _vary(COLOURS[self.colour], rng)
        for stroke, numbers in SHAPES[self.kind]:
            points = np.reshape(numbers, (-1, 2)) * facing * unit + centre
            if stroke == "line":
                pen.line(points.ravel().tolist(), paint, width=round(1.3 * unit), joint="curve")
            elif stroke == "polygon":
                pen.polygon(points.ravel().tolist(), paint)
            else:
                getattr(pen, stroke)([*points.min(0), *points.max(0)], paint)
        return image.reduce(2)


def jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def _vary(colour: tuple[int, int, int], rng: np.random.Generator, by: int = 15) -> tuple[int, ...]:
    return tuple(np.clip(colour + rng.integers(-by, by + 1, 3), 0, 255).tolist())
