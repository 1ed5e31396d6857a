"""An adapted model's folder, and the model in it as an `Embedder`.

The base is the pretrained SigLIP or CLIP that was adapted, and the mix is the head that is fitted
on its features (see `adapt.mix`). A top is a tuned copy of a tower's last blocks and head.
"""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from cutline.adapt.mix import SHORT_TOKENS, Mix, MixSpec, PictureFeatures, TextFeatures
from cutline.adapt.pairs import joined_windows
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.core.folders import file_digest, read_json, read_manifest, write_json
from cutline.encoders.embedder import (
    Arrays,
    Embedder,
    FilePixels,
    ReadFiles,
    Thresholds,
    refuse_overlong,
)
from cutline.encoders.features import FeatureCache
from cutline.encoders.hub import HubEmbedder, windows_at_once
from cutline.encoders.network import DualEncoder
from cutline.encoders.quantized import QuantizedImageEncoder
from cutline.learn.device import exclusive, in_fitting_batches
from cutline.learn.frozen import frozen
from cutline.learn.weights_file import WEIGHTS, load_state, save_state

KIND = "adapted model"
BASE = "base"


class LearnedParameters(nn.Module):
    """The learned parameters: the mix and, if blocks were tuned, the top of each tower."""

    def __init__(self, mix: Mix, tops: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.mix, self.tops = mix, nn.ModuleList(tops)


@dataclass(frozen=True)
class AdaptedFolder:
    """An adapted model's folder, with the contents of its config.json."""

    path: Path
    settings: dict[str, Any]  # as resolved, for the record
    pictures: int  # that it could learn from
    fallback_reason: str | None  # why it is only its base
    mix: MixSpec | None = None
    thresholds: Thresholds | None = None
    phrases: list[str] = field(default_factory=list)  # the short queries that it is judged by
    validation: dict[str, Any] = field(default_factory=dict)

    def write(self, base: HubEmbedder, fitted: LearnedParameters | None) -> None:
        config = {key: value for key, value in asdict(self).items() if key != "path"}
        config["refusal"] = config.pop("fallback_reason")
        write_json(self.path / "config.json", config)
        base.save(self.path / BASE)
        if fitted:
            save_state(fitted, self.path / WEIGHTS)

    @classmethod
    def read(cls, path: Path) -> "AdaptedFolder":
        read_manifest(path, KIND)
        config = read_json(path / "config.json")
        try:
            for key, kind in (("mix", MixSpec), ("thresholds", Thresholds)):
                config[key] = config[key] and kind(**config[key])
            config["fallback_reason"] = config.pop("refusal")
            return cls(path, **config)
        except (KeyError, TypeError) as error:
            raise CutlineError(f"{path / 'config.json'}: damaged ({error})") from None

    @property
    def blocks(self) -> int:
        """How many last blocks of each tower are tuned. It is 0 if the model is only its base."""
        return int(self.settings["blocks"]) if self.mix and self.mix.tuned else 0

    @property
    def config_digest(self) -> str:
        """A hash of config.json, whose validation scores tell one fit from another."""
        return file_digest(self.path / "config.json")

    def load_base(self) -> HubEmbedder:
        if not (self.path / BASE).is_dir():
            raise CutlineError(f"{self.path / BASE}: is missing; restore the model's folder")
        return HubEmbedder(str((self.path / BASE).resolve()))

    def load_fitted(self, base: HubEmbedder) -> LearnedParameters | None:
        if self.mix is None:
            return None
        towers = (base.network.picture_tower, base.network.text_tower)
        fitted = LearnedParameters(
            Mix(self.mix), [t.top(self.blocks) for t in towers if self.blocks]
        )
        load_state(fitted, self.path / WEIGHTS)
        return fitted.eval()

    def load(self) -> Embedder:
        """Load the adapted model or, if adapting fell back on the base, the base."""
        base = self.load_base()
        fitted = self.load_fitted(base)
        model = AdaptedEmbedder(self, base, fitted) if fitted else base
        model.thresholds = self.thresholds or model.thresholds
        return model


class AdaptedNetwork(nn.Module):
    """The base's towers, followed by the tuned tops (picture, then text) and the mix."""

    def __init__(self, base: DualEncoder, fitted: LearnedParameters, blocks: int) -> None:
        super().__init__()
        self.base, self.mix, self.tops, self.blocks = base, fitted.mix, fitted.tops, blocks
        self.image_size = base.image_size

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        parts = self.picture_parts(self.base.normalised(images))
        return {"features": parts, "embedding": self.mix.pictures(parts)}

    def picture_parts(self, images: Tensor) -> Tensor:
        """Encode normalised (B, 3, S, S) pictures as their base, CCA and tuned parts."""
        base_outputs = self.base.pictures(images, self.blocks)
        tuned = self.tops[0](base_outputs.states) if self.blocks else base_outputs.vectors[:, :0]
        return self.mix.picture_parts(
            PictureFeatures(base_outputs.vectors, base_outputs.means, tuned)
        )

    def windows(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Encode (N, 2, T) windows as the base's vectors and the tuned ones, (N, 0) if none."""
        base_outputs = self.base.windows(windows, self.blocks)
        tuned = (
            self.tops[1](base_outputs.states, windows[:, 1])
            if self.blocks
            else base_outputs.vectors[:, :0]
        )
        return base_outputs.vectors, tuned


class AdaptedEmbedder(Embedder):
    """An adapted model. It sees the whole picture, and reads all windows of a text."""

    network: AdaptedNetwork
    has_base = True

    def __init__(self, folder: AdaptedFolder, base: HubEmbedder, fitted: LearnedParameters) -> None:
        self.folder, self.base, self.can_convert = folder, base, base.can_convert
        self.network = AdaptedNetwork(base.network, fitted, folder.blocks).eval()
        self.fast = QuantizedImageEncoder(self.network, base.network, base.picture_tower)
        self.temperature, self.sigmoid = float(folder.validation["temperature"]), base.sigmoid

    @cached_property
    def digest(self) -> str:
        both = self.base.digest + file_digest(self.folder.path / WEIGHTS)
        if (scale := self.network.mix.spec.uncentring_scale) != 1:  # The weights do not tell it.
            both += str(scale)
        return hashlib.sha256(both.encode()).hexdigest()

    def pixels(self, image: Image.Image, crop: float = 1.0) -> np.ndarray:
        return self.base.pixels(image)

    @property
    def file_pixels(self) -> FilePixels:
        return self.base.file_pixels

    def cached_vectors(self, hashes: Sequence[str], read: ReadFiles) -> dict[str, np.ndarray]:
        """Mix the base's cached features, or run the whole network if it has tuned blocks."""
        if self.network.blocks:
            return super().cached_vectors(hashes, read)
        with closing(FeatureCache(self.base)) as cache:
            known, vectors, means = cache.picture_features(hashes, read)
        if not known:
            return {}
        with exclusive(device := self.base.move_to_device()), torch.no_grad():
            mix = self.network.mix.to(device)
            features = PictureFeatures(
                *(each.to(device) for each in (vectors, means, vectors[:, :0]))
            )
            mixed = mix.pictures(mix.picture_parts(features)).cpu().numpy()
        return dict(zip(known, mixed, strict=True))

    def texts(self, texts: Sequence[str], names: bool = False) -> np.ndarray:
        """Embed texts as (N, D) unit vectors, pooling all their windows. See `Mix.texts`."""
        refuse_overlong(texts)
        device, parts = self.base.move_to_device(), []
        with exclusive(device):
            self.network.to(device)

        @in_fitting_batches
        def encode(windows: list[np.ndarray]) -> Arrays:
            with exclusive(device), frozen(device):
                outputs = self.network.windows(torch.from_numpy(np.stack(windows)).to(device))
                return {"vectors": outputs[0].cpu().numpy(), "tuned": outputs[1].cpu().numpy()}

        for chunk in in_chunks(texts, 256):
            tokens = self.base.windows.tokens(chunk)
            windows = list(map(self.base.windows.cut, tokens))
            batches = in_chunks(np.concatenate(windows), windows_at_once(device))
            encoded = list(map(encode, batches))
            vectors, tuned = (
                torch.from_numpy(np.concatenate([each[key] for each in encoded]))
                for key in ("vectors", "tuned")
            )
            joined = joined_windows(vectors, tuned, windows, tokens)
            with exclusive(device), frozen(device):
                mixed = self.network.mix.texts(
                    TextFeatures(*(t.to(device) for t in joined)), names
                ).cpu()
            parts.append(mixed)
        return torch.cat(parts).numpy()

    def names(self, names: Sequence[str]) -> np.ndarray:
        return self.texts(names, names=True)

    def base_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self.network.mix.base_texts(torch.from_numpy(self.base.texts(texts))).numpy()

    def min_score(self, text: str) -> float | None:
        """Return the search threshold for this query's length, as long texts score differently."""
        tokens = len(self.base.windows.tokens([text])[0])
        return self.thresholds.between(tokens, self.span) if self.thresholds else None

    @property
    def span(self) -> tuple[int, int]:
        """The token counts up to which a text is a phrase, and from which it is a caption."""
        return SHORT_TOKENS, self.network.mix.spec.long_tokens
