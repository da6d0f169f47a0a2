"""What channel data can say about its own acquisition: faulty channels, sound speed and time zero."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .focusing import Focusing
from .general import GeneralBeamformer
from .lanes import Floats
from .travel import PlaneWave

NEIGHBOURS = 8  # to each side
DEAD_BELOW, NOISY_ABOVE = 0.15, 5.0  # times the neighbours' level
SPEEDS_M_PER_S = np.arange(1300.0, 1751.0, 25.0)
LEAST_FOCUS_GAIN = 1.3
ARRIVAL_TOLERANCE_US = 0.05


def faulty_channels(channels: Floats) -> NDArray[np.bool_]:
    """Which elements of (frame, element, time) data, in the array's order, are silent or drowned in noise."""
    swing = abs(channels - channels.mean(axis=2, keepdims=True, dtype=np.float64).astype(np.float32))
    level = np.sqrt(np.einsum("fet,fet->e", swing, swing, dtype=np.float64))
    # A source near one element makes it loud too, but only for a moment, which leaves its median alone.
    floor = np.median(swing, axis=2).mean(axis=0)

    def around(values: NDArray) -> NDArray:
        return np.median(
            sliding_window_view(np.pad(values, NEIGHBOURS, "reflect"), 2 * NEIGHBOURS + 1), axis=1
        )

    alive = level > 1e-4 * level.mean()
    faulty = ~alive
    if alive.any():
        level, floor = level[alive], floor[alive]
        noisy = (level > NOISY_ABOVE * around(level)) & (floor > NOISY_ABOVE * around(floor)) & (floor > 0)
        faulty[alive] = (level < DEAD_BELOW * around(level)) | noisy
    return faulty if alive.any() else alive


def sharpest_sound_speed(image_with: Callable[[Focusing], Floats], focusing: Focusing) -> float:
    """The speed that gathers the image's energy into the fewest pixels. It takes small, bright features."""

    def sharpness(speed: float) -> float:
        # The widest aperture is the most sensitive. An f-number would also tie it to the apparent depth.
        image = image_with(replace(focusing, sound_speed_m_per_s=float(speed), f_number=0.0))
        # The top rows hold the laser's pick-up and the probe's own ringing, which no speed focuses.
        energy = image[len(image) // 10 :].astype(np.float64) ** 2
        return float((energy**2).sum() / max(energy.sum() ** 2, 1e-300))

    scores = [sharpness(speed) for speed in SPEEDS_M_PER_S]
    best = int(np.argmax(scores))
    if best in (0, len(scores) - 1) or not scores[best] > LEAST_FOCUS_GAIN * min(scores):
        low, high = SPEEDS_M_PER_S[[0, -1]]
        raise ValueError(
            f"autofocus found no focus from {low:g} to {high:g} m/s: it needs small, bright features"
        )
    offsets = np.linspace(-20, 20, 9)
    fine = np.log([sharpness(SPEEDS_M_PER_S[best] + offset) for offset in offsets])
    return round(float(SPEEDS_M_PER_S[best] + offsets[0] + 5 * _peak(fine[None])[0]), 1)


def time_zero(
    beamformer: GeneralBeamformer, channels: Floats, wave: PlaneWave, depth_mm: float | None = None
) -> tuple[float, tuple[float, float]]:
    """How much later than `beamformer` expects a single point's sound arrives, in us, and the point's (x, z).

    `channels` is one (element, time) record, and for echoes `wave` is what was sent.
    The wavefront's curvature gives the depth, and what remains of the arrival time is the delay. That leans
    hard on the sound speed, so a measured `depth_mm` is better.
    """
    from scipy.optimize import least_squares

    travel = beamformer.travel
    envelopes = abs(beamformer.analytic(channels))
    heights = envelopes.max(axis=1)
    loud = heights > 0.25 * np.percentile(heights, 90)
    arrivals_us = _peak(envelopes[loud]) / beamformer.rate_mhz - travel.offset_us
    positions = beamformer.positions_mm[loud]

    def misfit(guess: NDArray) -> NDArray:
        x, z, delay_us = guess[0], depth_mm or guess[1], guess[2]
        outward_us = wave.delay_us + x * wave.slope_us_per_mm + z * travel.outward_us_per_mm(wave)
        inward_us = np.linalg.norm(positions - (x, 0, z), axis=1) / travel.mm_per_us
        return outward_us + inward_us + delay_us - arrivals_us

    failure = ValueError("time-zero calibration needs one point target that stands out on most channels")
    if len(arrivals_us) < 8:
        raise failure
    grid = beamformer.grid
    guess = np.array([grid.centre_x_mm, grid.z_mm.mean(), 0.0])
    for loss in ("soft_l1", "cauchy"):
        guess = least_squares(misfit, guess, loss=loss, f_scale=ARRIVAL_TOLERANCE_US / 2).x
    if np.mean(abs(misfit(guess)) < ARRIVAL_TOLERANCE_US) < 0.7:
        raise failure
    return round(float(guess[2]), 4), (float(guess[0]), float(depth_mm or guess[1]))


def _peak(rows: NDArray) -> NDArray[np.float64]:
    """Where each row is greatest, between samples, by a parabola through three of them."""
    at = rows[:, 1:-1].argmax(axis=1) + 1
    before, top, after = (rows[np.arange(len(rows)), at + step].astype(np.float64) for step in (-1, 0, 1))
    return at + np.clip((after - before) / np.maximum(2 * (2 * top - before - after), 1e-30), -1, 1)
