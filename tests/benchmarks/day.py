"""A working day in virtual time, at full speed: python -m benchmarks.day [HOURS]

Each shot goes through the bridge's emulator, its socket and driver, the state machine and tagger, ZMQ, the
processor and the recorder. There its samples are checksummed and dropped; the other rows reach SQLite.
The other instruments are the virtual laboratory's. Every ten minutes there is a move and a sonication, with
a map for each shot. In between there is a map every five seconds, as maps would otherwise take hours.
The morning has a new block every half hour. One block then lasts all afternoon, with a fresh reference as
often, so that whatever is remembered of blocks, or of one block, has time to show in the memory's trend.
"""

import json
import math
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import zmq
from support import operator
from support.canned import PLACES_MM, WAVELENGTHS_NM, CannedWorld, Checker
from support.instruments import make_driver
from support.trend import Trends
from support.virtual_lab import VirtualLab

from lesionscope.app.control.messages import (
    Arm,
    Event,
    Move,
    NewBlock,
    Start,
    State,
    Status,
    Stop,
    TakeReference,
)
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.imaging.records import REFERENCE_S, Shot
from lesionscope.app.pipeline import wire
from lesionscope.app.pipeline.figures import Figures
from lesionscope.app.pipeline.headless import say
from lesionscope.app.pipeline.recorder import Recorder
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.writer import Writer, create_recording
from lesionscope.sim.emulators.verasonics import VerasonicsEmulator

CYCLE_S, SONICATION_S, IDLE_SHOTS_A_MAP = 600, 4, 100
PATIENCE_MS = 100_000


class Sieve(Writer):
    def __init__(self, folder, checker):
        super().__init__(folder)
        self._checker = checker

    def write(self, rows):
        tags = {row.values[0]: row.values for row in rows if row.table == "shots"}
        for number, samples, echo in (row.values for row in rows if row.table == "channels"):
            *_, wavelength_nm, half, _, _, problem, _, _ = tags[number]
            self._checker.check(number, wavelength_nm, half, problem, samples, echo)
        super().write([row for row in rows if row.table not in ("channels", "pixels", "bmodes", "views")])


class Day(VirtualLab):
    dark = False

    def __init__(self, folder, scanner, context, places_mm):
        wavelengths_nm = WAVELENGTHS_NM[2]
        imaging = {"model": "live", "wavelengths_nm": wavelengths_nm}
        rig = operator.rig(imaging=imaging, limits={"max_laser_on_s": 86400}, simulated=True)
        self.world, self.figures, self.kinds = CannedWorld(wavelengths_nm, places_mm), Figures(), Counter()
        self.checker, self.shots_a_map = Checker(self.world.checksums()), 1
        self.verdicts = Counter()
        create_recording(folder, rig)
        self.recorder = Recorder(folder, rig)
        self.recorder._writer = Sieve(folder, self.checker)
        self._out = wire.open_socket(context, zmq.XPUB)
        self._in = wire.subscribe(context, wire.listen(self._out), Shot, Event, Status)
        self._in.subscribe(wire.STORED_MAP)
        for _ in range(4):
            self._out.recv()
        self._scanner, self.driver = scanner, make_driver("scanner", scanner.settings(), timeout_s=5)
        self.driver.open()
        self.driver.start(235)
        super().__init__(rig)
        for name in ("bursts", "lights", "calls"):
            setattr(self, name, deque(maxlen=10))
        self._processor = Processor(self.machine.monitor.setup, threads=1)
        self._processor.warm_up()
        self._pass_on(self.machine.status())
        self._every(0.1, self._store)

    def _flash(self):
        if not self.dark:
            super()._flash()

    def sense(self, truth):
        wavelength_nm, _, _, swamped = truth
        acquisition = self._scanner.trigger(self.now_s * 1.00003)
        self.world.stage_mm = self.position_mm
        self.world.burnt = bool(self.bursts)
        samples = self.world.shot(wavelength_nm, 0, acquisition.aperture, bool(swamped))
        self._scanner.deliver(acquisition, samples, self.world.echo() if acquisition.with_echo else None)
        return self.driver.read(PATIENCE_MS / 1000)

    def take_event(self, event):
        self.kinds[event.kind] += 1
        if event.kind == "plan_finished" and event.details["early"]:
            self.kinds["ended_early"] += 1
            say(event.text)
        self._pass_on(event)

    def take_shot(self, shot):
        self._processor.add(self._pass_on(shot))
        if shot.number % self.shots_a_map == 0:
            summary = self._pass_on(self._processor.map()).summary
            self.figures.add(summary, self.now_s)
            self.verdicts[summary.problem or ("lesion" if summary.lesions else "no lesion")] += 1
            self._at(self.now_s + 0.008, lambda: self.machine.report(summary))

    def _pass_on(self, message):
        wire.publish(self._out, message)
        assert self._in.poll(PATIENCE_MS)
        (arrived,) = wire.receive(self._in, 1)
        self.recorder.add(arrived)
        return arrived

    def _store(self):
        self._pass_on(self.machine.status())
        assert not (problem := self.recorder.flush() or self.machine.status().fault), problem

    def begin_again(self, new_block):
        self.shots_a_map = 1
        self.send(Move(PLACES_MM[0]))
        self.run(1)
        if new_block:
            self.bursts.clear()
        self.send(NewBlock() if new_block else TakeReference())
        self.run(REFERENCE_S + 1)

    def cycle(self, x_mm, seconds):
        end_s, self.shots_a_map = self.now_s + seconds, 1
        self.run(0.5)
        self.send(Arm(operator.plan(SONICATION_S, x_mm=x_mm), repeat=(0,)))  # even after an early end
        self.send(Start())
        while self.machine.state is State.SONICATING:
            self.run(0.1)
        self.shots_a_map = IDLE_SHOTS_A_MAP
        self.run(max(end_s - self.now_s, 0))


