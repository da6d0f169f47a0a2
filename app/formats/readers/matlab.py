"""MAT-files of either generation, behind one interface. Large arrays stay on disk."""

import functools
import io
import itertools
import math
import os
import struct
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from .source import MAX_FRAMES, MAX_METADATA_BYTES
from .stored import PIECE_BYTES, Mapped, Reversed, Stored, check_small, small, unpack

# From "MAT-File Format" (MathWorks): element types, then array classes.
TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
TYPES |= {16: "u1", 17: "u2", 18: "u4"}  # Unicode
MATRIX, COMPRESSED = 14, 15
CELL, STRUCT, TEXT, NUMERIC, COMPLEX_FLAG = 1, 2, 4, range(6, 16), 0x800

HEAD_BYTES = 4096  # holds the headers of a variable and of its first cell
MAX_TEXT = 256  # characters; we read only names
# How far structs are searched for arrays. A long struct array is a table of settings, such as Event.
MAX_DEPTH, MAX_LISTED_STRUCTS, MAX_FIELDS = 4, 64, 10_000

Struct = dict[str, Any]


class _Header(NamedTuple):
    flags: int
    shape: tuple[int, ...]
    name: str
    size: int  # in bytes, with its tag

    @property
    def kind(self) -> int:
        """The array's class."""
        return self.flags & 255


class _Variable(NamedTuple):
    header: _Header
    start: int  # in the file
    packed: int  # its compressed size in bytes, or 0 if it is not compressed


class _Field(NamedTuple):
    file: IO[bytes]  # that holds it uncompressed
    start: int
    header: _Header


class Mat5:
    """Versions 5 to 7. SciPy's reader holds whole variables in memory, and crashes on damaged structs."""

    version = "v7"

    def __init__(self, file: IO[bytes], stack: ExitStack) -> None:
        self._file = file
        self._stack = stack
        self._variables: dict[str, _Variable] = {}
        end = file.seek(0, os.SEEK_END)
        file.seek(126)
        if file.read(2) != b"IM":
            raise ValueError("only little-endian MAT-files are read: load it in MATLAB and save it again")
        while (start := file.tell()) < end:
            kind, size = struct.unpack("<II", file.read(8))
            if start + 8 + size > end:
                raise ValueError("it is truncated: a variable runs past its end")
            packed = size if kind == COMPRESSED else 0
            header = _header(self._head(start, packed))
            self._variables[header.name] = _Variable(header, start, packed)
            file.seek(start + 8 + size)
        self.names = list(self._variables)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of each numeric array, by its name or, inside a struct, by a path such as "scan.RF"."""
        return {path: header.shape for path, header in self._headers.items() if header.kind in NUMERIC}

    def cell_counts(self) -> dict[str, int]:
        """Of each cell array, named as in `shapes`."""
        return {path: math.prod(each.shape) for path, each in self._headers.items() if each.kind == CELL}

    @property
    def _headers(self) -> dict[str, _Header]:
        return {path: each.header for path, each in (self._variables | self._fields).items()}

    @functools.cached_property
    def _fields(self) -> dict[str, _Field]:
        """The numeric arrays and cell arrays inside structs."""
        fields: dict[str, _Field] = {}
        for name, variable in self._variables.items():
            if variable.header.kind == STRUCT and math.prod(variable.header.shape) <= MAX_LISTED_STRUCTS:
                fields |= itertools.islice(_walk(self._unpacked(name), name, MAX_DEPTH), MAX_FIELDS)
        return fields

    def structs(self, name: str, fields: Collection[str]) -> list[Struct]:
        """A struct array's elements; none if it is absent. Only the named fields are read, at any depth."""
        if name not in self._variables:
            return []
        size = self._variables[name].header.size
        if size > MAX_METADATA_BYTES:
            raise ValueError(f"{name} declares over {MAX_METADATA_BYTES >> 20} MB, the limit for metadata")
        return listed(_value(io.BytesIO(self._unpacked(name).read(size)), fields))

    def array(self, name: str, cell: int = 0) -> Stored:
        """A numeric variable, an array inside a struct, or one cell of a cell array."""
        if name not in self._variables:
            file, start, header = self._fields[name]
            file.seek(start)
            return _mapped(name, _header(file), file, file, min(start + header.size, _length(file)))
        whole, start, packed = self._variables[name]
        unpacked = functools.cache(lambda: self._unpacked(name))
        file = unpacked() if cell else self._head(start, packed)
        header = _header(file)
        is_cell = header.kind == CELL
        cells = math.prod(header.shape) if is_cell else 1
        if cells > MAX_FRAMES:
            raise ValueError(f"{name} declares {cells:,} cells, and the limit is {MAX_FRAMES:,}")
        if cell >= cells:
            raise ValueError(f"{name} has no cell {cell + 1}")
        if is_cell:
            for _ in range(cell):
                file.seek(_tag(file)[1], os.SEEK_CUR)
            header = _header(file)
        array = _mapped(name, header, file, unpacked, whole.size if packed else start + whole.size)
        spare_bytes = array.end - array.offset - math.prod(array.shape) * array.dtype.itemsize
        if cell == cells - 1 and spare_bytes > HEAD_BYTES:
            raise ValueError(f"{name} holds more than its shape declares")
        return array

    def _head(self, start: int, packed: int) -> IO[bytes]:
        """A file that stands at a variable's start, and holds at least its headers."""
        self._file.seek(start)
        return io.BytesIO(next(self._inflate(start, packed, HEAD_BYTES))) if packed else self._file

    def _unpacked(self, name: str) -> IO[bytes]:
        """A file that stands at a variable's start, and holds all of it uncompressed."""
        header, start, packed = self._variables[name]
        file = unpack(self._inflate(start, packed), header.size, self._stack) if packed else self._file
        file.seek(0 if packed else start)
        return file

    def _inflate(self, start: int, packed: int, piece_bytes: int = PIECE_BYTES) -> Iterator[bytes]:
        self._file.seek(start + 8)
        stream = zlib.decompressobj()
        while not stream.eof:
            data = stream.unconsumed_tail or self._file.read(
                min(piece_bytes, start + 8 + packed - self._file.tell())
            )
            piece = stream.decompress(data, piece_bytes)
            if not (data or piece):
                raise ValueError("it is truncated: a compressed variable ends early")
            yield piece


