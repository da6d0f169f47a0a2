"""Train or fine-tune the breast network."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..breast.frame import Grey, Mask, find_scan, resize
from .breast_augment import augment
from .breast_network import BreastNet, from_imagenet, from_onnx
from .loop import fit
from .losses import cross_entropy_and_dice

BATCH = 8
STORED_SHAPE = (256, 256)
NORMAL_WEIGHT = 0.6


class Example(NamedTuple):
    image: Grey
    mask: Mask
    source: str
    group: str

    @classmethod
    def from_scan(cls, image: Grey, mask: Mask, source: str, group: str) -> "Example":
        box = find_scan(image)
        small_mask = resize(mask[box].astype(np.float32), STORED_SHAPE) > 0.5
        return cls(resize(image[box], STORED_SHAPE), small_mask, source, group)


def chances(examples: Sequence[Example]) -> np.ndarray:
    """How often each is drawn: many views of one patient are worth less than as many patients."""
    views = Counter((example.source, example.group) for example in examples)
    weights = np.array(
        [(1 if e.mask.any() else NORMAL_WEIGHT) * views[e.source, e.group] ** -0.3 for e in examples]
    )
    return weights / weights.sum()


def loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Half by image, so small lesions count; half by batch, so false alarms on normal images do."""
    each = torch.stack([cross_entropy_and_dice(*pair) for pair in zip(logits, targets, strict=True)])
    return (each.mean() + cross_entropy_and_dice(logits, targets)) / 2


def train(
    examples: Sequence[Example],
    start: Path | None,
    *,
    steps: int,
    learning_rate: float,
    seed: int = 0,
    checkpoint: Path | None = None,
) -> BreastNet:
    """Train from the ONNX model `start`, or from the ImageNet encoder."""
    torch.manual_seed(seed)
    network = from_onnx(start) if start else from_imagenet()
    network.stem.requires_grad_(False)  # the first layers' edge filters need no change, and cost a third
    network.stages[0].requires_grad_(False)
    shares = chances(examples)

    def batches(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        drawn = [examples[index] for index in random.choice(len(examples), BATCH, p=shares)]
        features, targets = zip(*(augment(e.image, e.mask, random) for e in drawn), strict=True)
        return np.stack(features), np.stack(targets)

    fit(network, batches, loss, steps=steps, learning_rate=learning_rate, seed=seed, checkpoint=checkpoint)
    return network


def blend(network: BreastNet, other: Path) -> None:
    """Average in another model's weights. Runs from one start stay close, and their mean overfits less."""
    with torch.no_grad():
        for own, theirs in zip(network.parameters(), from_onnx(other).parameters(), strict=True):
            own.lerp_(theirs, 0.5)
