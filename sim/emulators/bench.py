"""The whole rig on the wall clock: every emulator, one trigger line, and one block of tissue."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from .. import light
from .base import FAULTS_BY_ROLE, Emulator, Fault, OnEvent
from .dg645 import DG645Emulator
from .ekspla import EksplaEmulator
from .ensemble import EnsembleEmulator
from .galil import GalilEmulator
from .gentec import GentecEmulator
from .keysight import KeysightEmulator, acoustic_power_w
from .quantel import QuantelEmulator
from .verasonics import Acquisition, VerasonicsEmulator

__all__ = ["FAULTS_BY_ROLE", "Bench", "Fault", "World", "acoustic_power_w", "pick_off_ratio"]

RECEPTION_S = 0.002  # from the flash to the end of the B-mode frame
METER_NOISE = 0.005


class World(Protocol):
    """Only the bench's clock thread touches it."""

    stage_mm: float

    def advance(self, seconds: float, energy_j: float, /) -> None: ...

    def shot(
        self, wavelength_nm: float, energy_mj: float, half: int, /, hifu: bool = False
    ) -> NDArray[np.int16]: ...

    def echo(self) -> NDArray[np.int16]: ...


def pick_off_ratio(wavelength_nm: float) -> float:
    """The meter's reading over the pulse's energy: two faces of a glass plate, with a little dispersion."""
    return 0.08 * (1 - 2e-4 * (wavelength_nm - 780))


