"""Whether a shot holds a signal. Normalising lifts noise to full scale, so this comes first."""

import math

import numpy as np
from numpy.typing import NDArray

from ...models.jit import kernel, read_only
from .records import Problem, Setup, Shot

WINDOWS = 16
CLIPPED_COUNTS = 8000  # of a 14-bit converter
SWAMPED_SHARE = 0.3


def shot_problem(shot: Shot, setup: Setup) -> tuple[float, Problem | None]:
    """The shot's signal-to-noise ratio in dB, and why it cannot go into an image, if it cannot."""
    snr_db, swamped = judge(shot.samples)
    if shot.problem:
        return snr_db, shot.problem
    if swamped:
        return snr_db, Problem.HIFU
    if shot.wavelength_nm not in setup.wavelengths_nm:
        return snr_db, Problem.TUNING
    if not (snr_db >= setup.min_snr_db and shot.energy_mj > 0):
        return snr_db, Problem.NO_SIGNAL
    return snr_db, None


def judge(samples: NDArray[np.int16]) -> tuple[float, bool]:
    """The signal-to-noise ratio in dB, and whether HIFU swamped some part of the record.

    The loudest stretch of the record is taken as signal plus noise, and the quietest as noise.
    """
    power, clipped = _windows(read_only(samples))
    power = power[1:]  # the laser's electrical pick-up is in the first
    excess = (power.max() - power.min()) / max(power.min(), 1e-3)
    return 10 * math.log10(max(excess, 1e-3)), bool(clipped.max() > SWAMPED_SHARE)


@kernel
def _windows(samples: NDArray[np.int16]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each window's variance and clipped share, averaged over the channels."""
    length = samples.shape[1] // WINDOWS
    power, clipped = np.zeros(WINDOWS), np.zeros(WINDOWS)
    for channel in samples:
        for window in range(WINDOWS):
            part = channel[window * length : (window + 1) * length]
            total = squares = count = np.float32(0)
            for i in range(length):
                value = np.float32(part[i])
                total += value
                squares += value * value
                count += np.float32(abs(value) >= CLIPPED_COUNTS)
            power[window] += squares / length - (total / length) ** 2
            clipped[window] += count / length
    return power / len(samples), clipped / len(samples)
