"""The rig file's [field_of_view]: where the image lies, and how fine it is."""

import math
import statistics
from typing import Annotated

from msgspec import Meta

from ...drivers.probe import Probe
from ..common.settings import Strict
from ..imaging.grid import Grid
from ..imaging.records import Setup

COLUMN_STEP = 16  # a default width is a whole number of these
BELOW_FOCUS_PIXELS = 96  # the least that a default image shows beyond the focus: 24 wavelengths
MIN_SIDE_PIXELS = 16
MAX_PIXELS = 4_000_000
# Every probe gets, in its own wavelengths, what Wu et al. chose for theirs.
PIXEL_MM_MHZ = 0.40656  # a default pixel times the centre of the probe's band: about a quarter wavelength
DEFAULT_ROWS = 339


class FieldOfView(Strict, frozen=True, kw_only=True):
    """Whatever is left out follows from the probe, and holds the HIFU focus."""

    width_mm: Annotated[
        Annotated[float, Meta(ge=1, le=300)] | None,
        Meta(description="Centred on the array; by default, the array's own width."),
    ] = None
    top_mm: Annotated[float, Meta(ge=0, le=200, description="The depth z at which the image begins.")] = 0.0
    bottom_mm: Annotated[
        Annotated[float, Meta(ge=1, le=300)] | None,
        Meta(description="Where it ends; by default, 85 wavelengths further, or more to hold the focus."),
    ] = None
    pixel_mm: Annotated[
        Annotated[float, Meta(ge=0.005, le=1)] | None,
        Meta(description="By default, about a quarter of the probe's wavelength."),
    ] = None

    def __post_init__(self) -> None:
        if self.bottom_mm is not None and self.bottom_mm <= self.top_mm:
            raise ValueError("bottom_mm must be beyond top_mm")

    def grid(self, probe: Probe, focus_mm: tuple[float, float] | None = None) -> Grid:
        """The pixels for this probe. Too many, too few, or missing the focus is a ValueError."""
        natural_mm = round(PIXEL_MM_MHZ / statistics.mean(probe.band_mhz), 5)
        pixel_mm = self.pixel_mm or natural_mm
        if self.width_mm:
            columns = round(self.width_mm / pixel_mm)
        else:
            columns = COLUMN_STEP * math.floor(probe.elements * probe.pitch_mm / pixel_mm / COLUMN_STEP)
        bottom_mm = self.bottom_mm
        if not bottom_mm:
            bottom_mm = self.top_mm + DEFAULT_ROWS * natural_mm
            if focus_mm:
                bottom_mm = max(bottom_mm, focus_mm[1] + BELOW_FOCUS_PIXELS * natural_mm)
        rows = round((bottom_mm - self.top_mm) / pixel_mm)
        if min(rows, columns) < MIN_SIDE_PIXELS or rows * columns > MAX_PIXELS:
            raise ValueError(
                f"field_of_view gives {columns} x {rows} pixels: each side needs {MIN_SIDE_PIXELS} or more, "
                f"and there may be {MAX_PIXELS:,} in all"
            )
        grid = Grid(rows, columns, pixel_mm, probe.centre_x_mm, self.top_mm)
        left_mm, right_mm, _, _ = grid.extent_mm
        if focus_mm and not left_mm < focus_mm[0] < right_mm:
            raise ValueError("calibration.focus_mm is outside the image: see field_of_view.width_mm")
        return grid

    def check_holds(self, focus_mm: tuple[float, float] | None) -> None:
        """Raise a ValueError if the depths that are given leave the focus out, whatever the probe."""
        if focus_mm and not self.top_mm < focus_mm[1] < (self.bottom_mm or math.inf):
            raise ValueError("calibration.focus_mm is outside the image: see field_of_view")


def check_records_reach_bottom(setup: Setup) -> None:
    """Raise a ValueError if the scanner stops listening before sound can come from the image's last row."""
    bottom_mm = float(setup.grid.z_mm[-1])
    one_way_us = 1000 * bottom_mm / setup.focusing.sound_speed_m_per_s + setup.probe.lens_delay_us
    records = (
        ("photoacoustic", setup.sampling, one_way_us + setup.focusing.time_zero_us),
        ("B-mode", setup.echo_sampling, 2 * one_way_us),
    )
    shortfalls = []
    for name, sampling, arrival_us in records:
        needed = math.ceil((arrival_us - sampling.first_sample_us) * sampling.rate_mhz)
        if needed > sampling.samples:
            shortfalls.append(f"its {name} record has {sampling.samples} samples and needs {needed}")
    if shortfalls:
        raise ValueError(
            f"the scanner does not listen as deep as the image's bottom, {bottom_mm:.1f} mm: "
            f"{', and '.join(shortfalls)}. Start it with longer records, or lower field_of_view.bottom_mm"
        )
