"""One frame of a video: the outline over B-mode and over the first wavelength."""

import functools

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from ....models.breast.frame import rim
from ...control.messages import State, Status
from ...imaging.grid import Grid
from ...imaging.records import THRESHOLD, LesionMap
from ...recording.reader import Recording
from ...recording.shading import BMODE_RANGE_DB, OUTLINE, PHOTOACOUSTIC_RANGE_DB, Levels, log_compress, top_of
from ..reports.page import FONTS
from .selection import model_mark

PANEL, MARGIN, BAR = (512, 340), 8, 36
SIZE = (2 * PANEL[0] + 3 * MARGIN, PANEL[1] + 2 * BAR)
BACKGROUND, TEXT, AMBER = "#14171c", "#e6e9ee", "#f0c24b"
SCALE_BAR_MM = 5
FONT = ImageFont.truetype(FONTS / "DejaVuSans.ttf", 15)
PALETTES = [
    matplotlib.colormaps[name](np.arange(256), bytes=True)[:, :3].tobytes() for name in ("gray", "inferno")
]


def _envelopes(lesion_map: LesionMap) -> tuple[NDArray | None, NDArray | None]:
    """The two panels' images: B-mode, and the first wavelength."""
    return lesion_map.bmode, None if lesion_map.images is None else lesion_map.images[0]


@functools.lru_cache(64)
def _lettering(text: str, colour: str, anchor: str, edge: int) -> tuple[Image.Image, int, int]:
    """A picture of some text, and its corner's offset. Drawing text takes longer than all else in a frame."""
    left, top, right, bottom = map(int, FONT.getbbox(text, stroke_width=edge, anchor=anchor))
    tile = Image.new(
        "RGBA", (right - left, bottom - top), (*ImageColor.getrgb("black" if edge else colour), 0)
    )
    ImageDraw.Draw(tile).text(
        (-left, -top), text, colour, FONT, anchor, stroke_width=edge, stroke_fill="black"
    )
    return tile, left, top


def _write(
    image: Image.Image, x: float, y: float, text: str, colour: str, anchor: str, edge: int = 0
) -> None:
    tile, left, top = _lettering(text, colour, anchor, edge)
    image.paste(tile, (round(x) + left, round(y) + top), tile)


def _panel(shades: NDArray[np.uint8], palette: bytes, outline: Image.Image | None, grid: Grid) -> Image.Image:
    """One coloured image, scaled to fit, with the outline and a scale bar."""
    panel = Image.fromarray(shades)
    panel.putpalette(palette)
    panel = panel.convert("RGB")
    if outline:
        panel.paste(OUTLINE, mask=outline)
    scale = min(PANEL[0] / grid.columns, PANEL[1] / grid.rows)
    panel = panel.resize((round(scale * grid.columns), round(scale * grid.rows)))
    right, foot = panel.width - 12, panel.height - 12
    left = right - SCALE_BAR_MM / grid.pixel_mm * scale
    ImageDraw.Draw(panel).rectangle((left, foot - 4, right, foot), TEXT, "black")
    _write(panel, (left + right) / 2, foot - 9, f"{SCALE_BAR_MM} mm", TEXT, "ms", 2)
    return panel


class Painter:
    """Paints a video's frames. One map fixes their brightness, so any change in it is the tissue's."""

    def __init__(self, recording: Recording, reference: LesionMap) -> None:
        self._recording = recording
        self._levels = [
            Levels(0.0 if each is None else 20 * np.log10(top_of(each)), range_db)
            for each, range_db in zip(
                _envelopes(reference), (BMODE_RANGE_DB, PHOTOACOUSTIC_RANGE_DB), strict=True
            )
        ]

    def frame(self, status: Status, lesion_map: LesionMap | None) -> Image.Image:
        frame, recording = Image.new("RGB", SIZE, BACKGROUND), self._recording
        middle, right = SIZE[0] / 2, SIZE[0] - MARGIN
        head, foot = BAR / 2, SIZE[1] - BAR / 2
        colour = AMBER if status.state in (State.SONICATING, State.FAULT) else TEXT
        _write(frame, MARGIN, head, status.state.upper(), colour, "lm")
        _write(frame, right, head, f"{status.time_s - recording.start_s:.1f} s", TEXT, "rm")
        if recording.simulated:
            ImageDraw.Draw(frame).rounded_rectangle((middle - 64, 6, middle + 64, BAR - 6), 4, AMBER)
            _write(frame, middle, head, "SIMULATION", BACKGROUND, "mm")
        if not lesion_map or lesion_map.summary.problem:
            why = f"No map: {lesion_map.summary.problem}" if lesion_map else "No map"
            _write(frame, middle, SIZE[1] / 2, why, TEXT, "mm")
            return frame
        summary, probability = lesion_map.summary, lesion_map.probability
        period = recording.period_of(summary.shot)
        if not recording.simulated and (mark := model_mark(period)):
            _write(frame, middle, head, mark.upper(), AMBER, "mm")
        outline = None if probability is None else Image.fromarray(rim(probability > THRESHOLD, 2))
        titles = "B-mode", f"{period.setup.wavelengths_nm[0]:g} nm"
        for index, envelope in enumerate(_envelopes(lesion_map)):
            if envelope is not None:
                shades = log_compress(envelope, self._levels[index])
                left = MARGIN + index * (PANEL[0] + MARGIN)
                frame.paste(_panel(shades, PALETTES[index], outline, period.setup.grid), (left, BAR))
                _write(frame, left + 8, BAR + 6, titles[index], TEXT, "la", 2)
        if sizes := [f"{each.depth_mm:.1f} × {each.width_mm:.1f}" for each in (summary.lesions or ())[:8]]:
            _write(frame, MARGIN, foot, f"Depth × width (mm):  {',  '.join(sizes)}", OUTLINE, "lm")
        _write(frame, right, foot, f"Stage {summary.stage_mm:.1f} mm", TEXT, "rm")
        return frame
