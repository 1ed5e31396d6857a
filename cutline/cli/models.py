"""The subcommands that put a trained model to work."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cutline

Finetuned = Annotated[Path, Argument(help="A model folder, such as data/finetuned/TASK/NAME.")]


def caption(
    model: Annotated[Path, Argument(help="A model folder, such as data/backbones/NAME.")],
    images: Annotated[list[Path], Argument(help="Pictures, or folders or zips of them.")],
    beams: Annotated[int, Option(help="The width of the beam search.")] = 5,
) -> None:
    """Print each picture's path, a tab, and the caption that a model writes for it."""
    for path, text in cutline.caption(model, images, beams=beams):
        print(path, text, sep="\t", flush=True)


def ask(
    model: Finetuned,
    image: Annotated[Path, Argument(help="A picture.")],
    question: Annotated[str, Argument(help="A question about it, in quotes.")],
) -> None:
    """Print the answer that a model finetuned for VQA gives."""
    print(cutline.ask(model, image, question))


def order(
    model: Finetuned,
    images: Annotated[list[Path], Argument(help="Two or more pictures.")],
    caption: Annotated[list[str] | None, Option(help="Once for each picture, or never.")] = None,
) -> None:
    """Print the pictures' paths, earliest first, by a model finetuned for image ordering."""
    print(*cutline.order(model, images, captions=caption), sep="\n")
