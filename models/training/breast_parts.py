"""How each part of the breast network learns: its batches and its loss."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, binary_cross_entropy_with_logits

from .breast_augment import augment
from .breast_convnext import PixelOutliner
from .breast_encoder import GRID
from .breast_heads import Detector, PatchOutliner, with_pixels
from .breast_views import Example, TrainingView, chances
from .loop import Batches, Loss, fit
from .losses import cross_entropy_and_dice

PIXEL_BATCH, PATCH_BATCH = 8, 16
SUREST_PATCHES = 4  # an image is judged by these; the smallest lesions cover about as many


class Schedule(NamedTuple):
    """How one part is trained."""

    steps: int
    learning_rate: float
    seed: int = 0
    checkpoint: Path | None = None

    def of_part(self, name: str, steps: float = 1, rate: float = 1) -> "Schedule":
        """With steps and learning rate scaled, and a checkpoint of its own in this one's folder."""
        checkpoint = self.checkpoint / f"{name}.checkpoint" if self.checkpoint else None
        return Schedule(math.ceil(steps * self.steps), rate * self.learning_rate, self.seed, checkpoint)


def _fit(network: nn.Module, batches: Batches, loss: Loss, schedule: Schedule) -> None:
    fit(network, batches, loss, halve=True, **schedule._asdict())


def outline_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Half by image, so that small lesions count, and half by batch."""
    each = torch.stack([cross_entropy_and_dice(*pair) for pair in zip(logits, targets, strict=True)])
    return (each.mean() + cross_entropy_and_dice(logits, targets)) / 2


def detection_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Each patch should be right; above all, the surest of a lesion, and the surest of normal images."""
    logits, targets = logits.flatten(1), targets.flatten(1)
    fullest = targets.amax(1, keepdim=True)
    has_lesion = fullest[:, 0] > 0
    elsewhere = targets < fullest / 4  # nowhere, in a normal image
    surest = (logits - 10 * elsewhere).topk(SUREST_PATCHES).values
    weights = torch.softmax(surest.detach(), dim=1)
    by_image = binary_cross_entropy_with_logits((weights * surest).sum(1), has_lesion.float())
    return by_image + 4 * binary_cross_entropy_with_logits(logits, targets)


def train_pixel_outliner(outliner: PixelOutliner, examples: Sequence[Example], schedule: Schedule) -> None:
    """It sees only images with a lesion: whether there is one is the detector's question."""
    examples = [example for example in examples if example.mask.any()]
    shares = chances(examples)

    def batches(random: np.random.Generator) -> tuple[NDArray, NDArray]:
        drawn = [examples[index] for index in random.choice(len(examples), PIXEL_BATCH, p=shares)]
        features, targets = zip(*(augment(e.image, e.mask, random) for e in drawn), strict=True)
        return np.stack(features), np.stack(targets)

    _fit(outliner, batches, outline_loss, schedule)


def _drawing(
    views: Sequence[TrainingView], kind: Callable[[TrainingView], object]
) -> Callable[..., list[TrainingView]]:
    """A function that draws a batch of views, in which each `kind` of view is as likely as another."""
    shares = chances([view.example for view in views])
    totals: Counter[object] = Counter()
    for view, share in zip(views, shares, strict=True):
        totals[kind(view)] += share
    shares = shares / [totals[kind(view)] * len(totals) for view in views]

    def draw(random: np.random.Generator) -> list[TrainingView]:
        torch.manual_seed(random.integers(2**32))  # for dropout, so that a resumed run equals an unbroken one
        return [views[index] for index in random.choice(len(views), PATCH_BATCH, p=shares)]

    return draw


def stack_patches(views: Sequence[TrainingView]) -> Tensor:
    """(view, channel, *GRID), with the channels adjacent in memory, as the convolutions want them."""
    return torch.stack([view.patches.permute(1, 2, 0) for view in views]).permute(0, 3, 1, 2)


def train_patch_outliner(outliner: PatchOutliner, views: Sequence[TrainingView], schedule: Schedule) -> None:
    draw = _drawing([view for view in views if view.has_lesion], kind=lambda view: None)

    def batches(random: np.random.Generator) -> tuple[Tensor, Tensor]:
        drawn = draw(random)
        images = torch.stack([view.image for view in drawn]).contiguous(memory_format=torch.channels_last)
        targets = torch.stack([view.target for view in drawn]).float()
        return with_pixels(stack_patches(drawn), images).float(), targets

    _fit(outliner, batches, outline_loss, schedule)


def train_detector(detector: Detector, views: Sequence[TrainingView], schedule: Schedule) -> None:
    draw = _drawing(views, kind=lambda view: view.has_lesion)

    def batches(random: np.random.Generator) -> tuple[Tensor, Tensor]:
        drawn = draw(random)
        targets = torch.stack([view.target * view.has_lesion for view in drawn]).float()
        return stack_patches(drawn).float(), adaptive_avg_pool2d(targets, GRID)

    _fit(detector, batches, detection_loss, schedule)
