"""One image of a report's figure, in tissue coordinates, and what is drawn over it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from ...control.box import Box
from ...imaging.grid import Grid
from ...imaging.records import THRESHOLD, LesionMap, Setup
from ...recording.curves import View
from ...recording.shading import BMODE_RANGE_DB, OUTLINE, PHOTOACOUSTIC_RANGE_DB, decibels, top_of
from ...recording.sonications import Delivery
from . import page

EDGED = [withStroke(linewidth=2.6, foreground="black")]
TARGET = "#ffffff"  # as in the console
KEEP_OUT = "#ff6a4d"
BLIND = "#c9ced6"
VEIL = "#14171c80"
TOO_HOT = "#ffffff"
TARGET_BAR_MM = 1.0  # to each side of the focus
NUMBER_PT = 8
NUMBER_ROWS = 3


class MapPanel(NamedTuple):
    """A map to show."""

    title: str
    map: LesionMap
    setup: Setup

    def envelope(self, echo: bool) -> NDArray | None:
        """The B-mode image, or else that of the first wavelength."""
        if echo:
            return self.map.bmode
        return None if self.map.images is None else self.map.images[0]

    def extent_mm(self, grid: Grid | None = None) -> tuple[float, float, float, float]:
        """Left, right, bottom and top in the tissue, of the image or of another grid in it."""
        left_mm, right_mm, bottom_mm, top_mm = (grid or self.setup.grid).extent_mm
        stage_mm = self.map.summary.stage_mm
        return left_mm + stage_mm, right_mm + stage_mm, bottom_mm, top_mm


def draw_images(
    axes: Sequence[Axes], panels: Sequence[MapPanel], echo: bool, *, grey: bool = False
) -> AxesImage | None:
    """On one scale and over one stretch of the tissue, so that they can be compared. Returns one of them."""
    envelopes = [panel.envelope(echo) for panel in panels]
    top = max((top_of(each) for each in envelopes if each is not None), default=1.0)
    colours = "gray" if echo or grey else "inferno"
    range_db = BMODE_RANGE_DB if echo else PHOTOACOUSTIC_RANGE_DB
    extents_mm = np.array([panel.extent_mm() for panel in panels])
    image = None
    for ax, panel, envelope in zip(axes, panels, envelopes, strict=True):
        if envelope is None:
            ax.text(0.5, 0.5, "not recorded", ha="center", color=page.MUTED, transform=ax.transAxes)
        else:
            image = ax.imshow(
                decibels(envelope, top), colours, vmin=-range_db, vmax=0, extent=panel.extent_mm()
            )
        _hatch_blind(ax, panel)
        draw_outline(ax, panel)
        kind = "B-mode" if echo else f"{panel.setup.wavelengths_nm[0]:g} nm"
        ax.set(title=f"{panel.title}: {kind}", aspect="equal", facecolor=page.RULE)
        ax.set_xlim(extents_mm[:, 0].min(), extents_mm[:, 1].max())
        ax.set_ylim(extents_mm[:, 2].max(), extents_mm[:, 3].min())
    return image


def draw_view(ax: Axes, panel: MapPanel, view: View) -> AxesImage | None:
    """Lay a view over the image. It is clear where it is faint, or could not be judged."""
    views, look = panel.map.views, view.value
    values = view.of(views)
    if views is None or values is None:
        return None
    colours = matplotlib.colormaps[look.colours]
    strongest = look.strongest
    if view is View.TEMPERATURE:
        colours = colours.with_extremes(over=TOO_HOT)
        strongest = panel.setup.thermometry.most_rise_c
    extent_mm = panel.extent_mm(views.grid)
    return ax.imshow(values, colours, vmin=0, vmax=strongest, extent=extent_mm, alpha=look.opacity(values))


def draw_box(ax: Axes, box: Box, colour: str, **style: object) -> None:
    size_mm = (box.right_mm - box.left_mm, box.bottom_mm - box.top_mm)
    patch = Rectangle((box.left_mm, box.top_mm), *size_mm, fill=False, edgecolor=colour, zorder=3)
    patch.set(**style)
    ax.add_artist(patch)


def draw_zones(ax: Axes, deliveries: Iterable[Delivery]) -> None:
    for zone in {zone for each in deliveries for zone in each.keep_out}:
        draw_box(ax, zone.box, KEEP_OUT, hatch="xx", linewidth=1.2)


def draw_targets(ax: Axes, panel: MapPanel, deliveries: Iterable[Delivery]) -> None:
    """A bar at each target depth, and two at each target width."""
    if panel.map.surface_mm is None:
        return
    columns_mm = panel.setup.grid.x_mm + panel.map.summary.stage_mm
    style = {"color": TARGET, "linewidth": 1.4, "path_effects": EDGED, "scalex": False, "scaley": False}
    for each in deliveries:
        x_mm = each.began.x_mm
        surface_mm = np.interp(x_mm, columns_mm, panel.map.surface_mm, left=math.nan, right=math.nan)
        if depth_mm := each.targets_mm.get("depth"):
            z_mm = surface_mm + depth_mm / panel.setup.depth_scale
            ax.plot([x_mm - TARGET_BAR_MM, x_mm + TARGET_BAR_MM], [z_mm] * 2, **style)
        if width_mm := each.targets_mm.get("width"):
            for edge_mm in (x_mm - width_mm / 2, x_mm + width_mm / 2):
                ax.plot([edge_mm] * 2, [surface_mm, surface_mm + 2 * TARGET_BAR_MM], **style)


def draw_numbers(ax: Axes, deliveries: Iterable[Delivery], width_pt: float) -> None:
    """A pointer over each target, and its numbers in the lowest row with room. `width_pt` is the image's."""
    places: dict[float, list[str]] = {}
    for each in deliveries:
        places.setdefault(round(each.began.x_mm, 1), []).append(str(each.number))
    left_mm, right_mm = ax.get_xlim()
    letter_mm = 0.65 * NUMBER_PT * (right_mm - left_mm) / width_pt
    taken_to_mm = [-math.inf] * NUMBER_ROWS
    style = {"color": "white", "path_effects": EDGED, "ha": "center", "va": "top", "annotation_clip": True}
    top = {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points"}
    for x_mm, numbers in sorted(places.items()):
        ax.annotate("▼", (x_mm, 1), (0, -3 - NUMBER_ROWS * NUMBER_PT), size=4, **top, **style)
        text = ",".join(numbers) if len(numbers) < 3 else f"{numbers[0]}…{numbers[-1]}"
        half_mm = letter_mm * (len(text) + 0.8) / 2
        for row in reversed(range(NUMBER_ROWS)):
            if x_mm - half_mm >= taken_to_mm[row]:
                taken_to_mm[row] = x_mm + half_mm
                ax.annotate(text, (x_mm, 1), (0, -2 - row * NUMBER_PT), size=NUMBER_PT, **top, **style)
                break


def draw_outline(ax: Axes, panel: MapPanel, only: Box | None = None) -> None:
    """Of all the map's lesions or, dashed, of the one in a box."""
    probability, grid = panel.map.probability, panel.setup.grid
    if probability is None:
        return
    x_mm = grid.x_mm + panel.map.summary.stage_mm
    if only:
        across = (x_mm >= only.left_mm) & (x_mm <= only.right_mm)
        down = (grid.z_mm >= only.top_mm) & (grid.z_mm <= only.bottom_mm)
        probability = probability * np.outer(down, across)
    if probability.max() > THRESHOLD:
        style = {"colors": OUTLINE, "linewidths": 1.2, "linestyles": "dashed" if only else "solid"}
        ax.contour(x_mm, grid.z_mm, probability, [THRESHOLD], path_effects=EDGED, **style)


def _hatch_blind(ax: Axes, panel: MapPanel) -> None:
    views = panel.map.views
    if views is not None and views.blind.any():
        x_mm = views.grid.x_mm + panel.map.summary.stage_mm
        hatching = ax.contourf(x_mm, views.grid.z_mm, views.blind, [0.5, 1.5], colors=[VEIL], hatches=["//"])
        hatching.set(edgecolor=BLIND, linewidth=0.5)
