"""What goes into the processor and what comes out. Times are on the controller's clock."""

import math
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Protocol

import numpy as np
from msgspec import Meta, Struct

from ...drivers.probe import Probe, Sampling
from .beamforming.focusing import Focusing
from .grid import Grid

MAX_MAP_AGE_S = 2.0
REFERENCE_S = 3.2  # of shots, averaged into a reference
PAUSE_S = 1.0  # beyond a sweep, after which earlier shots are not averaged with later ones
SAME_PLACE_MM = 0.02  # a stage that shifts by more has moved
IN_STEP_PITCHES = 0.1  # from a whole number, by which two positions of the stage may differ
THERMOMETRY_LIMIT_C = 50.0
UNDER_FOCUS_MM = 0.4  # to each side of a focus: where the depth of its lesion is judged
NEAR_LIMIT_MM = 0.3  # a floor this near the limit of sight may be no floor
THRESHOLD = 0.5  # the probability at the outline

PlaceMm = Annotated[float, Meta(ge=-1e5, le=1e5)]  # a message or a recording with any other is damaged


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
    UNREGISTERED = "the tissue no longer matches the reference"
    IMPLAUSIBLE = "more has changed since the reference than ablation can explain"


ROUTINE = (Problem.MOVING, Problem.REFILLING, Problem.TUNING)


def is_live(wavelengths: int, averages: int, rate_hz: float, apertures: int) -> bool:
    """Whether all of a map's shots are taken in under MAX_MAP_AGE_S."""
    return apertures * wavelengths * averages < MAX_MAP_AGE_S * rate_hz


class Placed(Protocol):
    """When and where a shot was taken."""

    @property
    def time_s(self) -> float: ...
    @property
    def stage_mm(self) -> float: ...


def has_moved(earlier: Placed, later: Placed) -> bool:
    return abs(later.stage_mm - earlier.stage_mm) > SAME_PLACE_MM