def _tag(file: IO[bytes]) -> tuple[int, int, int]:
    """An element's type, its size, and its size with padding. Up to four bytes share a word with the tag."""
    (word,) = struct.unpack("<I", file.read(4))
    if word >> 16:
        return word & 0xFFFF, word >> 16, 4
    (size,) = struct.unpack("<I", file.read(4))
    return word, size, size + -size % 8


def _element(file: IO[bytes], most_bytes: int = 1024) -> tuple[int, bytes]:
    kind, size, padded = _tag(file)
    return kind, file.read(min(padded, most_bytes))[:size]


def _header(file: IO[bytes]) -> _Header:
    kind, size, _ = _tag(file)
    if kind != MATRIX:
        raise ValueError("it is damaged: a variable, field or cell does not begin where it should")
    if (size := size + 8) == 8:  # an empty field or cell
        return _Header(NUMERIC[0], (0, 0), "", size)
    (flags,) = struct.unpack_from("<I", _element(file)[1])
    if flags & 255 > NUMERIC[-1]:  # a function handle or an object, such as one of the scanner's windows
        return _Header(flags, (), "", size)
    shape = tuple(np.frombuffer(_element(file)[1], "<i4").tolist())
    return _Header(flags, shape, _element(file)[1].decode("latin-1"), size)


