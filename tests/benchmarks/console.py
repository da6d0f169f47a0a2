"""What the console costs. In tests/, with a display: python -m benchmarks.console MODE

demo [SECONDS]          the demo's plan, with the real processes
fed RATE_HZ [SECONDS]   the window alone, on ready-made maps
day [HOURS]             the same at 20 Hz in virtual time, painted once in ten seconds, with an event in each
"""

import json
import sys
import time
from contextlib import closing

import numpy as np
import psutil
from PyQt6.QtCore import QEvent, QObject, QTimer
from support import operator
from support.console import Feed

from lesionscope.app.control.messages import Event
from lesionscope.app.gui.application import create_application
from lesionscope.app.gui.console.launch import show_until_closed
from lesionscope.app.gui.console.live import Console
from lesionscope.app.pipeline.session import launch
from lesionscope.app.simulation.link import Simulator
from lesionscope.app.simulation.presets import DEMONSTRATIONS


class Meter(QObject):
    """Times each map from its laser pulse until Qt has painted the window and handed it to the display."""

    def __init__(self, window):
        super().__init__()
        self.window, self.ticks, self.received, self.latencies_s = window, [], set(), {}
        window.timer.timeout.connect(self.tick)
        window.installEventFilter(self)

    def tick(self):
        window = self.window
        if (newest := window.source.map) and not newest.summary.problem:
            self.received.add(newest.summary.shot)
        if window.shown and window.isVisible():
            self.ticks.append((time.perf_counter(), time.thread_time(), time.process_time()))
        if self.unpainted():
            window.update(0, 0, 1, 1)  # a map that changes no pixel would have no paint to time

    def unpainted(self):
        summary = self.window.shown and self.window.shown.summary
        return summary and not summary.problem and summary.shot not in self.latencies_s and summary

    def eventFilter(self, window, event):
        if event.type() != QEvent.Type.UpdateRequest:
            return False
        window.event(event)
        if summary := self.unpainted():
            self.latencies_s[summary.shot] = window.source.now_s() - summary.time_s
        return True

    def report(self):
        wall_s, thread_s, process_s = zip(*self.ticks, strict=True)
        latencies_ms = 1000 * np.array(list(self.latencies_s.values()))
        return {
            "seconds": round(wall_s[-1] - wall_s[0], 1),
            "maps_received": len(self.received),
            "maps_painted": len(latencies_ms),
            "maps_dropped": self.window.source.maps_dropped,
            **{
                f"painted_ms_p{share}": round(np.percentile(latencies_ms, share), 1) for share in (50, 95, 99)
            },
            "longest_block_ms": round(1000 * max(np.diff(wall_s)), 1),
            "longest_block_cpu_ms": round(1000 * max(np.diff(thread_s)), 1),
            "cpu_percent": round(100 * (process_s[-1] - process_s[0]) / (wall_s[-1] - wall_s[0]), 1),
        }


def demo(seconds=40):
    with closing(Simulator(3)) as simulator, launch() as run:
        rig = simulator.wait().rig
        client = run.connect(rig)
        window = Console(
            client,
            rig=rig,
            plan=DEMONSTRATIONS["paper"].plan,
            simulator=simulator,
            autostart=True,
            seconds=seconds,
        )
        meter = Meter(window)
        show_until_closed(window)
        yield meter.report() | window.figures.report() | {"fault": client.status.fault}


def fed(rate_hz, seconds=10):
    feed = Feed(rate_hz, time.perf_counter)
    window = Console(feed, rig=feed.rig, plan=operator.plan())
    window.pixel.pick(0, 9)
    meter = Meter(window)
    QTimer.singleShot(round(1000 * seconds), window.close)
    show_until_closed(window)
    yield meter.report()


def day(hours=8):
    now_s = 0.0
    feed = Feed(20, lambda: now_s)
    window = Console(feed, rig=feed.rig, plan=operator.plan())
    window.timer.stop()
    window.pixel.pick(0, 9)
    window.show()
    for hour in range(round(hours)):
        paints_s = []
        for _ in range(360):
            for _ in range(200):
                now_s += 0.05
                window.tick()
            began_s = time.thread_time()
            window.take_event(Event(now_s, "note", f"A note at {now_s:.0f} s, long enough to take two lines"))
            window.redraw()
            application.processEvents()
            paints_s.append(time.thread_time() - began_s)
        yield {
            "hour": hour + 1,
            "memory_mb": round(psutil.Process().memory_info().rss / 1e6, 1),
            "whole_redraw_cpu_ms": round(1000 * np.median(paints_s), 1),
        }


if __name__ == "__main__":
    application = create_application()
    for figures in {"demo": demo, "fed": fed, "day": day}[sys.argv[1]](*map(float, sys.argv[2:])):
        print(json.dumps(figures), flush=True)
