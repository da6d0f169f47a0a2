"""Write a trained network as ONNX, with its card."""

import logging
import warnings
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import nn

from ..card import METADATA_KEY, Card
from ..runtime import Network

TOLERANCE = 1e-3


def export(network: nn.Module, features: NDArray[np.float32], card: Card, path: Path) -> None:
    """Export a network of (batch, z, x) logits, and check the file against it on (channel, z, x) `features`."""
    model = nn.Sequential(network, nn.Sigmoid()).to(memory_format=torch.contiguous_format).eval()  # pyright: ignore[reportCallIssue]
    example = torch.from_numpy(features)[None]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter warns of its own deprecated internals
        program = torch.onnx.export(
            model, (example,), input_names=["features"], output_names=["probability"], verbose=False
        )
    assert program is not None
    proto = program.model_proto
    # The exporter notes source paths on the graph's parts.
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    onnx.helper.set_model_props(proto, {METADATA_KEY: msgspec.json.encode(card).decode()})
    scratch = path.with_suffix(".partial")
    try:
        scratch.write_bytes(proto.SerializeToString())
        with torch.no_grad():
            difference = np.abs(Network(scratch)(features) - model(example)[0].numpy()).max()
        if not difference <= TOLERANCE:
            raise ValueError(f"the exported model differs from the trained one by {difference:.2g}")
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
