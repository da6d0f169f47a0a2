"""What everything on the bench has, linked to the computer or not: a rig table, events and faults."""

import threading
import time
from collections.abc import Callable
from enum import StrEnum
from typing import Any, Self

OnEvent = Callable[[dict[str, Any]], None]


class Fault(StrEnum):
    """Each lasts until it is cleared, except the three marked "once"."""

    SILENCE = "silence"  # commands are obeyed, and replies are lost
    GARBAGE = "garbage"  # commands are obeyed, and replies are noise
    LATE_REPLY = "late_reply"  # once: the next reply comes `late_s` late, and the rest queue behind it
    STALL = "stall"  # nothing passes either way; all of it is delivered on clearing
    CUT = "cut"  # the connection drops, and so does each new one
    INTERLOCK = "interlock"
    BLOCKED_BEAM = "blocked_beam"  # after the pick-off, so the meter reads normally
    DROPPED_PULSE = "dropped_pulse"  # once
    DOUBLED_PULSE = "doubled_pulse"  # once
    STAGE_FAULT = "stage_fault"


LINK_FAULTS = (Fault.SILENCE, Fault.GARBAGE, Fault.LATE_REPLY, Fault.STALL, Fault.CUT)
PULSE_FAULTS = (Fault.DROPPED_PULSE, Fault.DOUBLED_PULSE)


class Apparatus:
    """One piece of equipment, which works while it is entered as a context manager.

    Times are `time.perf_counter()`, since on Windows `time.monotonic()` may tick only every 16 ms.
    """

    driver = ""  # the name of its driver in a rig file
    possible_faults: tuple[Fault, ...] = ()

    def __init__(self, on_event: OnEvent | None = None) -> None:
        self.lock = threading.RLock()
        self.faults: set[Fault] = set()
        self._on_event = on_event

    def settings(self) -> dict[str, Any]:
        """Its table in a rig file."""
        return {"driver": self.driver}

    def emit(self, event: str, at: float | None = None, **details: Any) -> None:
        """Report something physical that happened at a monotonic time, by default now."""
        if self._on_event:
            ago_s = 0.0 if at is None else time.perf_counter() - at
            self._on_event({"event": event, "t": time.time() - ago_s, **details})

    def inject(self, fault: Fault) -> None:
        with self.lock:
            self.faults.add(fault)

    def clear(self) -> None:
        """End all its faults."""
        with self.lock:
            self.faults.clear()

    def pulses_seen(self) -> int:
        """How many pulses it takes the present one for: 1, unless a pulse fault was waiting."""
        with self.lock:
            if self._use_up(Fault.DROPPED_PULSE):
                return 0
            if self._use_up(Fault.DOUBLED_PULSE):
                return 2
            return 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def _use_up(self, fault: Fault) -> bool:
        """Whether a fault that acts once was waiting. It is gone afterwards."""
        was_waiting = fault in self.faults
        self.faults.discard(fault)
        return was_waiting
