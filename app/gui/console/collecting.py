"""Collect a study's acquisition on the console's own rig, between two sonications."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from PyQt6.QtCore import QTimer
from PyQt6.QtGui import QCloseEvent
from PyQt6.QtWidgets import QLineEdit, QMainWindow, QProgressBar

from ...common.plain import plainly
from ...control.messages import Stop
from ...control.rig import Rig
from ...pipeline.client import Client
from ...study.collect import Collector
from ...study.schedule import Step, current_block, lesion_state, next_steps, remaining, retake_step
from ...study.store import Study
from .. import theme
from ..study.job import in_words
from ..widgets import (
    Panel,
    allow,
    ask_folder,
    button,
    explain,
    fields,
    label,
    parse_wavelengths,
    row,
    sentence,
    tint,
)
from .commands import Commands
from .relay import SERVE_MS, Relay, RelayedClient

COLLECTING = "a study's acquisition is being collected: Stop ends that"
INTRODUCTION = (
    "Image the block at all of a study's wavelengths: once before ablation, and again after each lesion. "
    "Make the study first, in Tools > Study. The stage returns to where the block was first imaged. "
    "The live maps keep their reference and their lesions."
)


class TissueState(NamedTuple):
    """What the console knows of the tissue in the bath."""

    block: int  # the console's number for it
    sonications: int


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


def step_again(study: Study, block: str, wavelengths_nm: tuple[float, ...], *, is_burnt: bool) -> Step:
    """A new take of the block's latest acquisition, unless that is of unablated tissue and this is not."""
    step = retake_step(study, block, wavelengths_nm)
    if step.acquisition.name == "0" and is_burnt:
        raise ValueError(f"{block} was last imaged before ablation, and this block has been sonicated")
    return step


class CollectWindow(QMainWindow):
    def __init__(self, commands: Commands, rig: Rig) -> None:
        super().__init__()
        self._commands = commands
        self._rig = rig
        self._thread = ThreadPoolExecutor(1, "collector")
        self._stopped = threading.Event()
        self._relay: Relay | None = None
        self._collecting: Future[None] | None = None
        self._collected_state: TissueState | None = None
        self._imaged_in: dict[Path, TissueState] = {}  # by the folder of each acquisition that was begun here
        self._last_block = ""
        self._shots = 0  # kept so far, counted by the collector's thread
        self._doing = ""  # likewise its newest words
        self.setWindowTitle("Collect for a study · LesionScope")
        self.setStyleSheet(theme.console_style())
        self.folder = QLineEdit()
        self.block = QLineEdit()
        self.block.setPlaceholderText("the unfinished one, or a new one")
        self.wavelengths = QLineEdit()
        self.wavelengths.setPlaceholderText("such as 780, 775")
        self.wavelengths.setAccessibleName("Wavelengths to retake")
        self.outlook = label("", "title", wrap=True)
        self.message = label(wrap=True)
        self.bar = QProgressBar()
        self.collect = button("Collect", lambda: self._begin(self._plan), "primary")
        self.retake = button("Retake", lambda: self._begin(self._plan_retake))
        choose = button("Choose…", lambda: ask_folder(self, "Open a study's folder", self.open))
        for each in (self.folder, self.block):
            each.editingFinished.connect(self.refresh)
        page = Panel()
        page.fill(
            label(INTRODUCTION, "muted", wrap=True),
            label("Study's folder", "muted"),
            row(self.folder, choose, grow=self.folder),
            fields({"Block": self.block}, 1),
            row(self.outlook, self.collect, grow=self.outlook),
            label(
                "Or take these wavelengths (nm) of its latest acquisition again. Old takes are kept.", "muted"
            ),
            row(self.wavelengths, self.retake, grow=self.wavelengths),
            self.bar,
            self.message,
            None,
        )
        self.setCentralWidget(page)
        self.resize(36 * self.fontMetrics().height(), 26 * self.fontMetrics().height())
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._follow)

    def open(self, path: Path | None, block: str = "") -> None:
        if path and not self._collecting:
            self.folder.setText(str(path))
            self.block.setText(block)
        self.refresh()

    def refresh(self) -> None:
        """Say what Collect would do, or why it cannot."""
        allow(self.retake, COLLECTING if self._collecting else None)
        try:
            _, step = self._plan()
        except (ValueError, OSError) as error:
            self.outlook.setText(sentence(_in_words(error)))
            allow(self.collect, _in_words(error))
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

    def _study(self) -> Study:
        if not self.folder.text().strip():
            raise ValueError("choose a study")
        return Study(Path(self.folder.text().strip()))

    def _plan(self) -> tuple[Study, Step]:
        study = self._study()
        block = self.block.text().strip() or current_block(study)
        status = self._commands.client.status
        # Before the first New block, the tissue may have lesions from an earlier run.
        is_fresh = status.block.number > 0 and not status.burnt
        may_have_new_lesion = not is_fresh and self._tissue_state() != self._collected_state
        step = next_step(study, block, is_burnt=status.burnt, may_have_new_lesion=may_have_new_lesion)
        if step.acquisition.wavelengths_nm and self._has_been_sonicated_since(step):
            step = next_steps(study, block, skip=True)[0]  # the unfinished one showed tissue that is gone
        return study, step

    def _plan_retake(self) -> tuple[Study, Step]:
        study = self._study()
        block = self.block.text().strip() or self._last_block or current_block(study)
        wavelengths_nm = parse_wavelengths(self.wavelengths.text())
        step = step_again(study, block, wavelengths_nm, is_burnt=self._commands.client.status.burnt)
        if self._imaged_in.get(step.acquisition.folder) not in (None, self._tissue_state()):
            raise ValueError(
                f"{step.acquisition} cannot be taken again: there is a new lesion or block since"
            )
        return study, step

    def _has_been_sonicated_since(self, step: Step) -> bool:
        now = self._tissue_state()
        then = self._imaged_in.get(step.acquisition.folder, now)
        return then.block == now.block and then.sonications < now.sonications

    def _tissue_state(self) -> TissueState:
        block = self._commands.client.status.block
        return TissueState(block.number, block.sonications)

    def _begin(self, plan: Callable[[], tuple[Study, Step]]) -> None:
        try:
            if why := self._commands.refusal("Image"):
                raise ValueError(why)
            study, step = plan()
        except (ValueError, OSError) as error:
            self._say(_in_words(error), theme.ORANGE)
            return
        self._imaged_in[step.acquisition.folder] = self._tissue_state()
        self._last_block = step.acquisition.block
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
            self._say(_in_words(error), theme.ORANGE)
        else:
            self._collected_state = self._tissue_state()
            self._say("Saved. Press Image in the console to go on.", theme.GREEN)
        self.refresh()

    def _say(self, words: str, colour: str) -> None:
        self.message.setText(sentence(words))
        tint(self.message, colour)


def _in_words(error: Exception) -> str:
    return in_words(plainly(explain(error)), {"--block": "Block"})
