"""Run a method on each pane of a scan, and nowhere else."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

import numpy as np

from ...models.breast.frame import Mask, shows_tissue
from ...models.breast.network import SHIPPED, BreastSegmenter, Outline
from .images import LEAST_SIDE
from .scan import Pane, Scan


class Method(StrEnum):
    NETWORK = "network"
    EPSO = "epso"


class Outliner:
    """The network says whether there is a lesion, for either method: EPSO cannot tell one from dark fat."""

    def __init__(self, model: Path | None = None, confidence: float | None = None) -> None:
        self._network = BreastSegmenter(model or SHIPPED, confidence)

    def outline(self, scan: Scan, method: Method = Method.NETWORK) -> Outline:
        """The outlines of all panes together, with the highest certainty and the lowest sureness."""
        mask = np.zeros(scan.image.shape, bool)
        found = []
        for pane in _tissue_panes(scan):
            found.append(self._network.outline(scan.image[pane.box]))
            mask[pane.box] = found[-1].mask
        certainty = max((each.certainty for each in found), default=0.0)
        sureness = min((each.sureness for each in found), default=1.0)
        return Outline(redraw_by_epso(scan, mask) if method is Method.EPSO else mask, certainty, sureness)

    def outline_at(self, scan: Scan, z: int, x: int) -> Mask:
        """The lesion at this pixel, taking the user's word that there is one. It may still be empty."""
        mask = np.zeros(scan.image.shape, bool)
        for pane in reversed(list(_tissue_panes(scan))):
            rows, columns = pane.box
            if rows.start <= z < rows.stop and columns.start <= x < columns.stop:
                image = scan.image[pane.box]
                mask[pane.box] = self._network.outline_at(image, z - rows.start, x - columns.start)
                break
        return mask


def redraw_by_epso(scan: Scan, network_mask: Mask) -> Mask:
    """EPSO's outline in each pane where the network has one."""
    from ...models.breast.epso import segment  # Numba is slow to import

    mask = np.zeros_like(network_mask)
    for pane in _tissue_panes(scan):
        mask[pane.box] = network_mask[pane.box].any() and segment(scan.image[pane.box])
    return mask


def _tissue_panes(scan: Scan) -> Iterator[Pane]:
    for pane in scan.panes:
        image = scan.image[pane.box]
        if min(image.shape) >= LEAST_SIDE and shows_tissue(image):
            yield pane


def remarks(scan: Scan) -> list[str]:
    """What the user should know of how much of a file is looked at."""
    notes = list(scan.notes)
    if scan.frames > 1:
        notes.append(f"it has {scan.frames} frames; only the first is outlined")
    if scan.panes and not any(_tissue_panes(scan)):
        notes.append("it shows no tissue, so nothing is outlined")
    return notes
