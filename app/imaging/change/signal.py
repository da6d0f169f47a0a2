"""One acquisition's level, noise and spectrum in each cell, free of every wavelength's gain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ....models.jit import kernel
from ..measure import RING_DOWN_MM
from .cells import Cells, Flags, Floats, blur, weighted_sum

QUIET_FROM_MM = RING_DOWN_MM + 0.5  # the ring-down's tail would pass for noise
MEDIAN_OF_NOISE = 0.8  # the median power of cells that hold only noise, over their mean
DYNAMIC_RANGE = 1e-5  # of power; side lobes put a floor under even noiseless data
DARK = 0.03  # of the brightest tissue's power
BRIGHT_SNR = 5.0
BRIGHTEST_SHARE = 0.03
LEAST_SPARED_SHARE = 0.1  # of the lit cells, for them alone to set the gains


@dataclass(frozen=True)
class Signal:
    """Powers are relative: `gains` gives each wavelength's back in the images' own units."""

    envelope: Floats  # (z, x) by pixel, with the wavelengths evened out and averaged
    envelope_power: Floats  # (z, x) by cell
    power: Floats  # (z, x) by cell, noise included; 1 on the brightest tissue
    noise: Floats  # (z, 1)
    contrast: Floats  # (wavelength, z, x): amplitude over the cell's mean, less one; it fades in noise
    gains: Floats  # (wavelength,)

    @cached_property
    def excess(self) -> Floats:
        """The power above the noise."""
        return np.maximum(self.power - self.noise, 0)

    @cached_property
    def snr(self) -> Floats:
        """The power over the noise's, across about 1.5 mm. It is 1 where there is only noise."""
        return blur(self.power, 2, 2) / self.noise


def spared(lit: Flags, treated: Flags | None) -> Flags:
    """Of (z, x) lit cells, those outside the (x,) treated columns, or all if that leaves too few.

    What most cells have in common is taken for a gain, but a long lesion can be most of what is lit.
    """
    if treated is None:
        return lit
    beside = lit & ~treated
    return beside if np.count_nonzero(beside) > LEAST_SPARED_SHARE * np.count_nonzero(lit) else lit


def measure(
    images: Floats, cells: Cells, columns: slice = slice(None), treated: Flags | None = None
) -> Signal:
    """Of (wavelength, z, x) envelopes. Only these `columns` of cells set the noise and the gains.

    A pulse energy is never known well enough to trust, so each wavelength is scaled until most of the
    tissue has a flat spectrum. What is left is how each cell differs from the rest.
    """
    powers = np.stack([cells.mean_product(image, image) for image in images])
    gains = np.maximum(powers[:, :, columns].mean(axis=(1, 2)), np.finfo(np.float32).tiny)
    powers /= gains[:, None, None]
    power = powers.mean(axis=0)
    top = _brightest(power[:, columns])
    noises = _noise_by_depth(powers[:, :, columns], cells.grid.z_mm, top)
    excesses = powers - noises

    snr = (power / noises.mean(axis=0))[:, columns]
    bright = spared(snr >= min(BRIGHT_SNR, _brightest(snr)), None if treated is None else treated[columns])
    shares = np.stack([each[:, columns][bright] for each in excesses])  # one index for all is far slower
    shares = np.maximum(shares, np.float32(DYNAMIC_RANGE * top))
    scales = top * _middles(shares / shares.mean(axis=0))
    gains *= scales
    noise = (noises / scales[:, None, None]).mean(axis=0)
    power, contrast = _power_and_contrast(excesses, scales, noise)
    weights = (1 / (np.sqrt(gains) * len(images))).astype(np.float32)
    envelope = weighted_sum(weights, images)
    return Signal(envelope, cells.mean_product(envelope, envelope), power, noise, contrast, gains)


@kernel
def _power_and_contrast(excesses: Floats, scales: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """As in `Signal`, from (wavelength, z, x) powers above the noise, each still to be divided by its scale.

    A difference of powers is the product of the difference and the sum of the complex images, so the
    contrast is their coherent ratio, which noise does not bias.
    """
    count, height, width = excesses.shape
    mean = weighted_sum(np.float32(1 / count) / scales, excesses)
    power = np.empty_like(mean)
    contrast = np.empty_like(excesses)
    for row in range(height):
        floor = noise[row, 0]
        for column in range(width):
            power[row, column] = max(mean[row, column] + floor, np.float32(0.1) * floor)
        for index in range(count):
            scale = scales[index]
            for column in range(width):
                difference = excesses[index, row, column] / scale - mean[row, column]
                contrast[index, row, column] = difference / (np.float32(2) * max(power[row, column], floor))
    return power, contrast


def _middles(values: Floats) -> Floats:
    """The median along the last axis, or the upper of the middle two. Sorting is faster than `np.median`."""
    return np.sort(values)[..., values.shape[-1] // 2]


def _brightest(values: Floats) -> np.float32:
    rank = int((1 - BRIGHTEST_SHARE) * values.size)
    return max(np.partition(values, rank, axis=None)[rank], np.float32(1e-3) * values.max(), np.float32(1e-9))


def _noise_by_depth(powers: Floats, z_mm: NDArray, top: np.float32) -> Floats:
    """The (image, z, 1) noise in (image, z, x) powers of cells, whose brightest are at `top`.

    It grows with the aperture, from the level in the water to that in the dark depths.
    """
    least = DYNAMIC_RANGE * top
    by_row = _middles(powers) / MEDIAN_OF_NOISE
    level = by_row.mean(axis=0)
    rows = np.flatnonzero((level > 0) & (z_mm > QUIET_FROM_MM))  # the record may end above the image's foot
    if len(rows) < 4:
        return np.full((*by_row.shape, 1), least, np.float32)
    deep = rows[-len(rows) // 4 :]
    deep = deep[np.argsort(level[deep])[: (len(deep) + 1) * 3 // 4]]
    shallow = rows[: -len(rows) // 4]
    quietest = shallow[level[shallow].argmin()]
    # A shallow image may end before the light does. Then the water tells more of the noise than the depths.
    by_water = 2 * level[quietest] * z_mm[deep].mean() / z_mm[quietest]
    deep_share = min(max(by_water, DARK * top) / level[deep].mean(), 1.0)
    water_share = min(level[quietest] / level[deep].mean(), deep_share)
    growth = np.interp(np.arange(len(level)), [quietest, deep.mean()], [water_share, deep_share])
    noises = np.outer(by_row[:, deep].mean(axis=1), growth)
    return np.maximum(noises, least).astype(np.float32)[:, :, None]
