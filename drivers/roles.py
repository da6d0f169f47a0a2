"""What the controller may ask of each kind of instrument.

A driver class has a nested `Settings` struct, which is its table in the rig file, and takes one
instance of it. Its constructor does no I/O. One thread uses it at a time. Every call returns within
a time-out, and a failure raises `InstrumentError`; an impossible argument raises `ValueError`
before anything is sent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Protocol, runtime_checkable

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from .probe import Probe, Sampling

QSWITCH_DELAY_RANGE_US = (100.0, 500.0)
MAX_BURST_S = 0.040


class InstrumentError(OSError):
    """An instrument was silent, refused a command, or said something unexpected."""


def require_range(name: str, value: float, low: float, high: float) -> None:
    """Raise ValueError unless the value is within these bounds. NaN never is."""
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value:g}")


def require_below(low_name: str, low: float, high_name: str, high: float) -> None:
    """Raise ValueError unless two settings are in order."""
    if not low < high:
        raise ValueError(f"{low_name} must be below {high_name}")


class DriverSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """An instrument's table in the rig file, less the key `driver`."""


class LinkSettings(DriverSettings, frozen=True, kw_only=True):
    """The keys of every instrument that is wired to the computer. None has a default address."""

    address: Annotated[
        str, Meta(min_length=1, description="A serial port, socket://HOST:PORT, or a VISA resource name.")
    ]
    timeout_s: Annotated[float, Meta(ge=0.05, le=5, description="Longest wait for one reply.")] = 0.5


LowestMm = Annotated[float, Meta(ge=-2000, le=2000, description="Lowest position that is safe to visit.")]
HighestMm = Annotated[float, Meta(ge=-2000, le=2000, description="Highest position that is safe to visit.")]


class StageSettings(LinkSettings, frozen=True, kw_only=True):
    """A stage's settings also bound its travel, which plans are checked against."""

    min_mm: LowestMm
    max_mm: HighestMm

    def __post_init__(self) -> None:
        require_below("min_mm", self.min_mm, "max_mm", self.max_mm)


class SetWavelength(msgspec.Struct, frozen=True, tag=True):
    """A task for the operator, which `str` puts into words."""

    wavelength_nm: float

    def __str__(self) -> str:
        return f"Set the laser to {self.wavelength_nm:g} nm"


class MoveStage(msgspec.Struct, frozen=True, tag=True):
    """A task for the operator, which `str` puts into words. The position is on the stage's own scale."""

    position_mm: float

    def __str__(self) -> str:
        return f"Move the stage to {self.position_mm:g} mm"


OperatorTask = SetWavelength | MoveStage


class OperatorNeededError(InstrumentError):
    """The call cannot be carried out until a person has done `task`: see `HandOperated`."""

    def __init__(self, task: OperatorTask) -> None:
        super().__init__(f"the operator is needed: {task}")
        self.task = task


@runtime_checkable
class Instrument(Protocol):
    """The life cycle of every driver."""

    def open(self) -> str:
        """Connect, stop any output or motion, and return the instrument's identity."""
        ...

    def poll(self) -> None:
        """Prove the link, keep it alive, and raise if the instrument has faulted or left its set state."""
        ...

    def stop(self) -> None:
        """End all output or motion, whatever the state is thought to be, and read that back."""
        ...

    def close(self) -> None:
        """Try to stop, then disconnect. It never raises, and may be repeated or followed by `open`."""
        ...


@runtime_checkable
class HandOperated(Instrument, Protocol):
    """A tuner or stage that a person sets.

    Its `tune`, `home` or `move_to` raises `OperatorNeededError` at once. Ask the operator to do the
    error's `task`, pass it to `confirm`, and make the same call again, which now succeeds.
    `stop`, `open` or a call that needs another task withdraws the request.
    """

    def confirm(self, task: OperatorTask) -> None:
        """The operator has done this. Raises ValueError unless it is the task last asked for."""
        ...


@runtime_checkable
class Laser(Instrument, Protocol):
    """The pump, on its internal flashlamp and an external Q-switch."""

    def start_lamp(self) -> None:
        """Start the flashlamp, which emits no pulse as yet."""
        ...

    def is_warm(self) -> bool:
        """Whether the lamp has flashed for long enough to allow pulses."""
        ...

    def allow_pulses(self) -> None:
        """From now until `stop`, each Q-switch trigger emits light."""
        ...


@runtime_checkable
class FreeRunningLaser(Laser, Protocol):
    """A laser that fires its own Q-switch. **Its light ignores `stop`**, and may be on at any time.

    The scanner receives on its sync output, so it is started with no delay, and the rig has no timer.
    """

    @property
    def off_switch(self) -> str:
        """What does put out the light, in words for the operator."""
        ...


@runtime_checkable
class Tuner(Instrument, Protocol):
    """Whatever chooses the wavelength."""

    def home(self) -> None:
        """Find the reference position, unless that is known since `open`."""
        ...

    def tune(self, wavelength_nm: float) -> None:
        """Go to one wavelength, and return when it is read back."""
        ...


