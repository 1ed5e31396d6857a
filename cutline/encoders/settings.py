"""Settings that name a pretrained encoder."""

from typing import Annotated

from pydantic import Field

from cutline.core.settings import FILES, Location, Settings, Text, Texts, is_folder

SIGLIP = "google/siglip-base-patch16-224"
DEFAULT_ENCODER = "minilm"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def encoder_repository(model: str) -> str | None:
    if is_folder(model):
        return None
    return model if "/" in model else f"sentence-transformers/{model}"


class EncoderSettings(Settings):
    """An entry of `encoders`. With `vectors`, nothing is run: `model` names their maker."""

    #: A sentence-transformers name or folder. The entry `minilm` is built in.
    model: Annotated[Text, Location("folder", "./")]
    #: Parquet files of `text` and `vector`, in place of running it
    vectors: Annotated[Texts, FILES] = Field(default_factory=list)

    @property
    def repository(self) -> str | None:
        return None if self.vectors else encoder_repository(self.model)

    @property
    def folder(self) -> str | None:
        return self.model if is_folder(self.model) and not self.vectors else None

    @property
    def name(self) -> str:
        """The same for a model's two names on the hub."""
        return self.model.removeprefix("sentence-transformers/")


class ScorerSettings(Settings):
    """A pretrained image-text model."""

    model: Annotated[Text, Location("folder", "./")] = SIGLIP  #: SigLIP or CLIP

    @property
    def repository(self) -> str | None:
        return None if self.folder else self.model

    @property
    def folder(self) -> str | None:
        return self.model if is_folder(self.model) else None
