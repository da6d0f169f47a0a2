"""The whole pipeline in real time, sonicating and recording: python -m benchmarks.pipeline --help

The emulators send canned shots: the references are of a fresh block, and a lesion then appears in it.
Afterwards each shot is read back from the recording and checked, and the recording is deleted.
It prints one JSON object, and fails if a shot was lost or spoilt.
"""

import argparse
import itertools
import json
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
from support.canned import PLACES_MM, WAVELENGTHS_NM, Checker
from support.trend import Trends

from lesionscope.app.control.messages import State
from lesionscope.app.control.plan import Plan, Sonication
from lesionscope.app.control.rig import Rig
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.pipeline.child import Child
from lesionscope.app.pipeline.client import Client, RigFaultError
from lesionscope.app.pipeline.figures import Figures
from lesionscope.app.pipeline.headless import drive
from lesionscope.app.pipeline.session import launch
from lesionscope.app.recording.reader import Recording

SAMPLES = 100


def parse(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rate", type=float, default=100, metavar="HZ", help="above 100 it only images: no burst fits")
    add("--wavelengths", type=int, choices=WAVELENGTHS_NM, default=2)
    add("--seconds", type=float, default=20)
    add("--images", action="store_true", help="with no window, take each map's images too, as a script does")
    add("--window", action="store_true")
    add("--busy-core", action="store_true", help="another program keeps one core busy")
    add("--slow-viewer", action="store_true", help="a second client looks once a second")
    add("--slow-disk", metavar="MB/S", help="the disk's rate; it also stalls for 1 s after each 30 MB")
    add("--folder", help="in which to record, at 0.5 MB a shot (default: the temporary folder)")
    return parser.parse_args(arguments)


def places_for(seconds):
    """Where each sonication is."""
    return list(itertools.islice(itertools.cycle(PLACES_MM), min(math.ceil(seconds / 30), 200)))


def plan_for(seconds):
    """25 s of bursts, a pause and a move, again and again."""
    places_mm = [None, *places_for(seconds)[1:]]
    steps = (Sonication(x_mm=x_mm, power_w=6, max_time_s=25, cooling_s=4) for x_mm in places_mm)
    return Plan(sonication=tuple(steps))


class Observer:
    """Samples the processes from a thread of its own, once maps have begun."""

    def __init__(self, client, pids, seconds):
        self.trends, self.figures, self.cpu_percent = Trends(), Figures(), {}
        self.maps_with_a_lesion = 0
        self._client, self._every_s, self._latencies_ms = client, max(seconds / SAMPLES, 1), []
        self._processes = {name: psutil.Process(pid) for name, pid in pids.items()}
        self._begun, self.ended = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._sample)
        self._thread.start()

    def take(self, lesion_map):
        self.figures.add(summary := lesion_map.summary, now_s := self._client.now_s())
        self.maps_with_a_lesion += bool(summary.lesions)
        if not summary.problem:
            self._latencies_ms.append(1000 * (now_s - summary.received_s))
            self._begun.set()

    def close(self):
        self.ended.set()
        self._begun.set()
        self._thread.join()

    def _sample(self):
        self._begun.wait()
        began_s = time.perf_counter()
        before_s = {name: sum(each.cpu_times()[:2]) for name, each in self._processes.items()}
        while not self.ended.wait(self._every_s):
            elapsed_s, latencies_ms, self._latencies_ms = (
                time.perf_counter() - began_s,
                self._latencies_ms,
                [],
            )
            for name, each in self._processes.items():
                self.trends.add_process(name, each)
                self.cpu_percent[name] = round(100 * (sum(each.cpu_times()[:2]) - before_s[name]) / elapsed_s)
            if latencies_ms:
                self.trends.add("operator", latency_ms_p50=np.median(latencies_ms))


def view_slowly(addresses, ended):
    with closing(Client(addresses)) as viewer:
        while not ended.wait(1):
            viewer.poll()


def operate(options, folder):
    """Returns the figures, and the checksums of the canned shots."""
    with ExitStack() as stack:
        bench = stack.enter_context(closing(Child("support.canned_bench")))
        bench.tell((options.rate, options.wavelengths, places_for(options.seconds)))
        run = stack.enter_context(launch())
        if options.slow_disk:
            os.environ["DISK_MB_PER_S"], child = options.slow_disk, run.child
            run.child = lambda module, *more: child(
                "support.slow_disk" if module.endswith("recorder") else module, *more
            )
        if options.window:
            from lesionscope.app.gui.application import create_application
            from lesionscope.app.gui.console.launch import run_console

            create_application()
        rig, checksums = bench.answer(tuple[Rig, list])
        client = run.connect(rig, record=folder, log=folder.with_name("log"))
        client.wants_images = options.window or options.images  # `lesionscope run --headless` takes none
        plan = None if rig.why_bursts_cannot_fit() else plan_for(options.seconds)
        pids = {name: each.pid for name, each in run.children.items()}
        pids |= {"operator": os.getpid(), "emulators": bench.pid}
        observer = stack.enter_context(closing(Observer(client, pids, options.seconds)))
        if options.busy_core:
            spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", spin])).kill)
        if options.slow_viewer:
            threading.Thread(target=view_slowly, args=(run.addresses, observer.ended)).start()
        with suppress(RigFaultError):
            if options.window:
                truth = np.zeros(Grid().shape, bool)  # only the demo's window starts a plan by itself
                demo = {"simulator": SimpleNamespace(truth=lambda: truth), "autostart": True}
                run_console(client, rig=rig, plan=plan, seconds=options.seconds, on_map=observer.take, **demo)
            else:
                drive(client, plan, options.seconds, observer.take, must_finish=False)
        assert client.status.state in (State.SAFE, State.FAULT) and not client.status.unconfirmed
        bench.tell("counts")
        counts = bench.answer(dict)
    return {
        "fault": client.status.fault,
        **observer.figures.report(),
        "maps_with_a_lesion": observer.maps_with_a_lesion,
        "maps_dropped": client.maps_dropped,
        "shots_fired": counts["fired"],
        "bursts": counts.get("hifu_burst", 0),
        "shots_under_a_burst": counts["swamped"],
        "cpu_percent": observer.cpu_percent,
        "cpu_ms_a_shot": {
            name: round(10 * each / options.rate, 1) for name, each in observer.cpu_percent.items()
        },
        "trends": observer.trends.report(),
    }, checksums


def read_back(folder, checksums):
    checker, number = Checker(checksums), -1
    with Recording(folder) as recording:
        for _, shot in recording.shots():
            number, problem = shot.number, shot.problem and shot.problem.name.lower()
            checker.check(number, shot.wavelength_nm, shot.aperture, problem, shot.samples, shot.echo)
        gaps = [event for event in recording.events() if event.kind == "gap"]
        kinds = Counter(event.kind for event in recording.events())
        return {
            **checker.counts,
            "references": kinds["reference_taken"],
            "sonications": kinds["sonication_ended"],
            "missing": number + 1 - recording.count_shots(),
            "maps_missing": sum(event.details.get("maps", 0) for event in gaps),
            "finished": recording.finished,
            "megabytes": round(sum(each.stat().st_size for each in folder.iterdir()) / 1e6),
        }


def measure(options):
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), os.getenv("PYTHONPATH", "")])
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        figures, checksums = operate(options, Path(scratch, "run"))
        return figures | {"recording": read_back(Path(scratch, "run"), checksums)}


if __name__ == "__main__":
    print(json.dumps(figures := measure(parse())))
    sys.exit(any(figures["recording"][name] for name in ("missing", "corrupt", "mis_tagged")))
