"""A Verasonics Vantage, through the MATLAB bridge in drivers/matlab."""

import socket
import time
from collections import deque
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from . import bridge_wire as wire
from .bridge_wire import ReplyKind, RequestKind
from .ports import connect, host_and_port
from .probe import Probe, Sampling
from .roles import QSWITCH_DELAY_RANGE_US, Capture, InstrumentError, LinkSettings, require_range

KEEP_ALIVE_S = 0.1
MAX_HELD_CAPTURES = 64


class _LinkLostError(InstrumentError):
    """The connection ended, as it does when the bridge turns a second host away."""


class Verasonics:
    """The bridge fires only while it hears from us, and only `read` and `poll` speak to it meanwhile."""

    class Settings(LinkSettings, frozen=True, kw_only=True):
        start_timeout_s: Annotated[
            float, Meta(ge=0.05, le=30, description="How long the scanner may take to load its sequence")
        ] = 2.0

        def __post_init__(self) -> None:
            host_and_port(self.address)

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._socket: socket.socket | None = None
        self._parser = wire.ReplyParser()
        self._description: wire.WireDescription | None = None
        self._serial = 0
        self._last_sent_s = 0.0
        self._run_serial: int | None = None  # the serial of the START whose captures are wanted
        self._delay_ns = 0
        self._captures: deque[Capture] = deque()
        self._ticks = 0  # the last time tag, unwrapped

    @property
    def probe(self) -> Probe:
        return self._described().probe

    @property
    def apertures(self) -> int:
        return self._described().apertures

    @property
    def sampling(self) -> Sampling:
        return self._described().sampling

    @property
    def echo_sampling(self) -> Sampling:
        return self._described().echo_sampling

    def open(self) -> str:
        self.close()
        # The bridge hangs up on a newcomer until it has noticed that its last host is gone.
        deadline = time.perf_counter() + self._settings.timeout_s
        while True:
            try:
                return self._greet()
            except _LinkLostError as error:
                if time.perf_counter() >= deadline:
                    raise InstrumentError(f"{error} (it serves one host at a time)") from error
                time.sleep(0.02)

    def start(self, qswitch_delay_us: float | None) -> None:
        if qswitch_delay_us is not None:
            require_range("qswitch_delay_us", qswitch_delay_us, *QSWITCH_DELAY_RANGE_US)
        self._forget_run()
        delay_ticks = round((qswitch_delay_us or 0) * 1000 / wire.DELAY_STEP_NS)
        self._delay_ns = delay_ticks * wire.DELAY_STEP_NS  # 0 asks it only to receive
        try:
            state = self._ask(
                RequestKind.START, ReplyKind.STATE, self._settings.start_timeout_s, self._delay_ns
            )
            self._check_state(state, running=True)
        except BaseException:
            # A stalled link may yet deliver the START; it must then deliver this too.
            with suppress(InstrumentError):
                self._send(RequestKind.STOP)
            raise
        self._run_serial = self._serial

    def read(self, timeout_s: float) -> Capture | None:
        deadline = time.perf_counter() + timeout_s
        while True:
            if time.perf_counter() - self._last_sent_s >= KEEP_ALIVE_S:
                self._send(RequestKind.KEEP_ALIVE)
            if self._captures:
                return self._captures.popleft()
            next_keep_alive_s = self._last_sent_s + KEEP_ALIVE_S
            if message := self._receive(min(deadline, next_keep_alive_s)):
                self._handle_unasked(message)
            if not self._captures and time.perf_counter() >= deadline:
                return None

    def poll(self) -> None:
        state = self._ask(RequestKind.STATUS, ReplyKind.STATE, self._settings.timeout_s)
        self._check_state(state, running=self._run_serial is not None)

    def stop(self) -> None:
        self._forget_run()
        state = self._ask(RequestKind.STOP, ReplyKind.STATE, self._settings.timeout_s)
        self._check_state(state, running=False)

    def close(self) -> None:
        with suppress(InstrumentError):
            self.stop()
        self._disconnect()

    def _greet(self) -> str:
        """Connect, learn what the scanner is, and stop it. Returns the scanner's identity."""
        address = self._settings.address
        try:
            self._socket = connect(address, self._settings.timeout_s)
        except (OSError, UnicodeError) as error:
            self._disconnect()
            raise InstrumentError(
                f"cannot reach the scanner's bridge at {address} ({error}): is lesionscope_scanner running?"
            ) from error
        self._parser = wire.ReplyParser()
        self._serial = 0
        try:
            answer = self._ask(RequestKind.HELLO, ReplyKind.DESCRIPTION, self._settings.start_timeout_s)
            self._description = wire.decode_description(answer)
            self.stop()
        except BaseException:
            self._disconnect()
            raise
        return self._description.identity

    def _described(self) -> wire.WireDescription:
        if self._description is None:
            raise InstrumentError("the scanner has not been opened")
        return self._description

    def _connected(self) -> socket.socket:
        if self._socket is None:
            raise InstrumentError(f"the scanner's bridge at {self._settings.address} is not connected")
        return self._socket

    def _forget_run(self) -> None:
        self._run_serial = None
        self._captures.clear()

    def _disconnect(self) -> None:
        self._forget_run()
        if self._socket is not None:
            with suppress(OSError):
                self._socket.close()
            self._socket = None

    def _lost(self, cause: object) -> InstrumentError:
        """Disconnect, and return the error to raise."""
        self._disconnect()
        return _LinkLostError(f"lost the scanner's bridge at {self._settings.address}: {cause}")

    def _check_state(self, state: memoryview, running: bool) -> None:
        """Raise unless the payload of a STATE shows the sequence as this driver left it."""
        is_running, delay_ns = wire.STATE.unpack(state)
        if is_running != running:
            raise InstrumentError(f"the scanner's sequence is {'not' if running else 'still'} running")
        if running and delay_ns != self._delay_ns:
            raise InstrumentError(
                f"the scanner's Q-switch delay reads {delay_ns / 1000:g} us, not {self._delay_ns / 1000:g}"
            )

    def _send(self, kind: RequestKind, value: int = 0) -> None:
        link = self._connected()
        self._serial = (self._serial + 1) % 2**32
        try:
            link.settimeout(self._settings.timeout_s)
            link.sendall(wire.encode_request(kind, self._serial, value))
        except OSError as error:
            raise self._lost(error) from error
        self._last_sent_s = time.perf_counter()

    def _ask(self, kind: RequestKind, answer: ReplyKind, timeout_s: float, value: int = 0) -> memoryview:
        """Send a request, and return its answer's payload. Serial numbers keep a late answer from passing."""
        self._send(kind, value)
        deadline = time.perf_counter() + timeout_s
        while message := self._receive(deadline):
            if (message.kind, message.serial) == (answer, self._serial):
                return message.payload
            self._handle_unasked(message)
            if time.perf_counter() >= deadline:
                break
        raise InstrumentError(
            f"the scanner's bridge at {self._settings.address} did not answer {kind.name} in {timeout_s:g} s"
        )

    def _receive(self, deadline: float) -> wire.BridgeReply | None:
        """The next message, or None if none began by the deadline. One that began has `timeout_s` to end."""
        link = self._connected()
        parser = self._parser
        finish_by = None
        while True:
            if finish_by is None and parser.in_message:
                finish_by = time.perf_counter() + self._settings.timeout_s
            try:
                link.settimeout(max((finish_by or deadline) - time.perf_counter(), 0))
                received = link.recv_into(parser.space())
            except (TimeoutError, BlockingIOError):
                if finish_by is None:
                    return None
                raise InstrumentError("the scanner's bridge fell silent in mid-message") from None
            except OSError as error:
                raise self._lost(error) from error
            if not received:
                raise self._lost("it closed the connection")
            if message := parser.advance(received):
                return message
            if not parser.in_message and time.perf_counter() >= deadline:  # endless garbage
                return None

    def _handle_unasked(self, message: wire.BridgeReply) -> None:
        """Hold a capture of this run, raise on its fault, and drop whatever belongs to an earlier one."""
        if message.kind is ReplyKind.FAULT and message.serial in (self._run_serial, self._serial):
            raise InstrumentError(f"the scanner stopped: {str(message.payload, 'utf-8', 'replace')}")
        if message.kind is ReplyKind.CAPTURE and message.serial == self._run_serial:
            if len(self._captures) >= MAX_HELD_CAPTURES:
                raise InstrumentError("the scanner is running, but its captures are not being read")
            tagged = wire.decode_capture(message.payload, self._described())
            self._ticks += (tagged.time_tag - self._ticks) % wire.TIME_TAG_MODULUS
            time_s = self._ticks * wire.TIME_TAG_S
            self._captures.append(
                Capture(tagged.number, time_s, tagged.aperture, tagged.samples, tagged.echo)
            )
