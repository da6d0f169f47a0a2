"""A stand-in for the controller's two sockets, and free ports."""

import socket
import time

import zmq

from lesionscope.app.pipeline import wire
from lesionscope.app.pipeline.service import Connection

from .recordings import TINY, status_at


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class FakeController:
    """It has a processor's socket for maps too."""

    def __init__(self, setup=TINY):
        self.setup, self.context, self.requests = setup, zmq.Context(), []
        self.stream, self.maps, self._requests = (
            wire.open_socket(self.context, kind) for kind in (zmq.PUB, zmq.PUB, zmq.ROUTER)
        )
        self.addresses = wire.Addresses(wire.listen(self._requests), wire.listen(self.stream))
        self.connection, self.maps_address = Connection(self.addresses, "the secret"), wire.listen(self.maps)

    def step(self, **fields):
        time.sleep(0.02)
        self.now_s = time.perf_counter() + 1e6  # no other process shares this clock
        wire.publish(self.stream, status_at(self.now_s, self.setup, maps_address=self.maps_address, **fields))
        self.requests += wire.receive(self._requests)

    def close(self):
        self.context.destroy()
