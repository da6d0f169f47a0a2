"""Tell a file's format by its first bytes, and open it."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import h5py
import numpy as np

from ...recording.layout import DATABASE
from . import arrays
from .geometry import ChannelLayout
from .ipasc import DATA, read_ipasc
from .matlab import Mat5, Mat73
from .source import Hints, Source, check_size, errors_naming
from .verasonics import read_verasonics

FORMATS = "IPASC HDF5, a Verasonics workspace, .mat, .npy, .npz, TIFF or a recording"


@contextmanager
def open_file(path: str | Path, hints: Hints | None = None) -> Iterator[Source]:
    """Open channel data or an image stack. Raises ValueError if it is damaged, or needs more hints."""
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    with ExitStack() as stack:
        with errors_naming(path), np.errstate(all="ignore"):
            source = _open(path, hints or Hints(), stack)
            _summarise(source)
        if hints and hints.axes and not source.is_plain_array:
            raise ValueError(f"{path}: its format fixes the order of its axes, so --axes does not apply")
        if hints and hints.angles_deg and not source.is_plain_array:
            raise ValueError(
                f"{path}: --angles-deg is for plain arrays, and this format gives its own transmits"
            )
        stack.callback(source.closed.set)
        yield source


def _open(path: Path, hints: Hints, stack: ExitStack) -> Source:
    if (path / DATABASE).is_file() or path.name == DATABASE:
        from .recording import read_recording

        return read_recording(path, stack, hints)
    if path.is_dir():
        raise ValueError(f"this is a folder, not {FORMATS}")
    try:
        file = stack.enter_context(path.open("rb"))
    except PermissionError as error:
        raise ValueError("no permission to read it") from error
    start = file.read(16)
    file.seek(0)
    if start.startswith(b"\x93NUMPY"):
        return arrays.read_npy(path, file, hints)
    if start.startswith(b"PK"):
        return arrays.read_npz(path, file, stack, hints)
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return arrays.read_tiff(path, file, hints)
    if start.startswith(b"MATLAB 5.0"):
        mat = Mat5(file, stack)
    elif start.startswith(b"MATLAB 7.3") or h5py.is_hdf5(path):
        hdf5 = stack.enter_context(h5py.File(path, "r"))
        if DATA in hdf5:
            return read_ipasc(path, hdf5, hints)
        if not start.startswith(b"MATLAB"):
            raise ValueError(f"it is HDF5, but not IPASC: it has no {DATA}")
        mat = Mat73(hdf5)
    else:
        raise ValueError(f"it is not {FORMATS}" if start else "it is empty")
    if {"Trans", "Receive"} <= {*mat.names} and not hints.variable:
        if "RcvData" not in mat.names:
            raise ValueError("it is a Verasonics set-up with no RcvData: save the workspace after acquiring")
        return read_verasonics(path, mat, hints)
    return arrays.read_mat(path, mat, hints)


def _summarise(source: Source) -> None:
    """The notes and checks that every format shares."""
    layout, notes, wavelengths = source.layout, source.notes, source.wavelengths_nm
    channels = isinstance(layout, ChannelLayout)
    shape = (len(layout.array.positions_mm), layout.sampling.samples) if channels else layout.shape
    check_size(shape, len(wavelengths), len(source.frames))
    notes.understood["frames"] = f"{len(source.frames)}, at {len(source.scenes)} pose(s)"
    notes.understood["origin"] = "simulated" if source.simulated else "not marked as simulated"
    if source.holds_echoes:
        return
    nameless = any(map(math.isnan, wavelengths))
    unknown = f"{len(wavelengths)}, of unknown value (--wavelengths)"
    listed = f"{', '.join(f'{nm:g}' for nm in wavelengths)} nm"
    notes.understood["wavelengths"] = unknown if nameless else listed
    if len(wavelengths) > 1 and notes.energy_origin is None:
        notes.assume("pulse energy is the same at every wavelength, or already divided out (--energies)")
    if nameless and len(source.frames) > len(wavelengths) == 1:
        notes.assume("all frames are of one wavelength (--wavelengths)")
