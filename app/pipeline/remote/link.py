"""The far end of a connection to a gateway."""

import math
import secrets
import time
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import msgspec
import zmq
from zmq.utils import z85

from .. import wire
from .keys import Keys
from .messages import SILENCE_S, TOKEN_BYTES, Hello, Welcome, decode_from

HELLO_EVERY_S = 0.25
RELEASE = version("lesionscope")
NO_ANSWER = "no answer (is `lesionscope run --listen` running there, with keys from the same set?)"


class Link:
    """It never reconnects, so nothing that was queued outlives a break. Once `broken`, make another."""

    def __init__(self, address: tuple[str, int], keys: Keys, run: str | None = None) -> None:
        self._address, self._keys, self.run = address, keys, run
        self._context, self._token = zmq.Context(), secrets.token_hex(TOKEN_BYTES // 2).encode()
        self._stream = self.connect(b"stream", 400)
        self._heard_s, self._hello_due_s = time.perf_counter(), 0.0
        self.broken = self.admitted = False
        self.objection: str | None = None  # the gateway's

    def connect(self, name: bytes, queued: int) -> zmq.Socket:
        socket, secret = wire.open_socket(self._context, zmq.DEALER, queued), bytes.fromhex(self._keys.secret)
        socket.curve_serverkey = bytes.fromhex(self._keys.public["controller"])
        socket.curve_secretkey, socket.curve_publickey = secret, zmq.curve_public(z85.encode(secret))
        socket.routing_id, socket.reconnect_ivl = self._token + name, -1
        try:
            socket.connect("tcp://{}:{}".format(*self._address))
        except zmq.ZMQError as error:
            self.close()
            raise ValueError(f"{self._address[0]} is not a host's name or address") from error
        return socket

    def send(self, message: msgspec.Struct, socket: zmq.Socket | None = None) -> None:
        with suppress(zmq.Again):
            (socket or self._stream).send(wire.encode(message), zmq.NOBLOCK, copy=False)

    def receive(self, timeout_s: float) -> list[Any]:
        if time.perf_counter() >= self._hello_due_s:
            self._hello_due_s = time.perf_counter() + HELLO_EVERY_S
            self.send(Hello(RELEASE, self.run))
        self._stream.poll(math.ceil(1000 * timeout_s))
        messages = []
        for *_, body in wire.drain(self._stream):
            self._heard_s = time.perf_counter()
            if not isinstance(message := decode_from["gateway"](body.buffer), Welcome):
                messages.append(message)
                continue
            self.objection, self.admitted = message.refusal, not message.refusal
            self.run = message.run if self.admitted else self.run
        self.broken = time.perf_counter() - self._heard_s > SILENCE_S
        return messages

    def close(self) -> None:
        self._context.destroy()
