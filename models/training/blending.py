"""Pull a fine-tuned network back towards the one that it started from."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper


def blend(tuned: Path, start: Path, start_share: float) -> None:
    """Replace the weights in `tuned` by a weighted mean of its own and those of `start`.

    The mean keeps most of what fine-tuning taught and forgets less of what came before.
    """
    earlier = {each.name: each for each in onnx.load_from_string(start.read_bytes()).graph.initializer}
    model = onnx.load_from_string(tuned.read_bytes())
    for tensor in model.graph.initializer:
        if tensor.name.endswith((".weight", ".bias")):
            own = numpy_helper.to_array(tensor)
            mean = own + np.float32(start_share) * (numpy_helper.to_array(earlier[tensor.name]) - own)
            tensor.CopyFrom(numpy_helper.from_array(mean, tensor.name))
    tuned.write_bytes(model.SerializeToString())
