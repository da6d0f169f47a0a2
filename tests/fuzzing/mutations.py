"""Damage a file as only someone who knows its format could: checksums and packing stay valid."""

import ast
import functools
import io
import json
import math
import re
import sqlite3
import struct
import tomllib
import zipfile
import zlib
from contextlib import closing, suppress

import h5py
import numpy as np
import onnx
import pydicom
import tomli_w
from msgspec import msgpack

SIZES = (0, 1, 2, 3, 17, 255, 4096, 8000, 65535, 10**6, 2**24, 2**28, 2**31 - 1, 2**32 - 1, 2**63 - 1)
NUMBERS = (*SIZES, -1, -(2**31), 0.5, 1e-9, 1e-300, 1e30, 1e308, math.inf, -math.inf, math.nan)
NEST = "<nest>"  # stands for what no encoder would write
VALUES = (*NUMBERS, True, "", "x", "\0", "..", "肝" * 9999, [], [[]], [0] * 999, {}, {"a": {}}, NEST, NEST)
WORDS = (*map(str, NUMBERS), "", "1e999", "9" * 5000, "9" * 60000 + "x", "\xb2", '"', ",", ";" * 10**5, "\n")
JSON_COLUMNS = [
    ("setups", "settings"),
    ("events", "details"),
] * 20  # with most of the numbers
JSON_COLUMNS += [("about", "value"), ("maps", "lesions"), ("maps", "sight"), ("views", "grid")] * 5
DEPTH = 50_000
BOMB_BYTES = 2**31
DICOM_VALUES = {"US": SIZES[:9], "UL": SIZES[:14], "IS": SIZES[:13], "FD": NUMBERS, "DS": NUMBERS}


def raw(rng, data):
    at = rng.randrange(1 + rng.choice((len(data), min(len(data), 300))))
    width, order = rng.choice((1, 2, 4, 4, 8)), rng.choice(("little", "little", "big"))
    size = (rng.choice(SIZES) % 256**width).to_bytes(width, order)
    head, tail, even = data[:at], data[at:], at - at % width
    return rng.choice(
        (
            head,
            head + rng.randbytes(rng.randrange(4)) + tail[rng.randrange(4) :],
            head + rng.randbytes(1) + tail[1:],
            *[data[:even] + size + data[even + width :]] * 3,
            head + tail[: rng.choice((1, 2, 8, 40))] * rng.choice((2, 300, 15_000)) + tail,
        )
    )


def words(rng, data):
    if not (found := list(re.finditer(rb"[\d.]+|[A-Za-z]+", data))):
        return raw(rng, data)
    if b' r="B4"' in data and rng.random() < 0.1:
        return data.replace(b' r="B4"', rng.choice((b' r="XFD1048576"', b' r="XFD99"', b' r="B1048576"')))
    start, end = rng.choice(found).span()
    return data[:start] + rng.choice(WORDS).encode() + data[end:]


