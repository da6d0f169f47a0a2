"""A recording behind the reading half of `Client`. It has no sockets and no way to give a command."""

import bisect
import time
import typing
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ...models.card import Card
from ..control.messages import Command, Event, EventKind, Status
from ..control.plan import Plan
from ..control.rig import Rig
from ..imaging.records import LesionMap, Setup, Summary
from .changes import Changes
from .lines import block_lines
from .reader import Recording
from .sonications import Began, Ended

if TYPE_CHECKING:
    from .render import Renderer

REFUSALS = {kind.__name__: "this is a replay" for kind in typing.get_args(Command)}
IDLE_S = 0.01
ROUNDING_S = 1e-6  # so that seeking to the time of a map or event finds it
Checked = tuple[Changes | None, dict[Setup, tuple[Setup, Card | None]]]  # and what each setup becomes


class Player:
    """Use it from one thread. Maps are made on another, so `poll` and `seek` never wait for one.

    `position_s` and `seek` count from the first shot; `now_s` and all messages are on the run's clock.
    """

    lost = False

    def __init__(self, folder: Path) -> None:
        self._recording = recording = Recording(folder)
        self.folder = recording.folder
        self.simulated = recording.simulated
        self.start_s = recording.start_s
        self.duration_s = recording.end_s - recording.start_s
        try:
            self.events = _checked_events(recording)  # all that have a text
        except ValueError:
            recording.close()
            raise
        self.map: LesionMap | None = None
        self.changes: Changes | None = None
        self.problem: str | None = None  # why the newest map could not be made
        self._changed: dict[Setup, tuple[Setup, Card | None]] = {}
        self._speed = 1.0
        self._set_clock(0.0)
        self._started = False  # the clock waits for the first map, as that loads the beamformer
        self._told = 0  # how many of the events `poll` has passed
        self._worker = _Worker(recording.folder)
        self._asked: tuple[Summary | None, Changes | None] | None = None
        self._making: Future[LesionMap | None] | None = None
        self.status = self._status_now()

    @property
    def rig(self) -> Rig:
        return self._recording.rig

    @property
    def position_s(self) -> float:
        played_s = self._speed * (time.perf_counter() - self._since_s) if self._started else 0.0
        return min(self._position_s + played_s, self.duration_s)

    @property
    def speed(self) -> float:
        """Seconds of the run per second; 0 pauses."""
        return self._speed

    @speed.setter
    def speed(self, speed: float) -> None:
        if not 0 <= speed <= 1e6:
            raise ValueError(f"a replay cannot run at a speed of {speed}")
        self._set_clock(self.position_s)
        self._speed = speed

    @property
    def settled(self) -> bool:
        """Whether `map` is the one for the present position and settings."""
        return not self._making and self._asked == self._wanted()

    def now_s(self) -> float:
        return self.start_s + self.position_s

    def seek(self, position_s: float) -> None:
        """The events on the way are not returned by `poll`: a log takes them from `events`."""
        self._set_clock(min(max(0.0, position_s), self.duration_s))
        self._told = self._events_until(self.now_s())
        self.status = self._status_now()

    def reprocess(self, model: str | None = None, sound_speed_m_per_s: float | None = None) -> None:
        """Show maps made with these settings or, given neither, the recorded ones. An unfit one raises."""
        self.adopt(self.check(model, sound_speed_m_per_s).result())

    def check(self, model: str | None, sound_speed_m_per_s: float | None) -> Future[Checked]:
        """The half of `reprocess` that loads the model, on the other thread."""
        changed = model or sound_speed_m_per_s is not None
        return self._worker.check(Changes(model, sound_speed_m_per_s) if changed else None)

    def adopt(self, checked: Checked) -> None:
        """The other half of `reprocess`."""
        self.changes, self._changed = checked
        self.status = self._status_now()

    def poll(self, timeout_s: float = 0.0) -> list[Event | LesionMap]:
        """New events, then the newest map if there is a new one. Updates `status` and `map`."""
        self._ask()
        if self._making:
            wait([self._making], timeout_s)
        else:
            time.sleep(min(timeout_s, IDLE_S))
        told = self._told
        self._told = self._events_until(self.now_s())
        news: list[Event | LesionMap] = [*self.events[told : self._told]]
        if self._making and self._making.done():
            self._take(self._making)
            if self.map:
                news.append(self.map)
            self._set_clock(self.position_s)
            self._started = True
            self._ask()
        self.status = self._status_now()
        return news

    def close(self) -> None:
        self._worker.close()
        self._recording.close()

    def _take(self, made: Future[LesionMap | None]) -> None:
        self._making = None
        try:
            self.map = made.result()
            self.problem = None
        except (OSError, ValueError) as error:
            self.map = None
            self.problem = str(error)

    def _set_clock(self, position_s: float) -> None:
        self._position_s = position_s
        self._since_s = time.perf_counter()

    def _events_until(self, time_s: float) -> int:
        return bisect.bisect_right(self.events, time_s + ROUNDING_S, key=lambda event: event.time_s)

    def _wanted(self) -> tuple[Summary | None, Changes | None]:
        return self._recording.summary_at(self.now_s() + ROUNDING_S), self.changes

    def _ask(self) -> None:
        """Have the worker make the map for the present position, unless it is busy or has done so."""
        if not self._making and (wanted := self._wanted()) != self._asked:
            self._asked = wanted
            self._making = self._worker.make(*wanted)

    def _status_now(self) -> Status:
        status = self._recording.status_at(self.now_s() + ROUNDING_S)
        setup, card = status.setup, status.card
        if setup in self._changed:
            setup, card = self._changed[setup]
        return replace(status, setup=setup, card=card, refusals=REFUSALS)


def _checked_events(recording: Recording) -> list[Event]:
    """A window relies on their details as it plays, when it is too late to refuse the recording."""
    events = list(recording.events())
    for event in events:
        try:
            match event.kind:
                case EventKind.ARMED if "plan" in event.details:
                    msgspec.convert(event.details["plan"], Plan)
                case EventKind.SONICATION_BEGAN:
                    msgspec.convert(event.details, Began)
                case EventKind.SONICATION_ENDED:
                    msgspec.convert(event.details, Ended)
                case EventKind.LINE_FINISHED:
                    block_lines(event)
        except ValueError as error:
            where = f"the recording {recording.folder} is damaged at its {event.kind} event"
            raise ValueError(f"{where}: {error}") from error
    return events


class _Worker:
    """A thread with its own connection to the recording."""

    def __init__(self, folder: Path) -> None:
        self._thread = ThreadPoolExecutor(1, "replay")
        self._opening = self._thread.submit(Recording, folder)
        self._renderer: Renderer | None = None

    def make(self, summary: Summary | None, changes: Changes | None) -> Future[LesionMap | None]:
        return self._thread.submit(self._make, summary, changes)

    def check(self, changes: Changes | None) -> Future[Checked]:
        return self._thread.submit(self._check, changes)

    def close(self) -> None:
        self._thread.submit(lambda: self._opening.result().close())
        self._thread.shutdown()

    def _check(self, changes: Changes | None) -> Checked:
        if not changes:
            return None, {}
        recording = self._opening.result()
        periods = recording.imaged_periods()
        return changes, {each.setup: changes.within(recording, each).checked(each) for each in periods}

    def _make(self, summary: Summary | None, changes: Changes | None) -> LesionMap | None:
        from .render import Renderer

        if not self._renderer or self._renderer.changes != changes:
            self._renderer = Renderer(self._opening.result(), changes)
        return summary and self._renderer.map(summary)
