"""Start the processes of a run, and stop them in order."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ..control.recording_state import FirstRecording
from ..control.rig import Rig
from ..recording.writer import check_destination, create_recording
from . import recorder, wire
from .child import GRACE_S, Child
from .client import Client
from .controller import Settings
from .remote.messages import GatewaySettings
from .service import Connection, ProcessorSettings


@dataclass(frozen=True, kw_only=True)
class Extras:
    """Where and how maps are made, and who else may see them. An address is a host and a port."""

    provider: str | None = None  # of ONNX Runtime
    igtl: tuple[str, int] | None = None
    gateway: GatewaySettings | None = None


def checked_provider(name: str | None) -> str | None:
    if name is None:
        return None
    from ...models.runtime import find_provider  # otherwise only the processor loads the runtime

    return find_provider(name)


def _run_name() -> str:
    return f"lesionscope-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"


def default_log() -> Path:
    return (
        platformdirs.user_log_path("lesionscope", appauthor=False, ensure_exists=True)
        / f"{_run_name()}.jsonl"
    )


class Launch:
    """The processes begin loading at once, which overlaps with whatever the caller does before `connect`."""

    def __init__(self, stack: ExitStack, extras: Extras) -> None:
        self._stack = stack
        self._extras = extras
        # They close in reverse, so the controller goes first. Only the death of one of `children` is a fault.
        self.igtl = self.child(f"{__package__}.slicer.server") if extras.igtl else None
        self.gateway = self.child(f"{__package__}.remote.gateway") if extras.gateway else None
        stand_in = self.gateway if extras.gateway and extras.gateway.remote_processor else None
        self.children = {
            "processor": stand_in or self.child(f"{__package__}.processor"),
            # It runs even with nothing to record, so that a recording can begin at any shot.
            "recorder": self.child(recorder.__name__, recorder.GRACE_S),
            "controller": self.child(f"{__package__}.controller"),
        }

    def whereabouts(self) -> str:
        """Where the log and the recording are, for the operator. Call it once connected."""
        lines = []
        if self.log:
            lines.append(f"The log is {self.log}")
        if self.record:
            lines.append(
                f"The recording {'is' if self.record.exists() else 'will be, once armed,'} {self.record}"
            )
        return "\n".join(lines)

    def child(self, module: str, grace_s: float = GRACE_S) -> Child:
        """Start a process that ends with this launch."""
        return self._stack.enter_context(closing(Child(module, grace_s)))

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
                record = Path(_run_name()).resolve()
                only_when_armed = True
        self.log = log
        self.record = record
        if record:
            check_destination(record)
        secret = secrets.token_hex(16)
        controller = self.children["controller"]
        services = [name for name in self.children if name != "controller"]
        first = FirstRecording(str(record), only_when_armed) if record else None
        controller.tell(Settings(rig, secret, services, log and str(log), first))
        self.addresses = controller.answer(wire.Addresses)
        self._stack.callback(controller.close)  # before the recorder, which stores its last events
        connection = Connection(self.addresses, secret)
        if self.children["processor"] is not self.gateway:
            self.children["processor"].tell(
                ProcessorSettings(connection, self._extras.provider, rig.timing.rate_hz)
            )
        for server, settings in (
            (self.gateway, (connection, self._extras.gateway)),
            (self.igtl, (self.addresses, self._extras.igtl)),
        ):
            if server:
                server.tell(settings)
                server.answer(bool)  # it has its port
        if record and not only_when_armed:
            create_recording(record, rig)
        folder = first.folder if first else None
        self.children["recorder"].tell(recorder.Settings(connection, folder, rig, only_when_armed))
        return self._stack.enter_context(
            closing(Client(self.addresses, secret, shots=shots, children=self.children))
        )


@contextmanager
def launch(extras: Extras | None = None) -> Iterator[Launch]:
    """Start a run's processes. Leaving the block ends them, the controller first."""
    with ExitStack() as stack:
        yield Launch(stack, extras or Extras())
