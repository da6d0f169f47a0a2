"""What the processor's and recorder's processes share: a feed from the controller and a way back."""

from contextlib import suppress
from typing import Any

import msgspec
import zmq

from ..control.messages import Alive, Status
from ..imaging.records import Summary
from . import wire


class Connection(msgspec.Struct, frozen=True):
    addresses: wire.Addresses
    secret: str


class ProcessorSettings(msgspec.Struct, frozen=True):
    connection: Connection
    provider: str | None
    rate_hz: float


class Service:
    """The controller starts no shots until it has had `Alive` in answer to a status."""

    def __init__(
        self, context: zmq.Context, connection: Connection, *kinds: type, queued: int = 1000
    ) -> None:
        self._secret = connection.secret
        self.stream = wire.subscribe(context, connection.addresses.stream, *kinds, Status, queued=queued)
        self._requests = wire.open_socket(context, zmq.DEALER)
        self._requests.connect(connection.addresses.requests)

    def receive(self, timeout_s: float) -> list[Any]:
        return wire.receive(self.stream) if self.stream.poll(round(1000 * timeout_s)) else []

    def report(self, content: Summary | Alive) -> None:
        with suppress(zmq.Again):
            self._requests.send(wire.encode(wire.Request(secret=self._secret, content=content)), zmq.NOBLOCK)
