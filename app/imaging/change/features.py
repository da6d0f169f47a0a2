"""What the `live` network is shown of a scene. It is the same 16 maps for any wavelengths, in any order."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from ....drivers.absorption import absorption_per_cm
from ....models.jit import kernel
from .cells import Floats, blur, weighted_sum
from .scene import Scene

CHANNELS = 16
FAINT_CONTRAST = 0.02  # above this, contrasts are compressed
MOST_TRUSTED_SNR = 30.0  # beyond it, the tissue's own variety outweighs the noise
FLAT_SPECTRUM = 0.004  # a pattern that differs by less between the wavelengths has no sign to go by
MARGIN_CELLS = (4, 8)  # above and below what can be seen
SIZE_MULTIPLE = 8  # the network halves its maps three times
# Shares of oxy-, deoxy- and methaemoglobin, water and fat in resting and in oxygenated muscle.
RESTING = np.array([0.01, 0.04, 0.0, 0.75, 0.03])
OXYGENATED = np.array([0.04, 0.01, 0.0, 0.75, 0.03])


@functools.lru_cache(maxsize=64)
def _patterns(wavelengths_nm: tuple[float, ...]) -> tuple[Floats, NDArray]:
    """(3, wavelength) weights that pick three patterns out of a spectrum, and each pattern's size.

    They are the loss of the haem's peaks, a slope, and oxygenation.
    """
    absorption = np.array([absorption_per_cm(nm) for nm in wavelengths_nm])
    resting = np.log(absorption @ RESTING)
    slope = np.log(wavelengths_nm)
    patterns = np.stack([-0.5 * slope - resting, slope, np.log(absorption @ OXYGENATED) - resting])
    patterns -= patterns.mean(axis=1, keepdims=True)
    sizes = patterns.std(axis=1)
    weights = patterns / (np.hypot(sizes, FLAT_SPECTRUM)[:, None] * len(wavelengths_nm))
    return weights.astype(np.float32), sizes


def rows_in_sight(scene: Scene) -> slice:
    """The rows of cells that the network need look at."""
    rows = np.flatnonzero(scene.seen.sum(axis=1) >= min(5, scene.seen.shape[1]))
    if not rows.size:
        return slice(0, SIZE_MULTIPLE)
    top = max(int(rows[0]) - MARGIN_CELLS[0], 0) // SIZE_MULTIPLE * SIZE_MULTIPLE
    return slice(top, math.ceil((rows[-1] + MARGIN_CELLS[1]) / SIZE_MULTIPLE) * SIZE_MULTIPLE)


def features(scene: Scene, wavelengths_nm: tuple[float, ...], rows: slice) -> Floats:
    """(CHANNELS, z, x) for these rows of cells, each about -2 to 2. The last eight need a reference."""
    now, change = scene.now, scene.change
    weights, sizes = _patterns(wavelengths_nm)
    power, noise = now.power[rows], now.noise[rows]
    snr = power / noise
    trust = np.minimum(snr, MOST_TRUSTED_SNR)
    maps = np.zeros((CHANNELS, *power.shape), np.float32)
    maps[0] = np.log(snr) / 2 - 1
    maps[1] = np.log(power) / 3 + 1
    _spectral_maps(now.contrast[:, rows], weights, trust, maps[2:6])
    maps[6:8] = (np.log(sizes[[0, 2]] + FLAT_SPECTRUM) / 2 + 1.5)[:, None, None]
    if change is not None:
        before = change.before
        maps[8] = np.sqrt(change.scale * before.noise[rows] / noise).clip(0, 1.5) + 0.5
        maps[9] = 4 * change.level[rows]
        _arcsinh(maps[9])
        maps[10] = np.log(change.scale * before.power[rows] / noise) / 2 - 1
        maps[11] = 5 * change.mismatch[rows] - 1
        _spectral_maps(change.contrast[:, rows], weights, trust, maps[12:16])
        maps[8:, :, ~change.covered] = 0
    return maps.clip(-4, 4, out=maps)


def _spectral_maps(contrast: Floats, weights: Floats, trust: Floats, maps: Floats) -> None:
    """Fill (4, z, x) maps: the first pattern in each cell, then all three over its neighbours."""
    _pick_patterns(np.ascontiguousarray(contrast), weights, trust, maps)
    _arcsinh(maps)
    maps *= np.float32(0.7)


@kernel
def _pick_patterns(contrast: Floats, weights: Floats, trust: Floats, maps: Floats) -> None:
    """In units of a faint contrast. Among its neighbours, a cell counts by its `trust`."""
    total = blur(trust, 1, 1)
    for index in range(len(weights)):
        pattern = weighted_sum(weights[index], contrast)
        smoothed = blur(pattern * trust, 1, 1)
        for row in range(len(pattern)):
            if index == 0:
                for column in range(pattern.shape[1]):
                    maps[0, row, column] = pattern[row, column] / np.float32(3 * FAINT_CONTRAST)
            for column in range(pattern.shape[1]):
                faint = total[row, column] * np.float32(FAINT_CONTRAST)
                maps[1 + index, row, column] = smoothed[row, column] / faint


def _arcsinh(values: Floats) -> None:
    """In place, on contiguous values. NumPy's own takes ten times as long on a processor without AVX-512."""
    _exp_arcsinh(values.reshape(-1))
    np.log(values, out=values)


@kernel
def _exp_arcsinh(values: Floats) -> None:
    one = np.float32(1)
    for index in range(len(values)):
        value = values[index]
        size = abs(value) + np.sqrt(value * value + one)
        values[index] = size if value >= 0 else one / size
