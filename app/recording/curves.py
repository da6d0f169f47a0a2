"""The views that need no model: how each is shown, and its mean in a region of the tissue over time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..control.box import Box
from ..imaging.records import THERMOMETRY_LIMIT_C, LesionMap, Thermometry, Views
from .reader import Recording

FOCUS_REGION_MM = 1.0  # to each side of the focus
EVERY_S = 0.2
MOST_OPACITY = 0.85


class ViewStyle(NamedTuple):
    """How a view is shown."""

    field: str  # of Views
    title: str
    unit: str
    faintest: float  # less is left clear in an overlay, as it is mostly noise
    strongest: float
    colours: str  # a Matplotlib colour map
    caveat: str = ""

    def opacity(self, values: NDArray) -> NDArray:
        """Of an overlay of these values, from 0 to MOST_OPACITY."""
        return MOST_OPACITY * np.nan_to_num(values / self.faintest - 1).clip(0, 1)


class View(Enum):
    TEMPERATURE = ViewStyle(
        "temperature_rise_c",
        "Temperature rise",
        "°C",
        faintest=5.0,
        strongest=Thermometry().most_rise_c,
        colours="plasma",
        caveat=f"valid only to about {THERMOMETRY_LIMIT_C:g} °C",
    )
    SPECTRUM = ViewStyle("spectral_change_percent", "Change of spectrum", "%", 4.0, 20.0, "viridis")
    ECHO = ViewStyle("echo_brightening_db", "Echo brightening", "dB", 3.5, 12.0, "cool")

    def of(self, views: Views | None) -> NDArray[np.float32] | None:
        """Its (z, x) values on `views.grid`, or None where the run could not make it."""
        return getattr(views, self.value.field) if views else None


@dataclass(frozen=True)
class Curves:
    """Each view's mean in one region. It is NaN where the map was withheld or could not judge the region."""

    times_s: NDArray[np.float64]  # on the run's clock
    values: dict[View, NDArray[np.float64]]

    def past_thermometry(self, thermometry: Thermometry) -> NDArray[np.bool_]:
        """The times from when the region first got too hot. Coagulation changes its amplitude for good."""
        return np.logical_or.accumulate(self.values[View.TEMPERATURE] > thermometry.most_rise_c)


def focus_region(x_mm: float, z_mm: float) -> Box:
    """The region about a focus, with x in tissue coordinates like that of every region."""
    return Box.at(x_mm, z_mm).widened(FOCUS_REGION_MM, FOCUS_REGION_MM)


def region_mean(lesion_map: LesionMap, view: View, region: Box) -> float:
    """The mean over the region's cells that could be judged, or NaN. It suits live and recorded maps."""
    values = view.of(lesion_map.views)
    if lesion_map.views is None or values is None:
        return math.nan
    grid = lesion_map.views.grid
    rows = _within(grid.z_mm, region.top_mm, region.bottom_mm, grid.pixel_mm)
    x_mm = grid.x_mm + lesion_map.summary.stage_mm
    columns = _within(x_mm, region.left_mm, region.right_mm, grid.pixel_mm)
    inside = values[np.ix_(rows, columns)]
    judged = inside[np.isfinite(inside)]
    return float(judged.mean()) if judged.size else math.nan


def region_curves(maps: Iterable[LesionMap], region: Box) -> Curves:
    """Of any maps, in order. They are not kept, so it can follow a live rig for as long as it runs."""
    rows = [[each.summary.time_s, *(region_mean(each, view, region) for view in View)] for each in maps]
    times_s, *values = np.reshape(rows, (-1, 1 + len(View))).T
    return Curves(times_s, dict(zip(View, values, strict=True)))


def recorded_curves(
    recording: Recording,
    region: Box,
    from_s: float = -math.inf,
    to_s: float = math.inf,
    every_s: float = EVERY_S,
) -> Curves:
    """From the first stored map in each `every_s` that was not withheld, if there is one."""
    chosen = {}
    for summary in recording.summaries(from_s, to_s):
        step = (summary.time_s - recording.start_s) // every_s
        if step not in chosen or chosen[step].problem:
            chosen[step] = summary
    maps = (LesionMap(summary=each, views=recording.views(each.shot)) for each in chosen.values())
    return region_curves(maps, region)


def _within(centres_mm: NDArray, low_mm: float, high_mm: float, cell_mm: float) -> NDArray[np.bool_]:
    """The cells whose centres are in the range. A range narrower than a cell gets the nearest."""
    return np.abs(centres_mm - (low_mm + high_mm) / 2) <= max(high_mm - low_mm, cell_mm) / 2
