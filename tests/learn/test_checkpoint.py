from pathlib import Path

import pytest
from torch import nn

from cutline import CutlineError
from cutline.learn.checkpoint import Progress, load_checkpoint, save_checkpoint
from cutline.learn.optimizer import Group, Optimizer, Recipe


def test_a_disk_that_fills_gives_a_message_and_keeps_the_last_checkpoint(tmp_path: Path):
    resource = pytest.importorskip("resource")
    model, file = nn.Linear(100, 100), tmp_path / "checkpoint.safetensors"
    optimizer = Optimizer([Group(list(model.parameters()), 0.1)], Recipe(steps=9))
    save_checkpoint(file, model, optimizer, Progress(1))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
    try:
        with pytest.raises(CutlineError, match="free some disk"):
            save_checkpoint(file, model, optimizer, Progress(2))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert load_checkpoint(file, model, optimizer).step == 1 and list(tmp_path.iterdir()) == [file]
