"""Keep a stage's last outputs while it runs again, as DVC deletes them first.

They are kept as hard links, so neither keeping them nor putting them back needs room on the disk.
"""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cutline.core.folders import atomic_folder, link_or_copy, remove_folder
from cutline.core.state import STATE

log = logging.getLogger(__name__)

_PREVIOUS = STATE / "previous-outputs"


@contextmanager
def restored_on_failure(outputs: Sequence[Path]) -> Iterator[None]:
    """Restore these folders if the block fails, even from a backup that a killed run has left."""
    for output in filter(Path.is_dir, outputs):
        with atomic_folder(_PREVIOUS / output) as folder:
            shutil.copytree(output, folder, copy_function=link_or_copy, dirs_exist_ok=True)
    kept = [output for output in outputs if (_PREVIOUS / output).is_dir()]
    try:
        yield
    except BaseException:
        for output in kept:
            remove_folder(output)
            output.parent.mkdir(parents=True, exist_ok=True)
            (_PREVIOUS / output).rename(output)
            log.info("%s is back as it was", output.as_posix())
        raise
    for output in kept:
        remove_folder(_PREVIOUS / output)
