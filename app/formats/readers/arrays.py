"""Plain arrays from MATLAB, NumPy and TIFF files: channel data, or images that were beamformed elsewhere."""

import functools
import io
import logging
import math
import zipfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from ...imaging.grid import Grid
from .describe import acquisition, band_around, label, quantity
from .matlab import Mat5, Mat73, Struct, number, numbers
from .source import Frame, Hints, Notes, Source
from .stored import MAX_UNPACKED_BYTES, PIECE_BYTES, Mapped, Stored, split, unpack

CHANNELS, IMAGES = ("element", "time"), ("z", "x")
# The MUST toolbox's `param` struct, in SI units: its field, and the factor to our unit.
MUST = {
    "rate_mhz": ("fs", 1e-6),
    "pitch_mm": ("pitch", 1e3),
    "sound_speed_m_per_s": ("c", 1.0),
    "first_sample_us": ("t0", 1e6),
}
BANK_CHANNELS = 32  # scanners have two or more banks
LEAST_PAGE_PIXELS = 32  # a side: a narrower TIFF page is an array with its wavelengths last
COMPANIONS = ("x_mm", "z_mm", "wavelengths_nm", "simulated", "coherence", "format_version")  # of our results


def read_mat(path: Path, mat: Mat5 | Mat73, hints: Hints) -> Source:
    notes = Notes({"format": f"MATLAB array ({mat.version})"})
    if "RcvData" in mat.names:
        notes.understood["format"] += ": RcvData without Trans and Receive"
        notes.assume("RcvData has one acquisition a frame and its columns in element order")
    name = _variable(
        mat.shapes, mat.names, hints.variable or ("RcvData" if "RcvData" in mat.names else None), notes
    )
    fields = [field for field, _ in MUST.values()] + ["fc", "bandwidth", "TXdelay", "Nelements", "radius"]
    param = (mat.structs("param", fields) or [{}])[0]
    return _source(path, mat.array(name, (hints.buffer or 1) - 1), param, hints, notes)


def read_npy(path: Path, file: IO[bytes], hints: Hints) -> Source:
    return _source(
        path, _mapped(file, path.stat().st_size, file), {}, hints, Notes({"format": "NumPy array"})
    )


def read_npz(path: Path, file: IO[bytes], stack: ExitStack, hints: Hints) -> Source:
    notes = Notes({"format": "NumPy archive"})
    archive = stack.enter_context(zipfile.ZipFile(file))
    members = {item.filename[:-4]: item for item in archive.infolist() if item.filename.endswith(".npy")}
    shapes = {}
    for name, member in members.items():
        with archive.open(member) as stream:
            shapes[name] = _npy_header(stream)[0]

    def unpacked(member: zipfile.ZipInfo) -> IO[bytes]:
        with archive.open(member) as stream:
            return unpack(iter(functools.partial(stream.read, PIECE_BYTES), b""), member.file_size, stack)

    def load(name: str) -> Mapped:
        with archive.open(member := members[name]) as stream:
            array = _mapped(stream, member.file_size, functools.partial(unpacked, member))
        if member.file_size > array.offset + math.prod(array.shape) * array.dtype.itemsize:
            raise ValueError(f"{name} holds more than its shape declares")
        return array

    beside = {name: load(name)[...] for name in COMPANIONS if 0 < math.prod(shapes.get(name, (0,))) <= 2**16}
    if (number(beside, "format_version") or 1) > 1:
        raise ValueError("a newer release of LesionScope wrote it")
    if "format_version" in beside and number(beside, "coherence"):
        raise ValueError("it was made with --coherence, so its values are not linear amplitudes")
    ours = "image" if "image" in shapes and "x_mm" in beside else None
    return _source(
        path, load(_variable(shapes, list(shapes), hints.variable or ours, notes)), beside, hints, notes
    )


