"""The one way in for windows, commands and scripts."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import zmq
from msgspec.structs import replace

from ..control.health_monitor import HOLD_AFTER_S, PROCESSOR
from ..control.lamp_clock import CLOCK_DRIFT
from ..control.messages import (
    Alive,
    Command,
    Confirm,
    Event,
    NewBlock,
    Reset,
    StartRecording,
    State,
    Status,
    Stop,
)
from ..control.refusals import STILL_STOPPING
from ..imaging.records import LesionMap, Shot, Summary
from . import wire
from .child import Child
from .folders import RecordingFolders
from .prompt import TerminalPrompt

REPLY_TIMEOUT_S = 2.0
LOST_S = 2.0
CONFIRM_S = 2.0
BACKLOG_MAPS = 16


class RefusedError(ValueError):
    """The controller would not carry out a command."""


class RigFaultError(OSError):
    """The controller latched a fault, or is gone."""


def _maps_made(summary: Summary) -> int:
    return summary.shots - summary.maps_skipped


class Follower:
    """What is known of a run from its statuses and maps, on this computer or another."""

    def __init__(self) -> None:
        self._clock_offset_s = math.inf
        self._heard_s = time.perf_counter()
        self.status = Status(time_s=-math.inf, state=State.SAFE, activity="connecting")
        self.map: LesionMap | None = None  # the newest, which may be a withheld one
        self.maps_dropped = 0  # because this client was slow

    def now_s(self) -> float:
        """The controller's clock, judged from its quickest status, so no two clocks need agree."""
        return time.perf_counter() - self._clock_offset_s

    @property
    def lost(self) -> bool:
        """Whether the controller has gone quiet, so that `status` is no longer to be believed."""
        return time.perf_counter() - self._heard_s > LOST_S

    def _take(self, status: Status) -> None:
        now_s = time.perf_counter()
        drift_s = CLOCK_DRIFT * (now_s - self._heard_s)
        self._clock_offset_s = min(self._clock_offset_s + drift_s, now_s - status.time_s)
        self._heard_s = now_s
        if status.time_s > self.status.time_s:
            self.status = status

    def _take_map(self, newest: LesionMap) -> None:
        if self.map:
            made_since = _maps_made(newest.summary) - _maps_made(self.map.summary)
            self.maps_dropped += max(made_since - 1, 0)
        self.map = newest


