"""A thread for each instrument, so that a stop never waits behind another instrument's trouble."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from ...drivers.roles import FreeRunningLaser, Hifu, Instrument, OperatorNeededError, Scanner, Stage
from .calls import HIFU, SCANNER, STAGE, Call, Opened, Outcome, Role, ScannerDescription

POLL_S = 0.07
RECONNECT_S = 0.5
READ_S = 0.02  # the longest wait for a capture, and so the longest that a stop of the scanner waits


def open_instrument(role: str, driver: Any) -> Opened:
    """Connect to an instrument, which also stops it."""
    identity = driver.open()
    if role == SCANNER.name:
        scanner: Scanner = driver
        description = ScannerDescription(
            scanner.probe, scanner.sampling, scanner.echo_sampling, scanner.apertures
        )
        return Opened(identity, scanner=description)
    if role == HIFU.name:
        generator: Hifu = driver
        return Opened(identity, burst_limits=generator.limits)
    return Opened(identity, off_switch=driver.off_switch if isinstance(driver, FreeRunningLaser) else None)


class Worker:
    """Makes the calls that it is given, polls in between, and passes each outcome to `report`.

    After a failure it keeps trying to reopen the instrument, which stops it and resumes nothing.
    """

    def __init__(
        self, role: str, driver: Instrument, clock: Callable[[], float], report: Callable[[Outcome], None]
    ) -> None:
        self._role = Role[Instrument](role)
        self._driver = driver
        self._clock = clock
        self._report = report
        self._queue: deque[Call] = deque()
        self._changed = threading.Condition()
        self._closing = False
        self._connected = False
        self._streaming = False  # a started scanner is read without pause, in place of polling
        self._poll_due_s = 0.0  # or, while it is not connected, when to try again
        self._thread = threading.Thread(target=self._run, name=role, daemon=True)
        self._thread.start()

    def submit(self, call: Call) -> None:
        """Queue a call. A stop first empties the queue."""
        with self._changed:
            if call.is_to(Instrument.stop):
                self._queue.clear()
            self._queue.append(call)
            self._changed.notify()

    def close(self) -> None:
        """Ask the thread to stop the instrument, disconnect and end."""
        with self._changed:
            self._closing = True
            self._changed.notify()

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def _run(self) -> None:
        try:
            while call := self._next_call():
                self._report(self._make(call))
        finally:
            self._driver.close()

    def _next_call(self) -> Call | None:
        """Wait for a queued call, or until it is time for one of the worker's own. None means to end."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closing, self._poll_due_s - self._clock())
            if self._closing:
                return None
            if self._queue and not self._must_poll_before(self._queue[0]):
                return self._queue.popleft()
        if not self._connected:
            return self._role.call(Instrument.open)
        if self._streaming:
            return SCANNER.call(Scanner.read, READ_S)
        self._poll_due_s = self._clock() + POLL_S
        if self._role.name == STAGE.name:
            return STAGE.call(Stage.status)
        return self._role.call(Instrument.poll)

    def _must_poll_before(self, call: Call) -> bool:
        """Only a poll checks the instrument's state, so a run of other calls must not starve it."""
        is_urgent = call.is_to(Instrument.stop) or call.is_to(Hifu.burst)
        is_overdue = self._clock() > self._poll_due_s + POLL_S
        return self._connected and not self._streaming and is_overdue and not is_urgent

    def _make(self, call: Call) -> Outcome:
        began_s = self._clock()
        if began_s > call.deadline_s:
            return Outcome(call, began_s, began_s, skipped=True)
        try:
            value = self._call_driver(call)
        except OperatorNeededError as error:
            return Outcome(call, began_s, self._clock(), operator_task=error.task)
        except Exception as error:  # a third party's driver may raise anything; it must become a fault
            self._connected = False
            self._streaming = False
            self._poll_due_s = self._clock() + RECONNECT_S
            return Outcome(call, began_s, self._clock(), error=self._describe(error))
        return Outcome(call, began_s, self._clock(), value)

    def _call_driver(self, call: Call) -> Any:
        if call.is_to(Instrument.open):
            opened = open_instrument(call.role, self._driver)
            self._connected = True
            return opened
        if not self._connected and not call.is_to(Instrument.stop):
            raise OSError(f"the {call.role} is not connected")
        value = getattr(self._driver, call.method)(*call.arguments)
        if call.role == SCANNER.name and (call.is_to(Scanner.start) or call.is_to(Scanner.stop)):
            self._streaming = call.is_to(Scanner.start)
            self._poll_due_s = 0.0
        return value

    def _describe(self, error: Exception) -> str:
        if isinstance(error, OSError) and str(error):  # a driver's own error names its instrument
            return str(error)
        if isinstance(error, ValueError) and str(error):  # it refused an argument
            return f"the {self._role.name}: {error}"
        return f"the {self._role.name}: {error!r}"
