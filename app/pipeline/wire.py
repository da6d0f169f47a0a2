"""Messages between the processes of a run.

A published message is a frame with its topic, a frame for each large array, and a body of typed MessagePack.
So samples and pixels are never encoded or copied, other than by the socket itself.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import numpy as np
import zmq

from ..control.health_monitor import MAX_BACKLOG_S
from ..control.messages import Alive, Command, Event, Message, Status
from ..imaging.records import LesionMap, Shot, Summary

MAX_MESSAGE_BYTES = 128 << 20
ATTACHED_BYTES = 1 << 14  # ZeroMQ aligns only the frames that are over 8 kB
DTYPES = ("<i2", "<f4", "|b1", "|u1")
UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
QUEUED_MAPS = 4  # for each viewer; a slower one misses maps
STATUS_EVERY_S = 0.04
STORED_MAP = "StoredMap"  # a map without its images, which the recorder's shots can make again


class Addresses(msgspec.Struct, frozen=True):
    """Where the controller listens."""

    requests: str
    stream: str


class Request(Message, frozen=True, kw_only=True):
    """Anything sent to the controller. With no content, it is the operator's heartbeat."""

    secret: str
    serial: int = 0
    seen_s: float = 0.0  # the time of the newest status that the sender has
    content: Command | Summary | Alive | None = None


class Reply(Message, frozen=True):
    """The controller's answer to the command with this serial number."""

    serial: int
    refusal: str | None
    status: Status


def _encode_array(attached: list[memoryview] | None, array: Any) -> Any:
    """Its type, its shape, and its bytes or else their place in `attached`, to which they are added."""
    if not isinstance(array, np.ndarray):
        raise NotImplementedError(f"cannot send a {type(array)}")
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    if attached is None or array.nbytes < ATTACHED_BYTES:
        return array.dtype.str, array.shape, content
    attached.append(content)
    return array.dtype.str, array.shape, len(attached) - 1


def _decode_array(attached: Sequence[zmq.Frame], _: type, value: Any) -> np.ndarray:
    dtype, shape, content = msgspec.convert(value, tuple[str, tuple[int, ...], bytes | int])
    if isinstance(content, int):
        if content not in range(len(attached)):
            raise ValueError("an array is missing from its message")
        content = attached[content].buffer.toreadonly()
    if (
        dtype not in DTYPES
        or min(shape, default=0) < 0
        or math.prod(shape) * np.dtype(dtype).itemsize != len(content)
    ):
        raise ValueError("an array's type, shape and length disagree")
    return np.frombuffer(content, dtype).reshape(shape)


def decoder(kinds: Any, attached: Sequence[zmq.Frame] = ()) -> Callable[[Any], Any]:
    """It raises one of UNREADABLE for anything but a message of these kinds."""
    return msgspec.msgpack.Decoder(kinds, dec_hook=partial(_decode_array, attached)).decode


_KINDS = Shot | LesionMap | Status | Event | Request | Reply
encode = msgspec.msgpack.Encoder(enc_hook=partial(_encode_array, None)).encode  # into a single frame
decode = decoder(_KINDS)


def stream_backlog(rate_hz: float, bursts_per_gap: int = 1) -> int:
    """Statuses, shots and each burst's two events, for twice as long as the backlog that is a fault."""
    return round(2 * MAX_BACKLOG_S * ((1 + 2 * bursts_per_gap) * rate_hz + 1 / STATUS_EVERY_S))


def open_socket(context: zmq.Context, kind: int, queued: int = 1000) -> zmq.Socket:
    """A ZeroMQ socket that holds `queued` messages each way, and never delays the end of its process."""
    socket = context.socket(kind)
    socket.linger = 0
    socket.maxmsgsize = MAX_MESSAGE_BYTES
    socket.sndhwm = socket.rcvhwm = queued
    return socket


def listen(socket: zmq.Socket, address: str | None = None) -> str:
    """Bind, by default to a free port on loopback, and return the address."""
    socket.bind(address or "tcp://127.0.0.1:*")
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)


def subscribe(context: zmq.Context, address: str, *kinds: type, queued: int = 1000) -> zmq.Socket:
    """A first message of the last kind proves that all the subscriptions have arrived."""
    socket = open_socket(context, zmq.SUB, queued)
    socket.connect(address)
    for kind in kinds:
        socket.subscribe(kind.__name__)
    return socket


def publish(socket: zmq.Socket, message: msgspec.Struct) -> None:
    """Under the name of its class. A map also goes out as STORED_MAP, without its images.

    Large arrays are sent from where they lie, after this returns, so they must never be changed.
    """
    _send(socket, type(message).__name__, message)
    if isinstance(message, LesionMap):
        _send(socket, STORED_MAP, msgspec.structs.replace(message, images=None))


def _send(socket: zmq.Socket, topic: str, message: msgspec.Struct) -> None:
    attached: list[memoryview] = []
    body = msgspec.msgpack.encode(message, enc_hook=partial(_encode_array, attached))
    for frame in (topic.encode(), *attached):
        socket.send(frame, zmq.SNDMORE, copy=False)
    socket.send(body, copy=False)


def drain(socket: zmq.Socket, most: int = 1000) -> list[list[zmq.Frame]]:
    """The messages that are waiting, oldest first. The last frame of each is its body."""
    messages = []
    with suppress(zmq.Again):
        while len(messages) < most:
            messages.append(socket.recv_multipart(zmq.NOBLOCK, copy=False))
    return messages


def unpack(frames: Sequence[zmq.Frame]) -> Any:
    """One of the messages from `drain`, decoded. Its arrays are read-only."""
    _, *attached, body = frames
    return (decoder(_KINDS, attached) if attached else decode)(body.buffer)


def receive(socket: zmq.Socket, most: int = 1000) -> list[Any]:
    """The messages that are waiting, decoded."""
    return [unpack(frames) for frames in drain(socket, most)]
