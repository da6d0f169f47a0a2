"""A Vantage that runs the MATLAB bridge, with the probe and channels of a simulated head."""

import time
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...drivers import bridge_wire as wire
from ...drivers.bridge_wire import ReplyKind, RequestKind
from ...drivers.roles import QSWITCH_DELAY_RANGE_US
from ..head import PAPER, Head
from .apparatus import LINK_FAULTS, PULSE_FAULTS, OnEvent
from .base import Emulator

_MAX_BACKLOG_BYTES = 16 << 20
_FIRST_WRAP_S = 5.0  # real tags wrap every 30 hours; here every session meets a wrap


@dataclass(frozen=True)
class Reception:
    """The scanner's response to one trigger."""

    count: int
    aperture: int
    time_s: float  # of the trigger
    with_echo: bool  # whether a plane-wave frame follows
    qswitch_delay_us: float | None  # when its trigger output fires; None if something else fires the Q-switch


class VerasonicsEmulator(Emulator):
    """The bench calls `trigger` for each edge, and `deliver` once it has rendered that shot."""

    driver = "verasonics"
    possible_faults = (*LINK_FAULTS, *PULSE_FAULTS)
    lease_s = wire.LEASE_S
    # The hardware waits 250 ms. The rest allows for a bench whose clock thread runs late.
    lamp_timeout_s = 4 * wire.TRIGGER_TIMEOUT_S

    def __init__(self, on_event: OnEvent | None = None, echo_every: int = 4, head: Head = PAPER) -> None:
        super().__init__(on_event)
        self.description = wire.WireDescription(
            identity="Verasonics Vantage (emulated)",
            probe=head.probe,
            sampling=head.sampling,
            echo_sampling=head.echo_sampling,
            apertures=head.apertures,
        )
        self.echo_every = echo_every
        self.running = False
        self.delay_ns = 0
        self._greeted = False
        self._run_serial = 0
        self._count = 0
        self._position = 0  # in the event loop, which a timed-out wait advances too
        self._heard_at = 0.0
        self._triggered_at = 0.0  # when `trigger` was last called
        self._nominal_trigger_s = 0.0  # when that edge was due, which is earlier if the bench runs late
        self._rendering: set[Reception] = set()
        self._captures_to_lose = 0
        self._wrap_at = time.perf_counter() + _FIRST_WRAP_S

    def lose_capture(self) -> None:
        """The next shot is fired and counted, but its data never reaches the host."""
        with self.lock:
            self._captures_to_lose += 1

    def disconnected(self) -> None:
        self._greeted = False
        self._stop()

    def tick(self, now: float) -> None:
        if self.running and now - self._heard_at > self.lease_s:
            self._refuse(self._run_serial, f"its host was silent for {self.lease_s:g} s")
        if self.running and self.delay_ns and now - self._triggered_at > self.lamp_timeout_s:
            self._refuse(self._run_serial, "no flashlamp trigger came for 250 ms")

    def receive(self, incoming: bytearray) -> None:
        while len(incoming) >= wire.HEADER.size:
            magic, version, kind, serial, value = wire.HEADER.unpack_from(incoming)
            del incoming[: wire.HEADER.size]
            if (magic, version) == (wire.MAGIC, wire.VERSION):
                self._heard_at = time.perf_counter()
                self._obey(kind, serial, value)
            else:
                incoming.clear()
                self._refuse(serial, f"that was not a request of protocol version {wire.VERSION}")

    def trigger(self, time_s: float) -> Reception | None:
        """An edge on trigger input 1. Returns None while the sequence is stopped."""
        with self.lock:
            waited_s = max(time_s - self._nominal_trigger_s, 0)
            self._triggered_at = time.perf_counter()
            self._nominal_trigger_s = time_s
            self.tick(self._triggered_at)
            if not self.running:
                return None
            if not self.delay_ns:
                self._position += int(waited_s / wire.TRIGGER_TIMEOUT_S)
            with_echo = self.echo_every > 0 and (self._position + 1) % self.echo_every == 0
            delay_us = self.delay_ns / 1000 or None
            aperture = self._position % self.description.apertures
            reception = Reception(self._count, aperture, time_s, with_echo, delay_us)
            self._count += 1
            self._position += 1
            self._rendering.add(reception)
            return reception

    def deliver(
        self, reception: Reception, samples: NDArray[np.int16], echo: NDArray[np.int16] | None
    ) -> None:
        """Send (channel, time) samples and any (element, time) echo, unless that run has ended since."""
        received_at = reception.time_s + (reception.qswitch_delay_us or 0) * 1e-6
        time_tag = round((received_at - self._wrap_at) / wire.TIME_TAG_S) % wire.TIME_TAG_MODULUS
        capture = wire.WireCapture(reception.count, time_tag, reception.aperture, samples, echo)
        with self.lock:
            if reception not in self._rendering:
                return
            self._rendering.remove(reception)
            if self._captures_to_lose:
                self._captures_to_lose -= 1
            elif self.backlog_bytes < _MAX_BACKLOG_BYTES:
                self.send(wire.encode_capture(self._run_serial, capture))

    def _obey(self, kind: int, serial: int, value: int) -> None:
        match kind:
            case RequestKind.HELLO:
                self._stop()
                self._greeted = True
                self.send(
                    wire.encode_reply(ReplyKind.DESCRIPTION, serial, msgspec.json.encode(self.description))
                )
            case RequestKind.START:
                self._start(serial, value)
            case RequestKind.STOP:
                self._stop()
                self._send_state(serial)
            case RequestKind.STATUS:
                self._send_state(serial)
            case RequestKind.KEEP_ALIVE:
                pass
            case _:
                self._refuse(serial, f"request {kind} is unknown")

    def _start(self, serial: int, delay_ns: int) -> None:
        low, high = QSWITCH_DELAY_RANGE_US
        if not self._greeted:
            self._refuse(serial, "START came before HELLO")
        elif delay_ns and not low <= delay_ns / 1000 <= high:
            self._refuse(serial, f"the Q-switch delay must be {low:g} to {high:g} us")
        else:
            self._stop()
            self.running = True
            self._run_serial = serial
            self._count = 0
            self._position = 0
            self.delay_ns = round(delay_ns / wire.DELAY_STEP_NS) * wire.DELAY_STEP_NS
            self._triggered_at = self._nominal_trigger_s = time.perf_counter()
            self.emit("scanner_start", qswitch_delay_us=self.delay_ns / 1000 or None)
            self._send_state(serial)

    def _stop(self) -> None:
        if self.running:
            self.emit("scanner_stop")
        self.running = False
        self.delay_ns = 0
        self._rendering.clear()

    def _refuse(self, serial: int, reason: str) -> None:
        """Stop, and send a FAULT."""
        self._stop()
        self.send(wire.encode_reply(ReplyKind.FAULT, serial, reason.encode()))

    def _send_state(self, serial: int) -> None:
        self.send(wire.encode_reply(ReplyKind.STATE, serial, wire.STATE.pack(self.running, self.delay_ns)))
