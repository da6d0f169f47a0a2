"""The OpenIGTLink server's process. To the run it is one more viewer, without the secret."""

import socket
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field

from .. import wire
from ..child import announce, attach
from ..client import Client

MAX_CLIENTS = 8
BUFFER_BYTES = 1 << 18  # about one scene: more would only hold old ones
FAREWELL_S = 0.5


@dataclass
class _Reader:
    scene: bytes = b""
    unsent: memoryview = field(default_factory=lambda: memoryview(b""))


class Server:
    """It never waits. A client that has taken one whole scene is given the newest, and misses the rest."""

    def __init__(self, address: tuple[str, int]) -> None:
        self._listener = socket.create_server(address)
        self._listener.setblocking(False)
        self._readers: dict[socket.socket, _Reader] = {}
        self.scene = b""

    def step(self) -> bool:
        """Returns whether a client has yet to be sent all of the newest scene."""
        with suppress(OSError):
            self._admit(self._listener.accept()[0])
        for connection, reader in list(self._readers.items()):
            try:
                with suppress(BlockingIOError):
                    if not connection.recv(1 << 16):  # whatever a client says is thrown away
                        raise ConnectionResetError
                with suppress(BlockingIOError):
                    while reader.unsent or reader.scene is not self.scene:
                        if not reader.unsent:
                            reader.scene, reader.unsent = self.scene, memoryview(self.scene)
                        reader.unsent = reader.unsent[connection.send(reader.unsent) :]
            except OSError:
                connection.close()
                del self._readers[connection]
        return any(reader.unsent for reader in self._readers.values())

    def close(self) -> None:
        give_up_s = time.perf_counter() + FAREWELL_S
        while self.step() and time.perf_counter() < give_up_s:
            time.sleep(0.005)
        for each in (*self._readers, self._listener):
            each.close()

    def _admit(self, connection: socket.socket) -> None:
        if len(self._readers) >= MAX_CLIENTS:
            connection.close()
            return
        self._readers[connection] = _Reader()
        connection.setblocking(False)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def main() -> None:
    (addresses, address), ending = attach(tuple[wire.Addresses, tuple[str, int]])
    try:
        server = Server(address)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        announce("cannot serve OpenIGTLink at {}:{}: ".format(*address) + cause)
        return
    announce(True)
    from .scene import Scene

    with closing(server), closing(Client(addresses)) as client:
        scene = Scene(client)
        while not ending.is_set():
            client.poll(0.005 if server.step() else 0.05)
            server.scene = scene.update() or server.scene
        server.scene = scene.update(ended=True) or server.scene


if __name__ == "__main__":
    main()
