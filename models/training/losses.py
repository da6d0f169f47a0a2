"""Losses on lesion logits of shape (batch, z, x). Targets are 1, 0, or negative where unlabelled."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

SMALL_CELLS = 10  # about 1 mm2
FALSE_WEIGHT = 2.2


def weighted_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Wu et al.: an ablated pixel weighs the ratio of the class counts, an unlabelled one nothing."""
    ablated, spared = targets > 0.5, (targets >= 0) & (targets <= 0.5)
    weights = spared + ablated * (spared.sum() / ablated.sum().clamp(min=1))
    losses = binary_cross_entropy_with_logits(logits, ablated.float(), reduction="none")
    return (weights * losses).sum() / weights.sum().clamp(min=1)


def cross_entropy_and_dice(logits: Tensor, targets: Tensor) -> Tensor:
    """Unweighted, so the outline is not pushed outwards; the Dice term keeps small lesions from vanishing."""
    labelled, truth = (targets >= 0).float(), targets.float().clamp(min=0)
    entropy = binary_cross_entropy_with_logits(logits, truth, labelled, reduction="sum")
    found = torch.sigmoid(logits) * labelled
    overlap = (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
    return entropy / labelled.sum().clamp(min=1) + 1 - overlap


def lesion_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Adds each image's own Dice, so that small lesions count, and the area found where there is none."""
    labelled, truth = targets >= 0, targets.clamp(min=0)
    found = torch.sigmoid(logits) * labelled
    hits, area, true_area = (each.sum(dim=(1, 2)) for each in (found * truth, found, truth))
    missed = (1 - 2 * hits / (area + true_area + 1)) * true_area / (true_area + SMALL_CELLS)
    false = torch.log1p(area / SMALL_CELLS) * (true_area == 0)
    return cross_entropy_and_dice(logits, targets) + (missed + FALSE_WEIGHT * false).mean()
