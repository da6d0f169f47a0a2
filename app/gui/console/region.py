"""The last minute of the views that need no model, for the curve of any region. No Qt here."""

import copy
import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...control.box import Box
from ...control.messages import Status
from ...imaging.records import LesionMap, Thermometry
from ...recording.curves import View, focus_region, region_mean
from .history import BREAK_S, SAMPLE_S, focus_x_mm, hifu_on

KEPT_S = 60.0


def region_at_focus(status: Status, stage_mm: float) -> Box | None:
    """The region that is followed until the operator chooses one."""
    return focus_region(focus_x_mm(status, stage_mm), status.focus_mm[1]) if status.focus_mm else None


@dataclass
class Moment:
    """One map's views, without its images. With no map, it breaks the curve."""

    time_s: float
    lesion_map: LesionMap | None = None
    focus: Box | None = None
    hifu: bool = False
    _means: dict[tuple[View, Box], float] = field(default_factory=dict)

    @classmethod
    def of(cls, lesion_map: LesionMap, status: Status) -> "Moment":
        summary = lesion_map.summary
        # Copied, as an array from a message keeps all of that message in memory.
        views_only = LesionMap(summary=summary, views=copy.deepcopy(lesion_map.views))
        return cls(summary.time_s, views_only, region_at_focus(status, summary.stage_mm), hifu_on(status))

    def mean(self, view: View, region: Box | None) -> float:
        if not (self.lesion_map and region):
            return math.nan
        if (view, region) not in self._means:
            self._means[view, region] = region_mean(self.lesion_map, view, region)
        return self._means[view, region]


class RegionCurve(NamedTuple):
    """Each array has one value for each moment."""

    times_s: NDArray[np.float64]
    values: NDArray[np.float64]
    too_hot: NDArray[np.bool_]  # a temperature that is no longer valid
    hifu: NDArray[np.bool_]


class RegionHistory:
    """It keeps the views themselves, so a region that is chosen now has a curve from before."""

    def __init__(self) -> None:
        self.moments: deque[Moment] = deque(maxlen=round(KEPT_S / SAMPLE_S))
        self.chosen: Box | None = None  # None follows the focus
        self._overheated_s: dict[Box, float] = {}  # when each region first passed the limit of thermometry

    def add(self, lesion_map: LesionMap, status: Status) -> None:
        time_s = lesion_map.summary.time_s
        while self.moments and self.moments[-1].time_s > time_s:  # a replay has gone back
            self.moments.pop()
        since_s = time_s - self.moments[-1].time_s if self.moments else SAMPLE_S
        if since_s > BREAK_S:
            self.moments.append(Moment(self.moments[-1].time_s + SAMPLE_S))
        if since_s >= 0.9 * SAMPLE_S:
            self.moments.append(moment := Moment.of(lesion_map, status))
            if status.setup:
                self._is_too_hot(moment, status.setup.thermometry)

    def curve(self, view: View, thermometry: Thermometry) -> RegionCurve:
        is_temperature = view is View.TEMPERATURE
        return RegionCurve(
            times_s=np.array([each.time_s for each in self.moments]),
            values=np.array([each.mean(view, self.chosen or each.focus) for each in self.moments]),
            too_hot=np.array(
                [is_temperature and self._is_too_hot(each, thermometry) for each in self.moments], bool
            ),
            hifu=np.array([each.hifu for each in self.moments], bool),
        )

    def _is_too_hot(self, moment: Moment, thermometry: Thermometry) -> bool:
        """Coagulation changes the amplitude for good, so a region that has been too hot stays so."""
        region = self.chosen or moment.focus
        if not region:
            return False
        since_s = self._overheated_s.get(region, math.inf)
        if moment.time_s < since_s and moment.mean(View.TEMPERATURE, region) > thermometry.most_rise_c:
            since_s = self._overheated_s[region] = moment.time_s
        return moment.time_s >= since_s
