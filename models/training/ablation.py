"""How the paper's CNN is trained and exported."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..card import Card
from .batches import Crops, degrade
from .examples import Example
from .export import export, load_weights
from .loop import fit
from .losses import weighted_cross_entropy
from .networks import PaperCnn

LEARNING_RATE = 2e-3
FINE_TUNING_RATE = 3e-4
ON_LESION_SHARE = 0.8  # of the crops
CALIBRATING_IMAGES = 200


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
    """Train anew or from the model `start`, and export to `path`. The crop is (z, x), in pixels."""
    torch.manual_seed(seed)
    crops = Crops(examples, crop, batch, ON_LESION_SHARE)
    lesioned = [(features, targets) for features, targets in examples if (targets > 0).any()]
    lesioned = lesioned[:: len(lesioned) // CALIBRATING_IMAGES + 1]

    def batches(rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        features, targets = crops(rng)
        return degrade(features, rng), targets

    network = PaperCnn(len(card.wavelengths_nm))
    # The classes differ by a few per cent, so the first ReLUs must bend near the ablated spectrum.
    ablated = np.concatenate([features[:, targets > 0] for features, targets in lesioned], axis=1)
    network.centre[:, 0, 0] = torch.from_numpy(np.median(ablated.astype(np.float32), axis=1))
    if start:
        load_weights(network, start, "paper")
    fit(
        network,
        batches,
        weighted_cross_entropy,
        steps=steps,
        learning_rate=FINE_TUNING_RATE if start else LEARNING_RATE,
        seed=seed,
        checkpoint=checkpoint,
    )
    network.threshold += _best_threshold(network, lesioned)
    features, _ = examples[-1]
    export(network, features.astype(np.float32), card, path)


def _best_threshold(network: PaperCnn, lesioned: Sequence[Example]) -> float:
    """The weighted loss calls a pixel ablated on slim odds. Give the baseline its best training F1."""
    thresholds = np.arange(-1.9, 8, 0.2)  # never zero, which the exporter would drop
    f1 = np.zeros_like(thresholds)
    for features, targets in lesioned:
        with torch.no_grad():
            logits = network(torch.from_numpy(features.astype(np.float32))[None])[0].numpy()
        hits = _count_above(logits[targets == 1], thresholds)
        false = _count_above(logits[targets == 0], thresholds)
        f1 += 2 * hits / (hits + false + np.count_nonzero(targets > 0))
    return float(thresholds[f1.argmax()])


def _count_above(logits: NDArray, thresholds: NDArray) -> NDArray:
    return len(logits) - np.searchsorted(np.sort(logits), thresholds)
