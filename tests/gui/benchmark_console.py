"""How much the console costs during the demo's plan: python tests/gui/benchmark_console.py [SECONDS]"""

import json
import sys
import time
from contextlib import closing

import numpy as np
from PyQt6.QtCore import QEvent, QObject

from lesionscope.app.demo.link import Simulator
from lesionscope.app.demo.messages import PLAN
from lesionscope.app.gui.application import create_application
from lesionscope.app.gui.console import show_until_closed
from lesionscope.app.gui.live import Console
from lesionscope.app.pipeline.session import launch


class Meter(QObject):
    """A block is the time between two polls. A map that changes no pixel is not painted."""

    def __init__(self, window):
        super().__init__()
        self.window, self.ticks, self.painted = window, [], set()
        window.timer.timeout.connect(self.tick)
        window.view.canvas.viewport().installEventFilter(self)

    def tick(self):
        if self.window.maps_drawn and self.window.isVisible():
            self.ticks.append((time.perf_counter(), time.thread_time(), time.process_time()))

    def eventFilter(self, _, event):
        if event.type() == QEvent.Type.Paint and self.window.maps_drawn:
            self.painted.add(self.window.maps_drawn)
        return False

    def report(self):
        wall_s, thread_s, process_s = zip(*self.ticks, strict=True)
        return {
            "seconds": round(wall_s[-1] - wall_s[0], 1),
            "maps_received": self.window.maps_drawn,
            "maps_painted": len(self.painted),
            "maps_dropped": self.window.source.maps_dropped,
            "longest_block_ms": round(1000 * max(np.diff(wall_s)), 1),
            "longest_block_cpu_ms": round(1000 * max(np.diff(thread_s)), 1),
            "cpu_percent": round(100 * (process_s[-1] - process_s[0]) / (wall_s[-1] - wall_s[0]), 1),
        }


if __name__ == "__main__":
    with closing(Simulator(3)) as simulator, launch() as run:
        application, rig = create_application(), simulator.wait().rig
        client, seconds = run.connect(rig), float(sys.argv[1]) if sys.argv[1:] else 40
        window = Console(client, rig=rig, plan=PLAN, simulator=simulator, autostart=True, seconds=seconds)
        meter = Meter(window)
        show_until_closed(application, window)
        print(json.dumps(meter.report() | window.figures.report() | {"fault": client.status.fault}))
