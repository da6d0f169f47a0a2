"""What an ablation network learns from one labelled image. Needs no PyTorch."""

import numpy as np
from numpy.typing import NDArray

from ..preprocessing import Floats, max_normalised

Example = tuple[NDArray, NDArray]  # (channel, z, x) features and (z, x) targets


def paper_example(images: Floats, labels: NDArray) -> Example:
    """For the paper's CNN, from (wavelength, z, x) envelopes and (z, x) labels of 1, 0 or -1."""
    return max_normalised(images).astype(np.float16), labels.astype(np.int8)
