"""Arrays that stay on disk, and their division into frames."""

import functools
import math
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any, Literal, Protocol

import h5py
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from .source import MAX_METADATA_BYTES, SourceFrame, check_size

BLOCK_BYTES = 2**26
PIECE_BYTES = 2**22
CACHED_BYTES = 2**16
MAX_UNPACKED_BYTES = 2**33
MAX_PASSES = 3
MAX_PACKING = 2000  # deflate reaches 1,032 to 1
BAR: dict[str, Any] = {"delay": 1, "leave": False, "disable": None}  # on a terminal, after a second


class Stored(Protocol):
    """An array whose values are read only when it is indexed."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass
class Mapped:
    """Raw values in an open file. Each read maps it afresh, so that its pages do not pile up in memory."""

    file: IO[bytes] | Callable[[], IO[bytes]]  # or what unpacks it, once its values are wanted
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"]
    end: int  # of the space that it must fit in

    def __post_init__(self) -> None:
        needed = self.offset + math.prod(self.shape) * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or needed > self.end:
            raise ValueError(f"it is truncated: an array of shape {self.shape} does not fit in it")

    def __getitem__(self, index: Any) -> NDArray:
        check_real(self)
        self.file = file = self.file() if callable(self.file) else self.file
        return np.array(np.memmap(file, self.dtype, "r", self.offset, self.shape, self.order)[index])


class Reversed:
    """An HDF5 dataset in the axis order of MATLAB, which wrote it."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset = dataset
        self.shape = dataset.shape[::-1]
        self.dtype = dataset.dtype

    def __getitem__(self, index: tuple[Any, ...]) -> NDArray:
        return self.dataset[index[::-1]].T


def check_real(array: Stored) -> None:
    if array.dtype.kind not in "iufb":
        raise ValueError(f"its data must be real numbers, not {array.dtype}")


def check_written(dataset: h5py.Dataset) -> None:
    """HDF5 makes up whatever was declared and never written, so a tiny file could take hours."""
    stored_bytes = dataset.id.get_storage_size()
    if not dataset.is_virtual and dataset.nbytes > (stored_bytes and MAX_PACKING * stored_bytes + 2**28):
        raise ValueError(f"{dataset.name} is declared, but most or all of it was never written")


def check_small(name: object, array: Stored) -> None:
    if math.prod(array.shape) * max(array.dtype.itemsize, 8) > MAX_METADATA_BYTES:  # it is read as doubles
        raise ValueError(f"{name} declares over {MAX_METADATA_BYTES >> 20} MB, the limit for metadata")


def small(dataset: h5py.Dataset) -> NDArray:
    """All of a dataset that should be metadata."""
    if dataset.shape is None:
        return np.empty(0)
    check_small(dataset.name, dataset)
    return np.asarray(dataset[()])


def unpack(pieces: Iterable[bytes], declared_bytes: int, stack: ExitStack) -> IO[bytes]:
    """Spill compressed data into a temporary file, from which any part can be read."""
    if declared_bytes > MAX_UNPACKED_BYTES:
        raise ValueError(
            f"it declares {declared_bytes:,} bytes packed, and the limit is {MAX_UNPACKED_BYTES:,}"
        )
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with tqdm(desc="Unpacking", total=declared_bytes, unit="B", unit_scale=True, **BAR) as bar:
        for piece in pieces:
            if np.frombuffer(piece, np.uint8).any():
                file.write(piece)
            else:  # a scanner's spare rows need no disk
                file.seek(len(piece), os.SEEK_CUR)
            bar.update(len(piece))
            if file.tell() > declared_bytes:
                raise ValueError("it unpacks to more than it declares")
    file.truncate()
    file.flush()
    return file


def _slowest_axis(array: Stored) -> int | None:
    """The axis that changes most slowly on disk, if the array is stored in one run."""
    if isinstance(array, Mapped):
        return 0 if array.order == "C" else len(array.shape) - 1
    return 0 if isinstance(array, h5py.Dataset) and array.chunks is None else None


