"""The `live` network, which reads features on cells, and its training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ..card import Card
from .examples import Example
from .export import export, load_weights
from .loop import fit
from .losses import lesion_loss
from .networks import fold_batch_norm

LEARNING_RATE = 4e-3
FINE_TUNING_RATE = 2e-4
LONG_RUN_STEPS = 5000  # of fine-tuning, which has time to settle from three times that rate
ON_LESION_SHARE = 0.6  # of the crops, since lesions are a few per cent of an image


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class CellNet(nn.Module):
    """A small U-Net, which sees about 25 mm round each cell. Each side must be a multiple of 8 cells."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = _layer(channels, 32, size=1)
        self.down = nn.ModuleList(
            [
                nn.Sequential(_layer(32, 32, stride=2), _layer(32, 32)),
                nn.Sequential(_layer(32, 48, stride=2), _layer(48, 48)),
                nn.Sequential(_layer(48, 64, stride=2), _layer(64, 64), _layer(64, 64)),
            ]
        )
        self.skip = nn.Conv2d(32, 16, 1)  # the finest level is the dearest, so it is the narrowest
        self.narrow = nn.ModuleList([nn.Conv2d(32, 16, 1), nn.Conv2d(48, 32, 1), nn.Conv2d(64, 48, 1)])
        self.merge = nn.ModuleList([_layer(16, 16), _layer(32, 32), _layer(48, 48)])
        self.head = nn.Conv2d(16, 1, 1)
        nn.init.constant_(self.head.get_parameter("bias"), -4.0)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, channel, z, x) features to (batch, z, x) logits."""
        levels = [self.stem(features)]
        for down in self.down:
            levels.append(down(levels[-1]))
        levels[0] = self.skip(levels[0])
        maps = levels.pop()
        for index in reversed(range(len(levels))):
            maps = self.merge[index](levels[index] + interpolate(self.narrow[index](maps), scale_factor=2))
        return self.head(maps)[:, 0]


class CellCrops:
    """Batches of random, mirrored crops from examples of any size. What lies past an edge is unlabelled."""

    def __init__(self, examples: Sequence[Example], shape: tuple[int, int], count: int) -> None:
        self._examples = examples
        self._shape = np.array(shape)
        self._count = count

    def __call__(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        channels = len(self._examples[0][0])
        features = np.zeros((self._count, channels, *self._shape), np.float16)
        targets = np.full((self._count, *self._shape), -1, np.float16)
        for place, index in enumerate(rng.integers(len(self._examples), size=self._count)):
            maps, labels = self._examples[index]
            top, left = self._corner(labels, rng)
            window = np.s_[..., top : top + self._shape[0], left : left + self._shape[1]]
            mirror = np.s_[..., :: rng.choice([-1, 1])]
            rows, columns = labels[window].shape
            features[place, :, :rows, :columns] = maps[window][mirror]
            targets[place, :rows, :columns] = labels[window][mirror]
        return torch.from_numpy(features).float(), torch.from_numpy(targets).float()

    def _corner(self, labels: NDArray, rng: np.random.Generator) -> NDArray:
        room = np.maximum(np.array(labels.shape) - self._shape, 0)
        corner = rng.integers(room + 1)
        ablated = np.flatnonzero(labels > 0.5)
        if ablated.size and rng.random() < ON_LESION_SHARE:
            cell = np.unravel_index(rng.choice(ablated), labels.shape)
            corner = np.clip(cell - rng.integers(self._shape // 5, self._shape * 4 // 5), 0, room)
        return corner


def train(
    examples: Sequence[Example],
    card: Card,
    path: Path,
    *,
    steps: int,
    batch: int,
    crop: tuple[int, int],
    seed: int = 0,
    start: Path | None = None,
    checkpoint: Path | None = None,
) -> None:
    """Train anew or from the model `start`, and export to `path`. The crop is (z, x), in cells."""
    torch.manual_seed(seed)
    network = CellNet(len(examples[0][0]))
    rate = LEARNING_RATE
    if start:
        fold_batch_norm(network)
        load_weights(network, start, "live")
        rate = 3 * FINE_TUNING_RATE if steps >= LONG_RUN_STEPS else FINE_TUNING_RATE
    crops = CellCrops(examples, crop, batch)
    fit(
        network,
        crops,
        lesion_loss,
        steps=steps,
        learning_rate=rate,
        seed=seed,
        checkpoint=checkpoint,
        halve=True,
    )
    fold_batch_norm(network)
    features, _ = CellCrops(examples, card.shape, 1)(np.random.default_rng(0))
    export(network, features[0].numpy(), card, path, any_size=True)
