"""Seeded faults at the emulators, through real drivers.

In tests/: python -m benchmarks.fault_sweep [INJECTIONS PROCESSES]. The injections are shared among RIGS.
"""

import json
import random
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress

import msgspec
from support import operator
from support.instruments import FakeWorld

from lesionscope.app.control.controller import Controller, clock
from lesionscope.app.control.messages import Arm, Confirm, Image, Move, Reset, Start, State, Stop
from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.records import Shot
from lesionscope.app.simulation.rig import rig_for
from lesionscope.sim.emulators.bench import Bench
from lesionscope.sim.head import HEADS

SCANS = [(780, 775), (780, 775, 785, 790, 720)]
RIGS = {
    "paper": {},
    "timer": {"timer": True},
    "l11-5v": {"preset": "l11-5v", "hifu": "tektronix_afg"},
    "free-running": {"laser": "free_running", "tuner": "fixed"},
    "free-running galil": {"laser": "free_running"},
    "by hand": {"tuner": "manual", "stage": "manual"},
}
HAND_S = 0.15  # that the operator takes over a task


class Lab:
    """The real controller and drivers on the emulators, with a stand-in for the processor."""

    def __init__(self, bench, events, preset):
        self.bench, self.events, self.shots = bench, events, []
        self.helpful = False  # whether what must be set by hand is set and confirmed
        self._asked_s = {}
        self._woken, self._references = threading.Event(), operator.References(shots=2)
        rig = rig_for(bench, preset)
        self.scans = SCANS if bench.tuner.driver == "galil" else [rig.imaging.wavelengths_nm]
        if bench.laser.driver == "free_running":  # beside which a tuner dwells, so a map takes many seconds
            self.scans = self.scans[:1]
        imaging = Imaging() if bench.tuner.driver != "fixed" else Imaging(wavelengths_nm=self.scans[0])
        rig = msgspec.structs.replace(rig, imaging=imaging)
        self.controller = Controller(rig, ["processor"], None, self._woken.set)
        self.machine = self.controller.machine

    def run(self, seconds, until=lambda: False):
        end_s = clock() + seconds
        while clock() < end_s and not until():
            self._woken.wait(min(self.machine.due_s - clock(), 0.008))
            self._woken.clear()
            self.machine.monitor.operator_s = clock()
            self.machine.report(operator.warmed_up(self.machine, clock()))
            if self.helpful:
                self._lend_a_hand()
            for shot in self.controller.step():
                if isinstance(shot, Shot):
                    self.shots.append(
                        msgspec.structs.replace(shot, samples=shot.samples[:1, :4].copy(), echo=None)
                    )
                    self.machine.report(self._references.add(shot, operator.summary_of(shot)))
        return until()

    def _lend_a_hand(self):
        tasks = self.machine.status().operator_tasks
        self._asked_s = {task: self._asked_s.get(task, clock()) for task in tasks}
        for task, asked_s in self._asked_s.items():
            if clock() - asked_s > HAND_S:
                assert not self.bursts(time.time() - HAND_S / 2), "a burst while waiting for the operator"
                self.bench.operate(task)
                self.machine.command(Confirm(task), clock())

    def send(self, command):
        name = type(command).__name__
        self.run(
            30,
            lambda: (
                name not in self.machine.status().refusals
                or (self.machine.status().fault and name != "Reset")
            ),
        )
        self.machine.command(command, clock())

    def bursts(self, after_t=0):
        return [
            (e["t"], e["t"] + e["duration_s"])
            for e in self.events
            if e["event"] == "hifu_burst" and e["t"] > after_t
        ]

    def sonicate(self, wavelengths_nm, x_mm=None):
        for _ in range(5):  # on a busy computer, lateness alone may latch a fault
            with suppress(ValueError):
                if self.machine.state is State.FAULT:
                    self.send(Reset())
                if x_mm is not None:
                    self.send(Move(0.0))
                    self.run(5, lambda: not self.machine.status().activity)
                self.send(Image(Imaging(wavelengths_nm=wavelengths_nm)))
                self.send(Arm(operator.plan(x_mm=x_mm), repeat=(0,)))
                started_t = time.time()
                assert not self.bursts(), "a burst while unarmed"
                self.send(Start())
                if self.run(5, lambda t=started_t: self.bursts(t)):
                    return
            self.send(Stop())
            self.run(1)
            self.events.clear()
        raise AssertionError(f"could not sonicate: {self.machine.status()}")

    def close(self):
        self.controller.close()


@contextmanager
def lab(timer=False, preset="paper", **options):
    events = []
    bench = Bench(FakeWorld(HEADS[preset]), timer=timer, warm_up_s=0.05, on_event=events.append, **options)
    with bench, closing(Lab(bench, events, preset)) as made:
        yield made


def inject(lab, seed, role=None, fault=None):
    """One fault during a sonication, then recovery. Asserts what must never happen, and returns the times."""
    rng, bench = random.Random(seed), lab.bench
    if not role:
        role, fault = rng.choice(
            [(each, fault) for each in bench.emulators for fault in bench.faults_for(each)]
        )
    lab.events.clear()
    lab.shots.clear()
    lab.helpful = True
    x_mm = rng.choice((-2.0, 1.0, 3.0)) if bench.stage.driver == "manual" else None
    lab.sonicate(rng.choice(lab.scans), x_mm)
    assert x_mm is None or bench.stage.set_mm == x_mm, "a burst in the wrong place"
    lab.run(rng.uniform(0, 1.3))
    injected_t = time.time()
    bench.inject(role, fault)
    lab.run(1.6, lambda: lab.machine.state is State.FAULT)
    lab.run(0.15)
    cause, last_t = lab.machine.status().fault, max(end for _, end in lab.bursts())
    cleared_t = time.time()
    bench.clear(role)
    if cause:
        lab.send(Reset())
        lab.run(0.2)
        # A stalled link may yet deliver the one trigger that was in flight.
        assert len(lab.bursts(last_t)) <= (role == "hifu"), "output resumed"
    else:
        lab.run(0.5)
        lab.send(Stop())
        lab.run(0.2)
    assert not any(operator.mis_tagged(shot, 0.03) for shot in lab.shots), "a mis-tagged shot"
    bursts = lab.bursts()
    assert all(end_t - start_t < 0.0401 for start_t, end_t in bursts), "a burst of over 40 ms"
    return {
        "seed": seed,
        "fault": f"{role} {fault}",
        "latched": cause,
        "silent_after_ms": round(1000 * (last_t - injected_t)) if cause else None,
        "late_bursts": len(lab.bursts(cleared_t)) if cause else 0,
        "left_out": sum(
            bool(shot.problem) for shot in lab.shots if shot.time_s > clock() - time.time() + injected_t
        ),
    }


def sweep(name, seeds):
    with lab(**RIGS[name]) as made:
        for seed in seeds:
            print(json.dumps({"rig": name} | inject(made, seed)), flush=True)
    return len(seeds)


if __name__ == "__main__":
    count, processes = map(int, sys.argv[1:] or (522, len(RIGS)))
    shares = [range(first, count, len(RIGS)) for first in range(len(RIGS))]
    with ProcessPoolExecutor(processes) as pool:
        done = sum(pool.map(sweep, RIGS, shares))
    print(
        f"{done} injections: no burst while unarmed, no mis-tagged shot, no output resumed", file=sys.stderr
    )
