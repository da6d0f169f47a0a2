"""Time the long jobs at their usual size and at ten times it: python -m benchmarks.jobs [JOB ...]

The inputs are simulated, take 6 GB and a minute or two to make, and are kept for the next run.
Commands are timed as whole processes. The breast window is driven off the screen, in this process.
The long recording takes two minutes more to replay and two to film, so those need --whole.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from support import breast, processes

from lesionscope.app.breast.corrections import Corrections, Entry, Review
from lesionscope.app.breast.images import read_scan
from lesionscope.app.control.calls import Call
from lesionscope.app.control.rig import Imaging
from lesionscope.app.formats.reports.spreadsheet import write_rows
from lesionscope.app.imaging.records import Shot
from lesionscope.app.pipeline.recorder import Recorder
from lesionscope.app.recording import layout
from lesionscope.app.recording.player import Player
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.writer import create_recording
from lesionscope.app.simulation.line import carry_out
from lesionscope.app.simulation.presets import DEMONSTRATIONS
from lesionscope.app.simulation.virtual_controller import VirtualController
from lesionscope.models.breast.frame import resize
from lesionscope.sim.world import World

TIMES = 10
SETTLING_S = 6.0
USUAL_IMAGES, USUAL_SHAPE = 250, (480, 640)  # about BrEaST's
UNCHECKED_IMAGES = 20


class RecordedController(VirtualController):
    """It records all that the recorder's process would be sent."""

    def __init__(self, folder, world, imaging):
        self.recorder = None
        super().__init__(world, imaging)
        create_recording(folder, self.machine.rig)
        self.recorder = Recorder(folder, self.machine.rig)

    def _take(self, item):
        if self.recorder and not isinstance(item, Call):
            self.recorder.add(self.machine.status())
            self.recorder.add(item)
        if not isinstance(item, Shot):
            super()._take(item)
            return
        self._processor.add(item)
        lesion_map = self._processor.map()
        self.machine.report(lesion_map.summary)
        self.recorder.add(lesion_map)
        self.recorder.flush()


def record_demo(folder):
    """The demo's three sonications, in virtual time."""
    controller = RecordedController(folder, World(5), Imaging(model="live"))
    carry_out(controller, DEMONSTRATIONS["paper"].plan)
    end_s = controller.now_s + SETTLING_S
    controller.run_until(lambda: controller.now_s > end_s)
    controller.recorder.close()


def repeat_recording(original, folder):
    """The same run, TIMES over, with its shots, references and sonications numbered through."""
    shutil.copytree(original, folder)
    with Recording(original) as recording:
        length_s = recording.end_s + 0.05
        last = recording.summary_at(recording.end_s)
    shots = last.shot + 1
    steps = dict.fromkeys(("time_s", "received_s", "oldest_s"), length_s)
    steps |= dict.fromkeys(("shot", "shots", "bmode"), shots)
    with closing(layout.connect(folder, "rw")) as database:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("ATTACH ? AS original", (str(original / layout.DATABASE),))
        for copy in range(1, TIMES):
            moved = {name: f"{name} + {copy * step}" for name, step in steps.items()}
            moved["reference"] = f"iif(reference, reference + {copy * last.reference}, 0)"
            moved["details"] = (
                f"json_replace(details, '$.number', json_extract(details, '$.number') + {3 * copy})"
            )
            for table in ("states", "events", "shots", "channels", *layout.MAP_TABLES):
                columns = (
                    moved.get(row[1], row[1]) for row in database.execute(f"PRAGMA table_info({table})")
                )
                database.execute(f"INSERT INTO {table} SELECT {', '.join(columns)} FROM original.{table}")
        database.commit()


def link_recordings(original, folder):
    for number in range(50):
        shutil.copytree(original, folder / f"block {number + 1}", copy_function=os.link)


def save_scans(folder, count, shape):
    """Copies of one scan, and a folder of corrections in which all but the first few are accepted."""
    mask = resize(breast.ellipse() * np.uint8(255), shape) > 127
    first = breast.save(folder / "scans/0000.png", resize(breast.scan(breast.ellipse()), shape))
    checked = folder / "checked"
    Corrections(checked).save(Entry("0000", first.name, "0000", read_scan(first)), mask, Review.ACCEPTED)
    names = [f"{number:04}" for number in range(count)]
    for name in names[1:]:
        os.link(first, first.with_stem(name))
    for kind in ("images", "masks"):
        for name in names[UNCHECKED_IMAGES:]:
            os.link(checked / kind / first.name, checked / kind / f"{name}.png")
        (checked / kind / first.name).unlink()
    for table in ("cases.csv", "measurements.csv"):
        (row,) = breast.rows(checked, table)
        rows = ((row | {"name": name}).values() for name in names[UNCHECKED_IMAGES:])
        write_rows(checked / table, [row, *rows])


