"""The bytes between the scanner's driver and its MATLAB bridge, as docs/reference/scanner.md specifies."""

import math
import struct
from enum import IntEnum
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from .probe import Probe, Sampling
from .roles import InstrumentError

VERSION = 2
MAGIC = b"LSVB"
TRAILER = b"DONE"  # bytes lost or added inside a record would otherwise pass as signal
HEADER = struct.Struct("<4sHHII")  # magic, version, kind, serial, a request's value or a reply's length
STATE = struct.Struct("<II")  # running, delay in ns
CAPTURE_HEADER = struct.Struct("<IIHH")  # count, time tag, aperture, whether an echo follows
_SAMPLE = np.dtype("<i2")

MAX_TEXT_BYTES = 4096
MAX_ELEMENTS = 256
MAX_SAMPLES = 8192
MAX_CAPTURE_BYTES = (
    CAPTURE_HEADER.size + 2 * _SAMPLE.itemsize * MAX_ELEMENTS * MAX_SAMPLES
)  # a shot and an echo

LEASE_S = 0.7  # the bridge stops when its host has been silent for this long
TRIGGER_TIMEOUT_S = 0.25
TIME_TAG_S = 25e-6  # one tick
TIME_TAG_MODULUS = 2**32
DELAY_STEP_NS = 200


class RequestKind(IntEnum):
    """What the host can ask of the bridge."""

    HELLO = 1
    START = 2
    STOP = 3
    STATUS = 4
    KEEP_ALIVE = 5


class ReplyKind(IntEnum):
    """What the bridge can send."""

    DESCRIPTION = 129
    STATE = 130
    CAPTURE = 131
    FAULT = 132


_PAYLOAD_LENGTHS = {
    ReplyKind.DESCRIPTION: range(MAX_TEXT_BYTES + 1),
    ReplyKind.STATE: range(STATE.size, STATE.size + 1),
    ReplyKind.CAPTURE: range(CAPTURE_HEADER.size, MAX_CAPTURE_BYTES + 1),
    ReplyKind.FAULT: range(MAX_TEXT_BYTES + 1),
}


class WireDescription(msgspec.Struct, frozen=True):
    """The answer to HELLO, as JSON."""

    identity: str
    probe: Probe
    sampling: Sampling
    echo_sampling: Sampling
    apertures: Annotated[int, Meta(ge=1)]

    def __post_init__(self) -> None:
        probe = self.probe
        if probe.elements > MAX_ELEMENTS:
            raise ValueError(f"a probe has {MAX_ELEMENTS} elements at most")
        if probe.elements % self.apertures:
            raise ValueError("the elements must divide evenly among the apertures")
        if probe.band_mhz[0] >= probe.band_mhz[1]:
            raise ValueError("the band must run from low to high")
        if max(self.sampling.samples, self.echo_sampling.samples) > MAX_SAMPLES:
            raise ValueError(f"a record has {MAX_SAMPLES} samples at most")

    @property
    def shot_shape(self) -> tuple[int, int]:
        return self.probe.elements // self.apertures, self.sampling.samples

    @property
    def echo_shape(self) -> tuple[int, int]:
        return self.probe.elements, self.echo_sampling.samples


class BridgeReply(NamedTuple):
    """One whole message from the bridge."""

    kind: ReplyKind
    serial: int
    payload: memoryview


class WireCapture(NamedTuple):
    """A `Capture` as it travels, with a time tag that wraps in place of seconds."""

    number: int
    time_tag: int
    aperture: int
    samples: NDArray[np.int16]
    echo: NDArray[np.int16] | None


def encode_request(kind: RequestKind, serial: int, value: int = 0) -> bytes:
    return HEADER.pack(MAGIC, VERSION, kind, serial, value)


def encode_reply(kind: ReplyKind, serial: int, *payload: bytes | memoryview) -> bytes:
    header = HEADER.pack(MAGIC, VERSION, kind, serial, sum(map(len, payload)))
    return b"".join((header, *payload, TRAILER))


def encode_capture(serial: int, capture: WireCapture) -> bytes:
    has_echo = capture.echo is not None
    header = CAPTURE_HEADER.pack(capture.number, capture.time_tag, capture.aperture, has_echo)
    records = [record for record in (capture.samples, capture.echo) if record is not None]
    record_bytes = [np.ascontiguousarray(record, _SAMPLE).data.cast("B") for record in records]
    return encode_reply(ReplyKind.CAPTURE, serial, header, *record_bytes)


def decode_capture(payload: memoryview, description: WireDescription) -> WireCapture:
    """The capture's arrays are views of the payload."""
    number, time_tag, aperture, has_echo = CAPTURE_HEADER.unpack_from(payload)
    shot_size = math.prod(description.shot_shape)
    echo_size = math.prod(description.echo_shape) if has_echo else 0
    expected_bytes = CAPTURE_HEADER.size + _SAMPLE.itemsize * (shot_size + echo_size)
    if aperture >= description.apertures or has_echo > 1 or len(payload) != expected_bytes:
        raise InstrumentError("the scanner's bridge sent a capture that does not fit its own description")
    values = np.frombuffer(payload, _SAMPLE, offset=CAPTURE_HEADER.size)
    samples = values[:shot_size].reshape(description.shot_shape)
    echo = values[shot_size:].reshape(description.echo_shape) if has_echo else None
    return WireCapture(number, time_tag, aperture, samples, echo)


def decode_description(payload: memoryview) -> WireDescription:
    try:
        return msgspec.json.decode(payload, type=WireDescription)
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
        """Whether a reply has begun to arrive, and is not yet whole."""
        return self._body is not None or (self._filled > 0 and not self._skipping)

    def space(self) -> memoryview:
        """Where the next bytes belong: the rest of the header, or of the body."""
        part = self._header if self._body is None else self._body
        return memoryview(part)[self._filled :]

    def advance(self, received: int) -> BridgeReply | None:
        """Note that this many bytes were put into `space()`. Returns the reply that they complete, if any."""
        self._filled += received
        if len(self.space()):
            return None
        self._filled = 0
        if self._body is None:
            self._begin_body()
            return None
        return self._end_body(memoryview(self._body))

    def _begin_body(self) -> None:
        """Check the header, and make room for the payload and trailer."""
        magic, version, kind, _, length = HEADER.unpack(self._header)
        if magic != MAGIC:
            self._skip_garbage()
        elif version != VERSION:
            self._skipping = True
            raise InstrumentError(
                f"the scanner's bridge speaks protocol version {version} and this driver version {VERSION}: "
                "run the MATLAB files that came with this LesionScope"
            )
        elif length not in _PAYLOAD_LENGTHS.get(kind, ()):
            self._skipping = True
            raise InstrumentError(f"the scanner's bridge sent garbage: kind {kind}, {length} bytes long")
        else:
            self._body = bytearray(length + len(TRAILER))
            self._skipping = False

    def _end_body(self, body: memoryview) -> BridgeReply:
        self._body = None
        _, _, kind, serial, length = HEADER.unpack(self._header)
        if body[length:] != TRAILER:
            self._skipping = True
            raise InstrumentError("a message from the scanner's bridge was garbled on the way")
        return BridgeReply(ReplyKind(kind), serial, body[:length])

    def _skip_garbage(self) -> None:
        """Keep what could be a header's beginning. Only the first garbage of a run raises."""
        seen = bytes(self._header)
        start = seen.find(MAGIC[:1], 1)
        if start > 0:
            self._filled = len(seen) - start
            self._header[: self._filled] = seen[start:]
        if not self._skipping:
            self._skipping = True
            raise InstrumentError(f"expected the scanner's bridge, but received garbage: {seen!r}")
