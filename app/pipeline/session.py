"""Start the processes of a run, and stop them in order."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import platformdirs

from ..control.rig import Rig
from ..storage.writer import check_destination, create_recording
from . import recorder, wire
from .child import Child
from .client import Client
from .controller import Settings
from .service import Connection


def _run_name() -> str:
    return f"lesionscope-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"


def default_log() -> Path:
    return (
        platformdirs.user_log_path("lesionscope", appauthor=False, ensure_exists=True)
        / f"{_run_name()}.jsonl"
    )


class Launch:
    """The processes begin loading at once, which overlaps with whatever the caller does before `connect`."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        # They close in reverse, so the controller goes first.
        self.children = {name: self.child(f"{__package__}.{name}") for name in ("processor", "controller")}

    def child(self, module: str) -> Child:
        return self._stack.enter_context(closing(Child(module)))

    def connect(
        self,
        rig: Rig,
        *,
        log: Path | None = None,
        shots: bool = False,
        record: Path | None = None,
        only_when_armed: bool = False,
    ) -> Client:
        """The operator's client. The instruments are still connecting when this returns.

        The recording in `record` is created here or, with `only_when_armed`, once a plan is armed.
        On real hardware there is always a log, and a recording in the working folder from the first arming.
        """
        if not rig.simulated:
            log = log or default_log()
            if rig.hifu and not record:
                record, only_when_armed = Path(_run_name()).resolve(), True
        self.log, self.record = log, record
        if record:
            check_destination(record)
            self.children["recorder"] = self.child(f"{__package__}.recorder")
        secret, controller = secrets.token_hex(16), self.children["controller"]
        services = [name for name in self.children if name != "controller"]
        controller.tell(Settings(rig, secret, services, log and str(log)))
        self.addresses = controller.answer(wire.Addresses)
        self._stack.callback(controller.close)  # before the recorder, which stores its last events
        connection = Connection(self.addresses, secret)
        self.children["processor"].tell(connection)
        if record:
            if not only_when_armed:
                create_recording(record, rig)
            self.children["recorder"].tell(recorder.Settings(connection, str(record), rig, only_when_armed))
        return self._stack.enter_context(
            closing(Client(self.addresses, secret, shots=shots, children=self.children))
        )


@contextmanager
def launch() -> Iterator[Launch]:
    with ExitStack() as stack:
        yield Launch(stack)
