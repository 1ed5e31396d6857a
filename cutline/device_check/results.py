"""Compute one device's results on seeded inputs: weight updates, embeddings and mined pairs."""

import io
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from operator import itemgetter
from typing import get_args

import numpy as np
import safetensors.numpy
import torch
from PIL import Image
from torch.nn.utils import parameters_to_vector
from transformers import SiglipConfig, SiglipModel

from cutline.core.chunks import mapped_ahead
from cutline.core.machine import Machine
from cutline.device_check.losses import cases
from cutline.dynamics.dcs import Similarity
from cutline.dynamics.score_bounds import PcaProjection
from cutline.dynamics.shortlist import Shortlist
from cutline.dynamics.sweep import sweep
from cutline.encoders.network import DualEncoder
from cutline.encoders.precision import Precision, converted, offered, running
from cutline.encoders.quantized import FEWEST, QuantizedImageEncoder
from cutline.encoders.quiet import quiet_transformers
from cutline.learn.device import pick_device
from cutline.learn.encoding_pool import encoding_pool
from cutline.learn.frozen import frozen
from cutline.learn.loop import Hardware, train
from cutline.learn.optimizer import Group, Recipe

Results = Iterator[tuple[str, np.ndarray]]


def updates(device: torch.device) -> Results:
    """Yield each model's weight change over two training steps, taken in micro-batches.

    Dropout is turned off, because devices would draw different masks.
    """
    torch.manual_seed(0)
    for name, model, batch in cases():
        for layer in model.modules():
            if isinstance(layer, torch.nn.Dropout):
                layer.p = 0
        before = _weights(model)
        groups = [Group(list(model.parameters()), 1e-3)]
        train(model, groups, [batch, batch], Recipe(2), Hardware(device, micro_batch=8))
        yield name, _weights(model) - before
        torch.manual_seed(0)


def vectors(device: torch.device, layers: int, is_reference: bool) -> Results:
    """Yield the embeddings of some JPEGs by a network like SigLIP 2, and the encoding speed.

    The reference is computed in float32.
    """
    torch.manual_seed(0)
    text = {"num_hidden_layers": 1}
    config = SiglipConfig(text_config=text, vision_config={"num_hidden_layers": layers})
    network = DualEncoder(SiglipModel(config).eval().requires_grad_(False), [0.5] * 3, [0.5] * 3)
    files = list(map(_jpeg, range(FEWEST)))
    images = torch.from_numpy(np.stack(list(map(_pixels, files))))
    if is_reference:
        with frozen(device):
            yield "encoder", network(images)["features"].numpy()
        return
    fast, threads = QuantizedImageEncoder(network, network), Machine.from_environment().threads

    def encode(given: list[bytes]) -> np.ndarray:
        decoded = mapped_ahead(_pixels, given, threads)
        batches = fast.encode(decoded, itemgetter(1), None, shared=False)
        return np.concatenate([outputs["features"] for _, outputs in batches])

    yield "encoder", encode(files)
    assert fast.precision
    names = offered(network.picture_tower, device), fast.precision
    yield "precisions", np.array([get_args(Precision).index(name) for name in names])
    low_precision = converted(network, network.picture_tower, fast.precision)
    count = 64 if device.type == "cpu" else 5120
    limit = _network_throughput(low_precision, fast.precision, images.to(device), count)
    began = time.perf_counter()
    encode(files * (count // FEWEST))
    yield "rates", np.array([count / (time.perf_counter() - began), limit])


def _network_throughput(
    network: DualEncoder, precision: Precision, pixels: torch.Tensor, count: int
) -> float:
    """Measure pictures per second on pixels that are already decoded and on the device."""
    if pixels.device.type != "cpu":  # with no wait between batches, which would lower the limit
        images = pixels.repeat(4, 1, 1, 1)[:64]
        for repeats in (1, count // len(images)):  # the first warms it up
            began = time.perf_counter()
            with running(precision, pixels.device):
                torch.cat([network(images)["features"] for _ in range(repeats)]).cpu()
        return count / (time.perf_counter() - began)

    def encode(batch: list[int]) -> dict[str, np.ndarray]:
        with running(precision, pixels.device):
            return {"features": network(pixels[batch])["features"].cpu().numpy()}

    with encoding_pool(pixels.device, encode, on_a_core=1, on_a_gpu=64) as (work, size):
        work([0] * size)  # warms it up
        began = time.perf_counter()
        work([0] * count)
        return count / (time.perf_counter() - began)


def matches(device: torch.device, is_reference: bool) -> Results:
    """Yield the mined nearest neighbours, or nothing on a device that FAISS cannot use."""
    rng = np.random.default_rng(0)
    rows, places = rng.standard_normal((3000, 32), np.float32), np.arange(3000)
    similarity = Similarity(((1.0, None), (0.5, rng.standard_normal((32, 32)))))
    shortlist = Shortlist(
        PcaProjection.of(similarity, rows, places),
        places // 5,
        3,
        lambda a, b: similarity.scores(rows, a, b) / similarity.total,
    )
    if is_reference:
        sweep(shortlist, 1)
    elif find_spec("faiss"):
        from cutline.dynamics import indexes

        if device.type != "cpu" and not indexes.gpus():
            return
        indexes.search_flat(shortlist)
    else:
        return
    yield "mining", shortlist.result()[0]


def _weights(model: torch.nn.Module) -> np.ndarray:
    return parameters_to_vector(p.detach().cpu().contiguous() for p in model.parameters()).numpy()


def _jpeg(seed: int) -> bytes:
    """Make a random JPEG of the size that a corpus stores."""
    cells = np.random.default_rng(seed).integers(256, size=(24, 32, 3), dtype=np.uint8)
    Image.fromarray(cells).resize((384, 288)).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _pixels(file: bytes) -> np.ndarray:
    return np.array(Image.open(io.BytesIO(file)).resize((224, 224), Image.Resampling.BILINEAR))


if __name__ == "__main__":
    role, layers, out = sys.argv[1:]
    device, is_reference = pick_device(Machine.from_environment().device), role == "reference"
    with quiet_transformers():
        arrays = dict(updates(device)) | dict(vectors(device, int(layers), is_reference))
    safetensors.numpy.save_file(arrays | dict(matches(device, is_reference)), out)
