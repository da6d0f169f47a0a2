"""What the emulators of linked instruments share: a loopback socket, a thread, and the faults of a link."""

import random
import select
import socket
import threading
import time
from typing import Any, Self

from .apparatus import LINK_FAULTS, Apparatus, Fault, OnEvent

_MAX_COMMAND_BYTES = 1 << 16
_TICK_S = 0.025
_SELECT_ERRORS = (OSError, ValueError)  # another thread closed a socket during the wait


class Emulator(Apparatus):
    """One instrument, listening on a free loopback port while it is entered as a context manager.

    A subclass overrides `answer`, or `receive` if its commands are not lines. These and the other hooks
    run under `lock`, which other threads take too, so none may block.
    A new connection replaces the old one.
    """

    possible_faults = LINK_FAULTS
    terminator = b"\n"  # of a command
    late_s = 1.0

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.port = 0
        self._connection: socket.socket | None = None
        self._incoming = bytearray()
        self._outgoing = bytearray()
        self._held_until_s = 0.0
        self._noise = random.Random(0)
        self._closing = False

    def settings(self) -> dict[str, Any]:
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

    def send(self, data: bytes) -> None:
        """Queue bytes for the host, subject to the link's faults. Any thread may call it; it never blocks."""
        with self.lock:
            if not data or not self._connection or Fault.SILENCE in self.faults:
                return
            if Fault.GARBAGE in self.faults:
                data = self._noise.randbytes(min(len(data), 256) + 3) + b"\r\n"
            if self._use_up(Fault.LATE_REPLY):
                self._held_until_s = time.perf_counter() + self.late_s
            self._outgoing += data
            self._flush()

    @property
    def backlog_bytes(self) -> int:
        """Queued for a host that is not reading. Whatever streams should drop data when it is large."""
        return len(self._outgoing)

    def hang_up(self) -> None:
        """Drop the connection, with whatever was on its way."""
        with self.lock:
            if self._connection:
                self._connection.close()
                self._connection = None
                self._incoming.clear()
                self._outgoing.clear()
                self.disconnected()

    def inject(self, fault: Fault) -> None:
        with self.lock:
            super().inject(fault)
            if fault is Fault.CUT:
                self.hang_up()

    def clear(self) -> None:
        with self.lock:
            super().clear()
            self._held_until_s = 0.0
            self._wake()

    def __enter__(self) -> Self:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._wake_receiver, self._wake_sender = socket.socketpair()
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name=type(self).__name__, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._wake()
        self._thread.join()
        self.hang_up()
        for each in (self._listener, self._wake_receiver, self._wake_sender):
            each.close()

    def _wake(self) -> None:
        """Make the emulator's thread look at its state again."""
        if threading.current_thread() is not self._thread:
            self._wake_sender.send(b"!")

    def _can_send(self) -> bool:
        return (
            bool(self._outgoing)
            and Fault.STALL not in self.faults
            and time.perf_counter() >= self._held_until_s
        )

    def _flush(self) -> None:
        """Send as much of the queue as the socket takes now."""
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
        """The emulator's thread."""
        while not self._closing:
            with self.lock:
                link = [self._connection] if self._connection else []
                readers = [] if Fault.STALL in self.faults else [*link, self._listener]
                writers = link if self._can_send() else []
            try:
                ready = select.select([self._wake_receiver, *readers], writers, [], _TICK_S)[0]
            except _SELECT_ERRORS:
                continue
            if self._wake_receiver in ready:
                self._wake_receiver.recv(4096)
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
