"""Bytes to and from an instrument, over a serial port, a TCP socket or VISA."""

import select
import socket
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol
from urllib.parse import urlsplit

import serial

_CHUNK_BYTES = 1 << 16
_VISA_LOCK = threading.Lock()  # pyvisa shares one resource manager, and makes it without a lock


class Port(Protocol):
    """A byte stream. Every method raises `OSError` when the connection is lost or a write times out."""

    def write(self, data: bytes) -> None: ...

    def read(self, timeout_s: float) -> bytes:
        """What has arrived, waiting at most this long for the first byte; empty if nothing came."""
        ...

    def close(self) -> None: ...


def open_port(
    address: str, timeout_s: float, *, baud: int = 115200, rtscts: bool = False, visa_backend: str = ""
) -> Port:
    """Open `socket://host:port`, a VISA resource, or a pyserial port name or URL."""
    try:
        if address.startswith("socket://"):
            return _TcpPort(address, timeout_s)
        if "::" in address and "://" not in address:
            return _VisaPort(address, timeout_s, visa_backend, baud, rtscts)
        return _SerialPort(address, timeout_s, baud, rtscts)
    except Exception as error:  # pyvisa-py raises a bare Exception
        raise OSError(f"cannot open it ({' '.join(str(error).split())})") from error


def _receive(connection: socket.socket, timeout_s: float, flags: int = 0) -> bytes:
    """What has arrived within the time-out, which may be nothing."""
    if not select.select([connection], [], [], max(timeout_s, 0))[0]:
        return b""
    if data := connection.recv(_CHUNK_BYTES, flags):
        return data
    raise ConnectionError("the connection was closed")


def _send_promptly(connection: socket.socket, timeout_s: float) -> None:
    # Nagle's algorithm would hold a query back for 40 ms after a command that has no reply.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(timeout_s)


def host_and_port(address: str) -> tuple[str, int]:
    """Split `socket://HOST:PORT`, whose prefix may be left out."""
    with suppress(ValueError):
        parts = urlsplit("//" + address.removeprefix("socket://"))
        if parts.hostname and parts.port and not parts.path.strip("/"):
            return parts.hostname, parts.port
    raise ValueError(f"address must look like socket://HOST:PORT, not {address!r}")


def connect(address: str, timeout_s: float) -> socket.socket:
    """A TCP connection that sends each write at once."""
    connection = socket.create_connection(host_and_port(address), timeout_s)
    _send_promptly(connection, timeout_s)
    return connection


class _TcpPort:
    """pyserial's own socket:// handler takes up to 5 s to connect, 0.3 s to close, and leaves Nagle on."""

    def __init__(self, address: str, timeout_s: float) -> None:
        self._socket = connect(address, timeout_s)

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self, timeout_s: float) -> bytes:
        return _receive(self._socket, timeout_s)

    def close(self) -> None:
        self._socket.close()


class _SerialPort:
    def __init__(self, address: str, timeout_s: float, baud: int, rtscts: bool) -> None:
        # The read time-out is a fixed short slice, because changing it reconfigures the port.
        self._serial = serial.serial_for_url(
            address, baudrate=baud, rtscts=rtscts, timeout=0.01, write_timeout=timeout_s, exclusive=True
        )

    def write(self, data: bytes) -> None:
        self._serial.write(data)

    def read(self, timeout_s: float) -> bytes:
        deadline = time.perf_counter() + timeout_s
        first = b""
        while not first and time.perf_counter() < deadline:
            first = self._serial.read(1)
        return first + self._serial.read(self._serial.in_waiting)

    def close(self) -> None:
        self._serial.close()


class _VisaPort:
    """A VISA resource, for instruments whose replies end in LF."""

    def __init__(self, address: str, timeout_s: float, backend: str, baud: int, rtscts: bool) -> None:
        import pyvisa.constants  # slow to import, and many rigs need none

        self._visa = pyvisa
        self._timeout_s = timeout_s
        if not backend and address.upper().endswith("::SOCKET"):
            backend = "@py"  # a raw socket needs no vendor's driver, and this way is the tested one
        with _VISA_LOCK, warnings.catch_warnings():
            # pyvisa-py loads its GPIB support for any address. Opening a GPIB one still gives an error.
            warnings.filterwarnings("ignore", "GPIB library not found", UserWarning)
            manager = pyvisa.ResourceManager(backend)
        self._resource: Any = manager.open_resource(address, open_timeout=round(timeout_s * 1000))
        try:
            self._resource.read_termination = "\n"
            if isinstance(self._resource, pyvisa.resources.SerialInstrument):
                self._resource.baud_rate = baud
                if rtscts:
                    self._resource.flow_control = pyvisa.constants.ControlFlow.rts_cts
            # On a raw socket pyvisa-py reports a refused connection as open, waits for ever to write,
            # spins once the peer has gone, and cannot turn Nagle off. So its socket is watched here.
            session = getattr(manager.visalib, "sessions", {}).get(self._resource.session)
            interface = getattr(session, "interface", None)
            self._socket = interface if isinstance(interface, socket.socket) else None
            if self._socket:
                _receive(self._socket, 0, socket.MSG_PEEK)
                _send_promptly(self._socket, timeout_s)
        except BaseException:
            self._resource.close()
            raise

    def write(self, data: bytes) -> None:
        if self._socket and not select.select([], [self._socket], [], self._timeout_s)[1]:
            raise TimeoutError("the write timed out")
        with self._operation(self._timeout_s):
            if self._resource.write_raw(data) < len(data):
                raise TimeoutError("the write timed out")

    def read(self, timeout_s: float) -> bytes:
        if self._socket:
            waiting = _receive(self._socket, timeout_s, socket.MSG_PEEK)
            return self._read_bytes(len(waiting), self._timeout_s, one_line=False) if waiting else b""
        if timeout_s <= 0:
            return (
                b""  # on USB, GPIB and VXI-11, a read with no query before it is an error in the instrument
            )
        return self._read_bytes(_CHUNK_BYTES, timeout_s, one_line=True)

    def close(self) -> None:
        with self._operation(self._timeout_s):
            self._resource.close()

    def _read_bytes(self, count: int, timeout_s: float, *, one_line: bool) -> bytes:
        try:
            with self._operation(timeout_s):
                return self._resource.read_bytes(count, break_on_termchar=one_line)
        except TimeoutError:
            return b""

    @contextmanager
    def _operation(self, timeout_s: float) -> Iterator[None]:
        """Set VISA's time-out, and turn its errors into OSError."""
        try:
            self._resource.timeout = max(1, timeout_s * 1000)
            yield
        except Exception as error:  # each VISA backend has errors of its own
            if getattr(error, "error_code", None) == self._visa.constants.StatusCode.error_timeout:
                raise TimeoutError("VISA timed out") from error
            raise OSError(str(error)) from error
