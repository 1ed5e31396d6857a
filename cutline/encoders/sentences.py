"""Sentence encoders, through sentence-transformers."""

from pathlib import Path
from typing import Any

from cutline.core.errors import fetching
from cutline.core.machine import Machine
from cutline.core.revisions import revision_of
from cutline.encoders.settings import encoder_repository


def load_encoder(name: str, *, offline: bool = False) -> Any:
    from sentence_transformers import SentenceTransformer  # slow to import
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    device = Machine.from_environment().device
    with fetching(f"the encoder '{name}'", "give its folder"):
        return SentenceTransformer(
            name,
            device=None if device == "auto" else device,
            local_files_only=offline,
            revision=revision_of(encoder_repository(name)),
        ).float()  # a half-precision file would load as it is stored, which is slow on a CPU


def copy_encoder(name: str, folder: Path) -> None:
    """So that a model folder needs no network. Its card could name this machine's paths."""
    load_encoder(name).save(str(folder), create_model_card=False)
    for file in folder.rglob("*.safetensors"):  # which are written for their owner alone
        file.chmod((folder / "modules.json").stat().st_mode)
