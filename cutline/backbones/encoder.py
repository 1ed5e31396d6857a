"""The inference form of a trained backbone, which turns pictures into vectors."""

from collections.abc import Sequence

from torch import Tensor, nn

from cutline.backbones.network import Backbone
from cutline.backbones.text_map import TextMap


class ImageEncoder(nn.Module):
    """A backbone with its optional map into the sentence embedding space.

    Without a text map, `blocks` selects the ViT blocks that are appended to the features, as they
    would be for an adapter.
    """

    def __init__(
        self, backbone: Backbone, text_map: TextMap | None = None, blocks: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.backbone, self.text_map = backbone, text_map
        self.image_size = backbone.spec.image_size
        self.is_adapted = bool(text_map and text_map.spec.adapter)
        self.blocks = text_map.spec.blocks if text_map else blocks
        read = backbone.read_width(self.blocks)
        self.width = text_map.spec.width if text_map and self.is_adapted else read

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """Encode (B, S, S, 3) bytes as `features`, and as an `embedding` if there is a text map."""
        return self.outputs(self.backbone.read(images, self.blocks))

    def outputs(self, pooled: Tensor) -> dict[str, Tensor]:
        if self.text_map is None:
            return {"features": pooled}
        embedding = self.text_map(pooled)
        return {"features": embedding if self.is_adapted else pooled, "embedding": embedding}
