"""The study window beside a console: it collects on the console's rig, and hands it what it trains."""

from collections.abc import Callable
from pathlib import Path

from ....models.catalogue import listed
from ..study import StudyWindow
from ..study.forms import Form
from ..theme import console_style
from ..widgets import button


class ConsoleStudyWindow(StudyWindow):
    """`use_model` is given a model's file and its wavelengths, as they were typed."""

    def __init__(self, use_model: Callable[[Path, str], None], collect: Callable[[Path], None]) -> None:
        super().__init__()
        self._trained: tuple[Path, str] | None = None
        self.use = button("", lambda: self._trained and use_model(*self._trained), "primary")
        self.use.setStyleSheet(console_style())
        self.use.hide()
        if layout := self.job.layout():
            layout.addWidget(self.use)
        # The console holds the instruments, so no other process could open them.
        self.buttons["Collect…"].clicked.disconnect()
        self.buttons["Collect…"].clicked.connect(lambda: collect(self._opened.path))

    def _ask(self, command: str, form: Form) -> bool:
        has_begun = super()._ask(command, form)
        if has_begun and command == "train":
            model = Path(form.value("--output")).absolute()
            wavelengths = form.value("--wavelengths")
            if wavelengths == "all":
                wavelengths = listed(self._opened.wavelengths_nm, ", ")
            self._then = lambda: self._offer(model, wavelengths)
        return has_begun

    def _offer(self, model: Path, wavelengths: str) -> None:
        self._trained = model, wavelengths
        self.use.setText(f"Use {model.name} in the console".replace("&", "&&"))
        self.use.show()
