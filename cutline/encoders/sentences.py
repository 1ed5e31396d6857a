"""Sentence encoders, through sentence-transformers."""

from pathlib import Path
from typing import Any

from cutline.core.errors import fetching
from cutline.core.hub import TOKENIZER_FILES, load_pretrained
from cutline.core.machine import Machine
from cutline.encoders.settings import encoder_repository

# Without these, sentence-transformers would choose the pooling and the longest input by itself.
_MODULE_FILES = ("modules.json", "sentence_bert_config.json")


def load_encoder(name: str) -> Any:
    from sentence_transformers import SentenceTransformer  # slow to import
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    device = Machine.from_environment().device

    def load(source: str, commit: str | None) -> Any:
        return SentenceTransformer(
            source,
            device=None if device == "auto" else device,
            local_files_only=Path(source).is_dir(),
            revision=commit,
        )

    with fetching(f"the encoder '{name}'", "give its folder"):
        needs = (*TOKENIZER_FILES, *_MODULE_FILES)
        encoder = load_pretrained(encoder_repository(name) or name, load, needs=needs)
    return encoder.float()  # a half-precision file would load as stored, which is slow on a CPU


def copy_encoder(name: str, folder: Path) -> None:
    """Copy a sentence encoder into a model's folder, so that the model needs no network.

    The model card is left out, as it could name this machine's paths.
    """
    load_encoder(name).save(str(folder), create_model_card=False)
    for file in folder.rglob("*.safetensors"):  # which are written for their owner alone
        file.chmod((folder / "modules.json").stat().st_mode)