def lesionscope(*arguments):
    subprocess.run([processes.COMMAND, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


@contextmanager
def timed(title, repeats=1, duration_s=None):
    """Print the clock's and the processor's time for each of the block's `repeats`."""
    began_s = time.perf_counter()
    began_cpu_s = sum(os.times()[:4])
    yield
    clock_s = (time.perf_counter() - began_s) / repeats
    cpu_s = (sum(os.times()[:4]) - began_cpu_s) / repeats
    pace = f"{duration_s / clock_s:6.1f} times real time" if duration_s else ""
    print(f"{title:64}{clock_s:8.3f}{cpu_s:8.3f}{pace}", flush=True)


class Jobs:
    def __init__(self, inputs, scratch, whole):
        self._whole = whole
        self._inputs = inputs
        self._scratch = scratch

    def _input(self, name, make):
        """The folder of that name, which `make` fills unless an earlier run has."""
        folder = self._inputs / name
        if not folder.exists():
            unfinished = self._inputs / "unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            make(unfinished)
            unfinished.rename(folder)
        return folder

    def _recordings(self):
        """Yields the usual one and the long one, each with a title and its length."""
        usual = self._input("usual", record_demo)
        for folder in (usual, self._input("long", lambda new: repeat_recording(usual, new))):
            with Recording(folder) as recording:
                duration_s = recording.end_s - recording.start_s
            yield folder, f"{duration_s:.0f} s of recording", duration_s

    def pdf(self):
        for folder, title, _ in self._recordings():
            with timed(f"PDF, {title}"):
                lesionscope("report", folder, "-o", self._scratch / f"{folder.name}.pdf")

    def video(self):
        for folder, title, duration_s in self._recordings():
            start_s = 0.0
            if folder.name == "long" and not self._whole:
                start_s = duration_s - duration_s / TIMES
                title = f"the last tenth of {title}"
            with timed(f"MP4, {title}", duration_s=duration_s - start_s):
                out = self._scratch / f"{folder.name}.mp4"
                lesionscope("export", folder, "--format", "video", "--start", start_s, "-o", out)

    def replay(self):
        for folder, title, duration_s in self._recordings():
            if folder.name == "usual" or self._whole:
                with timed(f"Headless replay, {title}", duration_s=duration_s):
                    lesionscope("replay", folder, "--headless")

    def seeking(self):
        for folder, title, duration_s in self._recordings():
            with closing(Player(folder)) as player:
                player.speed = 0
                show_moment(player, duration_s / 2)  # which loads the beamformer
                with timed(f"Jump in a replay, {title}", repeats=5):
                    for back_s in (45, 35, 25, 15, 5):
                        show_moment(player, duration_s - back_s)
                player.reprocess("live")
                show_moment(player, 10)
                with timed("  to its last sonication, under another model"):
                    show_moment(player, duration_s - 10)

    def across(self):
        usual = self._input("usual", record_demo)
        folder = self._input("fifty", lambda new: link_recordings(usual, new))
        with timed("PDF across 50 recordings"):
            lesionscope("report", folder, "-o", self._scratch / "across.pdf")

    def tuning(self):
        design = ("--blocks", 4, "--wavelengths", "780,775", "--family", "shifted", "--seed", 1)
        study = self._input("study", lambda new: lesionscope("study", "simulate", new, *design))
        with timed("Fine-tuning live on three blocks, scored on a fourth"):
            tuned = self._scratch / "tuned.onnx"
            lesionscope("study", "train", study, "--start", "shipped", "--hold-out", 0.25, "-o", tuned)

    def breast(self):
        larger = tuple(round(side * TIMES**0.5) for side in USUAL_SHAPE)
        sizes = ((USUAL_IMAGES, USUAL_SHAPE), (TIMES * USUAL_IMAGES, USUAL_SHAPE), (USUAL_IMAGES, larger))
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        from lesionscope.app.gui.application import create_application

        application = create_application()
        for count, shape in sizes:
            name = f"{count} scans of {shape[1]} x {shape[0]}"
            folder = self._input(name, lambda new, size=(count, shape): save_scans(new, *size))
            checked = shutil.copytree(folder / "checked", self._scratch / name, copy_function=os.link)
            print(f"Breast window, {name}, of which {UNCHECKED_IMAGES} are not yet checked:")
            use_breast_window(application, folder / "scans", checked)


def show_moment(player, position_s):
    player.seek(position_s)
    while not player.settled:
        player.poll(0.1)


def use_breast_window(application, scans, checked):
    from PyQt6.QtCore import QEventLoop

    from lesionscope.app.gui.breast.window import BreastWindow

    def wait_until(condition):
        while not condition():
            application.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        application.processEvents()

    with timed("  open, and show the first"):
        window = BreastWindow()
        window.save_in(checked)
        window.open([scans])
        window.show()
        wait_until(lambda: window.findings)
    with timed("  sort by certainty"):
        wait_until(lambda: "checked" in window.progress.text() and window.findings)
    canvas = window.corrector.canvas
    with timed("  click a lesion, and save"):
        rows, columns = canvas.picture.image.shape
        canvas.pressed.emit((0.47 * columns, 0.42 * rows), False)
        application.processEvents()
    window.corrector.tools.button(1).click()
    canvas.pressed.emit((20.0, 20.0), False)
    with timed("  move the brush", repeats=20):
        for step in range(20):
            canvas.moved.emit((25.0 + 5 * step, 20.0), True)
            application.processEvents()
    with timed("  end the stroke, and save"):
        canvas.released.emit()
        application.processEvents()
    with timed("  accept, and show the next", repeats=5):
        for _ in range(5):
            window.corrector.accept.click()
            wait_until(lambda: window.findings)
    window.close()


def main():
    names = [name for name in vars(Jobs) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--inputs", type=Path, default=Path(tempfile.gettempdir(), "lesionscope-jobs"))
    parser.add_argument("--whole", action="store_true", help="replay and film all of the long recording")
    args = parser.parse_args()
    args.inputs.mkdir(exist_ok=True)
    print(f"{'Seconds':64}{'clock':>8}{'CPU':>8}")
    with tempfile.TemporaryDirectory(dir=args.inputs) as scratch:
        jobs = Jobs(args.inputs, Path(scratch), args.whole)
        for name in args.jobs:
            getattr(jobs, name)()


if __name__ == "__main__":
    main()
