"""Read a recording: finished, killed or still growing. Nothing is loaded until it is asked for."""

import math
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
import numpy as np
from msgspec.json import decode

from ...models.card import Card
from ..common.settings import checked
from ..control.messages import Event, EventKind, Health, Progress, State, Status
from ..control.plan import Plan
from ..control.rig import Rig
from ..imaging.grid import Grid
from ..imaging.records import LesionMap, Problem, Setup, Shot, Summary, Views
from . import layout, packing

MAX_PIXELS = 1 << 26  # over all the wavelengths of one map
LAST = 2**63 - 1  # the largest shot number that SQLite holds
Item = TypeVar("Item")
SUMMARIES = (
    "SELECT shot, time_s, received_s, oldest_s, stage_mm, energy_mj, snr_db, shots, shots_lost,"
    " maps_withheld, maps_skipped, maps.problem, lesions, sight, maps.reference, references_at_mm"
    " FROM shots JOIN maps USING (shot)"
)


class RecordedPeriod(msgspec.Struct, frozen=True):
    """A stretch of the run under one setup, whose `model` is the copy in the recording."""

    id: int
    setup: Setup
    model_sha256: str | None
    card: Card | None


class ShotTags(NamedTuple):
    """A shot without its samples."""

    shot: int
    time_s: float
    wavelength_nm: float
    aperture: int
    energy_mj: float
    stage_mm: float
    problem: Problem | None


def is_recording(path: Path) -> bool:
    return (path / layout.DATABASE).is_file()


def _problem(code: str | None) -> Problem | None:
    return Problem[code.upper()] if code else None


def _number(value: Any) -> float:
    return math.nan if value is None else float(value)  # SQLite stores NaN as NULL


def _tags(row: sqlite3.Row, setup: Setup) -> ShotTags:
    return ShotTags(
        shot=row["shot"],
        aperture=range(setup.apertures).index(row["aperture"]),
        problem=_problem(row["problem"]),
        **{key: _number(row[key]) for key in ("time_s", "wavelength_nm", "energy_mj", "stage_mm")},
    )


def _summary(row: sqlite3.Row) -> Summary:
    converted = {
        "energy_mj": _number(row["energy_mj"]),
        "snr_db": _number(row["snr_db"]),
        "problem": _problem(row["problem"]),
        "lesions": row["lesions"] and decode(row["lesions"]),
        "sight": row["sight"] and decode(row["sight"]),
        "references_at_mm": decode(row["references_at_mm"]),
    }
    return msgspec.convert(dict(row) | converted, Summary)


def _views(row: sqlite3.Row) -> Views:
    grid = decode(row["grid"], type=Grid)
    _check_size(grid)
    steps = packing.VIEW_STEPS
    unpacked = {name: packing.unpack_view(row[name], step, grid.shape) for name, step in steps.items()}
    return Views(grid=grid, blind=packing.decompress(row["blind"], np.bool_, grid.shape), **unpacked)


def _check_size(grid: Grid, images: int = 1) -> None:
    if not 0 < images * grid.rows * grid.columns <= MAX_PIXELS:
        raise ValueError(f"a map must have between 1 and {MAX_PIXELS} pixels")


