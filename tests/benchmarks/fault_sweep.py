"""Seeded faults at the emulators, through real drivers: in tests/, python -m benchmarks.fault_sweep"""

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
from lesionscope.app.control.messages import Arm, Image, Reset, Start, State, Stop
from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.records import Shot
from lesionscope.app.simulation.rig import rig_for
from lesionscope.sim.emulators.bench import Bench

SCANS = [(780, 775), (780, 775, 785, 790, 720)]


class Lab:
    """The real controller and drivers on the emulators, with a stand-in for the processor."""

    def __init__(self, bench, events):
        self.bench, self.events, self.shots = bench, events, []
        self._woken, self._references = threading.Event(), operator.References(shots=2)
        rig = msgspec.structs.replace(rig_for(bench), imaging=Imaging())
        self.controller = Controller(rig, ["processor"], None, self._woken.set)
        self.machine = self.controller.machine

    def run(self, seconds, until=lambda: False):
        end_s = clock() + seconds
        while clock() < end_s and not until():
            self._woken.wait(min(self.machine.due_s - clock(), 0.008))
            self._woken.clear()
            self.machine.monitor.operator_s = clock()
            self.machine.report(operator.warmed_up(self.machine, clock()))
            for shot in self.controller.step():
                if isinstance(shot, Shot):
                    self.shots.append(
                        msgspec.structs.replace(shot, samples=shot.samples[:1, :4].copy(), echo=None)
                    )
                    self.machine.report(self._references.add(shot, operator.summary_of(shot)))
        return until()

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

    def sonicate(self, wavelengths_nm):
        for _ in range(5):  # on a busy computer, lateness alone may latch a fault
            with suppress(ValueError):
                if self.machine.state is State.FAULT:
                    self.send(Reset())
                self.send(Image(Imaging(wavelengths_nm=wavelengths_nm)))
                self.send(Arm(operator.plan(), repeat=(0,)))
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
def lab(timer, **options):
    events = []
    bench = Bench(FakeWorld(), timer=timer, warm_up_s=0.05, on_event=events.append, **options)
    with bench, closing(Lab(bench, events)) as made:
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
    lab.sonicate(rng.choice(SCANS))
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


def sweep(seeds):
    with lab(timer=bool(seeds[0] % 2)) as made:
        for seed in seeds:
            print(json.dumps(inject(made, seed)), flush=True)
    return len(seeds)


if __name__ == "__main__":
    count, rigs = map(int, sys.argv[1:] or (520, 4))
    with ProcessPoolExecutor(rigs) as pool:
        done = sum(pool.map(sweep, [range(first, count, rigs) for first in range(rigs)]))
    print(
        f"{done} injections: no burst while unarmed, no mis-tagged shot, no output resumed", file=sys.stderr
    )
