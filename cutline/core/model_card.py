"""A model folder's README (its model card), which can be written without torch."""

from pathlib import Path

VL_KIND = "vision-language model"


def write_card(folder: Path, name: str, summary: str, usage: str) -> None:
    card = (
        f"# {name}\n\n{summary}\n\n{usage}\n\n"
        "The terms of its training data and starting weights may limit its use.\n"
    )
    (folder / "README.md").write_text(card, encoding="utf-8", newline="\n")
