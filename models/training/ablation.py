"""How each ablation network is trained and exported."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..card import Card
from .batches import Crops, degrade
from .examples import Example
from .export import export, load_weights
from .loop import fit
from .losses import lesion_loss, weighted_cross_entropy
from .networks import LiveNet, PaperCnn, Unpooled, fold_batch_norm

FINE_TUNING_RATE = 3e-4
CALIBRATING_IMAGES = 200


def train(
    kind: str,
    examples: Sequence[Example],
    card: Card,
    path: Path,
    *,
    steps: int,
    batch: int,
    crop: tuple[int, int] | None,
    seed: int = 0,
    start: Path | None = None,
    checkpoint: Path | None = None,
) -> None:
    """Train the "live" or the "paper" network, anew or from the model `start`, and export it to `path`."""
    torch.manual_seed(seed)
    live = kind == "live"
    crops = Crops(examples, crop or card.shape, batch, on_lesion=0.6 if live else 0.8, upend=not live)
    lesioned = [example for example in examples if (example[1] > 0).any()]
    lesioned = lesioned[:: len(lesioned) // CALIBRATING_IMAGES + 1]

    def batches(rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        features, targets = crops(rng)
        return features if live else degrade(features, rng), targets

    if live:
        network = LiveNet(len(card.wavelengths_nm))
        exported, loss, rate = Unpooled(network, card.shape), lesion_loss, 4e-3
    else:
        network = PaperCnn(len(card.wavelengths_nm))
        exported, loss, rate = network, weighted_cross_entropy, 2e-3
        # The classes differ by a few per cent, so the first ReLUs must bend near the ablated spectrum.
        ablated = np.concatenate([features[:, targets > 0] for features, targets in lesioned], axis=1)
        network.centre[:, 0, 0] = torch.from_numpy(np.median(ablated.astype(np.float32), axis=1))
    if start:
        fold_batch_norm(network)
        load_weights(exported, start, kind)
        rate = FINE_TUNING_RATE
    fit(network, batches, loss, steps=steps, learning_rate=rate, seed=seed, checkpoint=checkpoint)
    if isinstance(network, PaperCnn):
        network.threshold += _best_threshold(network, lesioned)
    fold_batch_norm(network)
    export(exported, examples[-1][0].astype(np.float32), card, path)


def _best_threshold(network: PaperCnn, lesioned: Sequence[Example]) -> float:
    """The weighted loss calls a pixel ablated on slim odds. Give the baseline its best training F1."""
    thresholds = np.arange(-1.9, 8, 0.2)  # never zero, which the exporter would drop
    f1 = np.zeros_like(thresholds)
    for features, targets in lesioned:
        with torch.no_grad():
            logits = network(torch.from_numpy(features.astype(np.float32))[None])[0].numpy()
        hits, false = (
            len(each) - np.searchsorted(each, thresholds)
            for each in (np.sort(logits[targets == label]) for label in (1, 0))
        )
        f1 += 2 * hits / (hits + false + np.count_nonzero(targets > 0))
    return float(thresholds[f1.argmax()])
