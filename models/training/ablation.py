"""How each ablation network is fed, trained and exported."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import scipy.ndimage
import torch
from numpy.typing import NDArray

from ..card import Card
from ..metrics import dice
from ..preprocessing import POOL, Floats, max_normalised, pooled
from .export import export, load_weights
from .loop import Batches, fit
from .losses import cross_entropy_and_dice, weighted_cross_entropy
from .networks import LiveNet, PaperCnn, Unpooled, fold_batch_norm

Example = tuple[NDArray, NDArray]  # (channel, z, x) features and (z, x) targets
Augment = Callable[[np.random.Generator, NDArray, NDArray], Example]
BATCH = {"live": 16, "paper": 8}
AUGMENTATIONS = 24
FINE_TUNING_RATE = 3e-4
THRESHOLD_IMAGES = 60


def live_example(images: Floats, labels: NDArray) -> Example:
    """A cell's target is the ablated share of its pixels, or -1 if any is unlabelled."""
    padded = np.pad(labels, [(0, -size % POOL) for size in labels.shape], "edge")
    cells = padded.reshape(len(padded) // POOL, POOL, -1, POOL)
    targets = np.where(cells.min(axis=(1, 3)) < 0, -1, cells.mean(axis=(1, 3)))
    return pooled(images).astype(np.float16), targets.astype(np.float16)


def paper_example(images: Floats, labels: NDArray) -> Example:
    return max_normalised(images).astype(np.float16), labels.astype(np.int8)


EXAMPLES = {"live": live_example, "paper": paper_example}


def train(
    kind: str,
    examples: Sequence[Example],
    card: Card,
    path: Path,
    *,
    steps: int,
    seed: int = 0,
    whole_images: bool = False,
    start: Path | None = None,
    checkpoint: Path | None = None,
) -> None:
    """Train the "live" or the "paper" network, anew or from the model `start`, and export it to `path`."""
    torch.manual_seed(seed)
    if kind == "live":
        network = LiveNet(len(card.wavelengths_nm))
        exported = Unpooled(network, card.shape)
        crop, on_lesion, augment, loss, rate = (64, 64), 0.6, _mirror, cross_entropy_and_dice, 4e-3
    else:
        exported = network = PaperCnn(len(card.wavelengths_nm))
        crop, on_lesion, augment, loss, rate = (
            (64, 144),
            0.8,
            paper_augmentation,
            weighted_cross_entropy,
            2e-3,
        )
        # The classes differ by a few per cent, so the first ReLUs must bend near the ablated spectrum.
        ablated = np.concatenate([features[:, targets > 0] for features, targets in examples], axis=1)
        network.centre[:, 0, 0] = torch.from_numpy(np.median(ablated.astype(np.float32), axis=1))
    if start:
        fold_batch_norm(network)
        load_weights(exported, start, kind)
        rate = FINE_TUNING_RATE
    batches = _crops(examples, card.shape if whole_images else crop, BATCH[kind], on_lesion, augment)
    fit(network, batches, loss, steps=steps, learning_rate=rate, seed=seed, checkpoint=checkpoint)
    if isinstance(network, PaperCnn):
        network.threshold += _best_threshold(network, examples)
    fold_batch_norm(network)
    export(exported, examples[-1][0].astype(np.float32), card, path)


def _best_threshold(network: PaperCnn, examples: Sequence[Example]) -> float:
    """The weighted loss calls a pixel ablated on slim odds. Give the baseline its best training F1."""
    lesioned = [example for example in examples if (example[1] > 0).any()]
    thresholds = np.arange(-1.9, 8, 0.2)  # never zero, which the exporter would drop
    f1 = np.zeros_like(thresholds)
    for features, targets in lesioned[:: len(lesioned) // THRESHOLD_IMAGES + 1]:
        with torch.no_grad():
            logits = network(torch.from_numpy(features.astype(np.float32))[None])[0].numpy()[targets >= 0]
        ablated = targets[targets >= 0] > 0
        f1 += [dice(logits > threshold, ablated) for threshold in thresholds]
    return float(thresholds[f1.argmax()])


def _mirror(rng: np.random.Generator, features: NDArray, targets: NDArray) -> Example:
    return (features[..., ::-1], targets[:, ::-1]) if rng.random() < 0.5 else (features, targets)


def paper_augmentation(rng: np.random.Generator, features: NDArray, targets: NDArray) -> Example:
    """One of the paper's 24: plain, three blurs or two noises, times four flips. The noise level is ours."""
    kind = rng.integers(6)
    if kind in (1, 2, 3):
        features = scipy.ndimage.uniform_filter(features, 2 * int(kind) + 1, axes=(1, 2))
    elif kind:
        features = features + 0.005 * rng.standard_normal(features.shape, np.float32)
    down, across = rng.choice([1, -1], 2)
    return features[:, ::down, ::across], targets[::down, ::across]


def _crops(
    examples: Sequence[Example], shape: tuple[int, int], count: int, on_lesion: float, augment: Augment
) -> Batches:
    """Lesions are a few per cent of an image, so most crops are drawn to hold part of one."""

    def crop(rng: np.random.Generator) -> Example:
        features, targets = examples[int(rng.integers(len(examples)))]
        size = np.minimum(shape, targets.shape)
        corner = rng.integers(targets.shape - size + 1)
        if rng.random() < on_lesion and (ablated := np.flatnonzero(targets > 0.5)).size:
            pixel = np.unravel_index(rng.choice(ablated), targets.shape)
            corner = np.clip(pixel - rng.integers(size), 0, targets.shape - size)
        window = tuple(slice(start, start + length) for start, length in zip(corner, size, strict=True))
        return augment(rng, features[:, *window].astype(np.float32), targets[window].astype(np.float32))

    def batch(rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        features, targets = zip(*(crop(rng) for _ in range(count)), strict=True)
        return np.stack(features), np.stack(targets)

    return batch
