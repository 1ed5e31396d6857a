"""Convert DINOv2's weights from the key names of transformers to those of timm.

timm's own converter reads Meta's first format only, and params name `facebook/dinov2-small`.
"""

import re

import torch
from torch import Tensor

REPOSITORIES = "facebook/dinov2-"
_NAMES = {
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.": "",
    r"^encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention\.query": "attn.qkv",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


def as_timm(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename DINOv2's tensors for timm. Any other weights are returned unchanged."""
    if "encoder.layer.0.layer_scale1.lambda1" not in tensors:
        return tensors
    renamed = {}
    for key, tensor in tensors.items():
        if re.search(r"\.(key|value)\.|mask_token", key):
            continue
        if ".query." in key:
            parts = (key.replace(".query.", f".{part}.") for part in ("query", "key", "value"))
            tensor = torch.cat([tensors[part] for part in parts])
        for pattern, name in _NAMES.items():
            key = re.sub(pattern, name, key)
        renamed[key] = tensor
    return renamed
