"""The gateway's process: one encrypted port, bridged to the controller's loopback sockets.

The run's secret stays here. A key decides what its holder may send, and no key may send a command.
"""

import secrets
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import msgspec
import zmq

from ....models.catalogue import find_model
from ...control.messages import Alive, Event, Status
from ...imaging.records import LesionMap, Setup, Shot, Summary
from .. import wire
from ..child import announce, attach
from ..service import Connection, Service
from .messages import SILENCE_S, TOKEN_BYTES, GatewaySettings, Hello, Model, NextMap, Welcome, decode_from

MAX_VIEWERS = 8
MAX_MODEL_BYTES = wire.MAX_MESSAGE_BYTES - (1 << 20)
QUEUED_MESSAGES = 400  # for each peer: over 5 s of shots and statuses


@dataclass
class Peer:
    routing_id: bytes
    role: str
    heard_s: float = 0.0
    model: Model | None = None
    wants_map: bool = True


def _read_model(setup: Setup) -> Model:
    try:
        path = find_model(setup.model or "", setup.wavelengths_nm)
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise ValueError(f"{path} is over {MAX_MODEL_BYTES >> 20} MB, too large to send")
        return Model(setup, path.read_bytes())
    except (OSError, ValueError) as error:
        return Model(setup, problem=str(error))


class Gateway:
    def __init__(self, context: zmq.Context, connection: Connection, settings: GatewaySettings) -> None:
        self._remote, self._release = settings.remote_processor, version("lesionscope")
        self._run, keys = secrets.token_hex(8), settings.keys
        self._roles = {bytes.fromhex(keys.public[role]): role for role in ("processor", "viewer")}
        self._zap = wire.open_socket(context, zmq.REP)
        self._zap.bind("inproc://zeromq.zap.01")  # first: with no handler, ZMQ lets any key in
        self._outside = wire.open_socket(context, zmq.ROUTER, QUEUED_MESSAGES)
        self._outside.curve_server, self._outside.curve_secretkey = True, bytes.fromhex(keys.secret)
        self._outside.zap_domain, self._outside.tcp_keepalive = b"lesionscope", 1
        self._outside.bind(f"tcp://{socket.gethostbyname(settings.address[0])}:{settings.address[1]}")
        self._service = Service(context, connection, *[Shot] * self._remote, Event)
        self._made = wire.open_socket(context, zmq.PUB, wire.QUEUED_MAPS)  # the remote processor's maps
        self._made_address = wire.listen(self._made)
        self._maps = wire.open_socket(context, zmq.SUB, 2)
        self._maps_address: str | None = None
        self._watched = False
        self._poller = zmq.Poller()
        for each in (self._zap, self._outside, self._service.stream, self._maps):
            self._poller.register(each, zmq.POLLIN)
        self._peers: dict[tuple[str, bytes], Peer] = {}
        self._model: Model | None = None
        self._shot_s = self._status_s = float("-inf")

    def step(self) -> None:
        self._poller.poll(100)
        for request in wire.drain(self._zap, 1):  # each must be answered before the next is read
            self._authenticate([frame.bytes for frame in request])
        for sender, *_, body in wire.drain(self._outside, 50):
            role = str(body.get("User-Id"))  # pyright: ignore[reportArgumentType]
            with suppress(*wire.UNREADABLE):
                self._hear(role, sender.bytes, decode_from[role](body.buffer))
        now_s = time.perf_counter()
        self._peers = {key: peer for key, peer in self._peers.items() if now_s - peer.heard_s < SILENCE_S}
        for message in self._service.receive(0):
            self._pass_on(message)
        self._pass_on_map()

    def _authenticate(self, request: list[bytes]) -> None:
        """ZMQ's RFC 27. The role comes back as the User-Id of each message from that connection."""
        role = self._roles.get(request[-1], "") if request[5] == b"CURVE" else ""
        self._zap.send_multipart([*request[:2], b"200" if role else b"400", b"", role.encode(), b""])

    def _hear(self, role: str, routing_id: bytes, message: Any) -> None:
        peer = self._peers.get(key := (role, routing_id[:TOKEN_BYTES]))
        if isinstance(message, Hello):
            if not peer:
                refusal = self._refusal(role, message)
                self._send(routing_id, wire.encode(Welcome(self._run, refusal)))
                if refusal:
                    return
                peer = self._peers[key] = Peer(routing_id, role)
            peer.heard_s = time.perf_counter()
        elif peer:
            # A time that the controller has not reached would keep a map fresh after the link was cut.
            match message:
                case NextMap():
                    peer.wants_map = True
                case Summary() if message.time_s <= self._shot_s:
                    self._service.report(message)
                case LesionMap() if message.summary.time_s <= self._shot_s:
                    wire.publish(self._made, message)
                case Alive(name="processor") if message.seen_s <= self._status_s:
                    self._service.report(msgspec.structs.replace(message, maps_address=self._made_address))

    def _refusal(self, role: str, hello: Hello) -> str | None:
        if hello.release != self._release:
            return f"it runs LesionScope {self._release}, and both computers need the same release"
        if hello.run not in (None, self._run):
            return "that run has ended and another has begun"
        if role == "processor" and not self._remote:
            return "the run was not started with --remote-processor"
        if role == "processor" and self._with_role(role):
            return "the run already has a processor"
        return (
            f"the run already has {MAX_VIEWERS} viewers"
            if len(self._with_role(role)) >= MAX_VIEWERS
            else None
        )

    def _pass_on(self, message: Status | Event | Shot) -> None:
        if isinstance(message, Shot):
            self._shot_s = max(self._shot_s, message.time_s)
        elif isinstance(message, Status):
            self._status_s, setup = message.time_s, message.setup
            if message.maps_address and not self._maps_address:
                self._maps_address = message.maps_address
                self._maps.connect(message.maps_address)
            if self._remote and setup and setup != (self._model and self._model.setup):
                self._model = _read_model(setup)  # now, as the recorder does
        body = wire.encode(message)
        for peer in self._peers.values():
            if peer.role == "processor" and peer.model is not self._model:
                peer.model = self._model
                self._send(peer.routing_id, wire.encode(self._model))
            if not isinstance(message, Event if peer.role == "processor" else Shot):
                self._send(peer.routing_id, body)

    def _pass_on_map(self) -> None:
        viewers = self._with_role("viewer")
        if bool(viewers) != self._watched:
            self._watched = bool(viewers)
            (self._maps.subscribe if viewers else self._maps.unsubscribe)(LesionMap.__name__)
        waiting = wire.drain(self._maps)
        ready = [peer for peer in viewers if peer.wants_map]
        if waiting and ready:
            body = wire.encode(wire.unpack(waiting[-1]))
            for peer in ready:
                peer.wants_map = False
                self._send(peer.routing_id, body)

    def _with_role(self, role: str) -> list[Peer]:
        return [peer for peer in self._peers.values() if peer.role == role]

    def _send(self, routing_id: bytes, body: bytes) -> None:
        """It never waits: what a peer has no room for is dropped."""
        self._outside.send_multipart([routing_id, body], copy=False)


def main() -> None:
    (connection, settings), ending = attach(tuple[Connection, GatewaySettings])
    context = zmq.Context(io_threads=4)  # they encrypt, and a viewer's map should not hold up a shot
    try:
        gateway = Gateway(context, connection, settings)
    except (OSError, zmq.ZMQError) as error:
        announce("cannot listen at {}:{}: ".format(*settings.address) + str(error.strerror))
    else:
        announce(True)
        while not ending.is_set():
            gateway.step()
    finally:
        context.destroy(linger=100)


if __name__ == "__main__":
    main()
