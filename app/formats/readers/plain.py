"""Make a `Source` of a plain array: channel data, or images that were beamformed elsewhere."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...imaging.beamforming.travel import PlaneWave
from ...imaging.grid import Grid
from .axes import CHANNELS, IMAGES, by_length, channel_plane, check_axes, check_frame_count, name_axes
from .describe import band_around, channel_layout, quantity
from .geometry import ChannelLayout
from .labels import label
from .matlab import Struct, number, numbers
from .source import Hints, Notes, Source, SourceFrame
from .stored import Stored, split
from .transmits import (
    MAX_WAVES,
    check_waves,
    compound,
    note_waves,
    one_cycle,
    wave_from_angle,
    wave_from_delays,
)

# Our quantity: the MUST toolbox's field, and the factor from its SI unit to ours.
MUST = {
    "rate_mhz": ("fs", 1e-6),
    "pitch_mm": ("pitch", 1e3),
    "radius_mm": ("radius", 1e3),
    "sound_speed_m_per_s": ("c", 1.0),
    "first_sample_us": ("t0", 1e6),
}
LEAST_PAGE_PIXELS = 32  # a side: a narrower TIFF page is an array with its wavelengths last
MAX_TRANSMITS = 64 * MAX_WAVES  # listed one by one, before their repeats are found


def array_source(path: Path, array: Stored, fields: Struct, hints: Hints, notes: Notes) -> Source:
    """`fields` is what the file says beside the array."""
    if hints.pixel_mm or "x_mm" in fields or "z" in (hints.axes or ()):
        return image_source(path, array, fields, hints, notes)
    return _channel_source(path, array, fields, hints, notes)


def _channel_source(path: Path, array: Stored, fields: Struct, hints: Hints, notes: Notes) -> Source:
    _check_dimensions(array, most=5)
    echo = _is_echo(fields, hints)
    transmits = _transmit_count(fields, hints) if echo else 0
    cycle, length = (
        ("angle", transmits) if transmits > 1 else ("wavelength", _wavelength_count(fields, hints))
    )
    axes = hints.axes
    if not axes:
        delays = numbers(fields, "TXdelay")
        elements = number(fields, "elements") or (
            delays.size if delays is not None and delays.ndim == 1 else None
        )
        plane = channel_plane(array.shape, elements, (transmits, number(fields, "frames")), hints, notes)
        axes = name_axes(array.shape, plane, cycle, length)
        _note_axes(axes, array, notes)
        if "angle" in axes and "frame" in axes and array.shape[axes.index("frame")] == transmits:
            notes.missing.append(f"which axis of {array.shape} has the {transmits} angles (--axes)")
        if declared := number(fields, "frames"):
            check_frame_count(axes, array.shape, length, declared, notes)
    if "angle" in axes and not transmits:
        raise ValueError("--axes names an angle axis, but the file gives no angles (--angles-deg)")
    check_axes(axes, array.shape, CHANNELS, ("bank", "angle" if "angle" in axes else cycle, "frame"))
    frames, shape = _channel_frames(array, axes, notes)

    found = _geometry_values(fields, hints)
    if found["rate_mhz"] is None and hints.rate_mhz is None:
        notes.understood["read as"] = "channel data; for ready images give --pixel-mm"
    if echo is not False and transmits <= 1 and not hints.angles_deg:
        _note_single_wave(fields.get("unread_steering"), echo, transmits, len(frames), notes)
    band = band_around(centre_hz / 1e6) if (centre_hz := number(fields, "fc")) else None
    layout = channel_layout(shape, found, hints, notes, band_mhz=band, echo=echo)

    if transmits:
        waves = _plane_waves(fields, layout, hints)
        _check_transmits(len(waves), dict(zip(axes, array.shape, strict=True)), len(frames), notes)
        layout = replace(layout, waves=one_cycle(waves))
    if layout.waves:
        check_waves(layout.waves, shape)
        note_waves(layout.waves, layout.mm_per_us, notes)
        frames = compound(frames, len(layout.waves))
    frames, wavelengths_nm = _labelled(frames, array, axes, fields, hints, notes)
    simulated = bool(number(fields, "simulated"))
    return Source(path, layout, frames, wavelengths_nm, notes, simulated, is_plain_array=True)


def _geometry_values(fields: Struct, hints: Hints) -> dict[str, float | None]:
    """What the file gives of MUST's quantities, in our units."""
    found: dict[str, float | None] = {}
    for key, (field, factor) in MUST.items():
        values = numbers(fields, field)
        if values is not None and len(np.unique(values)) > 1 and getattr(hints, key) is None:
            advice = ": keep the least, and take each wave's excess off its TXdelay" if field == "t0" else ""
            raise ValueError(f"its {field} has several values, and all records must share one{advice}")
        found[key] = None if values is None else float(values.flat[0]) * factor
    return found


