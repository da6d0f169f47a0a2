"""The whole rig on the wall clock: every emulator, one trigger line, and one block of tissue."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...drivers.registry import ROLES
from ...drivers.roles import MoveStage, OperatorTask, SetWavelength
from .. import light
from ..head import Head
from .apparatus import Apparatus, Fault, OnEvent
from .by_hand import (
    FixedWavelengthEmulator,
    FreeRunningLaserEmulator,
    ManualStageEmulator,
    ManualTunerEmulator,
)
from .dg645 import DG645Emulator
from .ekspla import EksplaEmulator
from .ensemble import EnsembleEmulator
from .galil import GalilEmulator
from .generator import acoustic_power_w
from .gentec import GentecEmulator
from .keysight import KeysightEmulator
from .quantel import QuantelEmulator
from .tektronix import TektronixEmulator
from .verasonics import Reception, VerasonicsEmulator

RECEPTION_S = 0.002  # from the flash to the end of the B-mode frame
METER_NOISE = 0.005
MAX_RATE_HZ = 200

_Chosen = TypeVar("_Chosen", bound=Apparatus)


class BenchWorld(Protocol):
    """What the bench needs of `sim.world.World`. Only the bench's clock thread touches it."""

    head: Head
    stage_mm: float

    def advance(self, seconds: float, energy_j: float, /) -> None: ...

    def shot(
        self, wavelength_nm: float, energy_mj: float, aperture: int, /, hifu: bool = False
    ) -> NDArray[np.int16]: ...

    def echo(self) -> NDArray[np.int16]: ...


class LitReception(NamedTuple):
    """One reception by the scanner, with the light that reached the tissue for it."""

    reception: Reception
    wavelength_nm: float
    energy_mj: float


def pick_off_ratio(wavelength_nm: float) -> float:
    """The meter's reading over the pulse's energy: two faces of a glass plate, with a little dispersion."""
    return 0.08 * (1 - 2e-4 * (wavelength_nm - 780))


