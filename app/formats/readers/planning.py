"""The pass band and grid that suit a file."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec.structs import replace

from ...imaging.beamforming.focusing import Focusing, pass_band
from ...imaging.grid import Grid
from .geometry import LEAST_DEPTH_MM, ChannelLayout
from .source import Notes

MAX_SIDE_PIXELS = 4096
DEFAULT_MAX_DEPTH_MM = 80.0
LEAST_OVERHANG_MM = 1.0
NYQUIST_MARGIN = 0.08  # of a Nyquist zone, left for the filter's skirts


@dataclass(frozen=True, kw_only=True)
class Beamforming:
    """How channel data becomes an image. What is left out follows from the file."""

    grid: Grid | None = None
    depth_mm: float | None = None
    width_mm: float | None = None
    output_pixel_mm: float | None = None
    band_mhz: tuple[float, float] | None = None
    f_number: float | None = None  # 1 for a line of elements; otherwise 0, the full aperture
    autofocus: bool = False
    time_zero_us: float | Literal["auto"] = 0.0  # "auto" needs a single point target
    target_depth_mm: float | None = None  # of that target, if known
    coherence: bool = False
    masked: tuple[int, ...] | Literal["auto"] = "auto"  # channels to leave out, from 0
    frames: tuple[int, int] | None = None  # the first and last to average at each wavelength and pose, from 1


def plan(layout: ChannelLayout, imaging: Beamforming, notes: Notes) -> tuple[Grid, Focusing]:
    """The grid and focusing that the file and the choices imply, before any calibration."""
    array = layout.array
    if layout.echo and not array.flat:
        raise ValueError("a curved array sends no plane wave, so its echoes are not imaged")
    usual = layout.focusing or Focusing(f_number=float(array.flat))
    band = imaging.band_mhz or usual.band_mhz or _band(layout, notes)
    f_number = usual.f_number if imaging.f_number is None else imaging.f_number
    if f_number and not array.flat and array.normals is None:
        raise ValueError("an f-number needs the elements' orientations, which the file does not give")
    focusing = replace(
        usual,
        sound_speed_m_per_s=layout.sound_speed_m_per_s,
        f_number=f_number,
        band_mhz=band,
        time_zero_us=0.0 if imaging.time_zero_us == "auto" else imaging.time_zero_us or usual.time_zero_us,
    )
    grid = choose_grid(layout, imaging, focusing)
    if array.region_mm and not (imaging.grid or imaging.width_mm):
        left, right, *_ = array.region_mm
        if max(grid.x_mm[0] - left, right - grid.x_mm[-1]) > LEAST_OVERHANG_MM:
            view = f"the field of view, x {left:g} to {right:g} mm"
            notes.assume(f"only the array's width is wanted of {view} (--width-mm)")
    return grid, focusing


def _band(layout: ChannelLayout, notes: Notes) -> tuple[float, float]:
    """The pass band in MHz: the probe's, within what the sampling and the scanner's filter kept."""
    nyquist, zone = layout.sampling.rate_mhz / 2, 0.0
    if layout.band_mhz:
        low, high = pass_band(layout.band_mhz)
        # Only a probe whose whole band is above Nyquist is band-pass sampled.
        zone = sum(layout.band_mhz) / 2 // nyquist if layout.band_mhz[0] > 0.9 * nyquist else 0.0
    else:
        # A pitch is about a wave long. A coarse one may only mean a sparse array, so the top stays at 8 MHz.
        pitch_mm = layout.array.pitch_mm
        high = min(max(2.4 / pitch_mm, 8.0), (1 - NYQUIST_MARGIN) * nyquist)
        low = min(0.3 / pitch_mm, high / 4)
    low = max(low, layout.kept_mhz[0], (zone + NYQUIST_MARGIN) * nyquist if zone else nyquist / 200)
    high = min(high, layout.kept_mhz[1], (zone + 1 - NYQUIST_MARGIN) * nyquist)
    if low >= high:
        raise ValueError(
            "the probe's band, the file's filter and the sampling rate share no band: give --band-mhz"
        )
    if not layout.band_mhz:
        notes.assume(f"a pass band of {low:.3g} to {high:.3g} MHz, from the pitch (--band-mhz)")
    return float(low), float(high)


def choose_grid(layout: ChannelLayout, imaging: Beamforming, focusing: Focusing) -> Grid:
    """The array's width by as much of the field of view as was recorded, unless `imaging` says otherwise."""
    if imaging.grid:
        return imaging.grid
    assert focusing.band_mhz
    array, sampling, speed = layout.array, layout.sampling, focusing.sound_speed_m_per_s / 1000
    x = array.positions_mm[:, 0]
    left, right, top, bottom = array.region_mm or (x.min(), x.max(), 0.0, DEFAULT_MAX_DEPTH_MM)
    if array.flat:
        left, right = x.min(), x.max()
        times_us = sampling.first_sample_us + np.array([0, sampling.samples / sampling.rate_mhz])
        if layout.waves:  # count from when the earliest of them leaves the array's centre
            times_us -= min(wave.delay_us + wave.slope_us_per_mm * x.mean() for wave in layout.waves)
        one_way_us = (times_us - focusing.time_zero_us) / (2 if layout.echo else 1)
        start, reach = (one_way_us - layout.lens_delay_us) * speed
        top, bottom = max(start, 0), min(max(bottom, start + LEAST_DEPTH_MM), reach)
    bottom = imaging.depth_mm or bottom
    if imaging.width_mm:
        left, right = (left + right - imaging.width_mm) / 2, (left + right + imaging.width_mm) / 2
    if bottom <= top:
        raise ValueError(
            f"nothing to image: the record starts at a depth of {top:.3g} mm, not above {bottom:.3g} mm"
        )
    pixel_mm = imaging.output_pixel_mm or max(
        min(array.pitch_mm / 4, speed / focusing.band_mhz[1] / 2),
        max(right - left, bottom - top) / (MAX_SIDE_PIXELS / 2),
    )
    rows, columns = (math.ceil(span / pixel_mm - 1e-6) + 1 for span in (bottom - top, right - left))
    if max(rows, columns) > MAX_SIDE_PIXELS:
        raise ValueError(f"{columns} x {rows} pixels is past the limit of {MAX_SIDE_PIXELS} a side")
    return Grid(rows, columns, float(pixel_mm), float(left + right) / 2, float(top))
