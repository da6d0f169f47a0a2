"""Dark regions that might be the lesion, with features to rank them by."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..jit import kernel
from .frame import Grey, Mask, label
from .ranking import WEIGHTS

NECK_WIDTHS = (3, 7, 13)  # pixels; dark bridges narrower than these are cut, to free a lesion from fat
AREA_SHARES = (0.002, 0.5)
RIM_PIXELS = 4


class Candidate(NamedTuple):
    """The region that has this number among the (z, x) labels."""

    labels: NDArray[np.int32]
    number: int
    features: NDArray[np.float64]

    @property
    def mask(self) -> Mask:
        return self.labels == self.number


# What `_sum_inside` adds up over a region's pixels, and `_sum_border` over each side of its border.
AREA, Z, X, Z_SQUARED, X_SQUARED, Z_TIMES_X, TONE, TONE_SQUARED, IN_GLAND = range(9)
LENGTH, ON_EDGE, RIM_TONE, STEP, IS_SHARP = range(5)
SIDES = ((-1, 0), (1, 0), (0, -1), (0, 1))  # (z, x) steps: up, down, left, right
INNER_PIXELS = 2
SHARP_STEP = 0.5  # in the tone's standard deviations
USUAL_AREA_SHARE = 0.04


@kernel
def _sum_inside(labels: NDArray, count: int, tone: NDArray, gland: NDArray) -> NDArray:
    """(region, sum), with a row for the background too."""
    sums = np.zeros((count + 1, IN_GLAND + 1))
    for z in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            region = labels[z, x]
            if region == 0:
                continue
            sums[region, AREA] += 1
            sums[region, Z] += z
            sums[region, X] += x
            sums[region, Z_SQUARED] += z * z
            sums[region, X_SQUARED] += x * x
            sums[region, Z_TIMES_X] += z * x
            sums[region, TONE] += tone[z, x]
            sums[region, TONE_SQUARED] += tone[z, x] ** 2
            sums[region, IN_GLAND] += gland[z, x]
    return sums


@kernel
def _tone_near(tone: NDArray, z: int, x: int) -> float:
    """At this pixel, or the nearest one in the image."""
    return tone[min(max(z, 0), tone.shape[0] - 1), min(max(x, 0), tone.shape[1] - 1)]


@kernel
def _sum_border(labels: NDArray, count: int, tone: NDArray) -> NDArray:
    """(region, side, sum), with a row for the background too."""
    sums = np.zeros((count + 1, len(SIDES), IS_SHARP + 1))
    depth, width = labels.shape
    for z in range(depth):
        for x in range(width):
            region = labels[z, x]
            if region == 0:
                continue
            for side, (dz, dx) in enumerate(SIDES):
                if not (0 <= z + dz < depth and 0 <= x + dx < width):
                    sums[region, side, LENGTH] += 1
                    sums[region, side, ON_EDGE] += 1
                    sums[region, side, RIM_TONE] += tone[z, x]
                elif labels[z + dz, x + dx] != region:
                    rim = _tone_near(tone, z + RIM_PIXELS * dz, x + RIM_PIXELS * dx)
                    step = rim - _tone_near(tone, z - INNER_PIXELS * dz, x - INNER_PIXELS * dx)
                    sums[region, side, LENGTH] += 1
                    sums[region, side, RIM_TONE] += rim
                    sums[region, side, STEP] += step
                    sums[region, side, IS_SHARP] += step > SHARP_STEP
    return sums


def _describe(inside: NDArray, border: NDArray, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """(region, feature) from the regions' sums, in the order of `ranking.WEIGHTS`."""
    area = inside[:, AREA]
    mean = inside.T / area
    # A pixel's own variance is 1/12.
    z_variance = mean[Z_SQUARED] - mean[Z] ** 2 + 1 / 12
    x_variance = mean[X_SQUARED] - mean[X] ** 2 + 1 / 12
    covariance = mean[Z_TIMES_X] - mean[Z] * mean[X]
    ellipse_area = 4 * np.pi * np.sqrt(z_variance * x_variance - covariance**2)
    all_round = border.sum(1).T
    perimeter = all_round[LENGTH]
    rims = (border[..., RIM_TONE] / border[..., LENGTH]).T - mean[TONE]
    above, below, left, right = rims
    size = np.log(area / np.prod(shape) / USUAL_AREA_SHARE)
    depth = mean[Z] / shape[0]
    elongation = np.log(x_variance / z_variance) / 2
    features = {
        "size": size,
        "size squared": size**2,
        "depth": depth,
        "depth squared": depth**2,
        "off centre": (2 * mean[X] / shape[1] - 1) ** 2,
        "elongation": elongation,
        "elongation squared": elongation**2,
        "fills its ellipse": area / ellipse_area,
        "raggedness": np.log(perimeter / np.sqrt(area) / 4),
        "touches the edge": np.sqrt(all_round[ON_EDGE] / perimeter),
        "in the gland": mean[IN_GLAND],
        "brightness": mean[TONE],
        "mottle": np.sqrt((mean[TONE_SQUARED] - mean[TONE] ** 2).clip(min=0)),
        "rim above": above,
        "rim below": below,
        "rim at the sides": (left + right) / 2,
        "weakest rim": rims.min(0),
        "edge contrast": all_round[STEP] / perimeter,
        "sharp share": all_round[IS_SHARP] / perimeter,
    }
    return np.column_stack([features[name] for name in WEIGHTS])


def find_candidates(image: Grey, tone: NDArray, gland: Mask, limits: NDArray) -> Iterator[Candidate]:
    """The connected parts of the darkest cluster, of the darkest two, and so on."""
    for neck in NECK_WIDTHS:
        parted = ndimage.grey_closing(image, neck)
        for limit in limits:
            labels, count = label(parted <= limit)
            inside = _sum_inside(labels, count, tone, gland)
            border = _sum_border(labels, count, tone)
            share = inside[:, AREA] / image.size
            kept = np.flatnonzero((share >= AREA_SHARES[0]) & (share <= AREA_SHARES[1]))
            described = _describe(inside[kept], border[kept], image.shape)
            for number, features in zip(kept, described, strict=True):
                yield Candidate(labels, int(number), features)
