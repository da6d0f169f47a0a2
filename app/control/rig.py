"""The rig file: which instruments there are, how they are calibrated, and what they may do."""

import itertools
import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from ...drivers.probe import Probe, Sampling
from ...drivers.registry import ROLES, driver_class
from ...drivers.roles import MAX_BURST_S, QSWITCH_DELAY_RANGE_US, Instrument
from ..common.settings import Strict, checked, read_toml
from ..imaging.beamforming.focusing import BathFocusing, Focusing
from ..imaging.grid import Grid
from ..imaging.records import MAX_MAP_AGE_S, Setup, is_live

Positive = Annotated[float, Meta(gt=0, le=1e6)]
Millimetres = Annotated[float, Meta(ge=-2000, le=2000)]
Table = Annotated[tuple[tuple[Positive, Positive], ...], Meta(min_length=1, max_length=2000)]
InstrumentTable = dict[str, Any]
RECEPTION_S = 0.002  # from the pulse to the end of the B-mode frame
BURST_OPENS_S = RECEPTION_S + 0.0015  # after a pulse
BURST_GUARD_S = 0.003  # before the next
BURST_LEEWAY_S = 0.001  # the least time in which to send a trigger
_EMULATED = r"\b(127(\.\d+){3}|localhost)\b|^/dev/(pts/|ttys)"  # loopback, or a pseudo-terminal


class Imaging(Strict, frozen=True, kw_only=True):
    wavelengths_nm: Annotated[
        tuple[Annotated[float, Meta(ge=190, le=5000)], ...],
        Meta(min_length=1, max_length=128, description="Taken in this order, two shots each."),
    ] = (780.0, 775.0)
    averages: Annotated[
        Annotated[int, Meta(ge=1, le=1000)] | None,
        Meta(description="Shots of each wavelength and half in a map; by default as many as fit under 2 s."),
    ] = None
    model: Annotated[
        str | None,
        Meta(description='Your ONNX file. The shipped "live" and "paper" know only simulated tissue.'),
    ] = None
    min_snr_db: Annotated[
        float, Meta(ge=-30, le=60, description="A shot below this is no signal. Pure noise reads under -7.")
    ] = -5.0

    def __post_init__(self) -> None:
        if len(set(self.wavelengths_nm)) < len(self.wavelengths_nm):
            raise ValueError("wavelengths_nm lists a wavelength twice")

    def averages_at(self, rate_hz: float) -> int:
        return self.averages or max(int(0.85 * MAX_MAP_AGE_S * rate_hz / (2 * len(self.wavelengths_nm))), 1)

    def setup(
        self, scanner: tuple[Probe, Sampling, Sampling], focusing: Focusing, rate_hz: float, simulated: bool
    ) -> Setup:
        """`scanner` is its probe, photoacoustic sampling and echo sampling."""
        return Setup(
            probe=scanner[0],
            sampling=scanner[1],
            echo_sampling=scanner[2],
            focusing=Focusing(**msgspec.structs.asdict(focusing)),
            wavelengths_nm=self.wavelengths_nm,
            averages=self.averages_at(rate_hz),
            rate_hz=rate_hz,
            min_snr_db=self.min_snr_db,
            model=self.model,
            simulated=simulated,
        )


class Timing(Strict, frozen=True, kw_only=True):
    qswitch_delay_us: Annotated[
        float,
        Meta(
            ge=QSWITCH_DELAY_RANGE_US[0],
            le=QSWITCH_DELAY_RANGE_US[1],
            description="From flashlamp to Q-switch: particular to each laser.",
        ),
    ] = 235.0
    rate_hz: Annotated[float, Meta(ge=10, le=200, description="The flashlamp's own rate.")] = 20.0
    transfer_ms: Annotated[
        float, Meta(ge=0, le=30, description="Least time from a pulse until its samples reach this computer.")
    ] = 3.0
    meter_ms: Annotated[
        float,
        Meta(ge=0, le=35, description="Longest time from a pulse until the meter has sent its reading."),
    ] = 15.0
    burst_ms: Annotated[
        float, Meta(ge=1, le=1000 * MAX_BURST_S, description="The HIFU burst that fits between two shots.")
    ] = 30.0

    @property
    def longest_burst_ms(self) -> float:
        return round(1000 * (1 / self.rate_hz - BURST_OPENS_S - BURST_GUARD_S - BURST_LEEWAY_S), 3)


