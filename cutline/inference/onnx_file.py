"""Write a network as an ONNX file."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx_ir
import torch
from torch import Tensor, nn

from cutline.inference.shared_weights import PLACEHOLDER, share_weights
from cutline.inference.weights import mapped_tensors

_ONE_FILE = 1 << 30  # ONNX holds up to 2 GB in one


def write_onnx(
    network: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    file: Path,
    free: int = 1,
    weights: Path | None = None,
) -> dict[str, str]:
    """Export a network to ONNX. The first `free` axes of each input may have any size.

    Large weights go in FILE.data. If a folder of `weights` is given, the tensors that it already
    holds are left out of the graph, and the result maps their names in the graph to their names in
    that folder. Otherwise the result is empty.
    """
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's, about its own internals
        program = torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=[dict.fromkeys(range(free), torch.export.Dim.DYNAMIC) for _ in inputs],
            dynamo=True,
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    if weights:
        shared = share_weights(program.model, mapped_tensors(weights))
        onnx_ir.save(program.model, file)
        file.with_name(PLACEHOLDER).touch()
        return shared
    tensors = (each.const_value for each in program.model.graph.initializers.values())
    program.save(file, external_data=sum(w.nbytes for w in tensors if w is not None) > _ONE_FILE)
    return {}
