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
from ...drivers.roles import (
    MAX_BURST_S,
    QSWITCH_DELAY_RANGE_US,
    BoundedTuner,
    FreeRunningLaser,
    Hifu,
    Instrument,
    ScanningTuner,
    require_range,
)
from ..common.settings import Strict, checked, read_toml
from ..imaging.beamforming.focusing import BathFocusing, Focusing
from ..imaging.grid import Grid
from ..imaging.records import MAX_MAP_AGE_S, Setup, Thermometry, is_live
from .calls import ScannerDescription
from .field_of_view import FieldOfView, check_records_reach_bottom
from .required import MissingKeysError, missing_keys

MUSCLE_M_PER_S = 1588.0  # IT'IS 4.0
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Millimetres = Annotated[float, Meta(ge=-2000, le=2000)]
Table = Annotated[tuple[tuple[Positive, Positive], ...], Meta(min_length=1, max_length=2000)]
InstrumentTable = dict[str, Any]
RECEPTION_S = 0.002  # from the pulse to the end of the B-mode frame
BURST_OPENS_S = RECEPTION_S + 0.0015  # after a pulse, with a margin for the error in that pulse's time
BURST_GUARD_S = 0.003  # before the next pulse: for the trigger's journey, and for echoes to die away
BURST_LEEWAY_S = 0.001  # the least time in which to send a trigger
MOST_LATENCY_PERIODS = 0.7  # leaves a tenth of a period to read a count, before the tagger's ANSWERED_BY
NO_MODEL = "there is no model"
_EMULATED = r"\b(127(\.\d+){3}|localhost)\b|^/dev/(pts/|ttys)"  # loopback, or a pseudo-terminal


