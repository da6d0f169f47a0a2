"""A thread for each instrument, so that a stop never waits behind another instrument's trouble."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from .calls import Call, Outcome

POLL_S = 0.07
RECONNECT_S = 0.5
READ_S = 0.02


class Worker:
    """Makes the calls that it is given, and polls in between. After a failure it keeps trying to reopen
    the instrument, which stops it and resumes nothing."""

    def __init__(
        self, role: str, driver: Any, clock: Callable[[], float], report: Callable[[Outcome], None]
    ) -> None:
        self._role, self._driver, self._clock, self._report = role, driver, clock, report
        self._calls: deque[Call] = deque()
        self._changed = threading.Condition()
        self._closing = self._working = self._streaming = False
        self._due_s = 0.0
        self._thread = threading.Thread(target=self._run, name=role, daemon=True)
        self._thread.start()

    def submit(self, call: Call) -> None:
        with self._changed:
            if call.method == "stop":
                self._calls.clear()
            self._calls.append(call)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def _run(self) -> None:
        try:
            while call := self._next():
                self._report(self._make(call))
        finally:
            self._driver.close()

    def _next(self) -> Call | None:
        with self._changed:
            self._changed.wait_for(lambda: self._calls or self._closing, self._due_s - self._clock())
            if self._closing:
                return None
            # Other calls prove the link, but only a poll checks the instrument's state.
            overdue = self._working and not self._streaming and self._clock() > self._due_s + POLL_S
            if self._calls and (self._calls[0].method in ("stop", "burst") or not overdue):
                return self._calls.popleft()
        if not self._working:
            return Call(self._role, "open")
        if self._streaming:
            return Call(self._role, "read", (READ_S,))
        self._due_s = self._clock() + POLL_S
        return Call(self._role, "status" if self._role == "stage" else "poll")

    def _make(self, call: Call) -> Outcome:
        began_s, driver = self._clock(), self._driver
        if began_s > call.deadline_s:
            return Outcome(call, began_s, began_s, skipped=True)
        try:
            if not self._working and call.method not in ("open", "stop"):
                raise OSError(f"the {self._role} is not connected")
            value = getattr(driver, call.method)(*call.arguments)
            if call.method == "open":
                self._working = True
                value = (
                    (value, driver.probe, driver.sampling, driver.echo_sampling)
                    if self._role == "scanner"
                    else (value,)
                )
        except Exception as error:  # a third party's driver may raise anything; it must become a fault
            problem = (
                str(error) if isinstance(error, OSError) and str(error) else f"the {self._role}: {error!r}"
            )
            self._working = self._streaming = False
            self._due_s = self._clock() + RECONNECT_S
            return Outcome(call, began_s, self._clock(), error=problem)
        if self._role == "scanner" and call.method in ("start", "stop"):
            self._streaming, self._due_s = call.method == "start", 0.0
        return Outcome(call, began_s, self._clock(), value)
