"""Write a vision-language model's folder, with all that it needs to work elsewhere."""

import shutil
from dataclasses import replace
from pathlib import Path

from cutline.artifacts.folder import write_artifact
from cutline.artifacts.history import write_history
from cutline.models.vl.folder import EXTRACTOR, KIND, VlFolder
from cutline.models.vl.pretraining import Pretraining
from cutline.models.vl.task_heads import TaskModel
from cutline.text.wordpieces import WordPieces
from cutline.training.checkpoint import Progress


def store_model(
    config: VlFolder,
    model: Pretraining | TaskModel,
    pieces: WordPieces,
    extractor: Path | None,
    progress: Progress,
    summary: str,
) -> None:
    with write_artifact(config.path, KIND) as (folder, facts):
        replace(config, path=folder).write(model)
        pieces.write(folder)
        write_history(folder, progress.history)
        if extractor:
            shutil.copytree(extractor, folder / EXTRACTOR, copy_function=shutil.copyfile)
        facts["summary"] = summary
        regions = (
            f"`{EXTRACTOR}` turns a picture into its regions"
            if extractor
            else "It was trained on imported region features, and needs the same for any picture"
        )
        card = (
            f"# {config.path.name}\n\n{summary}\n\n{regions}. `config.json` holds the recipe.\n\n"
            "The terms of its training data and starting weights may limit its use.\n"
        )
        (folder / "README.md").write_text(card, encoding="utf-8", newline="\n")
