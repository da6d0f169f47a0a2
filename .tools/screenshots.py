"""Remake the manual's pictures by following its pages: python .tools/screenshots.py [SCENE ...]

Each scene runs the real commands in an empty folder, works their windows, and saves pictures in docs/images.
All but start and breast run in real time, so they need two idle cores for up to two minutes each.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path

from PIL import Image
from PyQt6.QtCore import QSettings, QTimer
from PyQt6.QtGui import QImage
from PyQt6.QtWidgets import QApplication, QWidget

from lesionscope.app.cli.main import main as lesionscope
from lesionscope.app.control.messages import State
from lesionscope.app.gui.application import create_application
from lesionscope.app.gui.breast.window import BreastWindow
from lesionscope.app.gui.console.block_bar import BlockForm
from lesionscope.app.gui.console.live import Console
from lesionscope.app.gui.start.window import StartWindow

DOCS = Path(__file__).resolve().parents[1] / "docs"
CONSOLE_SIZE = 1366, 768
SEED = "5"
PATIENCE_S = 240.0  # for any one step
SETTLING_S = 7.0

Wait = float | Callable[[], object]  # seconds to let pass, or what must become true
Steps = Iterator[Wait]

pictures = {}  # saved at the end, since a window that is busy saving holds the HIFU back


def shoot(window: QWidget, name: str) -> None:
    pictures[name] = window.grab().toImage()


def save_pictures() -> None:
    for name, picture in pictures.items():
        path = DOCS / "images" / f"{name}.png"
        picture.save(str(path))
        Image.open(path).convert("RGB").quantize(256, kmeans=2, dither=Image.Dither.NONE).save(path)
        print("Wrote", path)
    pictures.clear()


def visible(kind: type) -> QWidget | None:
    windows = QApplication.topLevelWidgets()
    return next((each for each in windows if isinstance(each, kind) and each.isVisible()), None)


def follow(steps: Steps, command: Callable[[], object]) -> None:
    """Take the steps, one at each tick of a timer, while the command shows its window."""
    wait: Wait = 0.0
    began_s = time.monotonic()
    failures = []

    def tick() -> None:
        nonlocal wait, began_s
        waited_s = time.monotonic() - began_s
        try:
            if waited_s > PATIENCE_S:
                raise TimeoutError(f"line {steps.gi_frame.f_lineno} waited in vain: is the computer busy?")
            if wait() if callable(wait) else waited_s >= wait:
                wait = next(steps)
                began_s = time.monotonic()
        except Exception as error:
            timer.stop()
            QApplication.closeAllWindows()
            if not isinstance(error, StopIteration):
                failures.append(error)

    timer = QTimer(timeout=tick)
    timer.start(50)
    status = command()
    timer.stop()
    if failures:
        raise failures[0]
    if status:
        sys.exit("the command failed")


def follow_command(steps: Steps, *arguments: str) -> None:
    follow(steps, partial(lesionscope, arguments))


class Operator:
    """Works the console. Each method that waits is a generator of steps."""

    def open(self) -> Steps:
        yield lambda: visible(Console)
        self.console = visible(Console)
        self.console.showNormal()
        self.console.resize(*CONSOLE_SIZE)

    @property
    def status(self) -> object:
        status = self.console.source.status
        if status.fault:
            raise RuntimeError(f"{status.fault}: is the computer busy?")
        return status

    def press(self, name: str) -> Steps:
        button = self.console.buttons[name]
        yield lambda: self.status and button.isVisible() and button.isEnabled()
        button.click()

    def begin_block(self, sample: str) -> Steps:
        yield self.console.block_bar.new_block.isEnabled
        before = self.status.block.number
        self.console.ask_new_block()
        form = self.console.findChild(BlockForm)
        form.sample.setText(sample)
        form.begin_button.click()
        yield lambda: self.status.block.number > before
        yield 1.0
        self.console.log.text.clear()  # it names this computer's folder

    def see_tissue(self) -> Steps:
        yield lambda: self.status.reference and self.status.reference.held_at_mm
        yield 3.0

    def aim_at_the_cross(self, **fields: float) -> None:
        x_mm = self.status.stage_mm + self.status.focus_mm[0]
        for name, value in fields.items():
            self.console.editor.numbers[name].setValue(value)
        self.console.tools.buttons["Target"].click()
        self.console.tools.aimed.emit(x_mm, x_mm)

    def heat_for(self, seconds: float) -> Steps:
        yield lambda: self.status.progress and self.status.progress.elapsed_s >= seconds

    def see_results(self) -> Steps:
        yield lambda: self.status.state is State.SONICATING
        yield lambda: self.status.state is State.IMAGING
        yield SETTLING_S
        self.console.show_tab(self.console.results)
        yield 0.5


def start() -> None:
    window = StartWindow()
    window.show()
    window.folder.setText("New recordings go in the working folder")
    window.resize(window.sizeHint())  # the offscreen display is too narrow for it
    QApplication.processEvents()
    shoot(window, "start")
    window.close()


def demo() -> None:
    """docs/tutorials/first-ablation.md"""

    def steps() -> Steps:
        operator = Operator()
        yield from operator.open()
        console = operator.console
        yield from operator.heat_for(10.0)
        shoot(console, "demo-sonicating")
        console.view.show_truth.setChecked(True)
        yield from operator.see_results()
        shoot(console, "demo-results")
        yield from operator.begin_block("my first block")
        yield from operator.see_tissue()
        depth_mm = round(console.draft.focus_depth_mm(None) + 3)
        operator.aim_at_the_cross(target_depth_mm=depth_mm, power_w=6.0, max_time_s=20.0)
        yield from operator.press("Arm")
        yield 1.0
        shoot(console, "demo-armed")
        yield from operator.press("Start")
        yield from operator.see_results()
        shoot(console, "demo-target")

    follow_command(steps(), "demo", "--seed", SEED)


def line() -> None:
    """docs/how-to/make-a-line.md"""

    def steps() -> Steps:
        operator = Operator()
        yield from operator.open()
        console = operator.console
        yield lambda: operator.status.state is State.SONICATING
        yield from operator.press("Disarm")
        yield lambda: operator.status.state is State.IMAGING
        console.demo_menu.actions()[0].trigger()
        yield lambda: console.draft.lines
        yield from operator.press("Start")
        yield from operator.see_results()
        shoot(console, "line")

    follow_command(steps(), "demo", "--seed", SEED)


@contextmanager
def emulators() -> Iterator[None]:
    command = [Path(sys.executable).with_name("lesionscope"), "sim", "bench", "--seed", SEED]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()  # it says that it is listening
            yield
        finally:
            process.terminate()


def focus() -> None:
    """docs/tutorials/first-lesion-map.md"""
    with emulators():
        if lesionscope(["calibrate", "bench/rig.toml", "--arm", "-o", "focus.png"]):
            sys.exit("the calibration failed")
    pictures["focus"] = QImage("focus.png")


def rig() -> None:
    """docs/tutorials/first-lesion-map.md"""

    def steps() -> Steps:
        operator = Operator()
        yield from operator.open()
        console = operator.console
        yield from operator.begin_block("practice 1")
        console.show_tab(console.instruments)
        yield 2.0
        shoot(console, "rig-connected")
        console.show_tab(console.editor)
        yield from operator.press("Home")
        yield from operator.press("Image")
        yield from operator.see_tissue()
        operator.aim_at_the_cross(power_w=1.0, max_time_s=5.0)
        console.view.choose_temperature()
        yield from operator.press("Arm")
        yield from operator.press("Start")
        yield from operator.heat_for(4.5)
        shoot(console, "temperature")
        yield lambda: operator.status.state is State.IMAGING
        yield 3.0
        console.view.chooser.setCurrentIndex(0)
        operator.aim_at_the_cross(power_w=6.0, max_time_s=10.0)
        yield from operator.press("Arm")
        yield from operator.press("Start")
        yield from operator.see_results()
        shoot(console, "rig-lesion")

    with emulators():
        follow_command(steps(), "run", "bench/rig.toml")


def breast() -> None:
    """docs/tutorials/breast-images.md"""

    def steps() -> Steps:
        yield lambda: visible(BreastWindow)
        window = visible(BreastWindow)
        window.resize(1200, 660)
        yield lambda: "checked" in window.progress.text() and window.findings
        yield 0.5
        shoot(window, "breast-missed")
        window.corrector.pen.picked.emit((220.0, 140.0))
        yield 0.5
        shoot(window, "breast-corrected")

    page = (DOCS / "tutorials" / "breast-images.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    follow_command(steps(), "breast", "scans", "--view", "-o", "checked", "--pixel-mm", "0.1")


SCENES = {scene.__name__: scene for scene in (start, demo, line, focus, rig, breast)}


def main() -> None:
    names = sys.argv[1:] or list(SCENES)
    if set(names) - set(SCENES):
        sys.exit(f"The scenes are: {', '.join(SCENES)}")
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    create_application()
    for name in names:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            QSettings.setDefaultFormat(QSettings.Format.IniFormat)  # and not the user's own layout
            QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)
            try:
                SCENES[name]()
            finally:
                save_pictures()


if __name__ == "__main__":
    main()
