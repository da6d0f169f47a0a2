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


class LinkSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The keys that every instrument's table has. No instrument has a default address."""

    address: Annotated[
        str, Meta(min_length=1, description="A serial port, socket://HOST:PORT, or a VISA resource name.")
    ]
    timeout_s: Annotated[float, Meta(ge=0.05, le=5, description="Longest wait for one reply.")] = 0.5


class StageSettings(LinkSettings, frozen=True, kw_only=True):
    """A stage's settings also bound its travel, which plans are checked against."""

    min_mm: Annotated[float, Meta(ge=-2000, le=2000, description="Lowest position that is safe to visit.")]
    max_mm: Annotated[float, Meta(ge=-2000, le=2000, description="Highest position that is safe to visit.")]

    def __post_init__(self) -> None:
        if not self.min_mm < self.max_mm:
            raise ValueError("min_mm must be below max_mm")


@runtime_checkable
class Instrument(Protocol):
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
class Laser(Instrument, Protocol):
    """The pump, on its internal flashlamp and an external Q-switch."""

    def start_lamp(self) -> None: ...

    def is_warm(self) -> bool:
        """Whether the lamp has flashed for long enough to allow pulses."""
        ...

    def allow_pulses(self) -> None:
        """From now until `stop`, each Q-switch trigger emits light."""
        ...


@runtime_checkable
class Tuner(Instrument, Protocol):
    def home(self) -> None:
        """Find the reference position, unless that is known since `open`."""
        ...

    def tune(self, wavelength_nm: float) -> None:
        """Go to one wavelength, and return when it is read back."""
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

    def start(self, qswitch_delay_us: float) -> None: ...


@dataclass(frozen=True)
class Capture:
    """What the scanner received for one trigger."""

    count: int  # triggers acted on since `start`, from 0; a gap means lost data
    time_s: float  # on the scanner's own clock, which never wraps
    aperture: int  # 0 for the low-numbered elements
    samples: NDArray[np.int16]  # (elements / apertures, time)
    echo: NDArray[np.int16] | None = None  # (elements, time): a plane-wave frame taken within 2 ms after


@runtime_checkable
class Scanner(Instrument, Protocol):
    """The properties are known after `open`."""

    @property
    def probe(self) -> Probe: ...

    @property
    def apertures(self) -> int:
        """How many shots make a whole frame. Each receives the next equal block of the probe's elements."""
        ...

    @property
    def sampling(self) -> Sampling: ...

    @property
    def echo_sampling(self) -> Sampling: ...

    def start(self, qswitch_delay_us: float | None) -> None:
        """Fire the Q-switch this long after each flashlamp trigger or, given None, receive on a timer's."""
        ...

    def read(self, timeout_s: float) -> Capture | None:
        """The next capture, or None if none began to arrive in time. Calling it keeps the sequence alive."""
        ...


@runtime_checkable
class Hifu(Instrument, Protocol):
    """A generator that ends each burst by itself."""

    def prepare(self, frequency_mhz: float, drive_vpp: float, burst_s: float) -> None:
        """Set up a counted burst, read every setting back, then connect the output. Emits nothing."""
        ...

    def burst(self) -> None:
        """Send one trigger, once, and return when the generator has confirmed it, not when it ends."""
        ...


@runtime_checkable
class Stage(Instrument, Protocol):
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
    position_mm: float
    moving: bool
    homed: bool


@runtime_checkable
class Meter(Instrument, Protocol):
    def start(self) -> None:
        """Discard earlier readings and report one a pulse."""
        ...

    def read(self) -> list[float]:
        """New readings in mJ at the head, oldest first; infinity for over-range.

        It makes a round trip, so the list holds everything that the meter sent before this call.
        """
        ...
