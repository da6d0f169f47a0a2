"""The size and shape of what a mask outlines."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.breast.frame import Mask, bounds, label
from .scan import Pane, Scan, whole

LENGTHS = ("major_axis", "minor_axis", "width", "depth")
COLUMNS = (
    *("lesions", "depth_to_width"),
    *("total_area_px", "area_px", *(f"{name}_px" for name in LENGTHS)),
    *("total_area_mm2", "area_mm2", *(f"{name}_mm" for name in LENGTHS)),
)


class OutlineSize(NamedTuple):
    values: dict[str, float]  # those of COLUMNS that are known
    why_no_size: str  # empty if no size in mm is missing


class _Part(NamedTuple):
    """What a mask outlines in one pane."""

    pane: Pane
    lesions: int
    total_px: int
    largest: NDArray[np.intp]  # (pixel, (z, x)) of its largest lesion

    @property
    def pixel_mm2(self) -> float:
        z_mm, x_mm = self.pane.spacing_mm or (0, 0)
        return z_mm * x_mm


def measure(mask: Mask, scan: Scan) -> OutlineSize:
    """The count and total area of all lesions, and the rest of COLUMNS for the largest."""
    panes = scan.panes or (Pane(whole(mask.shape)),)
    parts = list(_parts(mask, panes))
    outlined_panes = [part.pane for part in parts] or panes
    why_no_size = next((pane.why_no_size for pane in outlined_panes if not pane.spacing_mm), "")
    values: dict[str, float] = {
        "lesions": sum(part.lesions for part in parts),
        "total_area_px": sum(part.total_px for part in parts),
        "area_px": 0,
    }
    if not why_no_size:
        values["total_area_mm2"] = sum(part.total_px * part.pixel_mm2 for part in parts)
        values["area_mm2"] = 0
    if parts:
        largest = max(parts, key=lambda part: len(part.largest) * (1 if why_no_size else part.pixel_mm2))
        values |= _measure_one(largest.largest, largest.pane)
    return OutlineSize(values, why_no_size)


def _parts(mask: Mask, panes: Sequence[Pane]) -> Iterator[_Part]:
    """Each outlined pixel counts in the topmost pane that holds it, or else in the nearest."""
    box = bounds(mask)
    z, x = np.ogrid[box]
    distances = [_outside(z, pane.box[0]) + _outside(x, pane.box[1]) for pane in reversed(panes)]
    owner = np.argmin(distances, axis=0)
    for index, pane in enumerate(reversed(panes)):
        own = mask[box] & (owner == index)
        labels, count = label(own, diagonal=True)
        if count:
            largest_label = 1 + np.bincount(labels.ravel())[1:].argmax()
            yield _Part(pane, count, int(own.sum()), np.argwhere(labels == largest_label))


def _outside(indices: NDArray, span: slice) -> NDArray:
    """By how many pixels each index lies outside a span."""
    return np.maximum(np.maximum(span.start - indices, indices - span.stop + 1), 0).astype(np.int16)


def _measure_one(points: NDArray, pane: Pane) -> dict[str, float]:
    depth_px, width_px = np.ptp(points, axis=0) + 1.0
    values = {"area_px": len(points), "width_px": float(width_px), "depth_px": float(depth_px)}
    if pane.aspect:
        values["depth_to_width"] = float(pane.aspect * depth_px / width_px)
    if pane.aspect == 1:  # otherwise a slanted length in pixels means nothing
        values["minor_axis_px"], values["major_axis_px"] = _axes(points, (1, 1))
    if pane.spacing_mm:
        z_mm, x_mm = pane.spacing_mm
        values["area_mm2"] = len(points) * z_mm * x_mm
        values["width_mm"] = float(width_px * x_mm)
        values["depth_mm"] = float(depth_px * z_mm)
        values["minor_axis_mm"], values["major_axis_mm"] = _axes(points, pane.spacing_mm)
    return values


def _axes(points: NDArray, spacing: tuple[float, float]) -> tuple[float, float]:
    """The minor and major axis of the ellipse with the same second moments. A pixel's own is 1/12."""
    moments = (np.cov(points.T, bias=True) + np.eye(2) / 12) * np.outer(spacing, spacing)
    minor, major = 4 * np.sqrt(np.linalg.eigvalsh(moments))
    return float(minor), float(major)
