"""Find the array in a MATLAB, NumPy or TIFF file, and what is said beside it."""

import functools
import io
import logging
import math
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from .companions import is_geometry, read_companions
from .matlab import Mat5, Mat73, number
from .plain import array_source, image_source
from .source import Hints, Notes, Source
from .stored import MAX_UNPACKED_BYTES, PIECE_BYTES, Mapped, unpack

RESULT_FIELDS = ("x_mm", "z_mm", "wavelengths_nm", "simulated", "coherence", "format_version")  # ours
TABLE_SHARE = 0.05  # of the largest array's size


def read_mat(path: Path, mat: Mat5 | Mat73, hints: Hints) -> Source:
    notes = Notes({"format": f"MATLAB array ({mat.version})"})
    wanted = hints.variable
    if "RcvData" in mat.names and wanted in (None, "RcvData"):
        wanted = "RcvData"
        notes.understood["format"] += ": RcvData without Trans and Receive"
        notes.assume("RcvData has one acquisition a frame and its columns in element order")
    shapes, cell_counts = mat.shapes(), mat.cell_counts()
    if cell_counts and not wanted and not _candidates(shapes):
        raise ValueError(
            f"its data may be in a cell array ({', '.join(list(cell_counts)[:20])}): "
            "in MATLAB, join the cells as in RF = cat(3, RF{:}), and save it again"
        )
    name = _variable(shapes, list(dict.fromkeys([*shapes, *mat.names])), wanted, notes)
    if cell_counts.get(name, 1) > 1 and not hints.buffer:
        notes.assume(f"only the first of the {cell_counts[name]} cells of {name} is wanted (--buffer)")
    fields = read_companions(name, shapes, mat.array, hints, notes, cell_counts)
    return array_source(path, mat.array(name, (hints.buffer or 1) - 1), fields, hints, notes)


def read_npy(path: Path, file: IO[bytes], hints: Hints) -> Source:
    return array_source(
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

    beside = {
        name: load(name)[...] for name in RESULT_FIELDS if 0 < math.prod(shapes.get(name, (0,))) <= 2**16
    }
    if (number(beside, "format_version") or 1) > 1:
        raise ValueError("a newer release of LesionScope wrote it")
    if "format_version" in beside and number(beside, "coherence"):
        raise ValueError("it was made with --coherence, so its values are not linear amplitudes")
    ours = "image" if "image" in shapes and "x_mm" in beside else None
    name = _variable(shapes, list(shapes), hints.variable or ours, notes)
    fields = beside | read_companions(name, shapes, load, hints, notes)
    return array_source(path, load(name), fields, hints, notes)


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
    return image_source(path, array, {}, hints, Notes({"format": "TIFF stack"}), paged=True)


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


def _candidates(shapes: dict[str, tuple[int, ...]]) -> list[str]:
    """The arrays that could be channel data or images."""
    names = [
        name for name, shape in shapes.items() if sum(n > 3 for n in shape) >= 2 and not is_geometry(name)
    ]
    # A struct of settings often holds small tables, such as the elements' positions.
    largest = max((math.prod(shapes[name]) for name in names), default=0)
    return [name for name in names if "." not in name or math.prod(shapes[name]) > largest * TABLE_SHARE]


def _variable(shapes: dict[str, tuple[int, ...]], names: list[str], wanted: str | None, notes: Notes) -> str:
    """The name of the array to read: the one that is wanted, or the only one that could be data."""
    candidates = _candidates(shapes)
    if wanted and wanted not in names:
        raise ValueError(f"it has no variable {wanted}, only {', '.join(names[:20])}")
    if not wanted and not candidates:
        raise ValueError("it holds no array that could be channel data or images")
    if not wanted and len(candidates) > 1:
        notes.missing.append(f"which of {', '.join(candidates[:20])} to read (--variable)")
        notes.require_complete()
    notes.understood["variable"] = name = wanted or candidates[0]
    return name