class Calibration(Strict, frozen=True, kw_only=True):
    hifu_frequency_mhz: Annotated[float, Meta(ge=0.1, le=6, description="Of the transducer.")] = 5.0
    focus_mm: Annotated[
        tuple[Millimetres, Annotated[float, Meta(gt=0, le=200)]] | None,
        Meta(
            description="[x, z] of the HIFU focus in the image, from `lesionscope calibrate`. Needed to arm."
        ),
    ] = None
    drive_vpp_to_w: Annotated[
        Table | None, Meta(description="[[generator Vpp, acoustic watts], ...], as measured. Needed to arm.")
    ] = None
    pick_off: Annotated[
        Table | None, Meta(description="[[nm, meter reading / pulse energy], ...]. Needed with a meter.")
    ] = None
    pulse_energy_mj: Annotated[Table | None, Meta(description="[[nm, mJ], ...]. Needed without a meter.")] = (
        None
    )
    stage_direction: Annotated[
        Literal[1, -1], Meta(description="1 if a positive move carries the array towards its last element.")
    ] = 1

    def __post_init__(self) -> None:
        for key, columns in (("drive_vpp_to_w", 2), ("pick_off", 1), ("pulse_energy_mj", 1)):
            pairs = itertools.pairwise(getattr(self, key) or ())
            if any(a[column] >= b[column] for a, b in pairs for column in range(columns)):
                raise ValueError(f"the rows of {key} must rise")

    def drive_vpp(self, power_w: float) -> float:
        """Power goes as the square of the drive. Nothing is guessed above the table's last row."""
        if not self.drive_vpp_to_w:
            raise ValueError("the rig file has no calibration.drive_vpp_to_w")
        volts, watts = np.array([(0, 0), *self.drive_vpp_to_w]).T
        if not 0 < power_w <= watts[-1]:
            raise ValueError(f"power_w of {power_w:g} is beyond the calibrated {watts[-1]:g} W")
        return float(np.interp(math.sqrt(power_w), np.sqrt(watts), volts))


class Limits(Strict, frozen=True, kw_only=True):
    max_drive_vpp: Annotated[float, Meta(gt=0, le=10, description="At the generator.")] = 0.5
    max_sonication_s: Annotated[float, Meta(gt=0, le=600, description="Of one sonication.")] = 60.0
    max_plan_energy_j: Annotated[float, Meta(gt=0, le=1e5, description="Acoustic, over one plan.")] = 1500.0
    max_pulse_energy_mj: Annotated[float, Meta(gt=0, le=1000, description="A larger pulse is a fault.")] = (
        20.0
    )
    max_laser_on_s: Annotated[float, Meta(gt=0, le=86400, description="Then the laser stops.")] = 3600.0
    arm_timeout_s: Annotated[float, Meta(ge=1, le=600, description="Then arming lapses.")] = 60.0


