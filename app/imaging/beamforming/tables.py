"""Where the tuned beamformer sums, and the tables that its kernels read."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Probe
from ..grid import Grid
from . import interpolation
from .lanes import LANES, PAIR, Floats
from .travel import PlaneWave, Travel

Indices = NDArray[np.int32]


class Columns(NamedTuple):
    """The columns that are summed: column c lies c / `phases` pitches from element 0.

    They come in blocks of LANES pitches. Within a block, those of one phase fill the lanes of a vector.
    """

    phases: int
    first: int
    blocks: int

    @property
    def total(self) -> int:
        return self.blocks * LANES * self.phases

    def distances(self, elements: int) -> int:
        """How many different distances, in columns, there are between a column and an element."""
        return max(self.first + self.total, (elements - 1) * self.phases - self.first + 1)


class Resampling(NamedTuple):
    """Each output is a weighted sum of a few inputs."""

    sources: Indices  # (output, tap)
    weights: Floats  # (output, tap); (block, tap, lane) where an output is a block of pixels


class Delays(NamedTuple):
    """The samples that a summed row takes from an element, at each lateral offset in columns.

    The tables are indexed by abs(offset + `middle`). So with `middle` 0, they serve both sides.
    """

    starts: Indices  # (row, offset): where the earlier sample's run starts, in the flat analytic signal
    weights: Floats  # (row, offset, earlier or later sample)
    spans: Indices  # (block, row, start or stop): the elements with any weight, as lane 0 counts them
    middle: int = 0


class Spectrum(NamedTuple):
    """The complex image's spatial frequencies, in cycles per mm."""

    across: float  # the highest, to either side
    down: float  # the highest, which also bounds the band's width
    carrier: float  # the middle of the band along depth

    @classmethod
    def of(
        cls, band_mhz: tuple[float, float], f_number: float, travel: Travel, waves: Sequence[PlaneWave]
    ) -> "Spectrum":
        lowest, highest = (mhz / travel.mm_per_us for mhz in band_mhz)
        steepest = math.atan2(1, 2 * f_number)  # the ray at the aperture's edge
        across = highest * math.sin(steepest)
        least_down, most_down = lowest * math.cos(steepest), highest
        if travel.echo:
            steering = max((abs(wave.angle(travel.mm_per_us)) for wave in waves), default=0.0)
            across += highest * math.sin(steering)
            least_down += lowest * math.cos(steering)
            most_down += highest
        return cls(across, most_down, (least_down + most_down) / 2)


def choose_columns(probe: Probe, grid: Grid, spectrum: Spectrum) -> Columns:
    """Columns that cover the grid, and are close enough for the image's finest lateral detail."""
    phases = math.ceil(2 * spectrum.across * probe.pitch_mm / interpolation.BAND_SHARE)
    left, right = _pitches(probe, grid)[[0, -1]] * phases
    needed = math.ceil(right) - math.floor(left) + 1
    blocks = math.ceil(needed / (LANES * phases))
    spare = blocks * LANES * phases - needed
    return Columns(phases, math.floor(left) - spare // 2, blocks)


def resampling_across(probe: Probe, grid: Grid, columns: Columns) -> Resampling:
    """From a row of sums, laid out as (block, phase, real or imaginary, lane), to the grid's columns."""
    position = _pitches(probe, grid) * columns.phases - columns.first
    sources, weights = interpolation.across(position, columns.total)
    block, lane, phase = np.unravel_index(sources, (columns.blocks, LANES, columns.phases))
    return Resampling(((block * columns.phases + phase) * PAIR + lane).astype(np.int32), weights)


def reach_of(weight: NDArray) -> Indices:
    """For each row of (row, distance) weights, the first distance beyond all that have any."""
    return ((weight > 0) * np.arange(1, weight.shape[1] + 1)).max(axis=1).astype(np.int32)


def element_spans(reach: Indices, columns: Columns, elements: int) -> Indices:
    """`Delays.spans`, for an aperture that reaches so many columns to each side in each row."""
    origins = columns.first + LANES * columns.phases * np.arange(columns.blocks)[:, None]
    start = (origins - reach) // columns.phases + 1
    stop = (origins + reach - 2) // columns.phases + 2
    return np.stack([start, stop], axis=-1).clip(1 - LANES, elements).astype(np.int32)


def _pitches(probe: Probe, grid: Grid) -> NDArray[np.floating]:
    """How far each of the grid's columns is from element 0."""
    return (grid.x_mm - probe.element_x_mm[0]) / probe.pitch_mm
