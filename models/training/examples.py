"""What each ablation network learns from one labelled image. Needs no PyTorch."""

import numpy as np
from numpy.typing import NDArray

from ..preprocessing import POOL, Floats, max_normalised, pooled

Example = tuple[NDArray, NDArray]  # (channel, z, x) features and (z, x) targets


def live_example(images: Floats, labels: NDArray) -> Example:
    """A cell's target is the ablated share of its pixels, or -1 if any is unlabelled."""
    padded = np.pad(labels, [(0, -size % POOL) for size in labels.shape], "edge")
    cells = padded.reshape(len(padded) // POOL, POOL, -1, POOL)
    targets = np.where(cells.min(axis=(1, 3)) < 0, -1, cells.mean(axis=(1, 3)))
    return pooled(images).astype(np.float16), targets.astype(np.float16)


def paper_example(images: Floats, labels: NDArray) -> Example:
    return max_normalised(images).astype(np.float16), labels.astype(np.int8)


EXAMPLES = {"live": live_example, "paper": paper_example}
