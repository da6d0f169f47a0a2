"""What a user is told of a training run: how long it will take, and how much its scores prove."""

import math
from collections.abc import Mapping, Sequence

from ...models.training.batches import AUGMENTATIONS
from .examples import REHEARSED_BLOCKS
from .recipe import NETWORKS, PAPER_EPOCHS, ModelRecipe
from .samples import BlockSource, StoredBlocks
from .status import counted, duration

# Rough costs on two cores, with no GPU.
FIXED_S = 20.0  # to start PyTorch, export and score
SIMULATED_BLOCK_S = 0.5
LIVE_CELL_S = 1e-6  # for each cell of a batch
PAPER_PIXEL_S = 1e-6  # for each pixel of a batch, apart from the first layer
PAPER_WAVELENGTH_S = 5e-8  # and in that layer, for each wavelength
SETTLED_IMAGES = 4  # of a simulated block
ENOUGH_BLOCKS = 10


def time_needed(recipe: ModelRecipe, source: BlockSource, blocks: Sequence[str], rehearses: bool) -> str:
    """A rough estimate, as a sentence."""
    if recipe.method not in NETWORKS:
        return "A classifier takes from seconds to a few minutes; an SVM on every pixel can take hours."
    if isinstance(source, StoredBlocks):
        images = sum(len(source.blocks[block]) for block in blocks)
        simulated_blocks = REHEARSED_BLOCKS if rehearses else 0
    else:
        images = SETTLED_IMAGES * len(blocks)
        simulated_blocks = len(blocks)
    budget = recipe.budget
    crops = budget.steps * budget.batch if budget.steps else PAPER_EPOCHS * AUGMENTATIONS * images
    each_s = LIVE_CELL_S
    if recipe.method == "paper":
        each_s = PAPER_PIXEL_S + len(recipe.wavelengths_nm) * PAPER_WAVELENGTH_S
    crop_s = math.prod(budget.crop or source.grid.shape) * each_s
    seconds = FIXED_S + simulated_blocks * SIMULATED_BLOCK_S + crops * crop_s
    return f"This takes about {duration(round(seconds, -1))} on two cores with no GPU."


def verdict(
    scores: Mapping[str, float], before: Mapping[str, float], held: int, simulated: bool
) -> list[str]:
    """The held-out scores, beside those from before fine-tuning, and a word on their worth."""
    lines = []
    for name, score in scores.items():
        was = f" (before fine-tuning: {before[name]:.3f})" if name in before else ""
        lines.append(f"  {name}: {score:.3f}{was}")
    if scores.get("held-out f1", 1.0) < before.get("held-out f1", 0.0):
        lines.append("Fine-tuning lowered the held-out F1. Keep the earlier model, or label more blocks.")
    if not scores:
        lines.append("Nothing was scored, so there is no evidence that this model works.")
    elif held < ENOUGH_BLOCKS:
        lines.append(
            f"Scores from {counted(held, 'held-out block')} prove little: blocks differ so much that the "
            "next may do far worse. Check the model against cut tissue before you rely on it."
        )
    if scores and simulated:
        lines.append("These blocks are simulated, so the scores say nothing about real tissue.")
    return lines