@runtime_checkable
class BoundedTuner(Tuner, Protocol):
    """A tuner whose settings give its range, so that a rig file can be checked before anything is opened."""

    @property
    def range_nm(self) -> tuple[float, float]:
        """The shortest and the longest wavelength."""
        ...


@runtime_checkable
class ScanningTuner(Tuner, Protocol):
    """A tuner that steps on each Q-switch trigger."""

    def start_scan(self, schedule_nm: Sequence[float]) -> None:
        """Zero the count. Pulse n, from 0, then has the wavelength `schedule_nm[n % len(schedule_nm)]`."""
        ...

    def pulse_count(self) -> int:
        """Triggers seen since `start_scan`. Raises if one came while the motor was off its target."""
        ...


@runtime_checkable
class Timer(Instrument, Protocol):
    """A delay generator between the flashlamp's sync output and the Q-switch."""

    def start(self, qswitch_delay_us: float) -> None:
        """Fire the Q-switch this long after each flash, until `stop`."""
        ...


@dataclass(frozen=True)
class Capture:
    """What the scanner received for one trigger."""

    count: int  # triggers acted on since `start`, from 0; a gap means lost data
    time_s: float  # on the scanner's own clock, which never wraps
    aperture: int  # which block of elements received it; 0 has the lowest numbers
    samples: NDArray[np.int16]  # (elements / apertures, time)
    echo: NDArray[np.int16] | None = None  # (elements, time): a plane-wave frame taken within 2 ms after


@runtime_checkable
class Scanner(Instrument, Protocol):
    """The ultrasound system. Its properties are known after `open`."""

    @property
    def probe(self) -> Probe: ...

    @property
    def apertures(self) -> int:
        """How many shots make a whole frame. Each receives the next equal block of the probe's elements."""
        ...

    @property
    def sampling(self) -> Sampling:
        """Of a photoacoustic shot."""
        ...

    @property
    def echo_sampling(self) -> Sampling:
        """Of a B-mode frame."""
        ...

    def start(self, qswitch_delay_us: float | None) -> None:
        """Fire the Q-switch this long after each flash.

        Given None, only receive, on the trigger of a timer or a free-running laser.
        """
        ...

    def read(self, timeout_s: float) -> Capture | None:
        """The next capture, or None if none began to arrive in time. Calling it keeps the sequence alive."""
        ...


@dataclass(frozen=True, kw_only=True)
class BurstLimits:
    """The counted bursts that a generator can make. Pairs are (least, most)."""

    frequency_mhz: tuple[float, float]
    drive_vpp: tuple[float, float]
    max_cycles: int

    def longest_burst_s(self, frequency_mhz: float) -> float:
        return min(MAX_BURST_S, self.max_cycles / (frequency_mhz * 1e6))

    def require(self, frequency_mhz: float, drive_vpp: float, burst_s: float) -> None:
        """Raise a ValueError that names whichever of these is out of range."""
        require_range("frequency_mhz", frequency_mhz, *self.frequency_mhz)
        require_range("drive_vpp", drive_vpp, *self.drive_vpp)
        one_cycle_s = 1e-6 / frequency_mhz
        require_range("burst_s", burst_s, one_cycle_s, self.longest_burst_s(frequency_mhz))


@runtime_checkable
class Hifu(Instrument, Protocol):
    """A generator that ends each burst by itself."""

    @property
    def limits(self) -> BurstLimits:
        """Those of the driver's whole family of generators, and after `open` those of this model."""
        ...

    def prepare(self, frequency_mhz: float, drive_vpp: float, burst_s: float) -> None:
        """Set up a counted burst, read every setting back, then connect the output. Emits nothing."""
        ...

    def burst(self) -> None:
        """Send one trigger, once, and return when the generator has confirmed it, not when it ends."""
        ...


@runtime_checkable
class Stage(Instrument, Protocol):
    """One axis, which moves the tissue and the imaging head past each other."""

    def home(self) -> None:
        """Enable the axis and, unless it is homed already, home it. Returns at rest."""
        ...

    def move_to(self, position_mm: float) -> None:
        """Begin a move and return."""
        ...

    def status(self) -> "StageStatus":
        """Raises on an axis fault."""
        ...


@dataclass(frozen=True)
class StageStatus:
    """Where the stage is. The position means little until it is homed."""

    position_mm: float
    moving: bool
    homed: bool


@runtime_checkable
class Meter(Instrument, Protocol):
    """Measures the energy of each pulse, behind a pick-off."""

    def start(self) -> None:
        """Discard earlier readings and report one a pulse."""
        ...

    def read(self) -> list[float]:
        """New readings in mJ at the head, oldest first; infinity for over-range.

        It makes a round trip, so the list holds everything that the meter sent before this call.
        """
        ...
