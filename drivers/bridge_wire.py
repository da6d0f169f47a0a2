"""The bytes between the scanner's driver and its MATLAB bridge. docs/scanner.md is the specification."""

import struct
from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from .probe import Probe, Sampling
from .roles import InstrumentError

VERSION = 1
MAGIC = b"LSVB"
TRAILER = b"DONE"  # bytes lost or added inside a record would otherwise pass as signal
HEADER = struct.Struct("<4sHHII")  # magic, version, kind, serial, a request's value or a reply's length
STATE = struct.Struct("<II")  # running, delay in ns
SHOT = struct.Struct("<IIHH")  # count, time tag, half, whether an echo follows

MAX_TEXT_BYTES = 4096
MAX_ELEMENTS = 256
MAX_SAMPLES = 8192
MAX_CAPTURE_BYTES = SHOT.size + 3 * MAX_ELEMENTS * MAX_SAMPLES  # half an aperture and a whole one

LEASE_S = 0.7
TRIGGER_TIMEOUT_S = 0.25
TIME_TAG_S = 25e-6
TIME_TAG_MODULUS = 2**32
DELAY_STEP_NS = 200


class Request(IntEnum):
    HELLO = 1
    START = 2
    STOP = 3
    STATUS = 4
    KEEP_ALIVE = 5


class Reply(IntEnum):
    DESCRIPTION = 129
    STATE = 130
    CAPTURE = 131
    FAULT = 132


_LENGTHS = {
    Reply.DESCRIPTION: range(MAX_TEXT_BYTES + 1),
    Reply.STATE: range(STATE.size, STATE.size + 1),
    Reply.CAPTURE: range(SHOT.size, MAX_CAPTURE_BYTES + 1),
    Reply.FAULT: range(MAX_TEXT_BYTES + 1),
}


class Description(msgspec.Struct, frozen=True):
    """The answer to HELLO, as JSON."""

    identity: str
    probe: Probe
    sampling: Sampling
    echo_sampling: Sampling
    apertures: int = 2

    def __post_init__(self) -> None:
        probe = self.probe
        if probe.elements > MAX_ELEMENTS or probe.elements % 2:
            raise ValueError(f"elements must be an even number up to {MAX_ELEMENTS}")
        if probe.band_mhz[0] >= probe.band_mhz[1]:
            raise ValueError("the band must run from low to high")
        if max(self.sampling.samples, self.echo_sampling.samples) > MAX_SAMPLES:
            raise ValueError(f"a record has {MAX_SAMPLES} samples at most")


class Message(NamedTuple):
    kind: Reply
    serial: int
    payload: memoryview


class Shot(NamedTuple):
    """A capture as it travels, with a time tag that wraps."""

    number: int
    time_tag: int
    aperture: int
    samples: NDArray[np.int16]
    echo: NDArray[np.int16] | None


def request(kind: Request, serial: int, value: int = 0) -> bytes:
    return HEADER.pack(MAGIC, VERSION, kind, serial, value)


def reply(kind: Reply, serial: int, *parts: bytes | memoryview) -> bytes:
    return b"".join((HEADER.pack(MAGIC, VERSION, kind, serial, sum(map(len, parts))), *parts, TRAILER))


def encode_shot(serial: int, shot: Shot) -> bytes:
    records = [shot.samples] if shot.echo is None else [shot.samples, shot.echo]
    head = SHOT.pack(shot.number, shot.time_tag, shot.aperture, shot.echo is not None)
    return reply(
        Reply.CAPTURE, serial, head, *(np.ascontiguousarray(r, "<i2").data.cast("B") for r in records)
    )


def decode_shot(payload: memoryview, description: Description) -> Shot:
    """The arrays are views of the payload."""
    number, time_tag, half, has_echo = SHOT.unpack_from(payload)
    elements = description.probe.elements
    split = elements // 2 * description.sampling.samples
    expected = SHOT.size + 2 * (split + has_echo * elements * description.echo_sampling.samples)
    if half > 1 or has_echo > 1 or len(payload) != expected:
        raise InstrumentError("the scanner's bridge sent a capture that does not fit its own description")
    values = np.frombuffer(payload, "<i2", offset=SHOT.size)
    echo = values[split:].reshape(elements, -1) if has_echo else None
    return Shot(number, time_tag, half, values[:split].reshape(elements // 2, -1), echo)


def decode_description(payload: memoryview) -> Description:
    try:
        return msgspec.json.decode(payload, type=Description)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InstrumentError(f"the scanner's bridge sent an unusable description: {error}") from error


class ReplyParser:
    """Cuts a stream into messages without copying: receive into `space()`, then call `advance`.

    It keeps its place across time-outs. Garbage raises once and is then skipped up to the next header,
    so that a stop can still be confirmed.
    """

    def __init__(self) -> None:
        self._header = bytearray(HEADER.size)
        self._body: bytearray | None = None
        self._filled = 0
        self._skipping = False

    @property
    def in_message(self) -> bool:
        return self._body is not None or (self._filled > 0 and not self._skipping)

    def space(self) -> memoryview:
        return memoryview(self._header if self._body is None else self._body)[self._filled :]

    def advance(self, received: int) -> Message | None:
        self._filled += received
        if len(self.space()):
            return None
        self._filled = 0
        magic, version, kind, serial, length = HEADER.unpack(self._header)
        if self._body is not None:
            body, self._body = memoryview(self._body), None
            if body[length:] != TRAILER:
                self._skipping = True
                raise InstrumentError("a message from the scanner's bridge was garbled on the way")
            return Message(Reply(kind), serial, body[:length])
        if magic != MAGIC:
            self._skip_garbage()
        elif version != VERSION:
            self._skipping = True
            raise InstrumentError(
                f"the scanner's bridge speaks protocol version {version} and this driver version {VERSION}: "
                "run the MATLAB files that came with this LesionScope"
            )
        elif length not in _LENGTHS.get(kind, ()):
            self._skipping = True
            raise InstrumentError(f"the scanner's bridge sent garbage: kind {kind}, {length} bytes long")
        else:
            self._body, self._skipping = bytearray(length + len(TRAILER)), False
        return None

    def _skip_garbage(self) -> None:
        seen = bytes(self._header)
        start = seen.find(MAGIC[:1], 1)
        if start > 0:
            self._filled = len(seen) - start
            self._header[: self._filled] = seen[start:]
        if not self._skipping:
            self._skipping = True
            raise InstrumentError(f"expected the scanner's bridge, but received garbage: {seen!r}")