class Bench:
    """A context manager. The emulators are its attributes, named for their roles.

    Each flash of the lamp becomes a Q-switch trigger in the scanner or, if there is one, the timer. That
    trigger goes to the pump, to the tuner (which moves for the next pulse) and from a timer to the scanner.
    `on_event` is called one event at a time from any of the bench's threads, and must not call the bench.
    `on_tick` is called by the clock thread after each period, when it may read the world.
    """

    pick_off_ratio = staticmethod(pick_off_ratio)
    acoustic_power_w = staticmethod(acoustic_power_w)

    def __init__(
        self,
        world: World,
        *,
        timer: bool = False,
        tuner: Literal["galil", "ekspla"] = "galil",
        warm_up_s: float = 8.0,
        rate_hz: float = 20.0,
        on_event: OnEvent | None = None,
        on_tick: Callable[[], None] | None = None,
        seed: int = 0,
    ) -> None:
        if not 0 < rate_hz <= 200:
            raise ValueError(f"rate_hz must be above 0 and at most 200, not {rate_hz}")
        if tuner not in ("galil", "ekspla"):
            raise ValueError(f"the tuner must be galil or ekspla, not {tuner!r}")
        self.world = world
        self.period_s = 1 / rate_hz
        self.error: Exception | None = None  # what stopped the clock; raised again on leaving
        self._on_event, self._on_tick = on_event, on_tick
        self._event_lock = threading.Lock()
        self._random = random.Random(seed)
        self._closing = threading.Event()
        self.laser = QuantelEmulator(self._report, warm_up_s)
        self.tuner = GalilEmulator(self._report) if tuner == "galil" else EksplaEmulator(self._report)
        self.timer = DG645Emulator(self._report) if timer else None
        self.scanner = VerasonicsEmulator(self._report)
        self.hifu = KeysightEmulator(self._report)
        self.stage = EnsembleEmulator(self._report)
        self.meter = GentecEmulator(self._report)
        self.emulators: dict[str, Emulator] = {
            role: emulator for role in FAULTS_BY_ROLE if (emulator := getattr(self, role))
        }

    def settings(self) -> dict[str, dict[str, Any]]:
        """Each role's table in a rig file."""
        return {role: emulator.settings() for role, emulator in self.emulators.items()}

    def faults_for(self, role: str) -> tuple[Fault, ...]:
        if role not in self.emulators:
            raise ValueError(f"this bench has no {role!r}; it has {', '.join(self.emulators)}")
        uncounted = isinstance(self.emulators[role], EksplaEmulator)
        return tuple(fault for fault in FAULTS_BY_ROLE[role] if not (uncounted and fault.endswith("pulse")))

    def inject(self, role: str, fault: Fault | str) -> None:
        if fault not in self.faults_for(role):
            raise ValueError(
                f"the {role} has no fault {str(fault)!r}; it has {', '.join(self.faults_for(role))}"
            )
        self.emulators[role].emit("fault", role=role, fault=str(fault))
        self.emulators[role].inject(Fault(fault))

    def clear(self, role: str) -> None:
        """End its faults. What they caused stays: the lamp is still off, the axis fault still latched."""
        self.faults_for(role)
        self.emulators[role].emit("fault_cleared", role=role)
        self.emulators[role].clear()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for emulator in self.emulators.values():
                stack.enter_context(emulator)
            self._closing.clear()
            clock = threading.Thread(target=self._run, name="bench clock", daemon=True)
            clock.start()
            stack.callback(clock.join)
            stack.callback(self._closing.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        if self.error:
            raise self.error

    def _report(self, event: dict[str, Any]) -> None:
        if self._on_event:
            with self._event_lock:
                self._on_event(event)

    def _run(self) -> None:
        began_s, periods = time.perf_counter(), 0
        try:
            while not self._closing.is_set():
                periods += 1
                time_s = began_s + periods * self.period_s
                _sleep_until(time_s)  # a late clock catches up, and skips no flash
                self._period(time_s)
        except Exception as error:
            self.error = error
            self.laser.emit("bench_error", error=repr(error))

    def _period(self, time_s: float) -> None:
        # The counts and the meter's reading go out first, as rendering is slow.
        shots = self._flash(time_s) if self.laser.flashes_at(time_s) else []
        self.world.stage_mm = self.stage.position_mm(time_s)
        self.world.advance(self.period_s, self.hifu.energy_j(time_s - self.period_s, time_s))
        for acquisition, wavelength_nm, energy_mj in shots:
            _sleep_until(time_s + RECEPTION_S)
            polluted = self.hifu.energy_j(acquisition.time_s, acquisition.time_s + RECEPTION_S) > 0
            samples = self.world.shot(wavelength_nm, energy_mj, acquisition.aperture, hifu=polluted)
            self.scanner.deliver(acquisition, samples, self.world.echo() if acquisition.with_echo else None)
        if self._on_tick:
            self._on_tick()

    def _flash(self, time_s: float) -> list[tuple[Acquisition, float, float]]:
        """Run the trigger line. Returns each acquisition, with the light that reached the tissue for it."""
        # A doubled pulse is a stray edge half a period after the real one, when the rod is empty.
        edges_s = (time_s, time_s + self.period_s / 2)
        acquisitions: list[Acquisition] = []
        delay_us = self.timer.delay_us() if self.timer else None
        triggers = int(delay_us is not None)
        if self.scanner.running and (triggers or not self.timer):
            for edge_s in edges_s[: self.scanner.pulses_seen()]:
                if acquisition := self.scanner.trigger(edge_s):
                    acquisitions.append(acquisition)
        if not self.timer and acquisitions and (delay_us := acquisitions[0].qswitch_delay_us):
            triggers = len(acquisitions)

        wavelength_nm = self.tuner.wavelength_nm(time_s)
        if triggers:
            for edge_s in edges_s[: triggers - 1 + self.tuner.pulses_seen()]:
                self.tuner.trigger(edge_s)
        energy_mj = self._emit_light(
            time_s, wavelength_nm, delay_us, acquisitions[0].count if acquisitions else None
        )
        return [(each, wavelength_nm, 0.0 if index else energy_mj) for index, each in enumerate(acquisitions)]

    def _emit_light(
        self, time_s: float, wavelength_nm: float, delay_us: float | None, count: int | None
    ) -> float:
        if not (share := self.laser.energy_share(delay_us)):
            return 0.0
        jitter = max(self._random.gauss(1, light.ENERGY_JITTER), 0)
        energy_mj = float(light.pulse_energy_mj(wavelength_nm)) * share * jitter
        blocked = Fault.BLOCKED_BEAM in self.laser.faults
        self.laser.emit(
            "light", time_s, wavelength_nm=wavelength_nm, energy_mj=energy_mj, count=count, blocked=blocked
        )
        for _ in range(self.meter.pulses_seen()):
            self.meter.pulse(energy_mj * pick_off_ratio(wavelength_nm) * self._random.gauss(1, METER_NOISE))
        return 0.0 if blocked else energy_mj


def _sleep_until(time_s: float) -> None:
    if (wait_s := time_s - time.perf_counter()) > 0:
        time.sleep(wait_s)
