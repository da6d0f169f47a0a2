"""What all emulators share: a loopback socket, a thread, and the faults of a link."""

import random
import select
import socket
import threading
import time
from collections.abc import Callable
from enum import StrEnum
from typing import Any, Self

OnEvent = Callable[[dict[str, Any]], None]
_MAX_COMMAND_BYTES = 1 << 16
_TICK_S = 0.025
_SELECT_ERRORS = (OSError, ValueError)  # another thread closed a socket during the wait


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


_LINK = (Fault.SILENCE, Fault.GARBAGE, Fault.LATE_REPLY, Fault.STALL, Fault.CUT)
_PULSE = (Fault.DROPPED_PULSE, Fault.DOUBLED_PULSE)
FAULTS_BY_ROLE: dict[str, tuple[Fault, ...]] = {
    "laser": (*_LINK, Fault.INTERLOCK, Fault.BLOCKED_BEAM),
    "tuner": (*_LINK, *_PULSE),
    "timer": _LINK,
    "scanner": (*_LINK, *_PULSE),
    "hifu": _LINK,
    "stage": (*_LINK, Fault.STAGE_FAULT),
    "meter": (*_LINK, *_PULSE),
}


class Emulator:
    """One instrument, listening on a free loopback port while it is entered as a context manager.

    A subclass overrides `answer`, or `receive` if its commands are not lines. These and the other hooks
    run under `lock`, which other threads take too, so none may block.
    Times are `time.perf_counter()`, since on Windows `time.monotonic()` may tick only every 16 ms.
    A new connection replaces the old one.
    """

    driver = ""  # the name of its driver in a rig file
    terminator = b"\n"  # of a command
    late_s = 1.0

    def __init__(self, on_event: OnEvent | None = None) -> None:
        self.lock = threading.RLock()
        self.faults: set[Fault] = set()
        self.port = 0
        self._on_event = on_event
        self._connection: socket.socket | None = None
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._held_until = 0.0
        self._noise = random.Random(0)
        self._closing = False

    def settings(self) -> dict[str, Any]:
        """Its table in a rig file."""
        return {"driver": self.driver, "address": f"socket://127.0.0.1:{self.port}"}

    def answer(self, command: str) -> str:
        """Obey one command, given without its terminator, and return the reply, which may be empty."""
        raise NotImplementedError

    def receive(self, incoming: bytearray) -> None:
        """Remove each whole command from the front of `incoming`, obey it and `send` the reply."""
        while (end := incoming.find(self.terminator)) >= 0:
            command = incoming[:end].decode("latin-1").strip()
            del incoming[: end + len(self.terminator)]
            self.send(self.answer(command).encode("latin-1"))

    def connected(self) -> None:
        """A host has connected."""

    def disconnected(self) -> None:
        """The host has gone, or the cable was cut."""

    def tick(self, now: float) -> None:
        """Called before each `receive`, and at least 40 times a second."""

    def emit(self, event: str, at: float | None = None, **details: Any) -> None:
        """Report something physical that happened at a monotonic time, by default now."""
        if self._on_event:
            ago_s = 0.0 if at is None else time.perf_counter() - at
            self._on_event({"event": event, "t": time.time() - ago_s, **details})

    def send(self, data: bytes) -> None:
        """Queue bytes for the host, subject to the link's faults. Any thread may call it; it never blocks."""
        with self.lock:
            if not data or not self._connection or Fault.SILENCE in self.faults:
                return
            if Fault.GARBAGE in self.faults:
                data = self._noise.randbytes(min(len(data), 256) + 3) + b"\r\n"
            if self._take(Fault.LATE_REPLY):
                self._held_until = time.perf_counter() + self.late_s
            self._outgoing += data
            self._flush()

    @property
    def backlog_bytes(self) -> int:
        """Queued for a host that is not reading. Whatever streams should drop data when it is large."""
        return len(self._outgoing)

    def hang_up(self) -> None:
        with self.lock:
            if self._connection:
                self._connection.close()
                self._connection = None
                self._incoming.clear()
                self._outgoing.clear()
                self.disconnected()

    def inject(self, fault: Fault) -> None:
        with self.lock:
            self.faults.add(fault)
            if fault is Fault.CUT:
                self.hang_up()

    def clear(self) -> None:
        with self.lock:
            self.faults.clear()
            self._held_until = 0.0
            self._wake()

    def pulses_seen(self) -> int:
        """How many pulses it takes the present one for: 1, unless a pulse fault was waiting."""
        with self.lock:
            return 0 if self._take(Fault.DROPPED_PULSE) else 2 if self._take(Fault.DOUBLED_PULSE) else 1

    def __enter__(self) -> Self:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._alarm, self._bell = socket.socketpair()
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name=type(self).__name__, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._wake()
        self._thread.join()
        self.hang_up()
        for each in (self._listener, self._alarm, self._bell):
            each.close()

    def _take(self, fault: Fault) -> bool:
        waiting = fault in self.faults
        self.faults.discard(fault)
        return waiting

    def _wake(self) -> None:
        if threading.current_thread() is not self._thread:
            self._bell.send(b"!")

    def _can_send(self) -> bool:
        return (
            bool(self._outgoing)
            and Fault.STALL not in self.faults
            and time.perf_counter() >= self._held_until
        )

    def _flush(self) -> None:
        if not (self._connection and self._can_send()):
            return
        try:
            del self._outgoing[: self._connection.send(self._outgoing)]
        except BlockingIOError:
            return
        except OSError:  # the host has gone, but what it sent must still be obeyed
            self._outgoing.clear()
        if self._outgoing:
            self._wake()

    def _serve(self) -> None:
        while not self._closing:
            with self.lock:
                link = [self._connection] if self._connection else []
                readers = [] if Fault.STALL in self.faults else [*link, self._listener]
                writers = link if self._can_send() else []
            try:
                ready = select.select([self._alarm, *readers], writers, [], _TICK_S)[0]
            except _SELECT_ERRORS:
                continue
            if self._alarm in ready:
                self._alarm.recv(4096)
            with self.lock:
                self.tick(time.perf_counter())
                if Fault.STALL in self.faults:
                    continue
                if self._connection in ready:
                    self._read()
                elif self._listener in ready:
                    self._accept()
                self._flush()

    def _accept(self) -> None:
        connection = self._listener.accept()[0]
        if Fault.CUT in self.faults:
            connection.close()
            return
        self.hang_up()
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = connection
        self.connected()

    def _read(self) -> None:
        assert self._connection
        try:
            data = self._connection.recv(_MAX_COMMAND_BYTES)
        except OSError:
            data = b""
        self._incoming += data
        if data:
            self.receive(self._incoming)
        if not data or len(self._incoming) > _MAX_COMMAND_BYTES:
            self.hang_up()
