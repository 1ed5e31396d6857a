"""A new crawl adds to the last, which a clone has as a stage's output and not as state."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq

from cutline.artifacts.folder import atomic_folder

_SITES, _STATE = Path("data/sites"), Path(".state")


def adopt_crawl(stage: str) -> None:
    """Make the stage's output the crawl to add to, unless this machine has a fuller one."""
    output, kept = _SITES / stage.removeprefix("scrape-"), _STATE / stage / "corpus"
    if _captions(output) > _captions(kept):
        with atomic_folder(kept) as folder:
            shutil.copytree(output, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)


def _captions(corpus: Path) -> int:
    file = corpus / "captions.parquet"
    return pq.read_metadata(file).num_rows if file.exists() else 0
