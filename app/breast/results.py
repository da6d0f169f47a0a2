"""What is written of each image: its row of measurements, and its pictures."""

import numpy as np
from PIL import Image

from ...models.breast.frame import Grey, Mask, rim
from . import measure
from .scan import Scan

FORMAT_VERSION = 1
COLUMNS = (
    *("file", "name", "method", "status", *measure.COLUMNS, "dice", "false_alarm", "format_version"),
    *("certainty", "review", "why_no_size"),
)
COLOURS = {
    "network": (255, 176, 0),
    "epso": (64, 196, 255),
    "given": (90, 220, 140),
    "truth": (255, 255, 255),
}

Cells = dict[str, object]  # by column


def measured(mask: Mask, scan: Scan) -> Cells:
    values, why_no_size = measure.measure(mask, scan)
    return {**values, "why_no_size": why_no_size}


def mask_picture(mask: Mask) -> Image.Image:
    return Image.fromarray(mask * np.uint8(255))


def overlay(image: Grey, masks: dict[str, Mask]) -> Image.Image:
    """The image with each mask's outline, in the colour that COLOURS has for its key."""
    picture = np.array(Image.fromarray(image).convert("RGB"))
    line_px = max(1, round(max(image.shape) / 350))
    for name, mask in masks.items():
        picture[rim(mask, line_px)] = COLOURS[name]
    return Image.fromarray(picture)
