"""Let another thread drive the console's rig, through the window, which alone holds the lease. No Qt here."""

import queue
import threading
from concurrent.futures import Future

from ...control.messages import Command, Status, Stop
from ...pipeline.client import REPLY_TIMEOUT_S, Client, RefusedError, RigFaultError

SERVE_MS = 20
STOPPED = "it was stopped. The finished wavelengths are saved: press the button again to go on"


class Relay:
    """Passes the collector's commands from its thread to the window's."""

    def __init__(self, operator: Client, stopped: threading.Event) -> None:
        self.operator = operator
        self.addresses = operator.addresses
        self.stopped = stopped
        self._waiting: queue.SimpleQueue[tuple[Command, Future[Status]]] = queue.SimpleQueue()

    def ask(self, command: Command) -> Status | None:
        """On the collector's thread. Returns the status after the command, or None after a Stop."""
        answer: Future[Status] = Future()
        self._waiting.put((command, answer))
        while not (answer.done() or self.stopped.wait(SERVE_MS / 1000)):
            pass
        return answer.result() if answer.done() else None

    def serve(self) -> None:
        """On the window's thread. After a Stop, nothing more is passed on."""
        while not (self.stopped.is_set() or self._waiting.empty()):
            command, answer = self._waiting.get()
            try:
                self.operator.send(command)
            except (RefusedError, RigFaultError) as error:
                answer.set_exception(error)
            else:
                answer.set_result(self.operator.status)


class RelayedClient(Client):
    """Hears the run's shots for itself, and gives its commands through the window."""

    def __init__(self, relay: Relay) -> None:
        super().__init__(relay.addresses, shots=True)
        self._relay = relay

    def send(self, command: Command, timeout_s: float = REPLY_TIMEOUT_S) -> None:
        if status := self._relay.ask(command):
            self._take(status)
        elif not isinstance(command, Stop):
            raise RefusedError(STOPPED)

    def check(self) -> None:
        if self._relay.stopped.is_set():
            raise RefusedError(STOPPED)
        super().check()