def endure(seconds, folder, interrupted):
    trends, began_s, process = Trends(), time.perf_counter(), psutil.Process()
    with VerasonicsEmulator() as scanner, ExitStack() as stack:
        stack.callback((context := zmq.Context()).destroy)
        scanner.lease_s = scanner.lamp_timeout_s = math.inf  # they run on the wall clock
        scanner._wrap_at = 100 + seconds / 2  # its 32-bit time tag wraps at noon
        cycles = math.ceil(seconds / CYCLE_S)
        day = Day(folder, scanner, context, PLACES_MM[:cycles])
        with closing(day.driver), closing(day.recorder):
            day.image()
            for number in range(cycles):
                if interrupted.is_set():
                    break
                cpu_s, fired = time.process_time(), day.world.fired
                place = number % len(PLACES_MM)
                if number and not place:
                    day.begin_again(new_block=number <= cycles / 2)
                day.cycle(PLACES_MM[place], min(seconds, CYCLE_S))
                cost_ms = 1000 * (time.process_time() - cpu_s) / (day.world.fired - fired)
                trends.add("all", cpu_ms_a_shot=cost_ms)
                trends.add_process("all", process)
                say(f"{day.world.fired} shots, {cost_ms:.2f} ms each, {process.memory_info().rss >> 20} MiB")
            day.dark = True  # so that the stop finds no shot on its way
            day.run(0.6)
            day.send(Stop())
    with Recording(folder) as recording:
        gaps = [event.text for event in recording.events() if event.kind == "gap"]
        stored = recording.count_shots()
    return {
        "simulated_hours": round(day.world.fired / 20 / 3600, 2),
        "wall_s": round(time.perf_counter() - began_s),
        "cpu_s": round(time.process_time()),
        "shots_fired": day.world.fired,
        "shots_stored": stored,
        "shots_lost": day.world.fired - day.checker.counts["whole"],
        "checked": day.checker.counts,
        "maps": day.figures.maps,
        "maps_skipped": day.figures.newest.maps_skipped,
        "sonications": day.kinds["sonication_ended"],
        "ended_early": day.kinds["ended_early"],
        "blocks": day.kinds["new_block"] + 1,
        "references": day.kinds["reference_taken"],
        "verdicts": day.verdicts,
        "faults": day.kinds["fault"],
        "gaps": gaps,
        "trends": trends.report(),
    }


if __name__ == "__main__":
    interrupted = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: interrupted.set())  # report on the cycles so far
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(endure(3600 * float([*sys.argv, 8][1]), Path(scratch), interrupted)))
