"""Outline lesions with the trained network, and say how certain it is that there is one."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..catalogue import WEIGHTS
from ..runtime import Network
from .frame import Box, Grey, Mask, find_scan, label, paste, region_at, resize

Map = NDArray[np.float32]  # (z, x), from 0 to 1

SHIPPED = WEIGHTS / "breast.onnx"
SHAPE = (224, 224)
PREPROCESSING = "scan cropped from its frame, stretched to the input's shape, zero mean and unit variance"
OUTLINE_LEVEL = 0.45
LEAST_AREA_SHARE = 0.001
CORE_SHARE = 0.001  # of the scan: a region is as certain as the least certain pixel of its surest core
FIRST_LESION, FURTHER_LESION = 0.7, 0.85  # the least certainty of a region
SHALLOW_SHARE = 0.7
CLICK_VIEW_SHARES = (1.0, 0.55, 0.3)  # of the scan's sides
FAINTEST_CLICKED = 0.05


class Maps(NamedTuple):
    """The network's answer for each pixel."""

    outline: Map  # how likely it is to belong to the lesion, if the scan has one
    certainty: Map | None  # that a lesion is there; None from a model that only outlines


class Region(NamedTuple):
    mask: Mask
    certainty: float


class Outline(NamedTuple):
    mask: Mask
    certainty: float  # that there is a lesion, from 0 to 1
    sureness: float  # that `mask` is right, be it empty or not, from 0 to 1


def standardise(image: NDArray) -> NDArray[np.float32]:
    """(z, x) grey levels from 0 to 255 to (1, z, x) features."""
    return ((image - image.mean()) / max(image.std(), 1.0)).astype(np.float32)[None]


def find_regions(maps: Maps) -> list[Region]:
    """What might be lesions, the most certain first."""
    labels, count = label(maps.outline > OUTLINE_LEVEL)
    areas = np.bincount(labels.ravel(), minlength=count + 1)
    regions = []
    for number in 1 + np.flatnonzero(areas[1:] >= LEAST_AREA_SHARE * labels.size):
        mask = labels == number
        if maps.certainty is None:
            certainty = maps.outline[mask].mean()
        else:
            core_px = min(round(CORE_SHARE * mask.size), areas[number] // 2)
            certainty = np.sort(maps.certainty[mask])[-1 - core_px]
        regions.append(Region(mask, float(certainty)))
    return sorted(regions, key=lambda region: -region.certainty)


def select(maps: Maps, confidence: float = FIRST_LESION) -> Outline:
    """The most certain region, if it is certain enough, and any other that leaves no doubt."""
    regions = find_regions(maps)
    certainty = regions[0].certainty if regions else 0.0
    if certainty < confidence:
        return Outline(np.zeros(maps.outline.shape, bool), certainty, 1 - certainty / confidence)
    further = [region for region in regions[1:] if region.certainty >= max(confidence, FURTHER_LESION)]
    mask = np.logical_or.reduce([region.mask for region in (regions[0], *further)])
    mask = np.asarray(ndimage.binary_fill_holes(mask))
    expected_dice = 2 * maps.outline[mask].sum() / (maps.outline.sum() + mask.sum())
    margin = (certainty - confidence) / (1 - confidence)
    return Outline(mask, certainty, float(margin * expected_dice))


def _enlarge(mask: Mask, outline: Map, box: Box, shape: tuple[int, ...]) -> Mask:
    """A mask over `box` in an image of `shape`. Stretching the map, not the mask, gives a smooth outline."""
    soft = np.where(mask == (outline > OUTLINE_LEVEL), outline, mask).astype(np.float32)
    return paste(soft, box, shape) > OUTLINE_LEVEL


def _views_around(scan: Box, z: int, x: int) -> Iterator[Box]:
    """Ever closer views of a pixel, within the scan."""
    for share in CLICK_VIEW_SHARES:
        sides = []
        for span, centre in zip(scan, (z, x), strict=True):
            size = round(share * (span.stop - span.start))
            start = min(max(centre - size // 2, span.start), span.stop - size)
            sides.append(slice(start, start + size))
        yield sides[0], sides[1]


class BreastSegmenter:
    """Outlines grey images of any size. `confidence` is the least certainty of a region that it outlines."""

    def __init__(self, path: Path = SHIPPED, confidence: float | None = None) -> None:
        self.network = Network(path)
        self.confidence = confidence or FIRST_LESION
        if self.network.card.task != "breast":
            raise ValueError(f"{path} is a model for {self.network.card.task} maps, not for breast images")

    def maps(self, scan: Grey) -> Maps:
        """For a scan without its frame, at the model's own size."""
        features = standardise(resize(scan, self.network.card.shape))
        answer = self.network(features)
        if answer.ndim == 3:
            return Maps(*answer)
        # A model that only outlines gets the mean over the scan, its mirror image, and its shallow part.
        mean = (answer + self.network(features[..., ::-1].copy())[:, ::-1]) / 2
        closer = self.network(standardise(resize(scan[: round(SHALLOW_SHARE * len(scan))], mean.shape)))
        shallow = mean[: round(SHALLOW_SHARE * len(mean))]
        shallow += (resize(closer, shallow.shape) - shallow) / 3
        return Maps(mean.astype(np.float32), None)

    def outline(self, image: Grey) -> Outline:
        box = find_scan(image)
        maps = self.maps(image[box])
        found = select(maps, self.confidence)
        return found._replace(mask=_enlarge(found.mask, maps.outline, box, image.shape))

    def outline_at(self, image: Grey, z: int, x: int) -> Mask:
        """The lesion that holds this pixel, however uncertain; empty if the network sees nothing there.

        The network looks for an image's main lesion, so closer views are tried until this one is it.
        """
        best = np.zeros(image.shape, np.float32)
        for view in _views_around(find_scan(image), z, x):
            outline = paste(self.maps(image[view]).outline, view, image.shape)
            if outline[z, x] > best[z, x]:
                best = outline
            if best[z, x] > FURTHER_LESION:
                break
        if best[z, x] < FAINTEST_CLICKED:
            return np.zeros(image.shape, bool)
        level = min(OUTLINE_LEVEL, best[z, x] / 2)
        return np.asarray(ndimage.binary_fill_holes(region_at(best > level, z, x)))