def read_tiff(path: Path, file: IO[bytes], hints: Hints) -> Source:
    import tifffile

    class Refuse(logging.Handler):
        """tifffile logs a broken chain of pages, and goes on with those before the break."""

        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno >= logging.ERROR:
                raise ValueError(f"it is truncated or damaged: {record.getMessage()}")

    with ExitStack() as stack:
        tifffile.logger().addHandler(handler := Refuse())
        stack.callback(tifffile.logger().removeHandler, handler)
        tiff = stack.enter_context(tifffile.TiffFile(file))
        page, series = tiff.pages.first, tiff.series
        if (
            page.photometric != tifffile.PHOTOMETRIC.MINISBLACK
            and page.planarconfig != tifffile.PLANARCONFIG.SEPARATE
        ):
            raise ValueError("it is a colour picture, not a stack of linear amplitudes")
        if len({each.shape for each in series}) > 1:
            raise ValueError("its pages differ in size")
        if (size := sum(each.nbytes for each in series)) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it declares {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}")
        if max(max(each.databytecounts) for each in tiff.pages) > tiff.filehandle.size:
            raise ValueError("it is truncated: a page declares more bytes than the file has")
        # Some writers make each page a series of its own.
        array = (
            series[0].asarray(out="memmap") if len(series) == 1 else tiff.asarray(slice(None), out="memmap")
        )
    return _images(path, array, {}, hints, Notes({"format": "TIFF stack"}), paged=True)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """The shape, whether it is in Fortran's order, the type, and where the values begin."""
    head = io.BytesIO(file.read(2**14))  # NumPy would read whatever length it declares
    read = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
    return *read(head), head.tell()


