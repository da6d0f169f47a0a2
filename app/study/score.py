"""Score the shipped models, and QDA, on simulated blocks that none of them has seen."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special
from numpy.typing import NDArray

from ...models.pixels import Qda, normalised
from ...models.segmenter import Segmenter
from .evaluate import FIGURES, UNREGISTERED, Model, evaluate
from .samples import BalancedPixels, Simulated
from .simulate import FIRST_TRAINING_SEED, GRID

QDA_BLOCKS = 15  # as many as the paper trains on
KEYS = {"paper": "paper_cnn"}


def score(
    networks: dict[str, Path],
    wavelengths_nm: Sequence[float],
    count: int,
    seed: int,
    *,
    family: str = "usual",
    averages: int = 100,
    live: bool = False,
) -> dict[str, dict[str, Any]]:
    """By method: each figure's mean (None if no image gave it), their intervals, and the time for a map."""
    segmenters = {
        method: Segmenter(path, wavelengths_nm, GRID.shape, GRID.pixel_mm)
        for method, path in networks.items()
    }
    blocks = [str(each) for each in np.random.default_rng(seed).integers(FIRST_TRAINING_SEED, size=count)]
    models: dict[str, Model] = dict(segmenters)
    if len(wavelengths_nm) > 1:
        models = {"qda": _fitted_qda(wavelengths_nm, averages), **models}
    source = Simulated(family, averages, retake=True)
    results = evaluate(models, source, blocks, wavelengths_nm, also_without_reference=True, live=live)
    scores = {}
    for method, figures in results.items():
        scores[KEYS.get(method, method)] = {
            **{name: figures[name].mean if name in figures else None for name in (*FIGURES, UNREGISTERED)},
            "intervals": {name: each.interval for name, each in figures.items()},
            "time_ms": segmenters[method].time_ms(20) if method in segmenters else None,
        }
    return scores


def _fitted_qda(wavelengths_nm: Sequence[float], averages: int) -> Model:
    blocks = [str(FIRST_TRAINING_SEED + index) for index in range(QDA_BLOCKS)]  # the paper's CNN's first, too
    pixels = BalancedPixels.draw(Simulated(averages=averages), blocks, wavelengths_nm, 0)
    classifier = Qda(normalised(pixels.spectra), pixels.ablated)

    def qda(images: NDArray[np.float32]) -> NDArray:
        odds = classifier(normalised(images.reshape(len(images), -1).T))
        return scipy.special.expit(odds).reshape(GRID.shape)

    return qda
