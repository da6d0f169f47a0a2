"""Commands and replies over a port, kept in step.

After a time-out, a late reply may come at any moment, so flushing the input is not enough. The link
instead sends a marker, whose answer differs from one attempt to the next, and discards everything up
to that answer before it trusts another reply.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from .ports import Port, open_port
from .roles import InstrumentError, LinkSettings
from .roles import require_range as require_range  # for other packages' drivers

NUMBER = r"[-+]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,2})?"
MAX_REPLY_BYTES = 16384
_DISTINCT_MARKERS = 32
_PACE_S = 0.02  # some controllers take one command at a time, so each gets a moment to answer

Baud = Annotated[int, Meta(ge=1200, le=1_000_000, description="Speed of a serial port; unused over TCP.")]
VisaBackend = Annotated[
    str, Meta(description='"@ivi" for a vendor\'s VISA, "@py" for pyvisa-py, "" to prefer the first.')
]


class Marker(NamedTuple):
    """Harmless commands, and a regular expression that only their replies match."""

    commands: Sequence[str]
    replies: str


@dataclass(frozen=True)
class Dialect:
    """How one kind of instrument frames its commands and replies."""

    name: str  # the instrument, for messages
    terminator: str  # appended to each command
    reply_end: str  # a regular expression
    marker: Callable[[int], tuple[Sequence[str], str]]  # a different `Marker` for each number from 1 to 32
    acknowledges: bool = False  # whether every command gets a reply
    streams: bool = False  # whether it sends data unasked, which is then kept in front of the next reply


class Link:
    """A text conversation with one instrument. Text is Latin-1, so that every byte is one character.

    A search holds the GIL, and so the whole controller: bound any repeat that could backtrack over noise.
    """

    def __init__(self, settings: LinkSettings, dialect: Dialect, **port_options: Any) -> None:
        self._settings = settings
        self._dialect = dialect
        self._port_options = port_options
        self._port: Port | None = None
        self._buffer = ""
        self._in_step = False
        self._attempts = 0

    def error(self, problem: str) -> InstrumentError:
        """An error to raise, which names the instrument and its address."""
        return InstrumentError(f"{self._dialect.name} at {self._settings.address}: {problem}")

    def open(self) -> None:
        self.close()
        with self._naming_port_errors():
            self._port = open_port(self._settings.address, self._settings.timeout_s, **self._port_options)

    def close(self) -> None:
        port = self._port
        self._port = None
        self._buffer = ""
        self._in_step = False
        if port:
            with suppress(OSError):
                port.close()

    def interrupt(self, *commands: str) -> None:
        """Send these at once, in step or not. Their replies are discarded before the next `ask`."""
        self._in_step = False
        failures = []
        for command in commands:
            try:
                with self._naming_port_errors():
                    self._write(command)
                    if self._dialect.acknowledges:
                        self._read_more(_PACE_S)
            except InstrumentError as failure:  # the later commands must still be tried
                failures.append(failure)
        if failures:
            raise failures[0]

    def ask(self, command: str, expected: str, timeout_s: float | None = None) -> re.Match[str]:
        """Send a command, once. The whole reply must match `expected`, spaces at its ends aside."""
        with self._naming_port_errors():
            if self._in_step and self._has_spoken_unasked():
                self._in_step = False
            self.synchronise()
            self._in_step = False  # until the reply is in hand, even on Ctrl-C
            self._write(command)
            reply = self._read_through(self._dialect.reply_end, repr(command[-60:]), timeout_s)
            if not self._dialect.streams:
                reply = reply.strip(" \r\n")
            match = re.fullmatch(expected, reply, re.ASCII | re.DOTALL)
            if not match:
                raise self.error(f"the reply to {command[-60:]!r} was {reply[:80]!a}")
            self._in_step = True
            return match

    def synchronise(self) -> str:
        """Get back in step, if need be, and return what was skipped."""
        if self._in_step:
            return ""
        self._attempts += 1
        number = (self._attempts - 1) % _DISTINCT_MARKERS + 1
        commands, replies = self._dialect.marker(number)
        with self._naming_port_errors():
            self._write_paced(commands)
            skipped = self._read_through(replies, repr(commands[0]), None)
        self._in_step = True
        self._attempts = 0
        return skipped

    def wait_until(
        self, condition: Callable[[], bool], timeout_s: float, problem: str, began_s: float | None = None
    ) -> None:
        """Ask again and again, for something that takes the instrument time. It began now, by default."""
        if began_s is None:
            began_s = time.perf_counter()
        deadline = began_s + timeout_s
        while True:
            expired = time.perf_counter() >= deadline
            if condition():
                return
            if expired:
                raise self.error(f"{problem} within {timeout_s:g} s")
            time.sleep(0.01)

    @contextmanager
    def _naming_port_errors(self) -> Iterator[None]:
        """Turn a port's OSError into an InstrumentError."""
        try:
            yield
        except InstrumentError:
            raise
        except OSError as error:
            self._in_step = False
            raise self.error(str(error)) from error

    def _has_spoken_unasked(self) -> bool:
        if self._dialect.streams:
            return False  # that is its habit, and no sign of being out of step
        return bool(self._buffer) or self._read_more(0)

    def _opened(self) -> Port:
        if not self._port:
            raise self.error("the link is not open")
        return self._port

    def _write(self, command: str) -> None:
        self._opened().write((command + self._dialect.terminator).encode("latin-1"))

    def _write_paced(self, commands: Sequence[str]) -> None:
        """Send commands one after another, with a moment for each answer until one fails to come."""
        answering = True
        for command in commands[:-1]:
            self._write(command)
            if answering:
                answering = self._read_more(_PACE_S)
        self._write(commands[-1])

    def _read_more(self, timeout_s: float) -> bool:
        """Add what the port has to the buffer, and say whether it had anything."""
        data = self._opened().read(timeout_s)
        self._buffer += data.decode("latin-1")
        if len(self._buffer) > MAX_REPLY_BYTES:
            self._buffer = ""
            self._in_step = False
            raise self.error(f"it sent over {MAX_REPLY_BYTES} bytes that are not a reply")
        return bool(data)

    def _read_through(self, end: str, command_name: str, timeout_s: float | None) -> str:
        """Take everything from the buffer up to the end of the first match for `end`, waiting for it."""
        timeout_s = timeout_s or self._settings.timeout_s
        deadline = time.perf_counter() + timeout_s
        expired = False
        while not (match := re.search(end, self._buffer, re.ASCII | re.DOTALL)):
            if expired:
                heard = f" (it sent {self._buffer[-60:]!a})" if self._buffer else ""
                raise self.error(f"no reply to {command_name} within {timeout_s:g} s{heard}")
            expired = time.perf_counter() >= deadline  # one last look, in case this thread was held up
            self._read_more(deadline - time.perf_counter())
        reply = self._buffer[: match.end()]
        self._buffer = self._buffer[match.end() :]
        return reply


class LinkedInstrument:
    """The life cycle that drivers share. A subclass supplies `stop` and `_identify`."""

    _link: Link

    def open(self) -> str:
        self._link.open()
        try:
            self.stop()
            return self._identify()
        except BaseException:
            self._link.close()
            raise

    def close(self) -> None:
        try:
            with suppress(InstrumentError):
                self.stop()
        finally:
            self._link.close()

    def stop(self) -> None:
        raise NotImplementedError

    def _identify(self) -> str:
        """Make the settings that hold for a whole session, and return the instrument's identity."""
        raise NotImplementedError
