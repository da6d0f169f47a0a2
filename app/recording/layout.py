"""The recording format, as docs/reference/recording-format.md describes it.

What is here has been written to users' disks. Tables, columns and JSON keys may be added; any other change
needs a new VERSION, and a reader that still opens this one.
"""

import math
import sqlite3
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

VERSION = 2
APPLICATION_ID = 0x4C536370  # "LScp"
DATABASE = "recording.sqlite"
MODELS = "models"

MAP_TABLES = ("maps", "pixels", "bmodes", "views")
MAP_SCHEMA = """
CREATE TABLE maps (
    shot INTEGER PRIMARY KEY, oldest_s REAL NOT NULL, problem TEXT, snr_db REAL, lesions TEXT,
    shots INTEGER NOT NULL, shots_lost INTEGER NOT NULL,
    maps_withheld INTEGER NOT NULL, maps_skipped INTEGER NOT NULL,
    sight TEXT, reference INTEGER NOT NULL, references_at_mm TEXT NOT NULL
);
CREATE TABLE pixels (shot INTEGER PRIMARY KEY, bmode INTEGER, surface_mm BLOB, probability BLOB);
CREATE TABLE bmodes (shot INTEGER PRIMARY KEY, peak REAL NOT NULL, levels BLOB NOT NULL);
CREATE TABLE views (
    shot INTEGER PRIMARY KEY, grid TEXT NOT NULL, blind BLOB NOT NULL,
    temperature_rise_c BLOB, spectral_change_percent BLOB, echo_brightening_db BLOB
);
"""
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
    wavelength_nm REAL, aperture INTEGER NOT NULL, energy_mj REAL, stage_mm REAL NOT NULL, problem TEXT,
    reference INTEGER NOT NULL, heating INTEGER NOT NULL
);
CREATE TABLE channels (shot INTEGER PRIMARY KEY, samples BLOB NOT NULL, echo BLOB);
{MAP_SCHEMA}
CREATE INDEX states_by_time ON states (time_s);
CREATE INDEX shots_by_time ON shots (time_s);
CREATE INDEX shots_in_references ON shots (shot) WHERE reference > 0;
CREATE INDEX events_with_text ON events (time_s) WHERE text != '';
COMMIT;
"""

# Laid over a recording of format 1 as it is opened, so that it reads as the present one, unchanged.
FROM_FORMAT_1 = """
CREATE TEMP VIEW shots AS SELECT *, half AS aperture, 0 AS reference, 0 AS heating FROM main.shots;
CREATE TEMP VIEW maps AS SELECT *, NULL AS sight, 0 AS reference, '[]' AS references_at_mm FROM main.maps;
CREATE TEMP VIEW views AS SELECT NULL AS shot WHERE 0;
"""


class BlockLabel(msgspec.Struct, frozen=True, kw_only=True):
    """What the operator says of the block that a recording shows."""

    sample: str = ""
    operator: str = ""
    notes: str = ""


class Row(NamedTuple):
    """The values of one row of a table, in the order of its columns."""

    table: str
    values: tuple[Any, ...]
    time_s: float = math.inf  # finite for the bulk that belongs to one shot


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def connect(folder: Path, mode: str) -> sqlite3.Connection:
    """`mode` is SQLite's: "ro" or "rw"."""
    path = quote(bytes((folder / DATABASE).resolve()))  # SQLite refuses the usual URI of a Windows share
    return sqlite3.connect(f"file:{path}?mode={mode}", uri=True, timeout=0.5)


def insert(database: sqlite3.Connection, row: Row) -> None:
    database.execute(f"INSERT INTO {row.table} VALUES ({','.join('?' * len(row.values))})", row.values)


def model_path(folder: Path, sha256: str) -> Path:
    return folder / MODELS / f"{bytes.fromhex(sha256).hex()}.onnx"