class Bench:
    """A context manager. The emulators are its attributes, named for their roles.

    The scanner, the HIFU transducer and by default the laser's rate are those of `world.head`.
    `laser`, `tuner`, `hifu` and `stage` choose an instrument by its driver's name. A tuner that is fixed,
    or set by hand, begins at `wavelength_nm`.

    Each flash of the lamp becomes a Q-switch trigger in the scanner, in the timer if there is one, or in a
    free-running laser itself. That trigger goes to the pump, to the tuner (which moves for the next pulse)
    and, unless it came from there, to the scanner.

    `on_event` is called one event at a time from any of the bench's threads, and must not call the bench.
    `on_tick` is called by the clock thread after each period, when it may read the world.
    """

    pick_off_ratio = staticmethod(pick_off_ratio)
    acoustic_power_w = staticmethod(acoustic_power_w)

    def __init__(
        self,
        world: BenchWorld,
        *,
        laser: Literal["quantel", "free_running"] = "quantel",
        tuner: Literal["galil", "ekspla", "fixed", "manual"] = "galil",
        hifu: Literal["keysight33500", "tektronix_afg"] = "keysight33500",
        stage: Literal["ensemble", "manual"] = "ensemble",
        timer: bool = False,
        wavelength_nm: float = 760.0,
        warm_up_s: float = 8.0,
        rate_hz: float | None = None,
        on_event: OnEvent | None = None,
        on_tick: Callable[[], None] | None = None,
        seed: int = 0,
    ) -> None:
        head = world.head
        if rate_hz is None:
            rate_hz = head.laser_rate_hz
        if not 0 < rate_hz <= MAX_RATE_HZ:
            raise ValueError(f"rate_hz must be above 0 and at most {MAX_RATE_HZ}, not {rate_hz}")
        if timer and laser == "free_running":
            raise ValueError("a free-running laser times its own Q-switch, and takes no timer")
        self.world = world
        self.period_s = 1 / rate_hz
        self.error: Exception | None = None  # what stopped the clock; raised again on leaving
        self._on_event = on_event
        self._on_tick = on_tick
        self._event_lock = threading.Lock()
        self._random = random.Random(seed)
        self._closing = threading.Event()

        report = self._report
        self.laser = _choose(laser, (QuantelEmulator(report, warm_up_s), FreeRunningLaserEmulator(report)))
        tuners = (
            GalilEmulator(report),
            EksplaEmulator(report),
            FixedWavelengthEmulator(report, wavelength_nm),
            ManualTunerEmulator(report, wavelength_nm),
        )
        self.tuner = _choose(tuner, tuners)
        self.timer = DG645Emulator(report) if timer else None
        self.scanner = VerasonicsEmulator(report, head=head)
        bowl_mhz = head.bowl.frequency_mhz
        self.hifu = _choose(hifu, (KeysightEmulator(report, bowl_mhz), TektronixEmulator(report, bowl_mhz)))
        self.stage = _choose(stage, (EnsembleEmulator(report), ManualStageEmulator(report)))
        self.meter = GentecEmulator(report)
        self.emulators: dict[str, Apparatus] = {role: getattr(self, role) for role in ROLES}
        if not timer:
            del self.emulators["timer"]

    def settings(self) -> dict[str, dict[str, Any]]:
        """Each role's table in a rig file."""
        return {role: emulator.settings() for role, emulator in self.emulators.items()}

    def operate(self, task: OperatorTask) -> None:
        """Do what a driver has asked of the operator. Confirming it to the driver is the caller's part."""
        if isinstance(task, SetWavelength) and isinstance(self.tuner, ManualTunerEmulator):
            self.tuner.set_nm = task.wavelength_nm
        elif isinstance(task, MoveStage) and isinstance(self.stage, ManualStageEmulator):
            self.stage.move(task.position_mm)
        else:
            raise ValueError(f"this cannot be done by hand on this bench: {task}")

    def faults_for(self, role: str) -> tuple[Fault, ...]:
        """What can be injected into one instrument."""
        if role not in self.emulators:
            raise ValueError(f"this bench has no {role!r}; it has {', '.join(self.emulators)}")
        return self.emulators[role].possible_faults

    def require_fault(self, role: str, fault: Fault | str) -> None:
        """Raise a ValueError unless this fault can be injected into that instrument."""
        if fault not in self.faults_for(role):
            raise ValueError(
                f"the {role} has no fault {str(fault)!r}; it has {', '.join(self.faults_for(role))}"
            )

    def inject(self, role: str, fault: Fault | str) -> None:
        """Start a fault in one instrument."""
        self.require_fault(role, fault)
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
            clock = threading.Thread(target=self._run_clock, name="bench clock", daemon=True)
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

    def _run_clock(self) -> None:
        began_s = time.perf_counter()
        periods = 0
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
        """One lamp period, which ends with the flash at `time_s`."""
        # The counts and the meter's reading go out first, as rendering is slow.
        exposures = self._flash(time_s) if self.laser.flashes_at(time_s) else []
        self._follow_stage(time_s)
        self.world.advance(self.period_s, self.hifu.energy_j(time_s - self.period_s, time_s))
        for reception, wavelength_nm, energy_mj in exposures:
            _sleep_until(time_s + RECEPTION_S)
            polluted = self.hifu.energy_j(reception.time_s, reception.time_s + RECEPTION_S) > 0
            samples = self.world.shot(wavelength_nm, energy_mj, reception.aperture, hifu=polluted)
            echo = self.world.echo() if reception.with_echo else None
            self.scanner.deliver(reception, samples, echo)
        if self._on_tick:
            self._on_tick()

    def _follow_stage(self, time_s: float) -> None:
        """Each new position is rendered afresh, which is slow, so a late clock skips those on the way."""
        stage_mm = self.stage.position_mm(time_s)
        is_on_its_way = self.stage.position_mm(time_s + self.period_s) != stage_mm
        is_late = time.perf_counter() > time_s + self.period_s / 2
        if not (is_on_its_way and is_late):
            self.world.stage_mm = stage_mm

    def _flash(self, time_s: float) -> list[LitReception]:
        """Run the trigger line for one flash of the lamp."""
        # A doubled pulse is a stray edge half a period after the real one, when the rod is empty.
        edges_s = (time_s, time_s + self.period_s / 2)
        if isinstance(self.laser, FreeRunningLaserEmulator):
            delay_us = None
            qswitch_triggers = 1
            receptions = self._trigger_scanner(edges_s)
        elif self.timer:
            delay_us = self.timer.trigger(time_s)
            qswitch_triggers = 0 if delay_us is None else 1
            receptions = self._trigger_scanner(edges_s) if qswitch_triggers else []
        else:
            receptions = self._trigger_scanner(edges_s)
            delay_us = receptions[0].qswitch_delay_us if receptions else None
            qswitch_triggers = len(receptions) if delay_us else 0

        wavelength_nm = self.tuner.wavelength_nm(time_s)
        if qswitch_triggers:
            stray_triggers = qswitch_triggers - 1
            for edge_s in edges_s[: self.tuner.pulses_seen() + stray_triggers]:
                self.tuner.trigger(edge_s)
        count = receptions[0].count if receptions else None
        energy_mj = self._emit_light(time_s, wavelength_nm, delay_us, count)
        energies_mj = (energy_mj, 0.0)  # the stray edge is dark
        return [
            LitReception(each, wavelength_nm, mj) for each, mj in zip(receptions, energies_mj, strict=False)
        ]

    def _trigger_scanner(self, edges_s: tuple[float, float]) -> list[Reception]:
        """Give the scanner as many of these edges as it sees."""
        if not self.scanner.running:
            return []
        receptions = [self.scanner.trigger(edge_s) for edge_s in edges_s[: self.scanner.pulses_seen()]]
        return [reception for reception in receptions if reception]

    def _emit_light(
        self, time_s: float, wavelength_nm: float, delay_us: float | None, count: int | None
    ) -> float:
        """Fire the pulse, if the pump gives one, and meter it. Returns the mJ that reach the tissue."""
        share = self.laser.energy_share(delay_us)
        if not share:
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


def _choose(driver: str, options: Sequence[_Chosen]) -> _Chosen:
    """The one of these that the named driver works with."""
    for option in options:
        if option.driver == driver:
            return option
    raise ValueError(f"{driver!r} is not one of {', '.join(option.driver for option in options)}")


def _sleep_until(time_s: float) -> None:
    wait_s = time_s - time.perf_counter()
    if wait_s > 0:
        time.sleep(wait_s)
