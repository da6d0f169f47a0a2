"""Write a trained model as ONNX, with its card, and read a network's weights back."""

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


def export(
    network: nn.Module, features: NDArray[np.float32], card: Card, path: Path, any_size: bool = False
) -> None:
    """Export a network of (batch, z, x) logits, and check the file on (channel, z, x) `features`."""
    model = nn.Sequential(network, nn.Sigmoid()).to(memory_format=torch.contiguous_format).eval()  # pyright: ignore[reportCallIssue]
    example = torch.from_numpy(features)[None]
    sizes = (
        [{2: 8 * torch.export.Dim("rows", min=1), 3: 8 * torch.export.Dim("columns", min=1)}]
        if any_size
        else None
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter warns of its own deprecated internals
        program = torch.onnx.export(
            model,
            (example,),
            dynamic_shapes=sizes,
            input_names=["features"],
            output_names=["probability"],
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    # The exporter notes source paths on the graph's parts.
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    with torch.no_grad():
        save_checked(proto, card, path, features, model(example)[0].numpy())


def save_checked(
    proto: onnx.ModelProto, card: Card, path: Path, features: NDArray[np.float32], expected: NDArray
) -> None:
    """Write the model only if the file gives the probabilities that its source gave."""
    scratch = path.with_suffix(".partial")
    try:
        scratch.write_bytes(with_card(proto.SerializeToString(), card))
        difference = np.abs(Network(scratch)(features) - expected).max()
        if not difference <= TOLERANCE:
            raise ValueError(f"the exported model differs from the trained one by {difference:.2g}")
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def with_card(model: bytes, card: Card) -> bytes:
    proto = onnx.load_from_string(model)
    onnx.helper.set_model_props(proto, {METADATA_KEY: msgspec.json.encode(card).decode()})
    return proto.SerializeToString()


def load_weights(network: nn.Module, path: Path, kind: str) -> None:
    """Undo `export`. The exporter folds batch normalisation away, so `network` must have none."""
    stored = {
        tensor.name.removeprefix("0."): torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in onnx.load_from_string(path.read_bytes()).graph.initializer
    }
    try:
        network.load_state_dict({name: stored[name] for name in network.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise ValueError(f"{path} does not hold the weights of this release's {kind} network") from error
