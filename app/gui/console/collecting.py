"""Collect a study's acquisition on the console's own rig, between two sonications."""

import queue
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import zmq
from PyQt6.QtCore import QTimer
from PyQt6.QtGui import QCloseEvent
from PyQt6.QtWidgets import QLineEdit, QMainWindow, QProgressBar

from ...control.messages import Command, Status, Stop
from ...control.rig import Rig
from ...pipeline.client import REPLY_TIMEOUT_S, Client, RefusedError, RigFaultError
from ...pipeline.wire import Addresses
from ...study.collect import Collector
from ...study.schedule import Step, current_block, lesion_state, next_steps, remaining
from ...study.store import Study
from .. import theme
from ..widgets import Card, allow, ask_folder, button, explain, fields, label, row, sentence, tint
from .commands import Commands

SERVE_MS = 20
COLLECTING = "a study's acquisition is being collected: Stop ends that"
STOPPED = "it was stopped. The finished wavelengths are saved: press Collect to go on"
INTRODUCTION = (
    "Image the block at all of a study's wavelengths: once before ablation, and again after each lesion. "
    "Make the study first, in Tools > Study. The stage returns to where the block was first imaged. "
    "Changing wavelengths discards the live maps' reference."
)


class Relay:
    """Passes the collector's commands from its thread to the window's, which alone holds the lease."""

    def __init__(self, operator: Client, stopped: threading.Event) -> None:
        self.operator = operator
        self.addresses = RelayedClient.addresses_of(operator)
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

    @staticmethod
    def addresses_of(other: Client) -> Addresses:
        """Where another client is connected. Call it on that client's thread."""
        return Addresses(
            stream=other._stream.getsockopt_string(zmq.LAST_ENDPOINT),
            requests=other._requests.getsockopt_string(zmq.LAST_ENDPOINT),
        )

    def send(self, command: Command, timeout_s: float = REPLY_TIMEOUT_S) -> None:
        if status := self._relay.ask(command):
            self._take(status)
        elif not isinstance(command, Stop):
            raise RefusedError(STOPPED)

    def check(self) -> None:
        if self._relay.stopped.is_set():
            raise RefusedError(STOPPED)
        super().check()


def next_step(study: Study, block: str, *, is_burnt: bool, may_have_new_lesion: bool = True) -> Step:
    """The block's next acquisition, unless the console knows that the tissue is not in that state."""
    left = remaining(study, block)
    if left and left[0].name == "0" and is_burnt:
        raise ValueError(f"{block} must be imaged before ablation, and this block has been sonicated")
    awaits_lesion = bool(left) and lesion_state(left[0]) != "made"
    if awaits_lesion and not may_have_new_lesion:
        raise ValueError(
            f"next is {block} after lesion {left[0].name}: make that lesion, or name another block"
        )
    return next_steps(study, block, lesion_made=awaits_lesion)[0]


