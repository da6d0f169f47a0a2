"""All that the breast window shows of one image, worked out away from the window's thread."""

from typing import NamedTuple

import numpy as np

from ....models.breast.frame import Grey, Mask, paste
from ....models.metrics import dice
from ...breast.corrections import Entry
from ...breast.images import LEAST_SIDE
from ...breast.measure import measure
from ...breast.outlining import Method, Outliner, redraw_by_epso, remarks
from ...breast.scan import NO_PIXEL_SIZE, Scan
from ..widgets import sentence


class Examination(NamedTuple):
    """What the network makes of one image."""

    entry: Entry
    mask: Mask
    certainty: float
    notes: list[str]


class Comparison(NamedTuple):
    """The EPSO method beside the network. It takes longer, so it is made only when it is to be seen."""

    scan: Scan
    stages: tuple[Grey, ...]  # EPSO's, in the largest pane; the first is the image
    masks: dict[Method, Mask]


def examine(entry: Entry, outliner: Outliner) -> Examination:
    outline = outliner.outline(entry.scan)
    notes = [sentence(remark) for remark in remarks(entry.scan)]
    return Examination(entry, outline.mask, outline.certainty, notes)


def compare(findings: Examination) -> Comparison:
    scan = findings.entry.scan
    masks = {Method.NETWORK: findings.mask, Method.EPSO: redraw_by_epso(scan, findings.mask)}
    return Comparison(scan, _stages(scan), masks)


def _stages(scan: Scan) -> tuple[Grey, ...]:
    from ....models.breast.epso import Stages  # Numba is slow to import

    panes = (scan.image[pane.box] for pane in scan.panes)
    image = next((pane for pane in panes if min(pane.shape) >= LEAST_SIDE), scan.image)
    stages = Stages(image)
    smooth = paste(stages.smooth, stages.box, image.shape)
    gland = np.where(stages.full_size(stages.gland), smooth, smooth // 5)
    darkest = stages.full_size(stages.darkest_cluster) * np.uint8(255)
    return image, smooth, gland, darkest


def agreement(comparison: Comparison) -> str:
    if all(mask.any() for mask in comparison.masks.values()):
        return f"Dice between the two: {dice(*comparison.masks.values()):.2f}"
    return ""


def describe(mask: Mask, scan: Scan) -> str:
    """A few lines on the largest lesion, in millimetres if they are known."""
    values, why_no_size = measure(mask, scan)
    if not values["lesions"]:
        return "No lesion outlined"
    lines = [f"Largest of {values['lesions']} lesions"] if values["lesions"] > 1 else []
    if "area_mm2" in values:
        lines.append(f"Area {values['area_mm2']:.1f} mm²")
        lines.append(f"Axes {values['major_axis_mm']:.1f} × {values['minor_axis_mm']:.1f} mm")
    else:
        lines.append(f"Area {values['area_px']} px")
        lines.append(f"Width {values['width_px']:.0f} px, depth {values['depth_px']:.0f} px")
    if "depth_to_width" in values:
        lines.append(f"Depth to width {values['depth_to_width']:.2f}")
    if why_no_size not in ("", NO_PIXEL_SIZE):
        lines.append(f"No sizes in mm: {why_no_size}")
    return "\n".join(lines)
