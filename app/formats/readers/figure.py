"""Draw a result's images, with millimetre axes and a colour bar each."""

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...imaging.grid import Grid
from ...recording.shading import OUTLINE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GREY, HEAT = "gray", "inferno"  # Matplotlib's colour maps
HATCHING = "#8a94a3"
DPI = 100
LONGEST_SIDE = {1: 900, 2: 640, 3: 520}  # of a picture, in dots, by the number of panels in a row
LEFT, TOP, RIGHT, BOTTOM, BANNER = 72, 36, 110, 58, 62  # margins, in dots
CAPTION_DOTS_PER_LETTER = 7.5


class FigurePanel(NamedTuple):
    title: str
    values: NDArray  # (z, x)
    limits: tuple[float, float]
    unit: str
    colours: str = HEAT
    outlined: NDArray[np.bool_] | None = None
    hatched: NDArray[np.bool_] | None = None


def draw(panels: Sequence[FigurePanel], grid: Grid, title: str, caption: str) -> Image.Image:
    """The margins are fixed, as Matplotlib's own layout takes longer than drawing does."""
    # Matplotlib loads only here, so that scripts that draw nothing do not wait for it.
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    across = 2 if len(panels) == 4 else min(len(panels), 3)
    scale = LONGEST_SIDE[across] / max(grid.shape)
    picture = np.maximum(scale * np.array([grid.columns, grid.rows]), 1)
    cell = picture + np.array([LEFT + RIGHT, TOP + BOTTOM])
    width = max(across * cell[0], 2 * LEFT + CAPTION_DOTS_PER_LETTER * max(len(caption), 1.5 * len(title)))
    size = np.array([width, BANNER + math.ceil(len(panels) / across) * cell[1]])

    figure = Figure(figsize=tuple(size / DPI), dpi=DPI)
    figure.text(LEFT / width, 1 - 30 / size[1], title, size=14, parse_math=False)
    figure.text(LEFT / width, 1 - 54 / size[1], caption, size=10, color="dimgrey", parse_math=False)
    for number, panel in enumerate(panels):
        row, column = divmod(number, across)
        corner = np.array([column * cell[0] + LEFT, size[1] - BANNER - (row + 1) * cell[1] + BOTTOM])
        bar_corner = corner + np.array([picture[0] + 16, 0])
        axes = figure.add_axes((*corner / size, *picture / size))  # pyright: ignore
        bar = figure.add_axes((*bar_corner / size, 14 / width, picture[1] / size[1]))  # pyright: ignore
        _draw_panel(panel, grid, axes, bar)
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a file's name may be in any script
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _draw_panel(panel: FigurePanel, grid: Grid, axes: "Axes", bar: "Axes") -> None:
    low, high = panel.limits
    picture = axes.imshow(
        panel.values,
        panel.colours,
        vmin=low,
        vmax=high,
        extent=grid.extent_mm,
        aspect="auto",
        interpolation="bilinear",
        interpolation_stage="data",
    )
    if panel.outlined is not None and panel.outlined.any() and not panel.outlined.all():
        axes.contour(grid.x_mm, grid.z_mm, panel.outlined, [0.5], colors=OUTLINE, linewidths=1.2)
    if panel.hatched is not None and panel.hatched.any():
        hatching = axes.contourf(grid.x_mm, grid.z_mm, panel.hatched, [0.5, 1], colors="none", hatches=["//"])
        hatching.set(hatchcolor=HATCHING, hatch_linewidth=0.6)
    axes.set(xlabel="x (mm)", ylabel="z (mm)")
    axes.set_title(panel.title, parse_math=False)
    axes.figure.colorbar(picture, cax=bar, label=panel.unit)
