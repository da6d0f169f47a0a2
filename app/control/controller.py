"""The state machine joined to real instruments and to the log."""

import os
import queue
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

import msgspec

from ..common.settings import to_tables
from ..imaging.records import Shot
from .calls import Call, Outcome
from .machine import Machine
from .messages import Event, EventKind
from .recording_state import FirstRecording
from .rig import Rig, tuner_scans
from .worker import Worker

LOG_VERSION = 1
CLOSING_S = 1.5
clock = time.perf_counter  # on Windows, time.monotonic may tick only every 16 ms


def _open_log(path: Path) -> BinaryIO:
    """Open a log for appending, unbuffered. Any other file of that name is refused."""
    if path.is_file():
        with path.open("rb") as earlier:
            if earlier.read(5) not in (b"", b'{"t":'):
                raise FileExistsError(f"{path} is not a log, and is left as it is")
    return path.open("ab", buffering=0)


class Controller:
    """Call `step` whenever `wake` is called, at the machine's `due_s`, and every few milliseconds."""

    def __init__(
        self,
        rig: Rig,
        services: Iterable[str],
        log: Path | None,
        wake: Callable[[], None],
        recording: FirstRecording | None = None,
    ) -> None:
        drivers = rig.instruments()
        self.machine = Machine(rig, tuner_scans(drivers), clock, services, recording)
        self._log = _open_log(log) if log else None
        self.machine.log(EventKind.RUN_BEGAN, "", version=LOG_VERSION, rig=to_tables(rig))
        self._outcomes: queue.SimpleQueue[Outcome] = queue.SimpleQueue()

        def report(outcome: Outcome) -> None:
            self._outcomes.put(outcome)
            wake()

        self._workers = {role: Worker(role, driver, clock, report) for role, driver in drivers.items()}

    def step(self) -> list[Shot | Event]:
        """Step the machine, hand its calls to the workers, and return what is to be published."""
        machine = self.machine
        published: list[Shot | Event] = []
        while not self._outcomes.empty():
            machine.outcome(self._outcomes.get())
        machine.step()
        while machine.outbox:
            item = machine.outbox.pop(0)
            if isinstance(item, Call):
                self._workers[item.role].submit(item)
            else:
                published.append(item)
                if isinstance(item, Event):
                    self._write(item)
        return published

    def close(self) -> None:
        """Stop and disconnect every instrument at once, then end the log."""
        for worker in self._workers.values():
            worker.close()
        deadline_s = clock() + CLOSING_S
        for worker in self._workers.values():
            worker.join(max(deadline_s - clock(), 0))
        self._write(Event(clock(), EventKind.RUN_ENDED.value, ""))
        if self._log:
            self._log.close()

    def _write(self, event: Event) -> None:
        if not self._log:
            return
        line = {"t": time.time(), "time_s": event.time_s, "event": event.kind, "text": event.text or None}
        try:
            self._log.write(msgspec.json.encode(to_tables(line) | event.details) + b"\n")
            if (
                event.kind == EventKind.SONICATION_BEGAN
            ):  # its caps bound the exposure even if the power fails
                os.fsync(self._log.fileno())
        except OSError as error:
            self.machine.fault(f"the log cannot be written: {error}")