def _length(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _mapped(
    name: str, header: _Header, head: IO[bytes], file: IO[bytes] | Callable[[], IO[bytes]], end: int
) -> Mapped:
    """The array whose header has just been read from `head`, which holds at least the start of `file`."""
    if header.kind not in NUMERIC or header.flags & COMPLEX_FLAG:
        raise ValueError(f"{name} must be an array of real numbers")
    kind, size, _ = _tag(head)
    dtype = np.dtype("<" + TYPES[kind])
    if size != math.prod(header.shape) * dtype.itemsize:
        raise ValueError(f"{name} declares the shape {header.shape}, but holds {size} bytes")
    return Mapped(file, head.tell(), header.shape, dtype, "F", end)


def _field_names(file: IO[bytes], header: _Header) -> list[str]:
    (width,) = struct.unpack("<i", _element(file)[1])
    names = _element(file, min(header.size, MAX_FIELDS * MAX_TEXT))[1]
    return [name.decode("latin-1") for name in np.frombuffer(names, f"S{width}")]


def _element_paths(path: str, count: int) -> list[str]:
    """As MATLAB names the elements of a struct array."""
    return [path] if count == 1 else [f"{path}({number + 1})" for number in range(count)]


def _walk(file: IO[bytes], path: str, depth: int) -> Iterator[tuple[str, _Field]]:
    """The numeric arrays and cell arrays in the value that starts here, with their paths."""
    start, header = file.tell(), _header(file)
    count = math.prod(header.shape)
    if header.kind in (CELL, *NUMERIC):
        yield path, _Field(file, start, header)
    elif header.kind == STRUCT and depth and count <= MAX_LISTED_STRUCTS:
        names = _field_names(file, header)
        for item, name in itertools.product(_element_paths(path, count), names):
            yield from _walk(file, f"{item}.{name}", depth - 1)
    file.seek(start + header.size)


def _value(file: IO[bytes], fields: Collection[str]) -> Any:
    """Structs as a list of dicts, text as a string, and numbers squeezed. Anything else is empty."""
    start, header = file.tell(), _header(file)
    count, value = math.prod(header.shape), np.empty(0)
    if count > header.size:
        raise ValueError(f"a field declares the shape {header.shape}, but holds {header.size} bytes")
    if header.kind == STRUCT:
        if count > MAX_FRAMES:
            raise ValueError(f"a struct declares {count:,} elements, and the limit is {MAX_FRAMES:,}")
        names = _field_names(file, header)
        value = [{} for _ in range(count)]
        for item, name in itertools.product(value, names):
            if name in fields:
                item[name] = _value(file, fields)
            else:
                file.seek(_tag(file)[1], os.SEEK_CUR)
    elif count and header.kind in (TEXT, *NUMERIC):
        kind, data = _element(file, header.size)
        values = np.frombuffer(data, "<" + TYPES[kind])
        check_small("a field", values)
        is_text = header.kind == TEXT
        value = _text(values) if is_text else values.reshape(header.shape, order="F").squeeze()
    file.seek(start + header.size)
    return value


class Mat73:
    """Version 7.3: HDF5, with axes reversed, text as character codes, and cells as references."""

    version = "v7.3"

    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self.names = [name for name in map(str, file) if not name.startswith("#")]

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {path: each.shape[::-1] for path, each in self._datasets.items() if not _is_references(each)}

    def cell_counts(self) -> dict[str, int]:
        return {path: math.prod(each.shape) for path, each in self._datasets.items() if _is_references(each)}

    @functools.cached_property
    def _datasets(self) -> dict[str, h5py.Dataset]:
        """The numeric arrays and cell arrays, by their paths."""
        datasets: dict[str, h5py.Dataset] = {}
        for name in self.names:
            datasets |= itertools.islice(self._walk(self._file[name], name, MAX_DEPTH), MAX_FIELDS)
        return datasets

    def _walk(self, item: Any, path: str, depth: int) -> Iterator[tuple[str, h5py.Dataset]]:
        if isinstance(item, h5py.Dataset):
            is_numeric = item.dtype.kind != "O" and not _is_text(item) and "MATLAB_empty" not in item.attrs
            if is_numeric or _is_references(item):
                yield path, item
        elif isinstance(item, h5py.Group) and depth:
            for name, field in item.items():
                # In a struct array, each field holds a reference for each element. A cell has a class.
                if not _is_references(field) or "MATLAB_class" in field.attrs:
                    yield from self._walk(field, f"{path}.{name}", depth - 1)
                elif field.size <= MAX_LISTED_STRUCTS:
                    for each, reference in zip(
                        _element_paths(path, field.size), small(field).flat, strict=True
                    ):
                        yield from self._walk(self._file[reference], f"{each}.{name}", depth - 1)

    def structs(self, name: str, fields: Collection[str]) -> list[Struct]:
        return listed(self._value(self._file[name], fields)) if name in self.names else []

    def array(self, name: str, cell: int = 0) -> Stored:
        if name not in self.names:
            return Reversed(self._datasets[name])
        item = self._file[name]
        cells = small(item).ravel() if _is_references(item) else [name]  # pyright: ignore[reportArgumentType]
        if cell >= len(cells):
            raise ValueError(f"{name} has no cell {cell + 1}")
        if not isinstance(dataset := self._file[cells[cell]], h5py.Dataset):
            raise ValueError(f"{name} must be an array of real numbers")
        return Reversed(dataset)

    def _cell(self, reference: h5py.Reference, fields: Collection[str]) -> Any:
        # Each field of each Receive is a dataset of its own, and h5py's objects take ten times as long.
        item = h5py.h5r.dereference(reference, self._file.id)
        if isinstance(item, h5py.h5d.DatasetID) and item.dtype.kind in "fi" and math.prod(item.shape) < 2**16:
            item.read(h5py.h5s.ALL, h5py.h5s.ALL, values := np.empty(item.shape))
            return values.T.squeeze()
        return self._value(self._file[reference], fields)

    def _value(self, item: Any, fields: Collection[str]) -> Any:
        if isinstance(item, h5py.Group):
            values = {name: self._value(item[name], fields) for name in item if name in fields}
            if values and all(_is_references(item[name]) for name in values):
                return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
            return values
        if _is_references(item):
            return [self._cell(reference, fields) for reference in small(item).ravel()]
        if "MATLAB_empty" in item.attrs:
            return np.empty(0)
        return _text(small(item)) if _is_text(item) else small(item).T.squeeze()


def _text(codes: np.ndarray) -> str:
    return "".join(map(chr, codes.flat[:MAX_TEXT]))


def _is_references(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and h5py.check_ref_dtype(item.dtype) is not None


def _is_text(dataset: h5py.Dataset) -> bool:
    return dataset.attrs.get("MATLAB_class") in (b"char", "char")


def listed(value: Any) -> list[Struct]:
    """The elements of a struct array, which loads as a bare struct when it has only one."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def numbers(fields: Struct, name: str) -> np.ndarray | None:
    """A field as doubles, since whole numbers load as small integer types. None if absent or empty."""
    values = np.asarray(fields.get(name, ()), np.float64)
    return values if values.size else None


def number(fields: Struct, name: str) -> float | None:
    """A field's first value."""
    values = numbers(fields, name)
    return None if values is None else float(values.flat[0])
