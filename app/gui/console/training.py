"""The study window beside a console: it collects on the console's rig, and hands it what it trains."""

from collections.abc import Callable
from pathlib import Path

from ...study.schedule import unfinished_blocks
from ...study.store import Study
from ..study import StudyWindow
from ..theme import console_style
from ..widgets import button


class ConsoleStudyWindow(StudyWindow):
    """The console holds the instruments, so no other process could open them.

    `use_model` is given a model's file and its wavelengths; `open_collector` a study's folder and a block.
    """

    def __init__(
        self, use_model: Callable[[Path, str], None], open_collector: Callable[[Path, str], None]
    ) -> None:
        super().__init__()
        self._open_collector = open_collector
        self._model: tuple[Path, str] | None = None
        self.use = button("", lambda: self._model and use_model(*self._model), "primary")
        self.use.setStyleSheet(console_style())
        self.use.hide()
        if layout := self.job.layout():
            layout.addWidget(self.use)
        self.trained.connect(self._offer)

    def collect(self, study: Study, block: str) -> None:
        self._open_collector(study.path, block if block in unfinished_blocks(study) else "")

    def retake(self, study: Study, block: str) -> None:
        self._open_collector(study.path, block)

    def _offer(self, model: Path, wavelengths: str) -> None:
        self._model = model, wavelengths
        self.use.setText(f"Use {model.name} in the console".replace("&", "&&"))
        self.use.show()
