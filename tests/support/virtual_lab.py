"""The state machine among instruments that live in virtual time, so that hours of trouble take seconds.

It shares no code with the emulators. Each link can stall in either direction, and any count can slip.
"""

import heapq
import itertools
import random
from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from lesionscope.app.control.calls import Call, Opened, Outcome, ScannerDescription
from lesionscope.app.control.machine import Machine
from lesionscope.app.control.messages import Arm, Event, Image, Start, State
from lesionscope.app.imaging.records import Shot
from lesionscope.drivers.probe import L7_4, Sampling
from lesionscope.drivers.roles import Capture, StageStatus

from . import operator

TIMEOUT_S = 0.5
HOMING_S = 3.0


class VirtualLab:
    def __init__(self, rig=None, scans=True, seed=0, transfer_s=0.004, lamp_hz=None, apertures=2):
        self.now_s, self._agenda, self._order = 100.0, [], itertools.count()
        self._random, self._transfer_s = random.Random(seed), transfer_s
        self.machine = Machine(rig or operator.rig(), scans, lambda: self.now_s)
        self._period_s = 1 / (lamp_hz or self.machine.rig.timing.rate_hz)
        self.apertures, self.sight, self.references = apertures, operator.SIGHT, operator.References()
        self.mismatch, self.homings = None, []  # a problem that lasts until a new reference; (start, end)
        self.frozen_until = defaultdict(float)  # by role, or "processor" or "operator"
        self.slips = {}  # how many times the next pulse is seen, by role
        self.lesions, self.map_age_s, self.blocked, self.pulse_mj = (), 1.5, False, 12.0
        self.bursts, self.lights, self.shots, self.events, self.calls = [], [], [], [], []
        self.on = dict.fromkeys(("laser", "scanner", "hifu", "meter", "timer"), False)
        self.position_mm, self._arrives_s, self._burst_s = 0.0, 0.0, 0.0
        self._schedule, self._scanning, self._pulses, self._count, self._readings = [780], False, 0, 0, []
        self._queues, self._busy, self._broken = defaultdict(list), set(), set(self.machine.rig.roles)
        self._delivered_s, self._woken_s, self.homed = 0.0, 0.0, True
        self._every(self._period_s, self._flash)
        self._every(0.07, self._poll)
        self._every(0.008, self._tick)
        self.run(0.2)

    def run(self, seconds):
        end_s = self.now_s + seconds
        while self._agenda[0][0] <= end_s:
            self.now_s, _, action = heapq.heappop(self._agenda)
            action()
        self.now_s = end_s

    def send(self, command, age_s=0.0):
        try:
            self.machine.command(command, self.now_s - age_s)
        finally:
            self._step()

    def image(self):
        self.send(Image())
        self.run(1.5)
        return self

    def sonicate(self, plan=None):
        self.image()
        patience_s = self.now_s + 5
        self.send(Arm(plan or operator.plan()))
        self.send(Start())
        self.run(0.5)
        while self.machine.state is State.SONICATING and self.now_s < patience_s and not self.bursts:
            self.run(0.1)  # each position may need a reference first
        assert self.machine.state is State.SONICATING
        return self

    def freeze(self, who, seconds=1e9):
        self.frozen_until[who] = self.now_s + seconds

    def take_event(self, event):
        self.events.append(event)

    def take_shot(self, shot):
        self.shots.append(shot)
        summary = operator.summary_of(shot, self.lesions, self.map_age_s, self.sight)
        number, summary = self.references.number, self.references.add(shot, summary)
        if summary.reference != number:
            self.mismatch = None
        if self.mismatch and not summary.problem:
            summary = replace(summary, problem=self.mismatch, lesions=None, sight=None)
        done_s = max(self.now_s, self.frozen_until["processor"]) + 0.008
        self._at(done_s, lambda: self.machine.report(summary))

    def sense(self, truth):
        """The capture of a pulse whose wavelength, energy, half and HIFU were these."""
        return Capture(self._count, self.now_s * 1.00003 - 77, truth[2], np.array([truth]))

    def _at(self, time_s, action):
        heapq.heappush(self._agenda, (time_s, next(self._order), action))

    def _every(self, seconds, action):
        def repeat():
            self._at(self.now_s + seconds, repeat)
            action()

        self._at(self.now_s + self._random.uniform(0, seconds), repeat)

    def _tick(self):
        if self.now_s > self.frozen_until["operator"]:
            self.machine.monitor.operator_s = self.now_s - 0.02
        if self.now_s > self.frozen_until["processor"]:
            self.machine.report(operator.warmed_up(self.machine, self.now_s))
        self._step()

    def _step(self):
        self.machine.step()
        if self._woken_s <= self.now_s < (due_s := self.machine.due_s) < self.now_s + 0.008:
            self._woken_s = due_s + self._random.uniform(0, 0.001)  # the controller sleeps in whole ms
            self._at(self._woken_s, self._step)
        outbox = self.machine.outbox.copy()
        self.machine.outbox.clear()
        for item in outbox:
            if isinstance(item, Call):
                self.calls.append(item)
                self._queues[item.role] = [*self._queues[item.role] * (item.method != "stop"), item]
                self._work(item.role)
            elif isinstance(item, Event):
                self.take_event(item)
            elif isinstance(item, Shot):
                self.take_shot(item)

    def _poll(self):
        for role in self.machine.rig.roles:
            if role not in self._busy:
                method = "open" if role in self._broken else "status" if role == "stage" else "poll"
                self._queues[role].append(Call(role, method))
                self._work(role)

    def _work(self, role):
        if role in self._busy or not self._queues[role]:
            return
        call, began_s, result = self._queues[role].pop(0), self.now_s, {}
        self._busy.add(role)

        def finish(**fields):
            self._busy.discard(role)
            if fields.get("error"):
                self._broken.add(role)
            elif call.method == "open":
                self._broken.discard(role)
            self.machine.outcome(Outcome(call, began_s, self.now_s, **fields))
            self._step()
            self._work(role)

        def act():
            result["value"] = self._obey(call)

        if began_s > call.deadline_s:
            self._at(began_s, lambda: finish(skipped=True))
            return
        if (call.role, call.method) == ("stage", "home") and not self.homed:
            self.homings.append((began_s, began_s + HOMING_S))
            self._at(began_s + HOMING_S, lambda: (setattr(self, "homed", True), finish()))
            return
        # A stalled link delivers in the end, even after the caller has given up.
        answer_s = max(began_s, self.frozen_until[role]) + self._period_s * self._random.uniform(0.01, 0.04)
        self._at(self._random.choice([began_s, answer_s]), act)
        if answer_s - began_s > TIMEOUT_S:
            self._at(began_s + TIMEOUT_S, lambda: finish(error=f"the {role} timed out"))
        else:
            self._at(answer_s, lambda: finish(**result))

    def _obey(self, call):
        match call.role, call.method:
            case role, "stop" | "open":
                self.on[role] = False
                self._scanning = self._scanning and role != "tuner"
                scanner = ScannerDescription(L7_4, Sampling(62.5, 2048), Sampling(62.5, 2560), self.apertures)
                return Opened("virtual", scanner if role == "scanner" else None)
            case "laser", "is_warm":
                return True
            case "hifu", "prepare":
                self.on["hifu"], self._burst_s = True, call.arguments[2]
            case "hifu", "burst" if self.on["hifu"]:
                self.bursts.append((self.now_s, self.now_s + self._burst_s))
            case "tuner", "start_scan":
                self._schedule, self._scanning, self._pulses = call.arguments[0], True, 0
            case "tuner", "tune":
                self._schedule, self._scanning = call.arguments, False
            case "tuner", "pulse_count":
                return self._pulses
            case "meter", "read":
                readings, self._readings = self._readings, []
                return readings
            case role, "start" | "allow_pulses":
                self.on[role] = True
                self._count = 0 if role == "scanner" else self._count
                self._readings = [] if role == "meter" else self._readings
            case "stage", "move_to":
                self.position_mm, self._arrives_s = call.arguments[0], self.now_s + 0.3
            case "stage", "status":
                return StageStatus(self.position_mm, self.now_s < self._arrives_s, self.homed)
        return None

    def _flash(self):
        timed = "timer" in self.machine.rig.roles
        if not self.on["timer" if timed else "scanner"]:
            return
        seen = {role: self.slips.pop(role, 1) for role in ("scanner", "tuner", "meter")}
        if not seen["scanner"] and not timed:
            return
        wavelength_nm = self._schedule[self._pulses % len(self._schedule)]
        energy_mj = self.pulse_mj * self._random.uniform(0.8, 1.2) * self.on["laser"]
        self._pulses += seen["tuner"] * self._scanning
        if energy_mj:
            self.lights.append(self.now_s)
            readings = [0.08 * energy_mj] * seen["meter"]
            self._at(self.now_s + 0.14 * self._period_s, lambda: self._readings.extend(readings))
        swamped = bool(self.bursts) and self.bursts[-1][1] > self.now_s
        truth = [wavelength_nm, 1000 * energy_mj * (not self.blocked), 0, swamped]
        if self.on["scanner"] and seen["scanner"]:
            self._capture(truth)
            if seen["scanner"] > 1:
                self._at(self.now_s + self._period_s / 2, lambda: self._stray(timed))

    def _stray(self, timed):
        if self.on["scanner"]:
            self._pulses += self._scanning and not timed
            self._capture([0, 0, 0, 0])

    def _capture(self, truth):
        truth[2] = self._count % self.apertures
        capture = self.sense(truth)
        self._count += 1
        sent_s = max(
            self.now_s + self._transfer_s + self._random.expovariate(25 / self._period_s),
            self.frozen_until["scanner"],
        )
        self._delivered_s = max(self._delivered_s, sent_s)

        def deliver():
            if self.on["scanner"] and capture.count < self._count:
                self.machine.outcome(Outcome(Call("scanner", "read"), self.now_s, self.now_s, capture))
                self._step()

        self._at(self._delivered_s, deliver)
