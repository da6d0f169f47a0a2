"""Random crops, flips and the paper's augmentation, made on the device that trains."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool2d

from .examples import Example
from .loop import DEVICE

AUGMENTATIONS = 24
NOISE = 0.005  # the paper gives no level
ANCHORS = 32


class Crops:
    """Lesions are a few per cent of an image, so a share of the crops is drawn to hold part of one."""

    def __init__(
        self, examples: Sequence[Example], shape: Sequence[int], count: int, on_lesion_share: float
    ) -> None:
        features, targets = zip(*examples, strict=True)
        self._features = torch.from_numpy(np.stack(features)).to(DEVICE)
        self._targets = torch.from_numpy(np.stack(targets)).to(DEVICE)
        self._image_shape = np.array(targets[0].shape)
        self._crop_shape = np.minimum(shape, self._image_shape)
        self._count = count
        self._on_lesion_share = on_lesion_share
        rng = np.random.default_rng(0)
        self._anchors = np.stack([self._ablated_pixels(each, rng) for each in targets])

    def _ablated_pixels(self, targets: NDArray, rng: np.random.Generator) -> NDArray:
        """(ANCHORS, 2) rows and columns of ablated pixels, or of any if the image has no lesion."""
        ablated = np.flatnonzero(targets > 0.5)
        chosen = rng.choice(ablated if ablated.size else targets.size, ANCHORS)
        return np.stack(np.unravel_index(chosen, targets.shape), axis=1)

    def __call__(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A batch of (batch, channel, z, x) features and (batch, z, x) targets."""
        count = self._count
        room = self._image_shape - self._crop_shape
        images = rng.integers(len(self._anchors), size=count)
        anchors = self._anchors[images, rng.integers(ANCHORS, size=count)]
        on_lesion = (anchors - rng.integers(self._crop_shape, size=(count, 2))).clip(0, room)
        anywhere = rng.integers(room + 1, size=(count, 2))
        corners = np.where(rng.random((count, 1)) < self._on_lesion_share, on_lesion, anywhere)
        flipped = rng.random((count, 2)) < 0.5
        rows = _indices(corners[:, 0], self._crop_shape[0], flipped[:, 0])
        columns = _indices(corners[:, 1], self._crop_shape[1], flipped[:, 1])
        image, row, column = (
            torch.from_numpy(index).to(DEVICE, non_blocking=True)
            for index in (images[:, None, None], rows[:, :, None], columns[:, None])
        )
        features = self._features[image, :, row, column].permute(0, 3, 1, 2)
        return features.float(), self._targets[image, row, column].float()


def _indices(starts: NDArray, length: int, flipped: NDArray) -> NDArray:
    """The (crop, length) places along one axis that each crop covers."""
    steps = np.arange(length)
    return starts[:, None] + np.where(flipped[:, None], steps[::-1], steps)


def degrade(features: Tensor, rng: np.random.Generator) -> Tensor:
    """Wu et al.: plain, three blurs or two noises, in place. With the four flips, these make their 24."""
    noise = torch.Generator(features.device).manual_seed(int(rng.integers(2**63)))
    for place, kind in enumerate(rng.permutation(6)[: len(features)].tolist()):
        sixth = features[place::6]
        if kind in (1, 2, 3):
            sixth[:] = avg_pool2d(sixth, 2 * kind + 1, 1, kind, count_include_pad=False)
        elif kind:
            sixth += NOISE * torch.randn(sixth.shape, generator=noise, device=sixth.device)
    return features