class Client(Follower):
    """With the run's secret it is the operator, and output lasts only while it keeps calling `poll`.

    Without the secret it can only watch. Use it from one thread.
    """

    def __init__(
        self,
        addresses: wire.Addresses,
        secret: str | None = None,
        *,
        shots: bool = False,
        children: Mapping[str, Child] | None = None,
    ) -> None:
        super().__init__()
        self.addresses = addresses
        self.wants_images = True  # if cleared before the first poll, maps come without their bulk
        self._children = children or {}
        # A gateway may stand in for the processor, but only a local processor can be replaced.
        self._restartable = next((each for each in self._children.values() if each.name == PROCESSOR), None)
        self._context = zmq.Context()
        self._secret = secret
        kinds = (Shot, Event, Status) if shots else (Event, Status)
        self._stream = wire.subscribe(self._context, addresses.stream, *kinds)
        self._requests = wire.open_socket(self._context, zmq.DEALER)
        self._requests.connect(addresses.requests)
        self._maps: zmq.Socket | None = None
        self._poller = zmq.Poller()
        self._poller.register(self._stream, zmq.POLLIN)
        self._news: list[Event | Shot | LesionMap] = []
        self._serial = 0
        self._prompt = TerminalPrompt()
        self._folders = RecordingFolders()

    @property
    def lost(self) -> bool:
        controller = self._children.get("controller")
        return super().lost or bool(controller and not controller.alive)

    def poll(self, timeout_s: float = 0.0) -> list[Event | Shot | LesionMap]:
        """New events and shots, then the newest map if there is a new one. Updates `status` and `map`."""
        self._poller.poll(math.ceil(1000 * timeout_s))
        self._read_stream()
        news = self._news
        self._news = []
        if self._maps is None and self.status.maps_address:
            self._maps = wire.subscribe(self._context, self.status.maps_address, queued=2)
            self._maps.subscribe(LesionMap.__name__ if self.wants_images else wire.STORED_MAP)
            self._poller.register(self._maps, zmq.POLLIN)
        if self._maps and (waiting := wire.drain(self._maps)):
            while 1 < len(waiting) < BACKLOG_MAPS and self._maps.poll(3):  # TCP's buffers hold newer ones
                waiting += wire.drain(self._maps)
            newest: LesionMap = wire.unpack(waiting[-1])
            self._take_map(newest)
            news.append(newest)
        return news

    def send(self, command: Command, timeout_s: float = REPLY_TIMEOUT_S) -> None:
        """Returns once the controller has accepted the command."""
        if not self._secret:
            raise RefusedError("a viewer cannot give commands")
        if not isinstance(command, Stop):
            self._catch_up(timeout_s)
        if isinstance(command, Reset) and self._restartable and not self._restartable.alive:
            self._restartable.restart()
        if isinstance(command, NewBlock | StartRecording):
            command = self.with_folder(command)
        self._serial += 1
        self._request(command)
        deadline_s = time.perf_counter() + timeout_s
        while self._requests.poll(max(round(1000 * (deadline_s - time.perf_counter())), 0)):
            reply = wire.decode(self._requests.recv())
            if reply.serial == self._serial:
                self._take(reply.status)
                if reply.refusal:
                    raise RefusedError(reply.refusal)
                return
        raise RigFaultError(
            "the controller is not answering, so the output's state is unknown: use the hardware stop"
        )

    def with_folder(self, command: NewBlock | StartRecording) -> NewBlock | StartRecording:
        """The command with its recording's folder chosen and checked, as the controller touches no disk.

        `send` does this itself. Call it first to learn of a refusal before changing the tissue.
        """
        self._catch_up(REPLY_TIMEOUT_S)
        if reason := self.status.refusals.get(type(command).__name__):
            raise RefusedError(reason)
        sample = command.sample if isinstance(command, NewBlock) else self.status.block.sample
        try:
            return replace(command, folder=self._folders.choose(command.folder, sample))
        except OSError as error:
            raise RefusedError(str(error)) from error

    def stop(self, why: str | None = None) -> None:
        """Stop everything, and raise unless each instrument confirms it. `why` is for the log."""
        self.send(Stop(why) if why else Stop())
        self._await_status(lambda status: not status.unconfirmed)
        if roles := self.status.unconfirmed:
            cause = f"{self.status.fault}; " if self.status.fault else ""
            raise RigFaultError(f"{cause}output state unknown ({', '.join(roles)}): use the hardware stop")

    def reset(self) -> None:
        """Stop everything, and acknowledge a fault."""
        self.stop()
        # The tuner and the meter, which are no hazard, may confirm their stops later than the rest.
        self._await_status(lambda status: status.refusals.get(Reset.__name__) != STILL_STOPPING)
        self.send(Reset())

    def _await_status(self, is_wanted: Callable[[Status], bool]) -> None:
        deadline_s = time.perf_counter() + CONFIRM_S
        while not is_wanted(self.status) and time.perf_counter() < deadline_s:
            self._stream.poll(20)
            self._read_stream()

    def follow(
        self, until: Callable[[], bool], seconds: float = math.inf
    ) -> Iterator[Event | Shot | LesionMap]:
        """Keep polling until a condition holds or the time is up. A fault raises.

        Whatever must be set by hand meanwhile is asked for on the terminal.
        """
        end_s = time.perf_counter() + seconds
        while not until() and time.perf_counter() < end_s:
            yield from self.poll(0.02)
            self.check()
            self._ask_operator()

    def wait(self, until: Callable[[], bool], seconds: float = math.inf) -> None:
        """As `follow`, with the news thrown away."""
        for _ in self.follow(until, seconds):
            pass

    def ready_for(self, kind: type) -> bool:
        """Whether a command of this kind would be accepted now."""
        return bool(self.status.health) and kind.__name__ not in self.status.refusals

    def check(self) -> None:
        """Raise a RigFaultError if the controller has latched a fault, or is gone."""
        if self.status.fault:
            raise RigFaultError(self.status.fault)
        if self.lost:
            raise RigFaultError("the controller is gone: check that the laser is off")

    def close(self) -> None:
        self._context.destroy(linger=100)

    def _take(self, status: Status) -> None:
        if status.recording_folder and status.recording_folder != self.status.recording_folder:
            self._folders.note(status.recording_folder)
        super()._take(status)

    def _ask_operator(self) -> None:
        tasks = self.status.operator_tasks
        if self._secret and tasks and self._prompt.is_done(tasks[0]):
            self.send(Confirm(tasks[0]))

    def _catch_up(self, timeout_s: float) -> None:
        """A command must cite a recent status, and the queue of a script that paused holds only old ones."""
        self._read_stream()
        is_behind = self.now_s() - self.status.time_s > HOLD_AFTER_S
        if is_behind and self._stream.poll(round(1000 * timeout_s)):
            self._read_stream()

    def _read_stream(self) -> None:
        """Take the waiting statuses and news. The operator answers a new status, which is its heartbeat."""
        before = self.status
        for message in wire.receive(self._stream, 10_000):
            if isinstance(message, Status):
                self._take(message)
            else:
                self._news.append(message)
        if self._secret and self.status is not before:
            self._request(None)
            self._report_dead_children()

    def _report_dead_children(self) -> None:
        for name, child in self._children.items():
            if not child.alive:
                cure = "Reset will start another" if child is self._restartable else "start LesionScope again"
                self._request(Alive(name=name, seen_s=0, problem=f"its process ended; {cure}"))

    def _request(self, command: Command | Alive | None) -> None:
        request = wire.Request(
            secret=self._secret or "", serial=self._serial, seen_s=self.status.time_s, content=command
        )
        with suppress(zmq.Again):
            self._requests.send(wire.encode(request), zmq.NOBLOCK)