def _mapped(stream: IO[bytes], size: int, file: IO[bytes] | Callable[[], IO[bytes]]) -> Mapped:
    shape, fortran, dtype, offset = _npy_header(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded")
    return Mapped(file, offset, shape, dtype, "F" if fortran else "C", size)


def _variable(shapes: dict[str, tuple[int, ...]], names: list[str], wanted: str | None, notes: Notes) -> str:
    candidates = [name for name, shape in shapes.items() if sum(n > 3 for n in shape) >= 2]
    if wanted and wanted not in names:
        raise ValueError(f"it has no variable {wanted}, only {', '.join(names[:20])}")
    if not wanted and not candidates:
        raise ValueError("it holds no array that could be channel data or images")
    if not wanted and len(candidates) > 1:
        notes.missing.append(f"which of {', '.join(candidates[:20])} to read (--variable)")
        notes.require_complete()
    notes.understood["variable"] = name = wanted or candidates[0]
    return name


def _source(path: Path, array: Stored, fields: Struct, hints: Hints, notes: Notes) -> Source:
    if hints.pixel_mm or "x_mm" in fields or "z" in (hints.axes or ()):
        return _images(path, array, fields, hints, notes)
    by_length, count = _by_length(array.shape, hints), number(fields, "Nelements")
    element = [axis for axis in by_length if array.shape[axis] == count][-1:]
    if not element:
        banked = [
            a for a in by_length[1:] if array.shape[a] in range(2 * BANK_CHANNELS, 2**31, BANK_CHANNELS)
        ]
        if len(banked) > 1 and not hints.axes:
            notes.missing.append(f"which axis of {array.shape} has the elements (--axes)")
        element = banked[:1] or by_length[1:2]
    time = [axis for axis in by_length if axis not in element][:1]
    frames, shape, wavelengths_nm = _frames(array, CHANNELS, element + time, fields, hints, notes)
    found = {
        key: None if (value := number(fields, name)) is None else value * unit
        for key, (name, unit) in MUST.items()
    }
    delays, centre_hz = numbers(fields, "TXdelay"), number(fields, "fc")
    if delays is not None and delays.any():
        raise ValueError("param.TXdelay steers or focuses the wave; only unsteered plane waves are imaged")
    if math.isfinite(number(fields, "radius") or math.inf) and not hints.radius_mm:
        notes.missing.append("a curvature that is read, as param.radius is not (--radius-mm)")
    if found["rate_mhz"] is None and hints.rate_mhz is None:
        notes.understood["read as"] = "channel data; for ready images give --pixel-mm"
    band = band_around(centre_hz / 1e6) if centre_hz else None
    layout = acquisition(shape, found, hints, notes, band_mhz=band, echo=None if delays is None else True)
    return Source(path, layout, frames, wavelengths_nm, notes, bool(number(fields, "simulated")))


def _by_length(shape: tuple[int, ...], hints: Hints) -> list[int]:
    """The axes, longest first, without one that can only be the wavelengths'."""
    count = len(hints.wavelengths_nm or ())
    spare = count if len(shape) > 2 and shape.count(count) == 1 else None
    return sorted((axis for axis, size in enumerate(shape) if size != spare), key=lambda axis: -shape[axis])


def _images(
    path: Path, array: Stored, fields: Struct, hints: Hints, notes: Notes, *, paged: bool = False
) -> Source:
    x_mm, z_mm = numbers(fields, "x_mm"), numbers(fields, "z_mm")
    free, last = _by_length(array.shape, hints), list(range(len(array.shape)))[-2:]
    paged = paged and all(axis in free and array.shape[axis] >= LEAST_PAGE_PIXELS for axis in last)
    plane = last if paged or x_mm is not None else sorted(free[:2])
    frames, shape, wavelengths_nm = _frames(array, IMAGES, plane, fields, hints, notes)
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
    return Source(path, grid, frames, wavelengths_nm, notes, bool(number(fields, "simulated")))


def _frames(
    array: Stored, plane: tuple[str, str], likely: Sequence[int], fields: Struct, hints: Hints, notes: Notes
) -> tuple[list[Frame], tuple[int, int], tuple[float, ...]]:
    """Name the axes, by the hint or else with the plane on the `likely` ones, and label the frames."""
    shape = array.shape
    if not 2 <= len(shape) <= 4:
        raise ValueError(f"its array has the shape {shape}, but needs two to four axes")
    found_nm = numbers(fields, "wavelengths_nm")
    count = len(hints.wavelengths_nm or ()) or (0 if found_nm is None else found_nm.size)
    axes = hints.axes
    if not axes:
        rest = [axis for axis in range(len(shape)) if axis not in likely]
        spectral = [axis for axis in rest if shape[axis] == count]
        if not spectral and (len(rest) == 2 or (plane == IMAGES and not count)):
            spectral = rest
        names = dict(zip(likely, plane, strict=True)) | dict.fromkeys(spectral[:1], "wavelength")
        axes = tuple(names.get(axis, "frame") for axis in range(len(shape)))
        if "x_mm" not in fields:
            notes.assume(f"the axes are {','.join(axes)}, of lengths {', '.join(map(str, shape))} (--axes)")
    allowed = {*plane, "wavelength", "frame"}
    if not (len(set(axes)) == len(axes) == len(shape) and {*plane} <= {*axes} <= allowed):
        raise ValueError(
            f"--axes must name each axis of {shape} once: {', '.join(plane)}, and any wavelength or frame"
        )
    notes.understood["shape"] = " x ".join(f"{size} ({axis})" for size, axis in zip(shape, axes, strict=True))
    frames, size = split(array, axes, plane)
    stored = None if found_nm is None else tuple(found_nm.ravel())
    if "wavelength" in axes:
        length = shape[axes.index("wavelength")]
        if stored and len(stored) != length:
            raise ValueError(f"it names {len(stored)} wavelengths, but its data has {length}")
        stored = stored or (math.nan,) * length
    elif stored and len(stored) > 1:
        raise ValueError(f"it names {len(stored)} wavelengths, but its data has no such axis")
    frames, wavelengths_nm = label(frames, stored, hints, notes)
    return frames, size, wavelengths_nm