class Rig(Strict, frozen=True, kw_only=True):
    """Each instrument's table holds `driver` and that driver's settings."""

    version: Literal[1] = 1
    simulated: bool = False
    imaging: Imaging = Imaging()
    focusing: BathFocusing = BathFocusing()
    timing: Timing = Timing()
    calibration: Calibration = Calibration()
    limits: Limits = Limits()
    laser: InstrumentTable
    tuner: InstrumentTable
    scanner: InstrumentTable
    timer: InstrumentTable | None = None
    hifu: InstrumentTable | None = None
    stage: InstrumentTable | None = None
    meter: InstrumentTable | None = None

    def check(self) -> None:
        """What no single table can show."""
        key, table = self._spectrum
        if table is None:
            raise ValueError(f"a rig with{'' if self.meter else 'out'} a meter needs calibration.{key}")
        if outside := [nm for nm in self.imaging.wavelengths_nm if not table[0][0] <= nm <= table[-1][0]]:
            raise ValueError(f"imaging.wavelengths_nm has {outside[0]:g}, which is outside calibration.{key}")
        left_mm, right_mm, bottom_mm, _ = Grid().extent_mm
        if (focus := self.calibration.focus_mm) and not (
            left_mm < focus[0] < right_mm and focus[1] < bottom_mm
        ):
            raise ValueError("calibration.focus_mm is outside the image")
        for role in self.roles if self.simulated else ():
            if not re.search(_EMULATED, address := getattr(self, role).get("address", "localhost")):
                raise ValueError(f"{role}.address {address!r} is no emulator's, yet simulated is true")
        timing, most_ms = self.timing, 700 / self.timing.rate_hz
        if timing.transfer_ms + timing.meter_ms * bool(self.meter) > most_ms:
            raise ValueError(
                f"timing.transfer_ms plus meter_ms must be under {most_ms:g} at {timing.rate_hz:g} Hz"
            )

    @property
    def roles(self) -> list[str]:
        return [role for role in ROLES if getattr(self, role) is not None]

    @property
    def travel_mm(self) -> tuple[float, float]:
        """How far the image can be shifted in the tissue."""
        if not self.stage:
            return 0.0, 0.0
        low, high = sorted(self.calibration.stage_direction * self.stage[key] for key in ("min_mm", "max_mm"))
        return low, high

    def why_maps_cannot_stop(self, scans: bool) -> str | None:
        """Targets and keep-out zones need a model, and maps young enough to act on."""
        imaging, rate_hz = self.imaging, self.timing.rate_hz
        count = len(imaging.wavelengths_nm)
        if not imaging.model:
            return "there is no model"
        if not is_live(count, imaging.averages_at(rate_hz), rate_hz) or (count > 1 and not scans):
            return f"maps are {MAX_MAP_AGE_S:g} s old or more with this tuner, wavelength count and averaging"
        return None

    def why_bursts_cannot_fit(self) -> str | None:
        timing, most_ms = self.timing, self.timing.longest_burst_ms
        if timing.burst_ms <= most_ms:
            return None
        advice = f"the most that does is {most_ms:g}" if most_ms >= 1 else "none does"
        return f"timing.burst_ms does not fit between shots at {timing.rate_hz:g} Hz: {advice}"

    @property
    def _spectrum(self) -> tuple[str, Table | None]:
        key = "pick_off" if self.meter else "pulse_energy_mj"
        return key, getattr(self.calibration, key)

    def pulse_energy_mj(self, wavelength_nm: float, reading_mj: float | None) -> float:
        """From the meter's reading or, on a rig without one, from the stored spectrum."""
        value = float(np.interp(wavelength_nm, *np.array(self._spectrum[1]).T))
        return value if reading_mj is None else reading_mj / value

    def instruments(self, where: str = "the rig") -> dict[str, Instrument]:
        """A driver for each role, not yet opened."""
        drivers = {}
        for role in self.roles:
            table = dict(getattr(self, role))
            if not isinstance(name := table.pop("driver", None), str):
                raise ValueError(f"{where}: {role}: missing key `driver`, which names one in quotes")
            kind = driver_class(role, name)
            drivers[role] = kind(checked(table, kind.Settings, where, role))
        return drivers


def load_rig(path: Path) -> Rig:
    rig = checked(read_toml(path), Rig, str(path))
    rig.instruments(str(path))
    rig.check()
    if (model := rig.imaging.model) and not model.isalpha():
        imaging = msgspec.structs.replace(rig.imaging, model=str(path.resolve().parent / model))
        return msgspec.structs.replace(rig, imaging=imaging)
    return rig
