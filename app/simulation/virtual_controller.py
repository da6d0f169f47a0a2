"""The real state machine and processor round a simulated block, in virtual time."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ...drivers.roles import (
    Capture,
    Hifu,
    Instrument,
    Laser,
    Meter,
    Scanner,
    ScanningTuner,
    Stage,
    StageStatus,
)
from ...sim.emulators.bench import METER_NOISE
from ...sim.light import ENERGY_JITTER, pulse_energy_mj
from ...sim.world import World
from ..common.settings import checked, to_tables
from ..control.calls import SCANNER, STAGE, Call, Opened, Outcome, Role, ScannerDescription
from ..control.health_monitor import PROCESSOR
from ..control.machine import Machine
from ..control.messages import Alive, Command, Event
from ..control.rig import Imaging, Rig
from ..imaging.processor import Processor
from ..imaging.records import Shot
from .virtual import ECHO_EVERY

TICK_S = 0.008  # the longest that the controller sleeps
STAGE_MM_PER_S = 5.0
PICK_OFF = 0.08
FULL_POWER_W = 20.0  # at 1 Vpp


def virtual_rig(world: World, imaging: Imaging) -> Rig:
    """A rig file for the world's head. No driver is ever opened."""
    roles: dict[str, Any] = {
        role: {"driver": "none"} for role in ("laser", "tuner", "scanner", "hifu", "meter")
    }
    tables = roles | {
        "stage": {"driver": "none", "min_mm": -20, "max_mm": 20},
        "imaging": to_tables(imaging),
        "timing": {"rate_hz": world.head.laser_rate_hz, "meter_ms": 0.0},
        "limits": {"max_drive_vpp": 1.0},
        "calibration": {
            "focus_mm": world.focus_mm,
            "drive_vpp_to_w": [(1.0, FULL_POWER_W)],
            "pick_off": [(690, PICK_OFF), (950, PICK_OFF)],
        },
    }
    return checked({"simulated": True, **tables}, Rig, "the virtual rig")


class VirtualInstruments:
    """Faultless and instant. The power that truly goes in is `power_factor` times the calibrated one."""

    def __init__(self, world: World, seed: int, power_factor: float) -> None:
        self.energy_j = 0.0  # delivered, by the calibration
        self._world = world
        self._rng = np.random.default_rng(seed)
        self._power_factor = power_factor
        self._schedule_nm: list[float] = []
        self._pulses = 0
        self._readings: list[float] = []
        self._is_firing = False
        self._burst_j = 0.0
        self._gap_j = 0.0  # since the last pulse
        self._arrives_s = -math.inf

    def obey(self, call: Call, now_s: float) -> Any:
        """What the driver's method would return."""
        world = self._world
        if call.is_to(Instrument.open):
            head = world.head
            scanner = ScannerDescription(head.probe, head.sampling, head.echo_sampling, head.apertures)
            return Opened("virtual", scanner if call.role == SCANNER.name else None)
        if call.is_to(Laser.is_warm):
            return True
        if call.is_to(ScanningTuner.pulse_count):
            return self._pulses
        if call.is_to(Meter.read):
            readings = self._readings
            self._readings = []
            return readings
        if call.is_to(Stage.status):
            return StageStatus(world.stage_mm, now_s < self._arrives_s, True)
        self._act(call, now_s)
        return None

    def _act(self, call: Call, now_s: float) -> None:
        if call.is_to(ScanningTuner.start_scan):
            self._schedule_nm = call.arguments[0]
            self._pulses = 0
        elif call.role == SCANNER.name and not call.is_to(Instrument.poll):
            self._is_firing = call.is_to(Scanner.start)
        elif call.is_to(Hifu.prepare):
            _, drive_vpp, burst_s = call.arguments
            self._burst_j = FULL_POWER_W * drive_vpp**2 * burst_s
        elif call.is_to(Hifu.burst):
            self._gap_j += self._burst_j
            self.energy_j += self._burst_j
        elif call.is_to(Stage.move_to):
            self._arrives_s = now_s + abs(call.arguments[0] - self._world.stage_mm) / STAGE_MM_PER_S
            self._world.stage_mm = call.arguments[0]

    def flash(self, now_s: float) -> Capture | None:
        """Let one period of the lamp pass, and fire a pulse if the scanner has been started."""
        world = self._world
        world.advance(1 / world.head.laser_rate_hz, self._power_factor * self._gap_j)
        self._gap_j = 0.0
        if not self._is_firing:
            return None
        count = self._pulses
        self._pulses += 1
        wavelength_nm = self._schedule_nm[count % len(self._schedule_nm)]
        energy_mj = pulse_energy_mj(wavelength_nm) * self._rng.normal(1, ENERGY_JITTER)
        self._readings.append(PICK_OFF * energy_mj * self._rng.normal(1, METER_NOISE))
        aperture = count % world.head.apertures
        echo = world.echo() if count % ECHO_EVERY == ECHO_EVERY - 1 else None
        return Capture(count, now_s, aperture, world.shot(wavelength_nm, energy_mj, aperture), echo)