def _transposed(array: Stored, order: list[int]) -> Mapped:
    """A temporary copy with its axes in this order, made in one pass. The slowest axis must stay first."""
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        for index in tqdm(range(array.shape[order[0]]), "Sorting", **BAR):
            cut = tuple(
                slice(index, index + 1) if axis == order[0] else slice(None) for axis in range(len(order))
            )
            file.write(array[cut].transpose(order).tobytes())
        copy = Mapped(file, 0, tuple(array.shape[axis] for axis in order), array.dtype, "C", file.tell())
        weakref.finalize(copy, stack.pop_all().close)
    return copy


def _gathered(frames: NDArray) -> NDArray:
    """Interleaved frames are parted a slice at a time, which stays in the cache: several times quicker."""
    if frames.itemsize in frames.strides[2:]:
        return frames
    outer = 2 + int(np.argmax(frames.strides[2:]))
    source = np.moveaxis(frames, outer, 2)
    parted = np.empty(source.shape, source.dtype)
    step = max(CACHED_BYTES // source[:, :, 0].nbytes, 1)
    for start in range(0, source.shape[2], step):
        parted[:, :, start : start + step] = source[:, :, start : start + step]
    return np.moveaxis(parted, 2, outer)


def split(
    array: Stored, axes: Sequence[str], plane: tuple[str, ...]
) -> tuple[list[SourceFrame], tuple[int, int]]:
    """The frames, with wavelengths changing fastest, and their (rows, columns).

    A frame has the axes of `plane`, of which all but the last count as rows. Any others are "wavelength"
    and "frame".
    """
    check_real(array)
    sizes = dict(zip(axes, array.shape, strict=True))
    shape = (math.prod(sizes[axis] for axis in plane[:-1]), sizes[plane[-1]])
    wavelengths, repeats = sizes.get("wavelength", 1), sizes.get("frame", 1)
    check_size(shape, wavelengths, wavelengths * repeats)
    if isinstance(dataset := getattr(array, "dataset", array), h5py.Dataset):
        check_written(dataset)
    # Frames are read a block at a time, which holds so many along each of the two axes.
    fit = max(BLOCK_BYTES // (math.prod(shape) * array.dtype.itemsize), 1)
    steps = {"wavelength": min(fit, wavelengths), "frame": max(fit // wavelengths, 1)}

    @functools.cache
    def arranged() -> tuple[Stored, Sequence[str]]:
        # Where frames are the fastest axis, as in IPASC, reading any block of them is a pass over the file.
        slowest = _slowest_axis(array)
        if slowest is None or axes[slowest] not in plane or wavelengths * repeats <= MAX_PASSES * fit:
            return array, axes
        order = [slowest, *(axes.index(name) for name in ("frame", "wavelength") if name in axes)]
        order += [axis for axis in range(len(axes)) if axis not in order]
        return _transposed(array, order), [axes[axis] for axis in order]

    @functools.lru_cache(1)
    def block(*numbers: int) -> NDArray:
        """The block with these numbers along the two axes, as (wavelength, frame, *plane)."""
        cuts = {
            axis: slice(n * step, (n + 1) * step)
            for (axis, step), n in zip(steps.items(), numbers, strict=True)
        }
        stored, names = arranged()
        values = stored[tuple(cuts.get(axis, slice(None)) for axis in names)]
        present = [*names, *(axis for axis in steps if axis not in names)]
        values = values.reshape(values.shape + (1,) * (len(present) - len(names)))
        return _gathered(values.transpose([present.index(axis) for axis in (*steps, *plane)]))

    def read(wavelength: int, repeat: int) -> NDArray:
        numbers, within = np.divmod((wavelength, repeat), list(steps.values()))
        return block(*numbers.tolist())[tuple(within)]

    frames = [
        SourceFrame(functools.partial(read, w, r), w) for r in range(repeats) for w in range(wavelengths)
    ]
    return frames, shape
