"""Where a file's elements are, in the image's axes, and when its samples were taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Sampling
from ...imaging.beamforming.focusing import Focusing
from ...imaging.beamforming.travel import PlaneWave

Doubles = NDArray[np.floating]
Region = tuple[float, float, float, float]  # left, right, top, bottom, in mm
TOLERANCE_MM = 0.005  # a thirtieth of a wave at 10 MHz
MAX_ELEMENTS = 4096
MAX_SPAN_MM = 1000.0
LEAST_DEPTH_MM = 25.0


@dataclass(frozen=True, eq=False)
class Array:
    """Elements in the order of the data's rows, as (x, distance from the image plane, z)."""

    positions_mm: Doubles
    normals: Doubles | None = None
    region_mm: Region | None = None
    axes: str = ""  # how x and z relate to the file's coordinates

    @property
    def flat(self) -> bool:
        """Whether the elements lie on the x axis."""
        return not self.positions_mm[:, 1:].any()

    @cached_property
    def pitch_mm(self) -> float:
        """The mean spacing of an even line; otherwise the typical distance to the nearest element."""
        points = self.positions_mm
        if self.uniform:
            return float(np.ptp(points[:, 0])) / (len(points) - 1)
        return float(np.median([np.partition(np.linalg.norm(points - p, axis=1), 1)[1] for p in points]))

    @property
    def uniform(self) -> bool:
        """Whether it is an evenly spaced line, in any order of rows."""
        x = np.sort(self.positions_mm[:, 0])
        return self.flat and bool(abs(x - np.linspace(x[0], x[-1], len(x))).max() < TOLERANCE_MM)

    def __str__(self) -> str:
        kind = "linear" if self.uniform else "irregular line" if self.flat else "curved or irregular"
        x = self.positions_mm[:, 0]
        text = f"{len(x)} elements, {kind}, pitch {self.pitch_mm:.4g} mm, x {x.min():.2f} to {x.max():.2f} mm"
        return f"{text} ({self.axes})" if self.axes else text


@dataclass(frozen=True, kw_only=True)
class ChannelLayout:
    """All that beamforming needs to know of channel data."""

    array: Array
    sampling: Sampling
    sound_speed_m_per_s: float
    lens_delay_us: float = 0.0
    band_mhz: tuple[float, float] | None = None  # the probe's, at -6 dB
    kept_mhz: tuple[float, float] = (0.0, np.inf)  # what the scanner's filter or sampling let through
    echo: bool = False
    focusing: Focusing | None = None  # with which a recording was imaged live
    waves: tuple[PlaneWave, ...] = ()  # if echoes were steered: a frame is then (wave, element, time)
    unacquired: tuple[int, ...] = ()  # elements that the scanner did not listen to

    @property
    def mm_per_us(self) -> float:
        return self.sound_speed_m_per_s / 1000


def arc(elements: int, pitch_mm: float, radius_mm: float | None = None) -> Array:
    """A line, or an arc through the origin whose centre lies behind it if the radius is positive."""
    along = (np.arange(elements) - (elements - 1) / 2) * pitch_mm
    if not radius_mm:
        return place(np.outer(along, (1, 0, 0)))
    normals = np.stack([np.sin(along / radius_mm), 0 * along, np.cos(along / radius_mm)], axis=1)
    return place(radius_mm * (normals - (0, 0, 1)), normals)


def place(positions_mm: Doubles, normals: Doubles | None = None, view_mm: Doubles | None = None) -> Array:
    """Choose the image plane for elements in a file's three axes. `view_mm` is (axis, start or end)."""
    if not 2 <= len(positions_mm) <= MAX_ELEMENTS:
        raise ValueError(f"an image takes 2 to {MAX_ELEMENTS} elements, not {len(positions_mm)}")
    if not (abs(positions_mm) < 10 * MAX_SPAN_MM).all() or np.ptp(positions_mm, axis=0).max() > MAX_SPAN_MM:
        raise ValueError("its element positions are not finite, or lie over 1 m apart: check their unit")
    if view_mm is not None:
        view_mm = np.sort(view_mm, axis=1) if (abs(view_mm) < 10 * MAX_SPAN_MM).all() else None
    centre = positions_mm.mean(axis=0)
    directions = np.linalg.eigh((positions_mm - centre).T @ (positions_mm - centre))[1].T
    if abs((positions_mm - centre) @ directions[:2].T).max() < TOLERANCE_MM:
        array = _line(positions_mm, directions[2], view_mm)
    else:
        array = _slice(positions_mm, normals, view_mm)
    if array.pitch_mm < TOLERANCE_MM:
        raise ValueError("its elements lie on top of one another: check their positions and unit")
    return array


def _line(positions_mm: Doubles, direction: Doubles, view_mm: Doubles | None) -> Array:
    """A line hears all round itself alike, so depth is the distance from it, whichever way it faces."""
    axis = int(abs(direction).argmax())
    aligned = np.delete(np.ptp(positions_mm, axis=0), axis).max() < 2 * TOLERANCE_MM
    x = positions_mm[:, axis] if aligned else positions_mm @ (direction * np.sign(direction[axis]))
    region = None
    if view_mm is not None and view_mm.any():
        depth = np.delete(abs(view_mm - positions_mm[0, :, None]), axis, axis=0).max()
        left, right = view_mm[axis] if aligned else (x.min(), x.max())
        region = (left, right, 0.0, max(depth, LEAST_DEPTH_MM))
    axes = f"x is the file's x{axis + 1}" if axis else ""
    return Array(np.outer(x, (1, 0, 0)), None, region, axes if aligned else "x runs along the tilted array")


def _slice(positions_mm: Doubles, normals: Doubles | None, view_mm: Doubles | None) -> Array:
    """The plane of the field of view, or else of the elements, in the file's own coordinates."""
    spread, centre = np.ptp(positions_mm, axis=0), positions_mm.mean(axis=0)
    if view_mm is not None and np.count_nonzero(np.diff(view_mm) > TOLERANCE_MM) < 2:
        view_mm = None
    across = min((1, 2, 0), key=lambda axis: spread[axis])
    level = centre[across]
    if view_mm is not None and not (
        spread[across] < TOLERANCE_MM and view_mm[across, 0] < level < view_mm[across, 1]
    ):
        across = min((1, 2, 0), key=lambda axis: np.ptp(view_mm[axis]))
        level = view_mm[across].mean()
    x, z = (axis for axis in range(3) if axis != across)
    points = positions_mm[:, [x, across, z]] - (0, level, 0)
    if normals is not None:
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        normals = normals[:, [x, across, z]] / lengths if ((lengths > 0) & (lengths < np.inf)).all() else None
    if view_mm is not None:
        (left, right), (top, bottom) = view_mm[x], view_mm[z]
    else:
        (left, _, top), (right, _, bottom) = points.min(axis=0), points.max(axis=0)
        extent = max(right - left, bottom - top, LEAST_DEPTH_MM)
        backwards = normals is not None and normals[:, 2].mean() < -0.5
        top, bottom = (bottom - extent, bottom) if backwards else (top, top + extent)
    axes = f"x and z are the file's x{x + 1} and x{z + 1}, at x{across + 1} = {level:.3g} mm"
    return Array(points, normals, (left, right, top, bottom), axes)