def tree(rng, value):
    """One value, at any depth, is replaced, dropped or repeated."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.05:
        return rng.choice(NUMBERS if isinstance(value, int | float) and rng.random() < 0.7 else VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (chance := rng.random()) < 0.1:
        del value[key]
    elif chance < 0.2 and isinstance(value, list):
        value *= rng.choice((2, 300))
    else:
        value[key] = tree(rng, value[key])
    return value


def _nested(text):
    return text.replace(f'"{NEST}"', "[" * DEPTH + "]" * DEPTH).encode()


def as_json(rng, data):
    return _nested(json.dumps(tree(rng, json.loads(data))))


def as_toml(rng, data):
    if rng.random() < 0.02:
        return b"a." * DEPTH + b"a = 1\n" + data
    return _nested(tomli_w.dumps(tree(rng, tomllib.loads(data.decode()))))


def as_msgpack(rng, data):
    packed = msgpack.encode(tree(rng, msgpack.decode(data)))
    return packed.replace(msgpack.encode(NEST), b"\x91" * DEPTH + b"\xc0")


@functools.cache
def _zeros(size):
    packer = zlib.compressobj(9, wbits=-15)
    return packer.compress(bytes(size)) + packer.flush(zlib.Z_FULL_FLUSH)


def bomb(head, size=BOMB_BYTES):
    """A raw deflate stream of `head` and then this many zeros, a multiple of 1 MB."""
    packer = zlib.compressobj(wbits=-15)
    start = packer.compress(head) + packer.flush(zlib.Z_FULL_FLUSH)
    return start + _zeros(2**20) * (size >> 20) + packer.flush()


def zlib_bomb(head, size=BOMB_BYTES):
    high, low = divmod(zlib.adler32(head), 2**16)
    return b"\x78\x9c" + bomb(head, size) + struct.pack(">HH", (high + size * low) % 65521, low)


def _shape(rng, shape):
    shape = [rng.choice(SIZES) if rng.random() < 0.5 else size for size in shape]
    return tuple(shape[: rng.choice((None, None, None, -1))] + [rng.choice(SIZES)] * (rng.random() < 0.3))


def _npy_head(**header):
    text = repr({"descr": "<f4", "fortran_order": False} | header).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text


def npy(rng, data):
    end = 10 + int.from_bytes(data[8:10], "little")
    header = ast.literal_eval(data[10:end].decode())
    if rng.random() < 0.3:
        header["descr"] = rng.choice(("|O", "<U1", "|S0", "|V999999999", "<c8", "|b1", ">f2", "<M8[s]"))
        return _npy_head(**header) + data[end:]
    if rng.random() < 0.3:
        return _npy_head(**header | {"shape": _shape(rng, header["shape"])}) + data[end:]
    np.save(file := io.BytesIO(), _array(rng, np.load(io.BytesIO(data))))
    return file.getvalue()


def _array(rng, values):
    """Another shape, or other values."""
    if rng.random() < 0.5 and values.size and values.dtype.kind in "iuf":
        values = values.astype(float)
        values.flat[rng.choice((slice(None), rng.randrange(values.size)))] = rng.choice(NUMBERS)
        return values
    shapes = ((), (0,), (1,), (2,), (2, 2), (1, 1, 1, 1, 1), (3, 0), (*values.shape, 2), values.shape[::-1])
    return np.resize(values, rng.choice(shapes))


def zipped(rng, data):
    with zipfile.ZipFile(io.BytesIO(data)) as source:
        members = {name: source.read(name) for name in source.namelist()}
    victim = rng.choice([name for name in members if re.search(r"\.npy|sheet|workbook|Strings", name)])
    content, kind = members.pop(victim), npy if victim.endswith(".npy") else words
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, other in members.items():
            archive.writestr(name, other)
        if (chance := rng.random()) < 0.05:
            shape, descr = rng.choice((((2**15, 2**14), "<f4"), ((2,), f"|V{2**30}")))
            head = _npy_head(shape=shape, descr=descr) if kind is npy else content
            archive.writestr(victim, bomb(head), zipfile.ZIP_STORED)
            member = archive.getinfo(victim)  # the directory is written last, and is what readers believe
            member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, len(head) + BOMB_BYTES
        elif chance < 0.95:
            archive.writestr(victim, rng.choice((kind, kind, raw))(rng, content))
    return file.getvalue()


def mat(rng, data):
    if data.startswith(b"MATLAB 7.3"):
        return hdf5(rng, data)
    starts = [128]
    while starts[-1] < len(data):
        starts.append(starts[-1] + 8 + int.from_bytes(data[starts[-1] + 4 : starts[-1] + 8], "little"))
    index = rng.randrange(len(starts) - 1)
    start, end = starts[index : index + 2]
    plain = zlib.decompress(data[start + 8 : end])
    if rng.random() < 0.1:  # a huge array, with zeros to make it up
        size, head = rng.choice((2**22, 2**27, BOMB_BYTES)), bytearray(plain)
        struct.pack_into("<I", head, 4, len(plain) - 8 + size)
        struct.pack_into("<i", head, 36, size // rng.choice((1, 8, 1000)))
        packed = zlib_bomb(bytes(head), size)
    else:
        packed = zlib.compress(raw(rng, plain))
    return data[:start] + struct.pack("<II", 15, len(packed)) + packed + data[end:]


def hdf5(rng, data):
    with h5py.File(buffer := io.BytesIO(data), "r+") as file:
        names = {}
        file.visit(lambda name: names.setdefault(re.sub(r"/\d{10}", "", name), name) and None)
        old = file[name := rng.choice([*names.values(), *file, *file])]
        values, attributes = np.asarray(old[()] if isinstance(old, h5py.Dataset) else 0), dict(old.attrs)
        if values.dtype.kind == "O" and rng.random() < 0.5:
            old[...] = np.full(old.shape, rng.choice((old.ref, old.parent.ref, h5py.Reference())))
        elif (chance := rng.random()) < 0.4 and values.dtype.kind in "iuf" and isinstance(old, h5py.Dataset):
            old[...] = np.resize(_array(rng, values), values.shape)  # in place, as references lead here
        else:
            del file[name]
            if chance < 0.6:
                file[name] = _array(rng, values if values.dtype.kind != "O" else np.zeros(2))
            elif chance < 0.85:
                shape = _shape(rng, values.shape or (1,))
                huge = file.create_dataset(name, shape, "i2", chunks=True, compression="gzip")
                huge[(0,) * len(shape)] = 1
            elif chance < 0.95:
                links = (h5py.SoftLink(f"/{name}"), h5py.ExternalLink("absent", "/"), file["/"])
                file[name] = rng.choice((*links, "text", h5py.Empty("f"), np.dtype("f")))
            with suppress(KeyError, RuntimeError):
                file[name].attrs.update(attributes)
    return buffer.getvalue()


def png(rng, data):
    chunks, at = [], 8
    while at < len(data):
        chunks.append(data[at + 4 : at + 8 + int.from_bytes(data[at : at + 4], "big")])
        at += len(chunks[-1]) + 8
    if (chance := rng.random()) < 0.2:
        side = rng.choice(SIZES) % 2**32
        chunks[:-1] = (
            b"IHDR" + struct.pack(">II", side, side) + chunks[0][12:],
            b"IDAT" + zlib_bomb(b"", 2**28),
        )
    elif chance < 0.4:
        extras = (
            b"zTXt" + b"a\0\0" + zlib_bomb(b""),
            b"eXIf" + rng.randbytes(20),
            b"tRNS" + rng.randbytes(2),
        )
        chunks.insert(rng.randrange(1, len(chunks)), rng.choice(extras))
    else:
        index = rng.randrange(len(chunks))
        chunks[index] = chunks[index][:4] + raw(rng, chunks[index][4:])
    return data[:8] + b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    )


def tiff(rng, data):
    data, (first,) = bytearray(data), struct.unpack_from("<I", data, 4)
    (tags,) = struct.unpack_from("<H", data, first)
    for _ in range(rng.choice((1, 2))):  # a tag's count or value, or the link to the next page
        at = first + 2 + min(12 * rng.randrange(tags + 1) + rng.choice((4, 8, 8, 8)), 12 * tags)
        struct.pack_into("<I", data, at, rng.choice((*SIZES, first)) % 2**32)
    return bytes(data)


def dicom(rng, data):
    if (chance := rng.random()) < 0.03:
        item = b"\x08\0\x40\x11SQ\0\0" + b"\xff" * 4 + b"\xfe\xff\0\xe0" + b"\xff" * 4
        return data + item * DEPTH
    file = pydicom.dcmread(io.BytesIO(data), force=True)
    if chance < 0.06:
        file.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
        pydicom.filewriter.write_file_meta_info(meta := pydicom.filebase.DicomBytesIO(), file.file_meta)
        return data[:132] + meta.getvalue() + bomb(b"\xe0\x7f\x10\0OB\0\0" + struct.pack("<I", BOMB_BYTES))
    for element in rng.sample([each for each in file.iterall() if each.VR in DICOM_VALUES], 2):
        value = rng.choice(DICOM_VALUES[element.VR])
        element.value = rng.choice((None, value, value, [value, 1], [1, value]))
    file.save_as(buffer := io.BytesIO())
    return buffer.getvalue()


def database(rng, data):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        run = connection.execute
        connection.deserialize(data[:18] + b"\1\1" + data[20:])  # not in WAL mode
        query = (
            "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table'"
        )
        table, column = rng.choice([*run(query), *JSON_COLUMNS])
        only = "WHERE text != '' AND details != '{}'" if column == "details" else ""
        row, old = rng.choice(run(f"SELECT rowid, {column} FROM {table} {only}").fetchall())
        if (chance := rng.random()) < 0.04:
            run(f"ALTER TABLE {table} RENAME TO old")
            endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n)"
            run(f"CREATE VIEW {table} AS {endless} SELECT old.* FROM n CROSS JOIN old")
        elif chance < 0.1:
            run(f"DELETE FROM {table} WHERE rowid >= {row}")
        else:
            new = rng.choice((*NUMBERS, None, "", "x", "{}", b"", zlib_bomb(b"")))
            if isinstance(old, str) and old[:1] in "[{" and chance < 0.8:
                new = as_json(rng, old).decode()
            only = f"WHERE rowid = {row}" if column == "details" or rng.randrange(2) else ""
            run(f"UPDATE {table} SET {column} = ? {only}", (new,))
        return connection.serialize()


def model(rng, data):
    graph = (proto := onnx.load_from_string(data)).graph
    if (chance := rng.random()) < 0.5:
        proto.metadata_props[-1].value = as_json(rng, proto.metadata_props[-1].value).decode()
    elif chance < 0.7:
        sizes = rng.choice([each.ints for node in graph.node for each in node.attribute if each.ints])
        sizes[rng.randrange(len(sizes))] = rng.choice(SIZES)
    elif chance < 0.8:
        rng.choice(graph.initializer).dims[0] = rng.choice(SIZES)
    elif chance < 0.9:
        rng.choice(graph.input[0].type.tensor_type.shape.dim).dim_value = rng.choice(SIZES)
    else:
        graph.output[0].name = rng.choice(graph.node).output[0]
    return proto.SerializeToString()


def transcript(rng, data):
    exchanges = json.loads(data)
    exchange = rng.choice(exchanges)
    exchange[1] = rng.choice((raw, words))(rng, exchange[1].encode("latin-1")).decode("latin-1")
    return json.dumps(exchanges).encode()


def bridge(rng, data):
    messages = [b"LSVB" + each for each in data.split(b"LSVB")[1:]]
    index = rng.choice((0, rng.randrange(len(messages))))
    payload = rng.choice((raw, raw if index else as_json))(rng, messages[index][16:-4])
    messages[index] = messages[index][:12] + struct.pack("<I", len(payload)) + payload + b"DONE"
    return b"".join(messages)


BY_SUFFIX = {
    ".bridge": bridge, ".csv": words, ".dcm": dicom, ".hdf5": hdf5, ".json": as_json, ".key": as_toml,
    ".mat": mat, ".msgpack": as_msgpack, ".npy": npy, ".npz": zipped, ".onnx": model, ".png": png,
    ".sqlite": database, ".tif": tiff, ".toml": as_toml, ".transcript": transcript, ".xlsx": zipped,
}  # fmt: skip


def damage(rng, suffix, data):
    if suffix == ".transcript" or rng.random() < 0.7:
        with suppress(Exception):  # the format's own writer refused
            return BY_SUFFIX[suffix](rng, data)
    return raw(rng, data)
