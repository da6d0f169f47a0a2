"""The recorder's process: it stores shots, maps and events, and vouches only for what is written."""

import math
import sqlite3
import threading
import time
from functools import partial
from pathlib import Path

import msgspec
import zmq

from ..control.health_monitor import MAX_BACKLOG_S, RECORDER
from ..control.messages import Alive, Event, EventKind, Status
from ..control.rig import Rig
from ..imaging.records import LesionMap, Setup, Shot
from ..recording.holding import HeldReferences
from ..recording.layout import BlockLabel, Row, as_json
from ..recording.rows import Transcriber
from ..recording.writer import Writer, check_room, create_recording
from . import wire
from .child import attach
from .recordings import Recordings
from .service import Connection, Service

WRITE_EVERY_S = 0.1
HELD_S = 5.0
RESERVE_BYTES = 10**8  # so that the run's last events still fit
GRACE_S = 60.0  # in which to write its backlog when the run ends
QUIET_S = 0.25


class Settings(msgspec.Struct):
    """With `only_when_armed` the recorder creates the recording; otherwise the parent has."""

    connection: Connection
    folder: str | None  # of the recording that the run starts with, if any
    rig: Rig
    only_when_armed: bool = False
    label: BlockLabel | None = None  # for a recording that the recorder creates


class Recorder:
    """Rows that cannot be written wait in memory, so nothing is lost if room is made before the run ends.

    With `midway`, it begins during a run, and creates its own folder.
    """

    def __init__(
        self,
        folder: Path,
        rig: Rig,
        only_when_armed: bool = False,
        label: BlockLabel | None = None,
        *,
        midway: bool = False,
    ) -> None:
        self._folder = folder
        self._rig = rig
        self._label = label
        self._holding = only_when_armed  # then only the last HELD_S of shots are kept, in memory
        self._created = not (only_when_armed or midway)
        self._awaited: set[type] = {Shot, LesionMap} if midway else set()  # of which none has come yet
        self._transcriber = Transcriber()
        self._writer: Writer | None = None
        self._rows: list[Row] = []  # events, states and settings
        self._bulk: list[Row] = []  # shots and maps
        self._references = HeldReferences()
        self._setup: Setup | None = None  # to which they belong
        self._imaged_s = -math.inf

    @property
    def has_backlog(self) -> bool:
        return bool(self._rows or self._bulk)

    def add(self, message: Status | Event | Shot | LesionMap) -> None:
        rows = list(self._transcriber.rows(message))
        if type(message) in self._awaited:  # those before the first were not lost, so they make no gap
            self._awaited.remove(type(message))
            rows = [row for row in rows if row.table != "events"]
        bulk = [row for row in rows if row.time_s < math.inf]
        self._rows += [row for row in rows if row.time_s == math.inf]  # which are kept however old they are
        self._bulk += bulk
        if not self._holding:
            return
        if isinstance(message, Shot):
            self._imaged_s = message.time_s
            self._references.add_shot(message, bulk)
        elif isinstance(message, LesionMap):
            self._references.add_summary(message.summary)
        elif isinstance(message, Status) and message.setup != self._setup:
            self._setup = message.setup
            self._references = HeldReferences()
        elif isinstance(message, Event) and message.kind == EventKind.ARMED:
            self._stop_holding()

    def _stop_holding(self) -> None:
        """The maps from now on may be compared with references that are older than the shots held."""
        start_s = min((row.time_s for row in self._bulk if row.table == "shots"), default=-math.inf)
        if older := self._references.rows_before(start_s):
            self._bulk = older + self._bulk
            self._rows.append(Row("about", ("start_s", as_json(start_s))))
        self._references = HeldReferences()
        self._holding = False

    def flush(self) -> str | None:
        """Returns why the run must not go on, if it must not."""
        if self._holding:
            self._bulk = [row for row in self._bulk if row.time_s >= self._imaged_s - HELD_S]
            return None
        try:
            if not self._created:
                create_recording(self._folder, self._rig, self._label)
                self._created = True
            self._writer = self._writer or Writer(self._folder)
            for rows in (self._rows, self._bulk):  # what was delivered matters most, and is smallest
                self._writer.write(rows)
                rows.clear()
            check_room(self._folder, RESERVE_BYTES)
        except sqlite3.Error as error:
            return f"{self._folder} cannot be written: {error}"
        except OSError as error:
            return str(error)
        return None

    def close(self) -> None:
        self.flush()
        if self._writer:
            if not self.has_backlog:
                self._rows.append(Row("about", ("finished", "true")))
                self.flush()
            self._writer.close()


def later_recorder(rig: Rig, folder: Path, label: BlockLabel) -> Recorder:
    return Recorder(folder, rig, label=label, midway=True)


def serve(settings: Settings, context: zmq.Context, ending: threading.Event) -> None:
    """Record until `ending` is set, and then write the backlog."""
    rate_hz = settings.rig.timing.rate_hz
    queued = wire.stream_backlog(rate_hz, settings.rig.timing.bursts_per_gap)
    # The whole backlog must wait at this end: what is still at the controller's ends with it.
    service = Service(context, settings.connection, Shot, Event, queued=queued)
    first = None
    if settings.folder:
        first = Recorder(Path(settings.folder), settings.rig, settings.only_when_armed, settings.label)
    recorder = Recordings(first, partial(later_recorder, settings.rig))
    maps = wire.open_socket(context, zmq.SUB, round(MAX_BACKLOG_S * rate_hz))
    maps.subscribe(wire.STORED_MAP)
    # The subscription leaves with the handshake, so it reaches the processor before any shot can.
    handshake = maps.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)
    maps_address: str | None = None
    status: Status | None = None
    poller = zmq.Poller()
    poller.register(service.stream, zmq.POLLIN)
    poller.register(maps, zmq.POLLIN)

    def gather(seconds: float) -> int:
        """Hand the recorder what comes in this time, and return the number of messages."""
        nonlocal maps_address, status
        end_s = time.perf_counter() + seconds
        count = 0
        while (left_s := end_s - time.perf_counter()) > 0 and poller.poll(math.ceil(1000 * left_s)):
            for message in (*wire.receive(service.stream, 100), *wire.receive(maps, 20)):
                recorder.add(message)
                count += 1
                if isinstance(message, Status):
                    status = message
            if status and status.maps_address and not maps_address:
                maps_address = status.maps_address
                maps.connect(maps_address)
        return count

    while not ending.is_set():
        gather(WRITE_EVERY_S)
        problem = recorder.flush()
        if status and (problem or handshake.poll(0)):
            service.report(Alive(name=RECORDER, seen_s=status.time_s, problem=problem))
    give_up_s = time.perf_counter() + GRACE_S - 10
    while gather(QUIET_S) and time.perf_counter() < give_up_s:  # the backlog, and the controller's last words
        recorder.flush()
    recorder.close()


if __name__ == "__main__":
    settings, ending = attach(Settings, grace_s=GRACE_S)
    context = zmq.Context()
    try:
        serve(settings, context, ending)
    finally:
        context.destroy()
