"""The recording format, as docs/recording.md describes it.

What is here has been written to users' disks. Tables, columns and JSON keys may be added; any other change
needs a new VERSION, and a reader that still opens this one.
"""

import math
import sqlite3
import zlib
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import numpy as np
from numpy.typing import NDArray

VERSION = 1
APPLICATION_ID = 0x4C536370  # "LScp"
DATABASE = "recording.sqlite"
MODELS = "models"
BMODE_STEP_DB = 0.375

# Bulk has tables of its own, so that a search through the tags reads none of it.
SCHEMA = f"""
PRAGMA page_size = 16384;
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE about (key TEXT PRIMARY KEY ON CONFLICT REPLACE, value TEXT NOT NULL);
CREATE TABLE setups (id INTEGER PRIMARY KEY, settings TEXT NOT NULL, model_sha256 TEXT, model_card TEXT);
CREATE TABLE plans (id INTEGER PRIMARY KEY, plan TEXT NOT NULL);
CREATE TABLE states (
    time_s REAL NOT NULL, state TEXT NOT NULL, activity TEXT NOT NULL, fault TEXT, stage_mm REAL NOT NULL,
    setup INTEGER, plan INTEGER, sonication INTEGER, elapsed_s REAL, energy_j REAL, instruments TEXT NOT NULL
);
CREATE TABLE events (time_s REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, details TEXT NOT NULL);
CREATE TABLE shots (
    shot INTEGER PRIMARY KEY, setup INTEGER NOT NULL, time_s REAL NOT NULL, received_s REAL NOT NULL,
    wavelength_nm REAL, half INTEGER NOT NULL, energy_mj REAL, stage_mm REAL NOT NULL, problem TEXT
);
CREATE TABLE channels (shot INTEGER PRIMARY KEY, samples BLOB NOT NULL, echo BLOB);
CREATE TABLE maps (
    shot INTEGER PRIMARY KEY, oldest_s REAL NOT NULL, problem TEXT, snr_db REAL, lesions TEXT,
    shots INTEGER NOT NULL, shots_lost INTEGER NOT NULL,
    maps_withheld INTEGER NOT NULL, maps_skipped INTEGER NOT NULL
);
CREATE TABLE pixels (shot INTEGER PRIMARY KEY, bmode INTEGER, surface_mm BLOB, probability BLOB);
CREATE TABLE bmodes (shot INTEGER PRIMARY KEY, peak REAL NOT NULL, levels BLOB NOT NULL);
CREATE INDEX states_by_time ON states (time_s);
CREATE INDEX shots_by_time ON shots (time_s);
CREATE INDEX events_with_text ON events (time_s) WHERE text != '';
COMMIT;
"""

Floats = NDArray[np.float32]
_BELOW_PEAK = (10 ** (-BMODE_STEP_DB * np.arange(256) / 20)).astype(np.float32)


class Row(NamedTuple):
    table: str
    values: tuple[Any, ...]
    time_s: float = math.inf  # finite for the bulk that belongs to one shot


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def connect(folder: Path, mode: str) -> sqlite3.Connection:
    path = quote(bytes((folder / DATABASE).resolve()))  # SQLite refuses the usual URI of a Windows share
    return sqlite3.connect(f"file:{path}?mode={mode}", uri=True, timeout=0.5)


def model_path(folder: Path, sha256: str) -> Path:
    return folder / MODELS / f"{bytes.fromhex(sha256).hex()}.onnx"


def probability_levels(probability: Floats) -> NDArray[np.uint8]:
    """To the nearest 255th. Exactly the pixels over one half are 128 or more, so outlines survive."""
    return np.ceil(probability * np.float32(255) - np.float32(0.5)).astype(np.uint8)


def pack_probability(probability: Floats) -> bytes:
    return zlib.compress(probability_levels(probability).tobytes(), 1)


def unpack_levels(content: bytes, shape: tuple[int, int]) -> NDArray[np.uint8]:
    levels = zlib.decompressobj().decompress(content, shape[0] * shape[1])
    return np.frombuffer(levels, np.uint8).reshape(shape)


def pack_bmode(envelope: Floats) -> tuple[float, bytes]:
    peak = float(envelope.max())
    steps = np.log(np.maximum(envelope / (peak or 1.0), _BELOW_PEAK[-1]))  # NumPy's log10 is far slower
    steps *= -20 / math.log(10) / BMODE_STEP_DB
    return peak, np.rint(steps, out=steps).astype(np.uint8).tobytes()


def unpack_bmode(peak: float, levels: bytes, shape: tuple[int, int]) -> Floats:
    return (peak * _BELOW_PEAK)[np.frombuffer(levels, np.uint8).reshape(shape)]
