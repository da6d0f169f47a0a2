"""How the state machine uses instruments without doing I/O: it asks for calls and is told their outcomes."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False, frozen=True)
class Call:
    """A method of one role's driver. "stop" empties that instrument's queue first."""

    role: str
    method: str
    arguments: tuple[Any, ...] = ()
    deadline_s: float = math.inf  # not made at all if it cannot begin by then


@dataclass(frozen=True)
class Outcome:
    call: Call
    began_s: float
    ended_s: float
    value: Any = None
    error: str | None = None
    skipped: bool = False


# A sequence of steps. It yields a call and is resumed with its outcome, or yields None to wait a moment.
Task = Generator[Call | None, Any, None]


class FaultError(Exception):
    """Raised in a task to latch a fault."""


@dataclass
class Running:
    task: Task
    awaited: Call | None = None
    outcome: Outcome | None = None  # of that call, until the task has been given it


class Tasks(dict[str, Running]):
    """Those under way, by name."""

    def deliver(self, outcome: Outcome) -> None:
        for running in self.values():
            if running.awaited is outcome.call:
                running.awaited, running.outcome = None, outcome

    def resume(self) -> Iterator[Call]:
        """Take a step in each that awaits no call, and yield the calls that they ask for."""
        for name, running in list(self.items()):
            if running.awaited is None:
                outcome, running.outcome = running.outcome, None
                try:
                    running.awaited = running.task.send(outcome)
                except StopIteration:
                    del self[name]
                if running.awaited:
                    yield running.awaited