def _note_single_wave(
    unread_steering: str | None, echo: bool | None, transmits: int, records: int, notes: Notes
) -> None:
    """At most one transmit is known. Averaging records that were steered differently would blur them."""
    if unread_steering:
        options = "--angles-deg" if echo else "--angles-deg, or --mode photoacoustic"
        notes.missing.append(f"the steering angles, as {unread_steering} is in no known form ({options})")
    elif echo and not transmits:
        notes.assume("the waves were not steered (--angles-deg)")
    elif echo and records > 1:
        notes.assume(f"all {records} records are of the one wave that the file gives (--angles-deg)")


def _channel_frames(
    array: Stored, axes: tuple[str, ...], notes: Notes
) -> tuple[list[SourceFrame], tuple[int, int]]:
    """The (element, time) records, with wavelengths or angles changing fastest, and their shape."""
    _note_shape(axes, array, notes)
    cyclic = tuple("wavelength" if axis == "angle" else axis for axis in axes)
    frames, shape = split(array, cyclic, ("bank", *CHANNELS) if "bank" in axes else CHANNELS)
    if "angle" in axes:
        frames = [frame._replace(wavelength=0) for frame in frames]
    if "bank" in axes:
        frames = [frame._replace(read=functools.partial(_banks_joined, frame.read)) for frame in frames]
    return frames, shape


def _banks_joined(read: Callable[[], NDArray]) -> NDArray:
    return np.concatenate(read())


def _is_echo(fields: Struct, hints: Hints) -> bool | None:
    """None where neither the user nor the file says."""
    if hints.mode:
        return hints.mode == "echo"
    return True if hints.angles_deg or "TXdelay" in fields or "TXangle" in fields else None


def _transmit_count(fields: Struct, hints: Hints) -> int:
    """How many transmits are listed, before the array is known. TXdelay is a row for each, as a rule."""
    if hints.angles_deg:
        return len(hints.angles_deg)
    angles, delays = numbers(fields, "TXangle"), numbers(fields, "TXdelay")
    if angles is not None and (delays is None or angles.size > 1):
        return angles.size
    if delays is None:
        return 0
    if delays.ndim < 2:
        return 1
    elements = number(fields, "elements") or max(delays.shape)
    return delays.shape[1] if delays.shape[0] == elements != delays.shape[1] else delays.shape[0]


def _plane_waves(fields: Struct, layout: ChannelLayout, hints: Hints) -> list[PlaneWave]:
    x_mm, delays, angles = (
        layout.array.positions_mm[:, 0],
        numbers(fields, "TXdelay"),
        numbers(fields, "TXangle"),
    )
    if hints.angles_deg:
        delays, angles = None, np.radians(hints.angles_deg)
    elif delays is not None and delays.ndim < 2 and angles is not None and angles.size > 1:
        delays = None  # MUST's txdelay leaves those of the last wave that it worked out
    if (count := _transmit_count(fields, hints)) > MAX_TRANSMITS:
        raise ValueError(f"it lists {count:,} transmits, and the limit is {MAX_TRANSMITS:,}")
    if delays is None:
        assert angles is not None
        # The scanner worked out its delays with the file's speed, whatever the tissue's is.
        mm_per_us = (number(fields, "c") or 1000 * layout.mm_per_us) / 1000
        return [wave_from_angle(angle, x_mm, mm_per_us) for angle in angles.ravel().tolist()]
    rows = np.atleast_2d(delays) if delays.size > 1 else np.full((1, len(x_mm)), delays.item())
    rows = rows if rows.shape[-1] == len(x_mm) else rows.T
    if rows.ndim != 2 or rows.shape[1] != len(x_mm) or len(rows) > MAX_TRANSMITS:
        raise ValueError(
            f"TXdelay has the shape {delays.shape}, but needs a delay for each of {len(x_mm)} elements"
        )
    waves = [wave for row in rows if (wave := wave_from_delays(row * 1e6, x_mm))]
    if len(waves) < len(rows):
        raise ValueError("TXdelay makes a focused or diverging wave, and only plane waves are imaged")
    return waves


