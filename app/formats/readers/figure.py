"""Figures with millimetre axes. Pillow draws them, as Matplotlib would double a command's time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ...imaging.grid import Grid

GREY = ((0, 0, 0), (255, 255, 255))
HEAT = ((0, 0, 4), (66, 10, 104), (147, 38, 103), (221, 81, 58), (252, 165, 10), (252, 255, 164))
INK, FAINT, OUTLINE = (30, 30, 30), (105, 105, 105), (0, 230, 255)
LEFT, TOP, RIGHT, BOTTOM, BANNER = 72, 36, 100, 58, 62  # margins, in pixels


class Panel(NamedTuple):
    title: str
    values: NDArray
    limits: tuple[float, float]
    unit: str
    colours: Sequence[tuple[int, int, int]] = HEAT
    outlined: NDArray[np.bool_] | None = None


def draw(panels: Sequence[Panel], grid: Grid, title: str, caption: str) -> Image.Image:
    across = len(panels) if len(panels) <= 2 else 2 if len(panels) == 4 else 3
    scale = (900, 640, 520)[across - 1] / max(grid.shape)
    size = (max(round(grid.columns * scale), 1), max(round(grid.rows * scale), 1))
    cell = (LEFT + size[0] + RIGHT, TOP + size[1] + BOTTOM)
    width = max(
        across * cell[0], 2 * LEFT + round(max(_font(20).getlength(title), _font(14).getlength(caption)))
    )
    figure = Image.new("RGB", (width, BANNER + math.ceil(len(panels) / across) * cell[1]), "white")
    pen = ImageDraw.Draw(figure)
    pen.text((LEFT, 14), title, INK, _font(20))
    pen.text((LEFT, 41), caption, FAINT, _font(14))
    for number, panel in enumerate(panels):
        row, column = divmod(number, across)
        figure.paste(_panel(panel, grid, size, cell), (column * cell[0], BANNER + row * cell[1]))
    return figure


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _coloured(shares: NDArray, colours: Sequence[tuple[int, int, int]], size: tuple[int, int]) -> Image.Image:
    levels = Image.fromarray((shares.clip(0, 1) * 255).round().astype(np.uint8)).resize(
        size, Image.Resampling.BILINEAR
    )
    stops = np.linspace(0, 255, len(colours))
    palette = np.stack([np.interp(range(256), stops, part) for part in zip(*colours, strict=True)], axis=1)
    levels.putpalette(palette.astype(np.uint8).tobytes())
    return levels.convert("RGB")


def _ticks(start: float, end: float, pixels: int) -> list[tuple[str, float]]:
    """Round values at least 50 pixels apart, each with its distance in pixels from `start`."""
    least = abs(end - start) * 50 / pixels
    step = next(s for factor in (1, 2, 5, 10) if (s := factor * 10 ** math.floor(math.log10(least))) >= least)
    counts = range(math.ceil(min(start, end) / step), math.floor(max(start, end) / step + 1e-9) + 1)
    return [(f"{n * step:g}", (n * step - start) / (end - start) * pixels) for n in counts]


def _panel(panel: Panel, grid: Grid, size: tuple[int, int], cell: tuple[int, int]) -> Image.Image:
    (width, height), (low, high), font = size, panel.limits, _font(15)
    picture = _coloured((panel.values - low) / (high - low), panel.colours, size)
    if panel.outlined is not None:
        inside = np.asarray(Image.fromarray(panel.outlined).resize(size))
        padded = np.pad(inside, 2)
        core = padded[4:, 2:-2] & padded[:-4, 2:-2] & padded[2:-2, 4:] & padded[2:-2, :-4]
        picture.paste(OUTLINE, mask=Image.fromarray(inside & ~core))
    canvas = Image.new("RGB", cell, "white")
    canvas.paste(picture, (LEFT, TOP))
    pen, floor, bar = ImageDraw.Draw(canvas), TOP + height, LEFT + width + 16
    pen.text((LEFT + width / 2, TOP - 8), panel.title, INK, _font(17), "ms")
    left, right, bottom, top = grid.extent_mm
    for text, at in _ticks(left, right, width):
        pen.line([(LEFT + at, floor), (LEFT + at, floor + 5)], INK)
        pen.text((LEFT + at, floor + 9), text, INK, font, "mt")
    pen.text((LEFT + width / 2, floor + 42), "x (mm)", INK, font, "ms")
    for text, at in _ticks(top, bottom, height):
        pen.line([(LEFT - 6, TOP + at), (LEFT - 1, TOP + at)], INK)
        pen.text((LEFT - 10, TOP + at), text, INK, font, "rm")
    side = Image.new("RGB", (120, 22), "white")
    ImageDraw.Draw(side).text((60, 11), "z (mm)", INK, font, "mm")
    canvas.paste(side.rotate(90, expand=True), (12, TOP + height // 2 - 60))
    canvas.paste(_coloured(np.linspace(1, 0, 256)[:, None], panel.colours, (14, height)), (bar, TOP))
    pen.rectangle([bar, TOP, bar + 14, floor - 1], outline=FAINT)
    pen.text((bar, TOP - 10), panel.unit, INK, font, "ls")
    for text, at in _ticks(high, low, height):
        pen.line([(bar + 14, TOP + min(at, height - 1)), (bar + 18, TOP + min(at, height - 1))], INK)
        pen.text((bar + 23, TOP + at), text, INK, font, "lm")
    return canvas