class VirtualController:
    """Give it commands with `send`, and let time pass with `run_until`."""

    def __init__(self, world: World, imaging: Imaging, seed: int = 0, power_factor: float = 1.0) -> None:
        self.now_s = 0.0
        self.events: list[Event] = []
        self.instruments = VirtualInstruments(world, seed, power_factor)
        self.machine = Machine(virtual_rig(world, imaging), True, lambda: self.now_s)
        self._flash_s = 0.0  # when the lamp next flashes
        self._in_transfer: deque[tuple[float, Capture]] = deque()  # and when each arrives
        for role in self.machine.rig.roles:
            self._make(Role[Instrument](role).call(Instrument.open))
        assert self.machine.monitor.setup
        self._processor = Processor(self.machine.monitor.setup, threads=1)
        self._tick()

    def send(self, command: Command) -> None:
        self.machine.command(command, self.now_s)

    def run_until(self, condition: Callable[[], bool]) -> None:
        """A fault raises a ValueError."""
        while not condition():
            arrives_s = self._in_transfer[0][0] if self._in_transfer else math.inf
            due_s = self.machine.due_s if self.machine.due_s > self.now_s else math.inf
            self.now_s = min(self.now_s + TICK_S, self._flash_s, arrives_s, due_s)
            self._tick()
            if fault := self.machine.fault_reason:
                raise ValueError(fault)

    def _tick(self) -> None:
        machine = self.machine
        if self.now_s >= self._flash_s:
            self._flash()
        if self._in_transfer and self._in_transfer[0][0] <= self.now_s:
            _, capture = self._in_transfer.popleft()
            machine.outcome(Outcome(SCANNER.call(Scanner.read, TICK_S), self.now_s, self.now_s, capture))
        machine.step()
        while machine.outbox:
            self._take(machine.outbox.pop(0))
            if not machine.outbox:
                machine.step()

    def _flash(self) -> None:
        """With each period come a pulse, and a word from everything that the controller listens for."""
        machine = self.machine
        timing = machine.rig.timing
        self._flash_s += 1 / timing.rate_hz
        if capture := self.instruments.flash(self.now_s):
            self._in_transfer.append((self.now_s + timing.transfer_ms / 1000, capture))
        for role in machine.rig.roles:
            is_stage = role == STAGE.name
            self._make(STAGE.call(Stage.status) if is_stage else Role[Instrument](role).call(Instrument.poll))
        machine.monitor.operator_s = self.now_s
        machine.report(Alive(name=PROCESSOR, seen_s=self.now_s, setup=machine.monitor.setup))

    def _take(self, item: Call | Shot | Event) -> None:
        if isinstance(item, Call):
            self._make(item)
        elif isinstance(item, Shot):
            self._processor.add(item)
            self.machine.report(self._processor.map().summary)
        else:
            self.events.append(item)

    def _make(self, call: Call) -> None:
        self.machine.outcome(Outcome(call, self.now_s, self.now_s, self.instruments.obey(call, self.now_s)))
