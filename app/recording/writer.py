"""Make a recording's folder, and add rows to it so that a kill at any moment leaves it whole."""

import os
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

from ..common.settings import to_tables
from ..common.writing import replacing
from ..control.rig import Rig
from . import layout

MIN_FREE_BYTES = 10**9  # about 100 s of shots
CHECKPOINT_PAGES = 512  # 8 MB, about a second: each checkpoint also flushes to the disk


def check_room(folder: Path, needed_bytes: int) -> None:
    nearest = next(each for each in (folder.resolve(), *folder.resolve().parents) if each.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"cannot record in {folder}: {nearest} is a file")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"cannot record in {folder}: {nearest} is not writable")
    if (free_bytes := shutil.disk_usage(nearest).free) < needed_bytes:
        raise OSError(
            f"the disk of {folder} is too full to record on: {free_bytes / 1e6:.0f} MB are free, "
            f"and {needed_bytes / 1e6:.0f} MB are needed"
        )


def check_destination(folder: Path) -> None:
    """Raise an OSError unless a recording could begin in this folder. It makes nothing."""
    if (folder / layout.DATABASE).exists():
        raise FileExistsError(f"{folder} already holds a recording, which is never overwritten: name another")
    check_room(folder, MIN_FREE_BYTES)


def create_recording(folder: Path, rig: Rig, label: layout.BlockLabel | None = None) -> None:
    """Make an empty recording. It never replaces one."""
    check_destination(folder)
    about = {"software": f"lesionscope {version('lesionscope')}", "rig": to_tables(rig), "block": label or {}}
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(layout.SCHEMA)
        with database:
            for key, value in about.items():
                layout.insert(database, layout.Row("about", (key, layout.as_json(value))))
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / layout.DATABASE).open("xb") as file:  # of two runs that race, one fails here
            file.write(database.serialize())


class Writer:
    """Adds to what `create_recording` made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._database = layout.connect(folder, "rw")
        try:
            for pragma in (
                "journal_mode = WAL",
                "synchronous = NORMAL",
                f"wal_autocheckpoint = {CHECKPOINT_PAGES}",
            ):
                self._database.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            self._database.close()
            raise

    def write(self, rows: Iterable[layout.Row]) -> None:
        """All of them or, if it raises, none."""
        with self._database:
            for row in rows:
                if row.table == layout.MODELS:
                    self._keep_model(*row.values)
                else:
                    layout.insert(self._database, row)

    def _keep_model(self, sha256: str, content: bytes) -> None:
        path = layout.model_path(self._folder, sha256)
        path.parent.mkdir(exist_ok=True)
        if not path.exists():
            with replacing(path) as scratch:
                scratch.write_bytes(content)

    def close(self) -> None:
        with suppress(sqlite3.Error):  # with a reader or a full disk the log stays beside it, as after a kill
            self._database.execute("PRAGMA journal_mode = DELETE")
        self._database.close()