class CollectWindow(QMainWindow):
    def __init__(self, commands: Commands, rig: Rig) -> None:
        super().__init__()
        self._commands = commands
        self._rig = rig
        self._thread = ThreadPoolExecutor(1, "collector")
        self._stopped = threading.Event()
        self._relay: Relay | None = None
        self._collecting: Future[None] | None = None
        self._collected_state: tuple[int, int] | None = None
        self._shots = 0  # kept so far, counted by the collector's thread
        self._doing = ""  # likewise its newest words
        self.setWindowTitle("Collect for a study · LesionScope")
        self.setStyleSheet(theme.console_style())
        self.folder = QLineEdit()
        self.block = QLineEdit()
        self.block.setPlaceholderText("the unfinished one, or a new one")
        self.outlook = label("", "title", wrap=True)
        self.message = label(wrap=True)
        self.bar = QProgressBar()
        self.collect = button("Collect", self._begin, "primary")
        choose = button("Choose…", lambda: ask_folder(self, "Open a study's folder", self.open))
        for each in (self.folder, self.block):
            each.editingFinished.connect(self.refresh)
        page = Card()
        page.fill(
            label(INTRODUCTION, "muted", wrap=True),
            label("Study's folder", "muted"),
            row(self.folder, choose, grow=self.folder),
            fields({"Block": self.block}, 1),
            self.outlook,
            row(self.bar, self.collect, grow=self.bar),
            self.message,
            None,
        )
        self.setCentralWidget(page)
        self.resize(36 * self.fontMetrics().height(), 23 * self.fontMetrics().height())
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._follow)

    def open(self, path: Path | None) -> None:
        if path and not self._collecting:
            self.folder.setText(str(path))
        self.refresh()

    def refresh(self) -> None:
        """Say what Collect would do, or why it cannot."""
        try:
            _, step = self._plan()
        except (ValueError, OSError) as error:
            self.outlook.setText(sentence(explain(error)))
            allow(self.collect, explain(error))
            return
        name = step.acquisition.name
        when = "before ablation" if name == "0" else f"after lesion {name}, which must have been made"
        self.outlook.setText(
            f"Next: {step.acquisition.block} {when}; {len(step.wavelengths_nm)} wavelengths."
        )
        allow(self.collect, COLLECTING if self._collecting else None)

    def stop(self) -> None:
        """The console has stopped the rig."""
        self._stopped.set()

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        """Collecting goes on without this window. If it has been stopped, wait while it saves."""
        if self._collecting and self._stopped.is_set():
            self._collecting.exception()

    def _plan(self) -> tuple[Study, Step]:
        if not self.folder.text().strip():
            raise ValueError("choose a study")
        study = Study(Path(self.folder.text().strip()))
        block = self.block.text().strip() or current_block(study)
        status = self._commands.client.status
        # Before the first New block, the tissue may have lesions from an earlier run.
        is_fresh = status.block.number > 0 and not status.burnt
        may_have_new_lesion = not is_fresh and self._tissue_state() != self._collected_state
        return study, next_step(study, block, is_burnt=status.burnt, may_have_new_lesion=may_have_new_lesion)

    def _tissue_state(self) -> tuple[int, int]:
        """The console's number for the block, and its sonications so far."""
        block = self._commands.client.status.block
        return block.number, block.sonications

    def _begin(self) -> None:
        try:
            if why := self._commands.refusal("Image"):
                raise ValueError(why)
            study, step = self._plan()
        except (ValueError, OSError) as error:
            self._say(explain(error), theme.ORANGE)
            return
        self._commands.send(Stop("a study's acquisition is to be collected"))
        self._commands.occupied = COLLECTING
        self._stopped.clear()
        self._relay = Relay(self._commands.client, self._stopped)
        self._shots = 0
        self._doing = "Beginning…"
        setup = self._commands.client.status.setup
        apertures = setup.apertures if setup else 1
        self.bar.setRange(0, apertures * study.design.averages * len(step.wavelengths_nm))
        self._collecting = self._thread.submit(self._collect, study, step, self._relay)
        self._timer.start(SERVE_MS)
        self.refresh()

    def _collect(self, study: Study, step: Step, relay: Relay) -> None:
        @contextmanager
        def connect(*_: object) -> Iterator[Client]:
            with closing(RelayedClient(relay)) as client:
                yield client

        def count_shot() -> None:
            self._shots += 1

        collector = Collector(
            study, self._rig, lambda words: setattr(self, "_doing", words), count_shot, connect
        )
        collector.carry_out([step])

    def _follow(self) -> None:
        if self._relay:
            self._relay.serve()
        self.bar.setValue(min(self._shots, self.bar.maximum()))
        if not (self._collecting and self._collecting.done()):
            self._say(self._doing, theme.TEXT)
            return
        finished = self._collecting
        self._collecting = None
        self._commands.occupied = None
        self._timer.stop()
        try:
            finished.result()
        except (ValueError, OSError) as error:
            self._say(explain(error), theme.ORANGE)
        else:
            self._collected_state = self._tissue_state()
            self._say("Saved. Press Image in the console to go on.", theme.GREEN)
        self.refresh()

    def _say(self, words: str, colour: str) -> None:
        self.message.setText(sentence(words))
        tint(self.message, colour)
