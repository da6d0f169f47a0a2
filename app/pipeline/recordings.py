"""Send each message of a run to the recording that it belongs in, as the controller begins and ends them."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from ..control.health_monitor import MAX_BACKLOG_S
from ..control.messages import Event, EventKind, Status
from ..imaging.records import LesionMap, Shot
from ..recording.layout import BlockLabel

Recordable = Status | Event | Shot | LesionMap


class Sink(Protocol):
    """What stores one recording: see `recorder.Recorder`."""

    @property
    def has_backlog(self) -> bool: ...
    def add(self, message: Recordable) -> None: ...
    def flush(self) -> str | None: ...
    def close(self) -> None: ...


@dataclass(eq=False)
class _Open:
    """A recording, and the shots that are its own."""

    sink: Sink
    after_shot: float
    last_shot: float = math.inf
    ended_s: float = math.inf


class Recordings:
    """`first` is the recording that the run starts with, if any. `begin` makes each later one."""

    def __init__(self, first: Sink | None, begin: Callable[[Path, BlockLabel], Sink]) -> None:
        self._begin = begin
        self._current = _Open(first, -math.inf) if first else None
        self._ended: list[_Open] = []  # which wait for their last maps, or for room on the disk
        self._status: Status | None = None
        self._last_shot = -1
        self._last_mapped = -1
        self._early_maps: deque[LesionMap] = deque()  # they come by another socket, and may pass their shots

    def add(self, message: Recordable) -> None:
        match message:
            case LesionMap():
                self._early_maps.append(message)
            case Event(kind=EventKind.RECORDING_BEGAN):
                self._begin_recording(message)
            case Event(kind=EventKind.RECORDING_ENDED):
                self._end_recording(message)
            case _:
                self._add_to_current(message)
        self._pass_on_maps(self._last_shot)

    def flush(self) -> str | None:
        """Write what is waiting, and finish what has ended. Returns why the run must not go on, if so."""
        problems = [self._current.sink.flush()] if self._current else []
        for ended in self._ended.copy():
            problem = ended.sink.flush()
            if problem and ended.sink.has_backlog:
                problems.append(problem)
            elif self._has_its_maps(ended):
                ended.sink.close()
                self._ended.remove(ended)
        return next(filter(None, problems), None)

    def close(self) -> None:
        self._pass_on_maps(math.inf)
        for each in self._open():
            each.sink.close()

    def _add_to_current(self, message: Status | Event | Shot) -> None:
        if isinstance(message, Status):
            self._status = message
        elif isinstance(message, Shot):
            self._last_shot = message.number
        if self._current:
            self._current.sink.add(message)

    def _begin_recording(self, event: Event) -> None:
        label = msgspec.convert(event.details["label"], BlockLabel)
        self._current = _Open(self._begin(Path(event.details["folder"]), label), self._last_shot)
        if self._status:  # it holds the settings, without which no shot can be stored
            self._add_to_current(self._status)
        self._add_to_current(event)

    def _end_recording(self, event: Event) -> None:
        self._add_to_current(event)
        if self._current:
            self._current.last_shot = self._last_shot
            self._current.ended_s = event.time_s
            self._ended.append(self._current)
        self._current = None

    def _pass_on_maps(self, up_to_shot: float) -> None:
        while self._early_maps and self._early_maps[0].summary.shot <= up_to_shot:
            lesion_map = self._early_maps.popleft()
            self._last_mapped = lesion_map.summary.shot
            for each in self._open():
                if each.after_shot < self._last_mapped <= each.last_shot:
                    each.sink.add(lesion_map)

    def _has_its_maps(self, ended: _Open) -> bool:
        """Whether they have all come, or the rest never will."""
        is_overdue = self._status is not None and self._status.time_s > ended.ended_s + MAX_BACKLOG_S
        return self._last_mapped >= ended.last_shot or is_overdue

    def _open(self) -> list[_Open]:
        return [*self._ended, self._current] if self._current else self._ended
