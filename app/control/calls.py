"""How the state machine uses instruments without doing I/O: it asks for calls and is told their outcomes."""

import dataclasses
import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ...drivers import roles
from ...drivers.probe import Probe, Sampling

Driver = TypeVar("Driver")
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(eq=False, frozen=True)
class Call:
    """A method of one role's driver, for that role's worker to run. Make one with `Role.call`."""

    role: str
    method: str
    arguments: tuple[Any, ...] = ()
    deadline_s: float = math.inf  # it is skipped if it cannot begin by then

    def no_later_than(self, deadline_s: float) -> "Call":
        return dataclasses.replace(self, deadline_s=deadline_s)

    def is_to(self, method: Callable[..., Any]) -> bool:
        """Whether it calls a method of this name, such as `Instrument.stop`."""
        return self.method == method.__name__


@dataclass(frozen=True)
class Role(Generic[Driver]):
    """An instrument's place in the rig, with the protocol that its driver follows."""

    name: str

    def call(
        self,
        method: Callable[Concatenate[Driver, Arguments], Any],
        *arguments: Arguments.args,
        **unused: Arguments.kwargs,
    ) -> Call:
        """For example `HIFU.call(Hifu.burst)`. Pyright checks the method and its positional arguments."""
        if unused:
            raise TypeError("give an instrument's arguments by position")
        return Call(self.name, method.__name__, arguments)


LASER = Role[roles.Laser]("laser")
TUNER = Role[roles.Tuner]("tuner")
SCANNING_TUNER = Role[roles.ScanningTuner]("tuner")
TIMER = Role[roles.Timer]("timer")
SCANNER = Role[roles.Scanner]("scanner")
HIFU = Role[roles.Hifu]("hifu")
STAGE = Role[roles.Stage]("stage")
METER = Role[roles.Meter]("meter")


@dataclass(frozen=True)
class Outcome:
    """What became of a call."""

    call: Call
    began_s: float
    ended_s: float
    value: Any = None  # what the method returned; for `open`, an `Opened`
    error: str | None = None
    skipped: bool = False  # its deadline had passed, so the instrument never heard of it
    operator_task: roles.OperatorTask | None = None  # it was not carried out, as a person must do this first


@dataclass(frozen=True)
class Opened:
    """What an instrument tells of itself when it is connected."""

    identity: str
    scanner: "ScannerDescription | None" = None
    burst_limits: roles.BurstLimits | None = None  # of a HIFU generator
    off_switch: str | None = None  # of a laser that Stop cannot put out


@dataclass(frozen=True)
class ScannerDescription:
    probe: Probe
    sampling: Sampling
    echo_sampling: Sampling
    apertures: int


# A job of several steps, written as a generator. It yields a call and is resumed with that call's outcome,
# or yields None to be resumed at the machine's next step.
Steps = Generator[Call | None, Any, Result]
Task = Steps[None]


class FaultError(Exception):
    """Raised in a task to latch a fault."""


class TaskKind(Enum):
    """The kinds of task. One of each may be under way."""

    IMAGING = auto()
    MOVE = auto()
    PLAN = auto()


@dataclass
class _RunningTask:
    task: Task
    awaited: Call | None = None
    outcome: Outcome | None = None  # of that call, until the task has been given it


class Tasks:
    """The tasks that are under way."""

    def __init__(self) -> None:
        self._running: dict[TaskKind, _RunningTask] = {}

    def __contains__(self, kind: TaskKind) -> bool:
        return kind in self._running

    def start(self, kind: TaskKind, task: Task) -> None:
        """It replaces any task of the same kind, and takes its first step at the next `resume`."""
        self.cancel(kind)
        self._running[kind] = _RunningTask(task)

    def cancel(self, kind: TaskKind) -> None:
        if running := self._running.pop(kind, None):
            running.task.close()

    def is_in_a_call(self, kind: TaskKind) -> bool:
        """Whether the task has asked for a call and not yet been resumed with its outcome."""
        running = self._running.get(kind)
        return bool(running and (running.awaited or running.outcome))

    def deliver(self, outcome: Outcome) -> None:
        for running in self._running.values():
            if running.awaited is outcome.call:
                running.awaited = None
                running.outcome = outcome

    def resume(self) -> Iterator[Call]:
        """Take a step in each task that awaits no call, and yield the calls that they ask for."""
        for kind, running in list(self._running.items()):
            if running.awaited:
                continue
            outcome = running.outcome
            running.outcome = None
            try:
                running.awaited = running.task.send(outcome)
            except StopIteration:
                del self._running[kind]
            if running.awaited:
                yield running.awaited


def wait(clock: Callable[[], float], seconds: float) -> Task:
    end_s = clock() + seconds
    while clock() < end_s:
        yield
