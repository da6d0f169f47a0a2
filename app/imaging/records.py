"""What goes into the processor and what comes out. Times are on the controller's clock."""

from enum import StrEnum

import numpy as np
from msgspec import Struct

from ...drivers.probe import Probe, Sampling
from .focusing import Focusing
from .grid import Grid

MAX_MAP_AGE_S = 2.0
SAME_PLACE_MM = 0.02  # a stage that shifts by more has moved
THRESHOLD = 0.5  # the probability at the outline


class Problem(StrEnum):
    """Why a shot was left out, or a map withheld."""

    MOVING = "the stage is moving"
    REFILLING = "gathering shots"
    TUNING = "the laser is tuning"
    WAVELENGTH = "the shot's wavelength is in doubt"
    ENERGY = "the shot's pulse energy is in doubt"
    STRAY = "a stray trigger"
    HIFU = "a HIFU burst overlapped the shot"
    NO_SIGNAL = "no signal"
    MODEL = "the model's output is not a probability"


ROUTINE = (Problem.MOVING, Problem.REFILLING, Problem.TUNING)


def is_live(wavelengths: int, averages: int, rate_hz: float) -> bool:
    """Whether all of a map's shots are taken in under MAX_MAP_AGE_S."""
    return 2 * wavelengths * averages < MAX_MAP_AGE_S * rate_hz


class Setup(Struct, frozen=True, tag=True, kw_only=True):
    """All that turns shots into maps."""

    probe: Probe
    sampling: Sampling
    echo_sampling: Sampling
    focusing: Focusing
    grid: Grid = Grid()
    wavelengths_nm: tuple[float, ...]
    averages: int
    rate_hz: float
    min_snr_db: float
    model: str | None  # a shipped kind, or a path
    simulated: bool

    @property
    def sweep_s(self) -> float:
        return 2 * len(self.wavelengths_nm) / self.rate_hz

    @property
    def live(self) -> bool:
        return is_live(len(self.wavelengths_nm), self.averages, self.rate_hz)


class Shot(Struct, frozen=True, tag=True, kw_only=True):
    """One laser pulse. With a `problem`, its tags are not to be believed."""

    number: int  # rises by one a trigger through the whole run, so a gap is a lost shot
    time_s: float  # of the pulse
    received_s: float  # when its samples reached the host
    wavelength_nm: float
    half: int
    energy_mj: float
    stage_mm: float  # a point at x in the image is at x + stage_mm in the tissue
    problem: Problem | None = None
    samples: np.ndarray  # int16 (elements / 2, time)
    echo: np.ndarray | None = None  # int16 (elements, time)


class Lesion(Struct, frozen=True, kw_only=True):
    """One connected region, with x in tissue coordinates."""

    left_mm: float
    right_mm: float
    top_mm: float
    bottom_mm: float
    depth_mm: float  # from the tissue's surface to its deepest point
    area_mm2: float
    floor_mm: tuple[float, ...] = ()  # its deepest z in each of equal strips, from left to right

    @property
    def width_mm(self) -> float:
        return self.right_mm - self.left_mm

    @property
    def x_mm(self) -> float:
        return (self.left_mm + self.right_mm) / 2

    def bottom_near(self, x_mm: float, within_mm: float) -> float | None:
        """In a line of merged lesions, the deepest point may be a neighbour's."""
        floor_mm = self.floor_mm or (self.bottom_mm,)
        strip_mm = self.width_mm / len(floor_mm)
        centres_mm = (self.left_mm + (index + 0.5) * strip_mm for index in range(len(floor_mm)))
        near = (
            z for x, z in zip(centres_mm, floor_mm, strict=True) if abs(x - x_mm) <= within_mm + strip_mm / 2
        )
        return max(near, default=None)


class Summary(Struct, frozen=True, tag=True, kw_only=True):
    """A map without its pixels. With a `problem`, the map was withheld."""

    shot: int  # the newest
    time_s: float
    received_s: float
    oldest_s: float  # of the shots in the map
    stage_mm: float
    problem: Problem | None = None
    energy_mj: float = 0.0
    snr_db: float = 0.0  # of the newest shot alone
    lesions: tuple[Lesion, ...] | None = None  # None where no model looked
    shots: int = 0  # counts since the processor was set up
    shots_lost: int = 0
    maps_withheld: int = 0  # other than for a move, tuning or the refill after them
    maps_skipped: int = 0  # because the processor had fallen behind


class LesionMap(Struct, frozen=True, tag=True, kw_only=True):
    """Images are float32, indexed (z, x) on the setup's grid. A withheld map has none."""

    summary: Summary
    images: np.ndarray | None = None  # (wavelength, z, x) photoacoustic envelopes per mJ
    probability: np.ndarray | None = None
    bmode: np.ndarray | None = None  # linear envelope
    surface_mm: np.ndarray | None = None  # the tissue's depth at each x
