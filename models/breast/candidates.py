"""Dark regions that might be the lesion, with features to rank them by."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..jit import kernel
from .frame import Grey, Mask, label

NECK_WIDTHS = (3, 7, 13)  # pixels; dark bridges narrower than these are cut, to free a lesion from fat
AREA_SHARES = (0.002, 0.5)
RIM_PIXELS = 4


class Candidate(NamedTuple):
    labels: NDArray[np.int32]
    number: int
    features: NDArray[np.float64]

    @property
    def mask(self) -> Mask:
        return self.labels == self.number


@kernel
def _tally(labels: NDArray, count: int, tone: NDArray, gland: NDArray) -> tuple[NDArray, NDArray]:
    """Sums over each region's pixels, and over its border facing up, down, left and right."""
    inside, border = np.zeros((count + 1, 9)), np.zeros((count + 1, 4, 5))
    depth, width = labels.shape
    for z in range(depth):
        for x in range(width):
            number, value = labels[z, x], tone[z, x]
            if number == 0:
                continue
            terms = (
                1.0,
                1.0 * z,
                1.0 * x,
                1.0 * z * z,
                1.0 * x * x,
                1.0 * z * x,
                value,
                value**2,
                1.0 * gland[z, x],
            )
            for index, term in enumerate(terms):
                inside[number, index] += term
            for side, (dz, dx) in enumerate(((-1, 0), (1, 0), (0, -1), (0, 1))):
                if not (0 <= z + dz < depth and 0 <= x + dx < width):
                    border[number, side, 0] += 1
                    border[number, side, 1] += 1
                    border[number, side, 2] += value
                elif labels[z + dz, x + dx] != number:
                    rim = tone[
                        min(max(z + RIM_PIXELS * dz, 0), depth - 1),
                        min(max(x + RIM_PIXELS * dx, 0), width - 1),
                    ]
                    step = rim - tone[min(max(z - 2 * dz, 0), depth - 1), min(max(x - 2 * dx, 0), width - 1)]
                    border[number, side, 0] += 1
                    border[number, side, 2] += rim
                    border[number, side, 3] += step
                    border[number, side, 4] += step > 0.5
    return inside, border


def _describe(inside: NDArray, border: NDArray, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """(region, feature), in the order of `ranking.WEIGHTS`."""
    area = inside[:, 0]
    z, x, zz, xx, zx, mean, square, in_gland = inside[:, 1:].T / area
    zz, xx, zx = zz - z**2 + 1 / 12, xx - x**2 + 1 / 12, zx - z * x
    perimeter, on_edge, _, step, sharp = border.sum(1).T
    above, below, left, right = rims = (border[..., 2] / border[..., 0]).T - mean
    size, depth, elongation = np.log(area / np.prod(shape) / 0.04), z / shape[0], np.log(xx / zz) / 2
    return np.column_stack([
        size, size**2, depth, depth**2, (2 * x / shape[1] - 1) ** 2, elongation, elongation**2,
        area / (4 * np.pi * np.sqrt(zz * xx - zx**2)), np.log(perimeter / np.sqrt(area) / 4),
        np.sqrt(on_edge / perimeter), in_gland, mean, np.sqrt((square - mean**2).clip(min=0)),
        above, below, (left + right) / 2, rims.min(0), step / perimeter, sharp / perimeter,
    ])  # fmt: skip


def find_candidates(image: Grey, tone: NDArray, gland: Mask, limits: NDArray) -> Iterator[Candidate]:
    """The connected parts of the darkest cluster, of the darkest two, and so on."""
    for neck in NECK_WIDTHS:
        parted = ndimage.grey_closing(image, neck)
        for limit in limits:
            labels, count = label(parted <= limit)
            inside, border = _tally(labels, count, tone, gland)
            share = inside[:, 0] / image.size
            kept = np.flatnonzero((share >= AREA_SHARES[0]) & (share <= AREA_SHARES[1]))
            for number, features in zip(
                kept, _describe(inside[kept], border[kept], image.shape), strict=True
            ):
                yield Candidate(labels, int(number), features)