def _check_transmits(transmits: int, sizes: dict[str, int], records: int, notes: Notes) -> None:
    """The list of transmits is for the angle axis, for all the records, or for a run that repeats."""
    if records % transmits or (transmits != records and sizes.get("angle", transmits) != transmits):
        held = sizes.get("angle", records)
        raise ValueError(f"{transmits} transmits are listed, but its data has {held} (--axes, --angles-deg)")
    if 1 < transmits < records and "angle" not in sizes:
        notes.assume(f"the records, as stored, take the {transmits} transmits in turn")


def image_source(
    path: Path, array: Stored, fields: Struct, hints: Hints, notes: Notes, *, paged: bool = False
) -> Source:
    """With `paged`, the last two axes are a TIFF's pages."""
    _check_dimensions(array, most=4)
    x_mm, z_mm = numbers(fields, "x_mm"), numbers(fields, "z_mm")
    axes = hints.axes
    if not axes:
        free, last = by_length(array.shape, hints), list(range(len(array.shape)))[-2:]
        paged = paged and all(axis in free and array.shape[axis] >= LEAST_PAGE_PIXELS for axis in last)
        plane = dict(zip(last if paged or x_mm is not None else sorted(free[:2]), IMAGES, strict=True))
        axes = name_axes(array.shape, plane, "wavelength", _wavelength_count(fields, hints))
        if x_mm is None:
            _note_axes(axes, array, notes)
    check_axes(axes, array.shape, IMAGES, ("wavelength", "frame"))
    _note_shape(axes, array, notes)
    frames, shape = split(array, axes, IMAGES)
    frames, wavelengths_nm = _labelled(frames, array, axes, fields, hints, notes)
    pixel_mm, centre_mm, top_mm = None, 0.0, 0.0
    if x_mm is not None and z_mm is not None and not hints.pixel_mm:
        steps = np.r_[np.diff(x_mm.ravel()), np.diff(z_mm.ravel())]
        if (z_mm.size, x_mm.size) != shape or not np.allclose(steps, steps[0], rtol=1e-3):
            raise ValueError("x_mm and z_mm must match the image, and rise in equal steps of one size")
        pixel_mm, centre_mm, top_mm = float(steps.mean()), float(x_mm.mean()), float(z_mm.min())
    else:
        notes.assume("linear amplitudes on square pixels, centred on x = 0, with the first row at depth 0")
    notes.understood["data"] = f"images of {shape[1]} x {shape[0]} pixels"
    grid = Grid(*shape, quantity("pixel_mm", pixel_mm, hints, notes), centre_mm, top_mm)
    notes.require_complete()
    simulated = bool(number(fields, "simulated"))
    return Source(
        path, grid, frames, wavelengths_nm, notes, simulated, is_plain_array=True, signed=hints.signed
    )


def _check_dimensions(array: Stored, *, most: int) -> None:
    if not 2 <= len(array.shape) <= most:
        raise ValueError(f"its array has the shape {array.shape}, but needs 2 to {most} axes")


def _wavelength_count(fields: Struct, hints: Hints) -> int:
    """0 if unknown."""
    found_nm = numbers(fields, "wavelengths_nm")
    return len(hints.wavelengths_nm or ()) or (0 if found_nm is None else found_nm.size)


def _note_axes(axes: tuple[str, ...], array: Stored, notes: Notes) -> None:
    notes.assume(f"the axes are {','.join(axes)}, of lengths {', '.join(map(str, array.shape))} (--axes)")


def _note_shape(axes: tuple[str, ...], array: Stored, notes: Notes) -> None:
    notes.understood["shape"] = " x ".join(f"{n} ({axis})" for n, axis in zip(array.shape, axes, strict=True))


def _labelled(
    frames: list[SourceFrame],
    array: Stored,
    axes: tuple[str, ...],
    fields: Struct,
    hints: Hints,
    notes: Notes,
) -> tuple[list[SourceFrame], tuple[float, ...]]:
    """The frames with their wavelengths and energies, and the wavelengths in nm."""
    found_nm = numbers(fields, "wavelengths_nm")
    stored = None if found_nm is None else tuple(found_nm.ravel())
    if "wavelength" in axes:
        length = array.shape[axes.index("wavelength")]
        if stored and len(stored) != length:
            raise ValueError(f"it names {len(stored)} wavelengths, but its data has {length}")
        stored = stored or (math.nan,) * length
    elif stored and len(stored) > 1:
        raise ValueError(f"it names {len(stored)} wavelengths, but its data has no such axis")
    return label(frames, stored, hints, notes)
