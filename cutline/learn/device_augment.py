"""Decode and augment on the model's device, from stored JPEGs and the views drawn for them.

In place of `images`, a batch then holds `jpeg`, (B, L) bytes padded on the right, their `length`,
and each `view` as a row of numbers: the size, the box as four fractions, the mirror, the quarter
turns, and then a (change, strength) pair for each step of the colour jitter, or -1 for none.

torchvision's colour functions take one strength a call, so they would loop over the pictures.
`pictures.jitter` does the same in place on the processor, and a test checks that they agree.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from cutline.learn.objective import Batch

JITTER_STEPS = 4
_GREY = (0.299, 0.587, 0.114)


def rendered(batch: Batch, device: torch.device) -> Batch:
    """Decode and augment a batch's JPEGs into `images`. Any other batch is returned unchanged."""
    if "jpeg" not in batch:
        return batch
    from torchvision.io import ImageReadMode, decode_jpeg  # deprecated, so only on request

    if device.type == "cuda":  # it writes on a stream of its own, which would not wait for ours
        torch.cuda.synchronize(device)
    files = [data[:length] for data, length in zip(batch["jpeg"], batch["length"], strict=True)]
    views = batch["view"]
    pictures = decode_jpeg(files, ImageReadMode.RGB, device)
    x = torch.cat(list(map(_crop_and_orient, pictures, views.tolist())))  # (B, 3, S, S) from 0 to 1
    for changes, strengths in views[:, 7:].unflatten(1, (JITTER_STEPS, 2)).permute(1, 2, 0):
        for number, change in enumerate((_brightness, _contrast, _saturation, _hue)):
            if len(rows := (changes == number).nonzero()[:, 0]):
                device_rows = rows.to(device)
                x[device_rows] = change(
                    x[device_rows], strengths[rows, None, None, None].to(device)
                ).clamp(0, 1)
    images = (255 * x).round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()
    return {k: t for k, t in batch.items() if k not in ("jpeg", "length", "view")} | {
        "images": images
    }


def _crop_and_orient(picture: Tensor, view: list[float]) -> Tensor:
    size, x1, y1, x2, y2, mirrored, turns = view[:7]
    height, width = picture.shape[1:]
    top, left = min(round(y1 * height), height - 1), min(round(x1 * width), width - 1)
    bottom, right = max(top + 1, round(y2 * height)), max(left + 1, round(x2 * width))
    crop = picture[None, :, top:bottom, left:right] / 255
    x = F.interpolate(crop, (int(size), int(size)), mode="bilinear", antialias=True)
    return (x.flip(3) if mirrored else x).rot90(int(turns), (2, 3))


def _grey(x: Tensor) -> Tensor:
    return (x * x.new_tensor(_GREY)[:, None, None]).sum(1, keepdim=True)


def _brightness(x: Tensor, factor: Tensor) -> Tensor:
    return x * factor


def _contrast(x: Tensor, factor: Tensor) -> Tensor:
    return torch.lerp(_grey(x).mean((2, 3), keepdim=True), x, factor)


def _saturation(x: Tensor, factor: Tensor) -> Tensor:
    return torch.lerp(_grey(x), x, factor)


def _hue(x: Tensor, turn: Tensor) -> Tensor:
    most, strongest = x.max(1, keepdim=True)
    spread = most - x.amin(1, keepdim=True)
    between = (x.roll(-1, 1) - x.roll(-2, 1)).gather(1, strongest) / spread.clamp(min=1e-6)
    sextant = (2 * strongest + between + 6 * turn + x.new_tensor([5, 3, 1])[:, None, None]) % 6
    return most - spread * torch.minimum(sextant, 4 - sextant).clamp(0, 1)
