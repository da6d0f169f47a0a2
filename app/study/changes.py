"""What has changed in an acquisition since before ablation, for a person to label by. It needs no model."""

import math
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..imaging.change.cells import Floats, blur
from ..imaging.change.views import echo_brightening_db
from ..imaging.findings import survey
from ..imaging.grid import Grid
from ..imaging.measure import find_surface
from ..imaging.records import Thermometry
from ..recording.curves import View, ViewStyle
from .labelling import comparable_nm
from .reference import observe_acquisition
from .store import Acquisition

DB_PER_NEPER = 20 / math.log(10)


class ChangeKind(Enum):
    """How each is shown. The level stands in for the live view's temperature, as this tissue has cooled."""

    SPECTRUM = View.SPECTRUM.value
    LEVEL = ViewStyle("level_db", "Change of level", "dB", faintest=1.5, strongest=8.0, colours="PiYG")
    ECHO = View.ECHO.value

    @property
    def signed(self) -> bool:
        """Whether a fall is shown as well as a rise."""
        return self is ChangeKind.LEVEL


NEEDS = {
    ChangeKind.SPECTRUM: "two or more wavelengths",
    ChangeKind.ECHO: "a B-mode image from before ablation and one from now",
}


class ChangeMaps(NamedTuple):
    grid: Grid  # of the values, in the image's coordinates
    values: dict[
        ChangeKind, Floats | None
    ]  # (z, x), NaN where it cannot be judged; None for want of its NEEDS


def changes_of(acquisition: Acquisition) -> ChangeMaps:
    """With no usable reference it raises a ValueError, which says why."""
    if acquisition == acquisition.before:
        raise ValueError("Nothing has changed yet: these are the images from before ablation.")
    wavelengths_nm = comparable_nm(acquisition)
    scene, aligned, problem = observe_acquisition(acquisition, wavelengths_nm)
    if aligned is None or scene.change is None:
        raise ValueError(f"No change can be shown, as {problem}.")
    echo_db = None
    bmode = acquisition.bmode()
    if bmode is not None and aligned.echo_power is not None:
        echo_db = echo_brightening_db(scene.cells.mean_product(bmode, bmode), aligned.echo_power)
    surface = find_surface(acquisition.images(wavelengths_nm[:1])[0], acquisition.grid)
    views = survey(scene, surface, 0.0, Thermometry(), echo_db).views
    # The temperature is also a change of level, and its view leaves out what grating lobes brighten.
    assert views.temperature_rise_c is not None
    judged = np.isfinite(views.temperature_rise_c)
    level_db = np.where(judged, DB_PER_NEPER * blur(scene.change.level, 1, 1), np.float32("nan"))
    values = {
        ChangeKind.SPECTRUM: views.spectral_change_percent,
        ChangeKind.LEVEL: level_db,
        ChangeKind.ECHO: views.echo_brightening_db,
    }
    return ChangeMaps(views.grid, values)