class Recording:
    """Times are on the run's clock. Use each instance from one thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder.parent if folder.name == layout.DATABASE else folder
        if not is_recording(folder):
            lack = f"it holds no {layout.DATABASE}" if folder.is_dir() else "there is no such folder"
            raise FileNotFoundError(f"{folder} is not a recording: {lack}")
        with self._reading():
            self._database = layout.connect(folder, "ro")
        self._database.row_factory = sqlite3.Row
        self.measured_again = False  # whether its maps are substitutes
        try:
            self._load()
        except ValueError:
            self.close()
            raise

    def _load(self) -> None:
        if self._value("PRAGMA application_id") != layout.APPLICATION_ID:
            raise ValueError(f"{self.folder / layout.DATABASE} is not a LesionScope recording")
        version = self.version = self._value("PRAGMA user_version")
        if version > layout.VERSION:
            raise ValueError(f"{self.folder} is in recording format {version}: it needs a newer LesionScope")
        for view in self._select(lambda row: row[0], "SELECT name FROM sqlite_master WHERE type = 'view'"):
            if f"TABLE {view.lower()} (" in layout.SCHEMA:  # a query of it might never end
                raise ValueError(f"the recording {self.folder} is damaged: {view} is not a table")
        if version == 1:
            with self._reading():
                self._database.executescript(layout.FROM_FORMAT_1)
        about = dict(self._select(lambda row: (row[0], decode(row[1])), "SELECT key, value FROM about"))
        self.periods = {each.id: each for each in self._select(self._period, "SELECT * FROM setups")}
        first_s = [
            about.get("start_s"),  # only the shots of references may be older
            *(self._value(f"SELECT min(time_s) FROM {table}") for table in ("shots", "states")),
        ]
        last_s = [
            self._value(f"SELECT max(time_s) FROM {table}")
            for table in ("shots", "states", "events WHERE text != ''")
        ]
        with self._reading():
            self.software = str(about["software"])
            self.rig_tables = about["rig"]
            self.label = msgspec.convert(about.get("block", {}), layout.BlockLabel)
            self.simulated = bool(self.rig_tables["simulated"])
            self.finished = bool(about.get("finished"))  # if not, the run was killed or is still going
            self._clock_zero_unix_s = float(about.get("clock_zero_unix_s", 0.0))
            self.start_s = float(next((each for each in first_s if each is not None), 0.0))
            self.end_s = float(max([self.start_s, *(each for each in last_s if each is not None)]))

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def rig(self) -> Rig:
        return checked(self.rig_tables, Rig, f"the rig of {self.folder}")

    def date(self, time_s: float) -> datetime:
        """The date and time, in UTC, of a moment on the run's clock."""
        with self._reading():
            return datetime.fromtimestamp(self._clock_zero_unix_s + time_s, UTC)

    def protect(self, out: Path) -> None:
        """Raise if writing to this path would replace a part of a recording."""
        if (
            out.name.startswith(layout.DATABASE)
            or out.resolve().parent == (self.folder / layout.MODELS).resolve()
        ):
            raise ValueError(f"{out} belongs to the recording: choose another output")

    def count_shots(self) -> int:
        return self._value("SELECT count(*) FROM shots")

    def shot_range(self, period: RecordedPeriod) -> range:
        """The numbers from its first shot to its last."""
        query = "SELECT min(shot), max(shot) + 1 FROM shots WHERE setup = ? GROUP BY setup"
        return self._one(lambda row: range(*row), query, period.id) or range(0)

    def imaged_periods(self) -> list[RecordedPeriod]:
        """Those that have shots, in order."""
        return [period for period in self.periods.values() if self.shot_range(period)]

    def periods_like(self, period: RecordedPeriod) -> list[RecordedPeriod]:
        """This one, after the earlier ones with the same setup, whose references it may have taken over."""
        earlier = [each for each in self.imaged_periods() if each.id < period.id]
        return [*(each for each in earlier if each.setup == period.setup), period]

    def sonicated_setups(self) -> list[Setup]:
        """The one that was in use as each sonication began."""
        began = (event for event in self.events() if event.kind == EventKind.SONICATION_BEGAN)
        return [setup for event in began if (setup := self.status_at(event.time_s).setup)]

    def reference_spans(self, period: RecordedPeriod) -> list[tuple[float, float]]:
        """The times of the first and last shot of each reference, in order."""
        query = (
            "SELECT min(time_s), max(time_s) FROM shots WHERE reference > 0 AND setup = ?"
            " GROUP BY reference ORDER BY 1"
        )
        return list(self._select(lambda row: (float(row[0]), float(row[1])), query, period.id))

    def first_heating_s(self) -> float:
        """The time of the first shot that is marked as taken during a sonication, or infinity."""
        time_s = self._value("SELECT min(time_s) FROM shots WHERE heating")
        return math.inf if time_s is None else float(time_s)

    def maps_skipped(self, period: RecordedPeriod) -> dict[int, int]:
        """The processor's running count of skipped maps, by the shot of each stored map."""
        query = "SELECT shot, maps_skipped FROM shots JOIN maps USING (shot) WHERE setup = ?"
        return dict(self._select(tuple, query, period.id))

    def shot_from(self, time_s: float) -> int:
        """The number of the first shot at or after this time."""
        shot = self._value("SELECT shot FROM shots WHERE time_s >= ? ORDER BY time_s LIMIT 1", time_s)
        return LAST if shot is None else shot

    def period_of(self, shot: int) -> RecordedPeriod:
        with self._reading():
            return self.periods[
                self._database.execute("SELECT setup FROM shots WHERE shot = ?", (shot,)).fetchone()[0]
            ]

    def shots(self, first: int = 0, last: int = LAST) -> Iterator[tuple[RecordedPeriod, Shot]]:
        """The shots with these numbers and all between, each read as it is reached."""
        query = "SELECT * FROM shots JOIN channels USING (shot) WHERE shot BETWEEN ? AND ? ORDER BY shot"
        return self._select(self._shot, query, first, last)

    def shot(self, number: int) -> Shot:
        for _, shot in self.shots(number, number):
            return shot
        raise ValueError(f"the recording {self.folder} lacks the samples of shot {number}")

    def tags(self, period: RecordedPeriod, from_s: float, to_s: float) -> Iterator[ShotTags]:
        query = "SELECT * FROM shots WHERE setup = ? AND time_s BETWEEN ? AND ? ORDER BY shot"
        return self._select(lambda row: _tags(row, period.setup), query, period.id, from_s, to_s)

    def summaries(self, from_s: float = -math.inf, to_s: float = math.inf) -> Iterator[Summary]:
        return self._select(
            _summary, f"{SUMMARIES} WHERE time_s BETWEEN ? AND ? ORDER BY time_s", from_s, to_s
        )

    def summary(self, shot: int) -> Summary | None:
        return self._one(_summary, f"{SUMMARIES} WHERE shot = ?", shot)

    def summary_at(self, time_s: float, *, valid: bool = False) -> Summary | None:
        """Of the newest map at that time or, with `valid`, of the newest that was not withheld."""
        only = "AND maps.problem IS NULL" if valid else ""
        return self._one(
            _summary, f"{SUMMARIES} WHERE time_s <= ? {only} ORDER BY time_s DESC LIMIT 1", time_s
        )

    def probability_levels(self, shot: int) -> np.ndarray | None:
        """That map's (z, x) probability in 255ths, if it has one."""
        return self._one(
            lambda row: packing.decompress(row[0], np.uint8, self.period_of(shot).setup.grid.shape),
            "SELECT probability FROM pixels WHERE shot = ? AND probability IS NOT NULL",
            shot,
        )

    def views(self, shot: int) -> Views | None:
        """That map's views alone, which are quicker to read than the whole of it."""
        return self._one(_views, "SELECT * FROM views WHERE shot = ?", shot)

    def map(self, summary: Summary) -> LesionMap:
        """As stored, so without its photoacoustic images: `render.Renderer` makes those."""

        def unpack(row: sqlite3.Row) -> LesionMap:
            grid = self.period_of(summary.shot).setup.grid
            surface_mm = row["surface_mm"]
            levels = row["levels"]
            stored = self.probability_levels(summary.shot)
            return LesionMap(
                summary=summary,
                probability=None if stored is None else stored / np.float32(255),
                bmode=None if levels is None else packing.unpack_bmode(row["peak"], levels, grid.shape),
                surface_mm=None
                if surface_mm is None
                else np.frombuffer(surface_mm, "<f4").reshape(grid.columns),
                views=self.views(summary.shot),
            )

        query = (
            "SELECT surface_mm, peak, levels FROM pixels LEFT JOIN bmodes ON bmodes.shot = bmode"
            " WHERE pixels.shot = ?"
        )
        return self._one(unpack, query, summary.shot) or LesionMap(summary=summary)

    def events(self, *, everything: bool = False) -> Iterator[Event]:
        """Those with a text or, with `everything`, each command to an instrument and its answer as well."""
        only = "" if everything else "WHERE text != ''"
        return self._select(
            lambda row: msgspec.convert(dict(row) | {"details": decode(row["details"])}, Event),
            f"SELECT time_s, kind, text, details FROM events {only} ORDER BY time_s, rowid",
        )

    def status_at(self, time_s: float) -> Status:
        """The controller's status at that time, as far as it is recorded."""
        query = (
            "SELECT states.*, plans.plan AS tables FROM states LEFT JOIN plans ON plans.id = states.plan"
            " WHERE time_s <= ? ORDER BY time_s DESC LIMIT 1"
        )
        then = self._one(lambda row: self._status(row, time_s), query, time_s)
        return then or Status(time_s=time_s, state=State.SAFE)

    def substitute(self, periods: dict[int, RecordedPeriod], map_rows: Iterable[layout.Row]) -> None:
        """Read these settings and maps from now on, in place of the stored ones. It can be done once."""
        with self._reading():
            for table in layout.MAP_TABLES if self.version == 1 else ():
                self._database.execute(f"DROP VIEW IF EXISTS temp.{table}")
            # SQLite looks for a name among its temporary tables first, and deletes them on closing.
            self._database.executescript(layout.MAP_SCHEMA.replace("CREATE TABLE", "CREATE TEMP TABLE"))
        try:
            with self._database:
                for row in map_rows:
                    layout.insert(self._database, row)
        except sqlite3.Error as error:
            raise OSError(f"new maps of {self.folder} do not fit in the temporary folder: {error}") from error
        self.periods |= periods
        self.measured_again = True

    def _status(self, row: sqlite3.Row, time_s: float) -> Status:
        instruments, period = decode(row["instruments"]), self.periods.get(row["setup"])
        progress = {"index": row["sonication"], "elapsed_s": row["elapsed_s"], "energy_j": row["energy_j"]}
        focus_mm = self.rig_tables["calibration"].get("focus_mm")
        return Status(
            time_s=time_s,
            state=State[row["state"].upper()],
            activity=row["activity"],
            fault=row["fault"],
            unconfirmed=tuple(role for role, each in instruments.items() if each["unconfirmed"]),
            health={role: Health(each["identity"], each["problem"]) for role, each in instruments.items()},
            setup=period and period.setup,
            card=period and period.card,
            focus_mm=focus_mm and tuple(focus_mm),
            stage_mm=row["stage_mm"],
            plan=row["tables"] and decode(row["tables"], type=Plan),
            progress=None if row["sonication"] is None else msgspec.convert(progress, Progress),
        )

    def _period(self, row: sqlite3.Row) -> RecordedPeriod:
        setup, sha256 = decode(row["settings"], type=Setup), row["model_sha256"]
        _check_size(setup.grid, len(setup.wavelengths_nm))
        kept = msgspec.structs.replace(setup, model=sha256 and str(layout.model_path(self.folder, sha256)))
        return RecordedPeriod(
            row["id"], kept, sha256, row["model_card"] and decode(row["model_card"], type=Card)
        )

    def _shot(self, row: sqlite3.Row) -> tuple[RecordedPeriod, Shot]:
        period = self.periods[row["setup"]]
        setup = period.setup
        tags = _tags(row, setup)._asdict()
        echo = row["echo"]
        if echo is not None:
            echo = np.frombuffer(echo, "<i2").reshape(setup.probe.elements, setup.echo_sampling.samples)
        return period, Shot(
            number=tags.pop("shot"),
            received_s=_number(row["received_s"]),
            reference=int(row["reference"]),
            heating=bool(row["heating"]),
            samples=np.frombuffer(row["samples"], "<i2").reshape(setup.channels, setup.sampling.samples),
            echo=echo,
            **tags,
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (
            sqlite3.Error,
            zlib.error,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            OverflowError,
        ) as error:
            raise ValueError(f"the recording {self.folder} is damaged or cannot be read: {error}") from error

    def _select(self, convert: Callable[[sqlite3.Row], Item], query: str, *values: Any) -> Iterator[Item]:
        with self._reading():
            yield from map(convert, self._database.execute(query, values))

    def _one(self, convert: Callable[[sqlite3.Row], Item], query: str, *values: Any) -> Item | None:
        return next(self._select(convert, query, *values), None)

    def _value(self, query: str, *values: Any) -> Any:
        return self._one(lambda row: row[0], query, *values)