class Thermometry(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """How the photoacoustic amplitude becomes a temperature. The defaults are water's, from 22 C."""

    start_c: Annotated[float, Meta(ge=0, le=45, description="The tissue's temperature in the reference.")] = (
        22.0
    )
    gain_per_c: Annotated[
        float,
        Meta(ge=0.005, le=0.5, description="The share of the reference's amplitude that a degree adds."),
    ] = 0.044

    @property
    def most_rise_c(self) -> float:
        """Beyond this the tissue coagulates, and its amplitude no longer tells its temperature."""
        return THERMOMETRY_LIMIT_C - self.start_c


class Setup(Struct, frozen=True, tag=True, kw_only=True):
    """All that turns shots into maps."""

    probe: Probe
    sampling: Sampling
    echo_sampling: Sampling
    apertures: int = 2  # shots that it takes to receive on every element
    focusing: Focusing
    grid: Grid = Grid()
    wavelengths_nm: tuple[float, ...]
    averages: int
    rate_hz: float
    min_snr_db: float
    model: str | None  # a shipped kind, or a path
    simulated: bool
    focus_x_mm: float | None = None  # in the image; None if it is not known
    thermometry: Thermometry = Thermometry()
    tissue_sound_speed_m_per_s: float | None = None  # None if it is taken to be the image's

    @property
    def sweep_s(self) -> float:
        """The time that one frame of every wavelength takes."""
        return self.apertures * len(self.wavelengths_nm) / self.rate_hz

    @property
    def depth_scale(self) -> float:
        """True depth in the tissue over depth in the image, which is focused for a path mostly in water."""
        imaged_m_per_s = self.focusing.sound_speed_m_per_s
        return (self.tissue_sound_speed_m_per_s or imaged_m_per_s) / imaged_m_per_s

    @property
    def channels(self) -> int:
        """The elements that receive each shot."""
        return self.probe.elements // self.apertures

    @property
    def reference_averages(self) -> int:
        """The frames of each wavelength in a reference."""
        return max(round(REFERENCE_S / self.sweep_s), self.averages)

    @property
    def reference_reach_mm(self) -> float:
        """How far the stage may be from where a reference was taken, for it still to serve."""
        return self.grid.columns * self.grid.pixel_mm / 4

    def pitches_out_of_step(self, first_mm: float, second_mm: float) -> float:
        """How far two positions of the stage are from being a whole number of pitches apart: 0 to 0.5.

        Grating lobes add a speckle of their own, which repeats only when the elements change places exactly.
        """
        pitches = (first_mm - second_mm) / self.probe.pitch_mm
        return abs(pitches - round(pitches))

    def serves(self, reference_mm: float, stage_mm: float, in_step: bool = False) -> bool:
        """Whether a reference taken at one position reaches another and, if that is asked, is in step."""
        if in_step and self.pitches_out_of_step(reference_mm, stage_mm) > IN_STEP_PITCHES:
            return False
        return abs(reference_mm - stage_mm) <= self.reference_reach_mm

    def serving_reference_mm(self, references_mm: Iterable[float], stage_mm: float) -> float | None:
        """Of references taken at these positions, the one to compare with here.

        Within reach, it is the one most nearly in step. Beyond, the nearest that shares half of the view.
        """

        def unfitness(reference_mm: float) -> tuple[float, float]:
            distance_mm = abs(reference_mm - stage_mm)
            if not self.serves(reference_mm, stage_mm):
                return math.inf, distance_mm
            return max(self.pitches_out_of_step(reference_mm, stage_mm), IN_STEP_PITCHES), distance_mm

        near_mm = [each for each in references_mm if abs(each - stage_mm) <= 2 * self.reference_reach_mm]
        return min(near_mm, key=unfitness, default=None)

    @property
    def live(self) -> bool:
        return is_live(len(self.wavelengths_nm), self.averages, self.rate_hz, self.apertures)

    def separates(self, earlier: Placed, later: Placed) -> bool:
        """Whether a move or a pause lies between two successive shots, so that they must not be averaged."""
        return has_moved(earlier, later) or later.time_s - earlier.time_s > self.sweep_s + PAUSE_S


class Shot(Struct, frozen=True, tag=True, kw_only=True):
    """One laser pulse. With a `problem`, its tags are not to be believed."""

    number: int  # rises by one a trigger through the whole run, so a gap is a lost shot
    time_s: float  # of the pulse
    received_s: float  # when its samples reached the host
    wavelength_nm: float
    aperture: int  # which part of the array received it, from the low-numbered elements up
    energy_mj: float
    stage_mm: float  # a point at x in the image is at x + stage_mm in the tissue
    problem: Problem | None = None
    reference: int = 0  # the number of the reference that it is to be gathered into, or 0 for none
    block: int = 0  # rises with each new block of tissue, which has no reference and no lesions yet
    heating: bool = False  # whether a sonication was under way
    samples: np.ndarray  # int16 (channel, time)
    echo: np.ndarray | None = None  # int16 (elements, time)


class Lesion(Struct, frozen=True, kw_only=True):
    """One connected region, with x in tissue coordinates."""

    left_mm: PlaceMm
    right_mm: PlaceMm
    top_mm: float
    bottom_mm: float
    depth_mm: float  # from the surface to its deepest point, at the tissue's own sound speed
    area_mm2: float
    floor_mm: tuple[float, ...] = ()  # its deepest z in each of equal strips, from left to right
    at_least: bool = False  # its floor reaches where there is too little signal, so it may be deeper

    @property
    def width_mm(self) -> float:
        return self.right_mm - self.left_mm

    @property
    def x_mm(self) -> float:
        return (self.left_mm + self.right_mm) / 2

    def depth_near(self, x_mm: float, within_mm: float = UNDER_FOCUS_MM) -> float | None:
        """Its depth at this place along x, or None if it does not reach there."""
        bottom_mm = self.bottom_near(x_mm, within_mm)
        return None if bottom_mm is None else self.depth_mm - (self.bottom_mm - bottom_mm)

    def bottom_near(self, x_mm: float, within_mm: float) -> float | None:
        """In a line of merged lesions, the deepest point may be a neighbour's."""
        floor_mm = self.floor_mm or (self.bottom_mm,)
        strip_mm = self.width_mm / len(floor_mm)
        centres_mm = (self.left_mm + (index + 0.5) * strip_mm for index in range(len(floor_mm)))
        near = (
            z for x, z in zip(centres_mm, floor_mm, strict=True) if abs(x - x_mm) <= within_mm + strip_mm / 2
        )
        return max(near, default=None)


class Sight(Struct, frozen=True, kw_only=True):
    """Where there is tissue, and how deep it can be judged, in equal strips along x in tissue coordinates."""

    left_mm: PlaceMm
    strip_mm: Annotated[float, Meta(ge=1e-6, le=1e4)]
    surface_mm: tuple[float | None, ...]  # z in each strip, or None beside the block
    limit_mm: tuple[float | None, ...]  # the z below which there is too little signal

    def __post_init__(self) -> None:
        if len(self.surface_mm) != len(self.limit_mm):
            raise ValueError("each strip needs both a surface and a limit")

    def at(self, x_mm: float) -> tuple[float, float] | None:
        """The z of the surface and of the limit of sight, or None where no tissue is seen."""
        strip = math.floor((x_mm - self.left_mm) / self.strip_mm)
        if not 0 <= strip < len(self.surface_mm):
            return None
        surface_mm, limit_mm = self.surface_mm[strip], self.limit_mm[strip]
        if surface_mm is None or limit_mm is None:
            return None
        return surface_mm, limit_mm

    def hides(self, x_mm: float, z_mm: float) -> bool:
        """Whether what lies just below this point of the tissue is out of sight."""
        seen = self.at(x_mm)
        return seen is not None and bool(z_mm >= seen[1] - NEAR_LIMIT_MM)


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
    sight: Sight | None = None  # None in a withheld map
    reference: int = 0  # the number of the newest finished reference, or 0 for none
    references_at_mm: tuple[float, ...] = ()  # the stage's position for each reference that is held
    shots: int = 0  # counts since the processor was set up
    shots_lost: int = 0
    maps_withheld: int = 0  # other than for a move, tuning or the refill after them
    maps_skipped: int = 0  # because the processor had fallen behind


class Views(Struct, frozen=True, kw_only=True):
    """What needs no model, as (z, x) on a coarse grid of its own. A view is NaN where it cannot be judged.

    All but `blind` compare with the reference, and are None without one.
    """

    grid: Grid  # in the image's coordinates
    blind: np.ndarray  # bool: tissue with too little signal to judge
    temperature_rise_c: np.ndarray | None = None
    spectral_change_percent: np.ndarray | None = None  # None with a single wavelength
    echo_brightening_db: np.ndarray | None = None  # the most so far; None without B-mode

    def on_pixels(self, view: np.ndarray, image_grid: Grid) -> np.ndarray:
        """One of the views, with each pixel of the image taking its cell's value."""
        cells = self.grid
        rows = np.rint((image_grid.z_mm - cells.z_mm[0]) / cells.pixel_mm).astype(int)
        columns = np.rint((image_grid.x_mm - cells.x_mm[0]) / cells.pixel_mm).astype(int)
        return view.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


class LesionMap(Struct, frozen=True, tag=True, kw_only=True):
    """Images are float32, indexed (z, x) on the setup's grid. A withheld map has none."""

    summary: Summary
    images: np.ndarray | None = None  # (wavelength, z, x) photoacoustic envelopes per mJ
    probability: np.ndarray | None = None
    bmode: np.ndarray | None = None  # linear envelope
    surface_mm: np.ndarray | None = None  # the tissue's depth at each x
    views: Views | None = None
