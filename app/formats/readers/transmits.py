"""From a file's transmit delays or angles to plane waves, and from their records to compounded frames."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...imaging.beamforming.travel import PlaneWave
from .geometry import Doubles
from .source import MAX_SWEEP_VALUES, Notes, SourceFrame

UNSTEERED = PlaneWave()
MAX_WAVES = 1024
STRAIGHT_US = 0.01  # how far a plane wave's delays may be from a line: scanners round them to about 4 ns
LEAST_FIRING_SHARE = 0.25  # of the elements: fewer send a wave that spreads


def wave_from_delays(delays_us: Doubles, x_mm: Doubles) -> PlaneWave | None:
    """The wave that elements at `x_mm` send, or None if it is not plane. NaN marks a silent element."""
    firing = ~np.isnan(delays_us)
    if firing.sum() < max(LEAST_FIRING_SHARE * len(x_mm), 2) or not np.isfinite(delays_us[firing]).all():
        return None
    line = np.c_[x_mm[firing], np.ones(firing.sum())]
    fit = np.linalg.lstsq(line, delays_us[firing], rcond=None)[0]
    if not abs(line @ fit - delays_us[firing]).max() <= STRAIGHT_US:
        return None
    return PlaneWave(*(fit.round(9) + 0.0).tolist())  # rounded, so that equal delays give equal waves


def wave_from_angle(angle: float, x_mm: Doubles, mm_per_us: float) -> PlaneWave:
    """`angle` is in radians towards positive x. The first element to fire does so at time zero."""
    if not abs(angle) < math.pi / 2:
        raise ValueError(f"no wave is steered by {angle:g} radians: if that is in degrees, give --angles-deg")
    slope = math.sin(angle) / mm_per_us
    return PlaneWave(slope, -float((slope * x_mm).min()) + 0.0)


def one_cycle(waves: Sequence[PlaneWave]) -> tuple[PlaneWave, ...]:
    """The shortest run of waves that repeats to give them all. It is empty if none is steered or delayed."""
    if all(wave == UNSTEERED for wave in waves):
        return ()
    lengths = (length for length in range(1, len(waves) + 1) if not len(waves) % length)
    return tuple(waves[: next(n for n in lengths if waves[n:] == waves[: len(waves) - n])])


def check_waves(waves: Sequence[PlaneWave], shape: tuple[int, int]) -> None:
    """`shape` is one record's (elements, samples)."""
    if len(waves) > MAX_WAVES or len(waves) * math.prod(shape) > MAX_SWEEP_VALUES:
        raise ValueError(
            f"it compounds {len(waves):,} waves of {math.prod(shape):,} values, and the limits are "
            f"{MAX_WAVES:,} waves and {MAX_SWEEP_VALUES:,} values in all"
        )


def compound(records: list[SourceFrame], waves: int) -> list[SourceFrame]:
    """Make a (wave, element, time) frame of each run of so many records."""
    runs = (records[start : start + waves] for start in range(0, len(records), waves))
    return [run[0]._replace(read=functools.partial(_stacked, run)) for run in runs]


def _stacked(records: list[SourceFrame]) -> NDArray:
    return np.stack([record.read() for record in records])


def note_waves(waves: Sequence[PlaneWave], mm_per_us: float, notes: Notes) -> None:
    angles_deg = [math.degrees(wave.angle(mm_per_us)) for wave in waves]
    if len(waves) == 1:
        notes.understood["transmits"] = f"a plane wave at {angles_deg[0]:.1f} degrees"
    elif waves:
        span = f"from {min(angles_deg):.1f} to {max(angles_deg):.1f} degrees"
        notes.understood["transmits"] = f"{len(waves)} plane waves {span}, compounded coherently"