class Imaging(Strict, frozen=True, kw_only=True):
    """The settings that can be changed during a run."""

    wavelengths_nm: Annotated[
        tuple[Annotated[float, Meta(ge=190, le=5000)], ...],
        Meta(min_length=1, max_length=128, description="Taken in this order, a whole frame of each."),
    ] = (780.0, 775.0)
    averages: Annotated[
        Annotated[int, Meta(ge=1, le=1000)] | None,
        Meta(description="Frames of each wavelength in a map; by default as many as fit under 2 s."),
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

    def averages_at(self, rate_hz: float, apertures: int) -> int:
        """As set or, by default, as many frames as leave a map comfortably young enough to act on."""
        sweep_shots = apertures * len(self.wavelengths_nm)
        return self.averages or max(int(0.85 * MAX_MAP_AGE_S * rate_hz / sweep_shots), 1)

    def setup(
        self,
        scanner: tuple[Probe, Sampling, Sampling],
        focusing: Focusing,
        rate_hz: float,
        simulated: bool,
        apertures: int,
        grid: Grid | None = None,
        tissue_sound_speed_m_per_s: float = MUSCLE_M_PER_S,
    ) -> Setup:
        """`scanner` is its probe, photoacoustic sampling and echo sampling. The grid follows the probe."""
        probe, sampling, echo_sampling = scanner
        return Setup(
            probe=probe,
            sampling=sampling,
            echo_sampling=echo_sampling,
            apertures=apertures,
            focusing=Focusing(**msgspec.structs.asdict(focusing)),
            grid=grid or FieldOfView().grid(probe),
            wavelengths_nm=self.wavelengths_nm,
            averages=self.averages_at(rate_hz, apertures),
            rate_hz=rate_hz,
            min_snr_db=self.min_snr_db,
            model=self.model,
            simulated=simulated,
            tissue_sound_speed_m_per_s=tissue_sound_speed_m_per_s,
        )


class Timing(Strict, frozen=True, kw_only=True):
    """The laser's rhythm, and the bursts that fit in it. burst_timing.py has the diagram."""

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
    bursts_per_gap: Annotated[
        int,
        Meta(ge=1, le=8, description="A slow laser leaves room for more than one: two of 40 ms at 10 Hz."),
    ] = 1

    @property
    def slot_s(self) -> float:
        """Each burst's share of the gap between two shots."""
        return (1 / self.rate_hz - BURST_OPENS_S - BURST_GUARD_S) / self.bursts_per_gap

    @property
    def longest_burst_ms(self) -> float:
        return round(1000 * (self.slot_s - BURST_LEEWAY_S), 3)

    @property
    def duty(self) -> float:
        """The share of a sonication's time for which HIFU is on."""
        return self.rate_hz * self.bursts_per_gap * self.burst_ms / 1000


class Calibration(Strict, frozen=True, kw_only=True):
    """What the laboratory has measured of its own rig."""

    hifu_frequency_mhz: Annotated[float, Meta(ge=0.1, le=100, description="Of the transducer.")] = 5.0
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
    tissue_sound_speed_m_per_s: Annotated[
        float,
        Meta(ge=1000, le=2500, description="Lesion depths are corrected to it. The default is muscle's."),
    ] = MUSCLE_M_PER_S

    def __post_init__(self) -> None:
        for key, rising_columns in (
            ("drive_vpp_to_w", (0, 1)),
            ("pick_off", (0,)),
            ("pulse_energy_mj", (0,)),
        ):
            for row, next_row in itertools.pairwise(getattr(self, key) or ()):
                if any(row[column] >= next_row[column] for column in rising_columns):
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
    """What no plan or command may exceed."""

    max_drive_vpp: Annotated[float, Meta(gt=0, le=10, description="At the generator.")] = 0.5
    max_sonication_s: Annotated[float, Meta(gt=0, le=600, description="Of one sonication.")] = 60.0
    max_plan_energy_j: Annotated[float, Meta(gt=0, le=1e5, description="Acoustic, over one plan.")] = 1500.0
    max_unseen_energy_j: Annotated[
        float,
        Meta(gt=0, le=1e5, description="A sonication with a target size ends here if no lesion has shown."),
    ] = 30.0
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
    field_of_view: FieldOfView = FieldOfView()
    focusing: BathFocusing = BathFocusing()
    thermometry: Thermometry = Thermometry()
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
        """Raise a ValueError for what no single table can show."""
        self._check_wavelengths()
        self.field_of_view.check_holds(self.calibration.focus_mm)
        if self.simulated:
            self._check_is_emulated()
        self._check_latencies()

    def missing_keys(self) -> list[str]:
        """All that must still be filled in before its instruments can be opened."""
        keys = [key for role in self.roles for key in missing_keys(role, getattr(self, role))]
        spectrum_key, spectrum = self._spectrum
        return keys if spectrum else [*keys, f"calibration.{spectrum_key}"]

    def setup(self, scanner: ScannerDescription) -> Setup:
        """All that turns this scanner's shots into maps. A rig file that does not suit it is a ValueError."""
        setup = self.imaging.setup(
            (scanner.probe, scanner.sampling, scanner.echo_sampling),
            self.focusing,
            self.timing.rate_hz,
            self.simulated,
            scanner.apertures,
            self.field_of_view.grid(scanner.probe, self.calibration.focus_mm),
            self.calibration.tissue_sound_speed_m_per_s,
        )
        check_records_reach_bottom(setup)
        return msgspec.structs.replace(
            setup,
            focus_x_mm=self.calibration.focus_mm[0] if self.calibration.focus_mm else None,
            thermometry=self.thermometry,
        )

    def _check_wavelengths(self) -> None:
        key, table = self._spectrum
        if table is None:
            raise ValueError(f"a rig {'with' if self.meter else 'without'} a meter needs calibration.{key}")
        for nm in self.imaging.wavelengths_nm:
            if not table[0][0] <= nm <= table[-1][0]:
                raise ValueError(f"imaging.wavelengths_nm has {nm:g}, which is outside calibration.{key}")

    def _check_is_emulated(self) -> None:
        for role in self.roles:
            address = getattr(self, role).get("address")
            if address and not re.search(_EMULATED, address):
                raise ValueError(f"{role}.address {address!r} is no emulator's, yet simulated is true")

    def _check_latencies(self) -> None:
        """The tagger must be able to read each count well before the next pulse."""
        timing = self.timing
        most_ms = MOST_LATENCY_PERIODS * 1000 / timing.rate_hz
        meter_ms = timing.meter_ms if self.meter else 0.0
        if timing.transfer_ms + meter_ms > most_ms:
            raise ValueError(
                f"timing.transfer_ms plus meter_ms must be under {most_ms:g} at {timing.rate_hz:g} Hz"
            )

    @property
    def focus_mm(self) -> tuple[float, float]:
        """The (x, z) of the focus in the image. Before calibration, only a test lesion is made, at x = 0."""
        return self.calibration.focus_mm or (0.0, 0.0)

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

    def why_maps_cannot_stop(self, tuner_scans: bool, apertures: int) -> str | None:
        """Targets and keep-out zones need a model, and maps young enough to act on."""
        if not self.imaging.model:
            return NO_MODEL
        rate_hz = self.timing.rate_hz
        wavelengths = len(self.imaging.wavelengths_nm)
        averages = self.imaging.averages_at(rate_hz, apertures)
        tuner_dwells = wavelengths > 1 and not tuner_scans
        if tuner_dwells or not is_live(wavelengths, averages, rate_hz, apertures):
            return f"maps are {MAX_MAP_AGE_S:g} s old or more with this tuner, wavelength count and averaging"
        return None

    def why_bursts_cannot_fit(self) -> str | None:
        timing = self.timing
        most_ms = timing.longest_burst_ms
        if timing.burst_ms <= most_ms:
            return None
        times = f" {timing.bursts_per_gap} times" if timing.bursts_per_gap > 1 else ""
        advice = f"the most that does is {most_ms:g}" if most_ms >= 1 else "none does"
        return f"timing.burst_ms does not fit{times} between shots at {timing.rate_hz:g} Hz: {advice}"

    @property
    def _spectrum(self) -> tuple[str, Table | None]:
        """The key and the rows of the calibration table that gives this rig's pulse energies."""
        key = "pick_off" if self.meter else "pulse_energy_mj"
        return key, getattr(self.calibration, key)

    def pulse_energy_mj(self, wavelength_nm: float, reading_mj: float | None) -> float:
        """From the meter's reading or, on a rig without one, from the stored spectrum."""
        table_nm, table_values = np.array(self._spectrum[1]).T
        value = float(np.interp(wavelength_nm, table_nm, table_values))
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
        self._check_drivers(drivers)
        return drivers

    def _check_drivers(self, drivers: dict[str, Instrument]) -> None:
        if self.timer and isinstance(drivers["laser"], FreeRunningLaser):
            raise ValueError("a free-running laser times its own Q-switch, and takes no [timer]")
        if isinstance(tuner := drivers["tuner"], BoundedTuner):
            self._check_tuner_reaches(*tuner.range_nm)
        if isinstance(generator := drivers.get("hifu"), Hifu):
            frequency_mhz = self.calibration.hifu_frequency_mhz
            require_range("calibration.hifu_frequency_mhz", frequency_mhz, *generator.limits.frequency_mhz)

    def _check_tuner_reaches(self, shortest_nm: float, longest_nm: float) -> None:
        reach = f"{shortest_nm:g} to {longest_nm:g}" if shortest_nm < longest_nm else f"only {shortest_nm:g}"
        for nm in self.imaging.wavelengths_nm:
            if not shortest_nm <= nm <= longest_nm:
                raise ValueError(f"imaging.wavelengths_nm has {nm:g}, but the [tuner] gives {reach} nm")


def tuner_scans(drivers: dict[str, Instrument]) -> bool:
    """Whether the tuner steps on each pulse.

    Beside a free-running laser it dwells, even if it could scan: its count and the scanner's would not begin
    with the same pulse, so no shot's wavelength could be proved.
    """
    return isinstance(drivers["tuner"], ScanningTuner) and not isinstance(drivers["laser"], FreeRunningLaser)


def load_rig(path: Path) -> Rig:
    """Read and check a rig file. A model's path counts from the file's own folder."""
    rig = checked(read_toml(path), Rig, str(path))
    if len(missing := rig.missing_keys()) > 1:  # a single one is told of below, and may be a misspelling
        raise MissingKeysError(str(path), missing)
    rig.instruments(str(path))
    rig.check()
    if (model := rig.imaging.model) and not model.isalpha():
        imaging = msgspec.structs.replace(rig.imaging, model=str(path.resolve().parent / model))
        return msgspec.structs.replace(rig, imaging=imaging)
    return rig
