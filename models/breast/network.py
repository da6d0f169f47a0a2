"""Outline lesions with the trained network."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..catalogue import WEIGHTS
from ..runtime import Network
from .frame import Grey, Mask, find_scan, label, paste, resize

SHIPPED = WEIGHTS / "breast.onnx"
SHAPE = (192, 192)
PREPROCESSING = "scan cropped from its frame, stretched to the input's shape, zero mean and unit variance"
OUTLINE_LEVEL = 0.45
SHALLOW_SHARE = 0.7
LEAST_AREA_SHARE = 0.001
FIRST_LESION, FURTHER_LESION = 0.7, 0.85  # the least mean probability of a region


def standardise(image: NDArray) -> NDArray[np.float32]:
    """(z, x) grey levels from 0 to 255 to (1, z, x) features."""
    return ((image - image.mean()) / max(image.std(), 1.0)).astype(np.float32)[None]


def select(probability: NDArray[np.float32], confidence: float = FIRST_LESION) -> Mask:
    """The surest region, if it is sure enough, and any other that leaves no doubt."""
    labels, count = label(probability > OUTLINE_LEVEL)
    sizes = np.bincount(labels.ravel(), minlength=count + 1)
    strength = np.bincount(labels.ravel(), probability.ravel(), count + 1) / sizes.clip(min=1)
    strength[(sizes < LEAST_AREA_SHARE * labels.size) | (np.arange(count + 1) == 0)] = 0
    kept = (strength >= confidence) & ((strength == strength.max()) | (strength >= FURTHER_LESION))
    return ndimage.binary_fill_holes(kept[labels])  # pyright: ignore[reportReturnType]


class Segmenter:
    """Call it on a grey image for a mask of the same size."""

    def __init__(self, path: Path = SHIPPED, confidence: float = FIRST_LESION) -> None:
        self.network, self.confidence = Network(path), confidence
        if self.network.card.task != "breast":
            raise ValueError(f"{path} is a model for {self.network.card.task} maps, not for breast images")

    def probability(self, scan: Grey) -> NDArray:
        """The mean over the scan, its mirror image, and a closer look at its shallow part."""
        shape = self.network.card.shape
        whole = standardise(resize(scan, shape))
        mean = (self.network(whole) + self.network(whole[..., ::-1].copy())[:, ::-1]) / 2
        closer = self.network(standardise(resize(scan[: round(SHALLOW_SHARE * len(scan))], shape)))
        shallow = mean[: round(SHALLOW_SHARE * len(mean))]
        shallow += (resize(closer, shallow.shape) - shallow) / 3
        return mean

    def __call__(self, image: Grey) -> Mask:
        box = find_scan(image)
        probability = self.probability(image[box])
        kept = select(probability, self.confidence)
        # Stretching the probability, not the mask, gives a smooth outline.
        soft = np.where(kept == (probability > OUTLINE_LEVEL), probability, kept).astype(np.float32)
        return paste(soft, box, image.shape) > OUTLINE_LEVEL
