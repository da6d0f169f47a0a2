"""What lies over B-mode besides the lesion: the views that need no model, and the unseen tissue."""

import numpy as np
import pyqtgraph as pg
from matplotlib import colormaps
from numpy.typing import NDArray
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtGui import QBrush, QPen, QPolygonF
from PyQt6.QtWidgets import QGraphicsPolygonItem

from ...imaging.grid import Grid
from ...imaging.records import Thermometry, Views
from ...recording.curves import MOST_OPACITY, View

CLEAR, HOTTER = 0, 255  # the bytes at the ends of a colour table; a view's scale lies between them
HOTTER_COLOUR = "#ffffff"
HATCH_COLOUR = "#a9b4c6"


def strongest(view: View, thermometry: Thermometry) -> float:
    """The value at the top of a view's scale."""
    return thermometry.most_rise_c if view is View.TEMPERATURE else view.value.strongest


def scale_colours(view: View) -> pg.ColorMap:
    """From the faintest value that is shown to the strongest, fading in as in reports."""
    look = view.value
    shares = np.linspace(0, 1, HOTTER - 1)
    colours = colormaps[look.colours](shares, bytes=True)
    colours[:, 3] = 255 * look.opacity(np.linspace(look.faintest, look.strongest, len(shares))) / MOST_OPACITY
    return pg.ColorMap(shares, colours)


def colour_table(view: View) -> pg.ColorMap:
    """The colour of each byte that `to_bytes` makes."""
    scale = np.asarray(scale_colours(view).getLookupTable(nPts=HOTTER - 1, alpha=True))
    return pg.ColorMap(
        None, np.vstack([(0, 0, 0, 0), scale, pg.mkColor(HOTTER_COLOUR).getRgb()]).astype("u1")
    )


def to_bytes(view: View, values: NDArray[np.float32], thermometry: Thermometry) -> NDArray[np.uint8]:
    """A view's (z, x) values for its colour table. What is faint or was not judged is clear."""
    faintest = view.value.faintest
    shares = (np.nan_to_num(values) - faintest) / max(strongest(view, thermometry) - faintest, 1.0)
    pixels = (1 + (HOTTER - 2) * shares.clip(0, 1)).astype(np.uint8)
    pixels[shares < 0] = CLEAR
    if view is View.TEMPERATURE:
        pixels[values > thermometry.most_rise_c] = HOTTER
    return pixels


class Hatching(QGraphicsPolygonItem):
    """Covers the tissue that has too little signal to judge, which in each column is all below some depth."""

    def __init__(self) -> None:
        super().__init__()
        self.setPen(QPen(Qt.PenStyle.NoPen))
        self.setBrush(QBrush(pg.mkColor(f"{HATCH_COLOUR}70"), Qt.BrushStyle.BDiagPattern))
        self._shade = QGraphicsPolygonItem(self)  # or the lines would be lost in the speckle
        self._shade.setFlag(self.GraphicsItemFlag.ItemStacksBehindParent)
        self._shade.setPen(QPen(Qt.PenStyle.NoPen))
        self._shade.setBrush(pg.mkBrush("#0b0d1078"))

    def draw(self, views: Views | None, stage_mm: float, image: Grid) -> None:
        """The views' cells may overhang the image, to which this keeps."""
        corners = []
        image_left_mm, image_right_mm, image_bottom_mm, _ = image.extent_mm
        if views and views.blind.any():
            grid = views.grid
            left_mm, _, _, top_mm = grid.extent_mm
            limits_mm = top_mm + np.count_nonzero(~views.blind, axis=0) * grid.pixel_mm
            edges_mm = left_mm + np.arange(grid.columns + 1) * grid.pixel_mm
            edges_mm = edges_mm.clip(image_left_mm, image_right_mm) + stage_mm
            z_mm = np.minimum([np.inf, *np.repeat(limits_mm, 2), np.inf], image_bottom_mm)
            corners = [QPointF(x, z) for x, z in zip(np.repeat(edges_mm, 2), z_mm, strict=True)]
        self.setPolygon(QPolygonF(corners))
        self._shade.setPolygon(self.polygon())
