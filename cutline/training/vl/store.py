"""Write a vision-language model's folder, with all that it needs to work elsewhere."""

import shutil
from dataclasses import replace
from pathlib import Path

from cutline.artifacts.card import VL_KIND, write_card
from cutline.artifacts.folder import write_artifact
from cutline.artifacts.history import write_history
from cutline.models.vl.folder import EXTRACTOR, VlFolder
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
    with write_artifact(config.path, VL_KIND) as (folder, facts):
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
        write_card(folder, config.path.name, summary, f"{regions}. `config.json` holds the recipe.")
