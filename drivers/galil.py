"""The Galil motor controller that turns the crystal of an Opotek Phocus Mobile."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike, NDArray

from .galil_program import PROGRAM, PUSH_COUNTS
from .link import NUMBER, Baud, Dialect, Link, LinkedInstrument, Marker
from .roles import LinkSettings, require_below, require_range

MAX_SCHEDULE = 512

# Speed, acceleration and deceleration, in counts and seconds.
_MOVE_PROFILE = {"SP": 150_000, "AC": 12_000_000, "DC": 12_000_000}
_SCAN_PROFILE = {"SP": 3_000_000, "AC": 60_000_000, "DC": 60_000_000}
_RAMP_STEP = 1024  # the controller rounds accelerations down to a multiple of this
_GAIN_TOLERANCE = 0.07  # it rounds gains to an eighth
_NO_LIMIT_COUNTS = 2**31 - 1
_HALT = ("HX", "ST")  # the program, then the motion. AB would also switch the servo off.
_NO_PROGRAM = -1  # what _XQ0, the running program's line, then reads

# The register that holds each of the motor's settings, by its key in the rig file.
_MOTOR_REGISTERS = {
    "motor_type": "_MTX",
    "brush_mode": "_BRX",
    "torque_limit_v": "_TLX",
    "kp": "_KPX",
    "kd": "_KDX",
    "ki": "_KIX",
}


def _marker(number: int) -> Marker:
    return Marker([f'MG "sync{number}"'], rf"sync{number}\s*:")


_DIALECT = Dialect("Galil tuner", "\r", r"[:?]", _marker, acknowledges=True)
_Gain = Annotated[float, Meta(ge=0, le=4096)]


class Galil(LinkedInstrument):
    """Positions are encoder counts from home, which lies `home_offset_counts` from the hard stop."""

    class Settings(LinkSettings, frozen=True, kw_only=True):
        """The keys that default to None differ from unit to unit. The driver does not open without them."""

        calibration: Annotated[
            tuple[Annotated[float, Meta(ge=-1e12, le=1e12)], ...],
            Meta(
                min_length=2,
                max_length=10,
                description="This unit's polynomial from nm to encoder counts, constant term first.",
            ),
        ]
        calibration_from: Annotated[
            Literal["hard_stop", "home"] | None,
            Meta(
                description='Needed: "hard_stop" for Opotek\'s polynomial; "home" if you took off the offset.'
            ),
        ] = None
        home_offset_counts: Annotated[
            int, Meta(ge=1000, le=10_000_000, description="This unit's distance from hard stop to home.")
        ]
        travel_counts: Annotated[
            Annotated[int, Meta(ge=1000, le=100_000_000)] | None,
            Meta(description="Needed: the farthest from the hard stop that the crystal may go."),
        ] = None
        motor_type: Annotated[
            Literal[1, -1] | None, Meta(description="Needed: this unit's MT, the motor's polarity.")
        ] = None
        brush_mode: Annotated[Literal[0, 1] | None, Meta(description="Needed: this unit's BR.")] = None
        torque_limit_v: Annotated[
            Annotated[float, Meta(gt=0, le=10)] | None, Meta(description="Needed: this unit's TL.")
        ] = None
        kp: Annotated[_Gain | None, Meta(description="Needed: this unit's proportional gain, KP.")] = None
        kd: Annotated[_Gain | None, Meta(description="Needed: this unit's derivative gain, KD.")] = None
        ki: Annotated[float, Meta(ge=0, le=4096, description="This unit's integral gain, KI.")] = 0.0
        min_nm: Annotated[float, Meta(ge=200, le=3000, description="Start of the calibrated range.")] = 690.0
        max_nm: Annotated[float, Meta(ge=200, le=3000, description="End of the calibrated range.")] = 950.0
        tolerance_counts: Annotated[
            int, Meta(ge=1, le=10_000, description="How far from its target the motor may be at a pulse.")
        ] = 20
        move_timeout_s: Annotated[
            float, Meta(ge=0.1, le=120, description="Longest that homing or one move may take.")
        ] = 20.0
        baud: Baud = 115200

        def __post_init__(self) -> None:
            require_below("min_nm", self.min_nm, "max_nm", self.max_nm)
            counts = self.counts_from_stop(np.linspace(self.min_nm, self.max_nm, 100))
            steps = np.diff(counts)
            is_monotonic = (steps > 0).all() or (steps < 0).all()
            if not (is_monotonic and np.abs(counts).max() < 2**31):
                raise ValueError(
                    "calibration must rise or fall steadily, within 32-bit counts, from min_nm to max_nm"
                )
            if self.travel_counts is None or self.calibration_from is None:
                return
            require_below("home_offset_counts", self.home_offset_counts, "travel_counts", self.travel_counts)
            if counts.min() < PUSH_COUNTS or counts.max() > self.travel_counts:
                raise ValueError(
                    f"calibration spans {counts.min():.0f} to {counts.max():.0f} counts from the hard stop, "
                    f"which is not within {PUSH_COUNTS} to travel_counts: is calibration_from right?"
                )

        def counts_from_stop(self, wavelength_nm: ArrayLike) -> NDArray[np.floating]:
            """Where the motor must be for each wavelength."""
            counts = np.polynomial.polynomial.polyval(np.asarray(wavelength_nm, float), self.calibration)
            if self.calibration_from == "home":
                return counts + self.home_offset_counts
            return counts

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._link = Link(settings, _DIALECT, baud=settings.baud)
        self._homed = False
        self._scanning = False
        self._target_counts: int | None = None  # while it dwells on one wavelength

    @property
    def range_nm(self) -> tuple[float, float]:
        return self._settings.min_nm, self._settings.max_nm

    def home(self) -> None:
        if self._homed:
            return
        self.stop()
        self._check_motor()
        # The array may not exist yet, so the reply to DA does not matter; XQ fails if the download did.
        self._link.interrupt("DA lspos[]", "DL\r" + PROGRAM.replace("\n", "\r") + "\r\\")
        self._command(f"DM lspos[{MAX_SCHEDULE}]")
        self._set_parameters({"OE": 1})  # a jam then switches the servo off
        self._set_parameters({"BL": -_NO_LIMIT_COUNTS, "FL": _NO_LIMIT_COUNTS})  # positions mean nothing yet
        self._command("SHX")
        self._set_parameters(_MOVE_PROFILE, _RAMP_STEP)
        self._assign({"offset": self._settings.home_offset_counts, "homed": 0})
        self._command("XQ#HOME")
        self._await("_XQ0", _NO_PROGRAM, "homing did not end")
        if self._values("homed") != [1]:
            raise self._link.error("the homing program was interrupted")
        self._limit_travel()
        self._homed = True

    def tune(self, wavelength_nm: float) -> None:
        target_counts = self._counts(wavelength_nm)
        if not self._homed:
            raise self._link.error("it must be homed first")
        self.stop()
        self._set_parameters(_MOVE_PROFILE, _RAMP_STEP)
        self._command(f"PA {target_counts}")
        self._command("BG X")
        self._await("_BGX", 0, "the move did not end")
        self._link.wait_until(
            lambda: self._is_at(target_counts),
            self._settings.timeout_s,
            f"it did not settle at {wavelength_nm:g} nm",
        )
        self._target_counts = target_counts

    def start_scan(self, schedule_nm: Sequence[float]) -> None:
        require_range("the number of entries in a scan", len(schedule_nm), 1, MAX_SCHEDULE)
        positions = {f"lspos[{index}]": self._counts(nm) for index, nm in enumerate(schedule_nm)}
        self.tune(schedule_nm[0])
        self._target_counts = None
        self._set_parameters(_SCAN_PROFILE, _RAMP_STEP)
        self._assign(positions)
        self._assign({"entries": len(positions), "window": self._settings.tolerance_counts})
        self._assign({"entry": 0, "pulses": 0, "missed": 0, "armed": 0})
        self._command("XQ#SCAN")
        self._await("armed", 1, "the scan program did not start")
        self._scanning = True

    def pulse_count(self) -> int:
        pulses, missed, line = self._values("pulses", "missed", "_XQ0")
        if missed:
            raise self._link.error("a pulse came while the motor was off its target")
        if line == _NO_PROGRAM or not self._scanning:
            raise self._link.error("the scan program is not running")
        return pulses

    def poll(self) -> None:
        motor_off, line = self._values("_MOX", "_XQ0")
        if self._homed and motor_off:
            self._homed = False
            raise self._link.error("the servo has switched off")
        if self._scanning and line == _NO_PROGRAM:
            raise self._link.error("the scan program is not running")
        if self._target_counts is not None and not self._is_at(self._target_counts):
            raise self._link.error("the motor has left its wavelength")

    def stop(self) -> None:
        self._scanning = False
        self._target_counts = None
        self._link.interrupt(*_HALT, "EO 0")  # echo off
        self._link.wait_until(
            lambda: self._values("_BGX", "_XQ0") == [0, _NO_PROGRAM],
            self._settings.timeout_s,
            "it did not stop",
        )

    def _identify(self) -> str:
        self._homed = False
        self._command("VF 10.4")  # print numbers with all their digits
        self._check_motor()
        return "Galil " + self._command("\x12\x16", r"[ -~]{1,200}?")  # Ctrl-R Ctrl-V: the firmware revision

    def _check_motor(self) -> None:
        """With the wrong polarity or gains, switching the servo on could drive the crystal into its stop."""
        settings = self._settings
        missing = [key for key in settings.__struct_fields__ if getattr(settings, key) is None]
        if missing:
            raise self._link.error(f"its table in the rig file needs this unit's {', '.join(missing)}")
        *readings, error_limit = self._numbers(*_MOTOR_REGISTERS.values(), "_ERX")
        for key, reading in zip(_MOTOR_REGISTERS, readings, strict=True):
            expected = getattr(settings, key)
            if not math.isclose(reading, expected, abs_tol=_GAIN_TOLERANCE):
                raise self._link.error(
                    f"its {key} is {reading:g}, but the rig file says {expected:g}. The controller may have "
                    "lost its settings at power-on: run the laser's own software once, and try again"
                )
        if error_limit <= PUSH_COUNTS:
            raise self._link.error(
                f"its error limit, ER {error_limit:g}, would trip as it finds the hard stop"
            )

    def _limit_travel(self) -> None:
        """The controller's own software limits hold whatever a program or a host asks for."""
        settings = self._settings
        assert settings.travel_counts is not None
        lowest = PUSH_COUNTS - settings.home_offset_counts
        highest = settings.travel_counts - settings.home_offset_counts
        self._set_parameters({"BL": lowest, "FL": highest})

    def _counts(self, wavelength_nm: float) -> int:
        """The motor's position for a wavelength."""
        settings = self._settings
        require_range("wavelength_nm", wavelength_nm, settings.min_nm, settings.max_nm)
        return round(float(settings.counts_from_stop(wavelength_nm))) - settings.home_offset_counts

    def _command(self, command: str, data: str = "") -> str:
        """Send one command, and return the part of its reply that matches `data`."""
        reply = self._link.ask(command, rf"\?|({data})\s*:")
        if reply[0] == "?":
            reason = self._link.ask("TC1", r"([ -~]{0,200}?)\s*:")[1]
            raise self._link.error(f"it refused {command!r}: {reason}")
        return reply[1]

    def _numbers(self, *operands: str) -> list[float]:
        """Read variables and registers."""
        separator = r"(?: +|(?=-))"  # a minus sign may take the place of the space in front of a number
        reply = self._command("MG " + ",".join(operands), separator.join([NUMBER] * len(operands)))
        return [float(number) for number in re.findall(NUMBER, reply)]

    def _values(self, *operands: str) -> list[int]:
        """Read variables and registers that hold whole numbers."""
        return [round(number) for number in self._numbers(*operands)]

    def _assign(self, values: dict[str, int]) -> None:
        """Set the program's variables, and read each back."""
        for name, value in values.items():
            self._command(f"{name}={value}")
            if self._values(name) != [value]:
                raise self._link.error(f"{name} did not take the value {value}")

    def _set_parameters(self, parameters: dict[str, int], tolerance: int = 0) -> None:
        """Set the axis's parameters, which have two-letter names, and read them back."""
        for name, value in parameters.items():
            self._command(f"{name} {value}")
        found = self._values(*(f"_{name}X" for name in parameters))
        if not np.allclose(found, list(parameters.values()), rtol=0, atol=tolerance):
            raise self._link.error(f"it took {found} for {parameters}")

    def _is_at(self, target_counts: int) -> bool:
        [position_counts] = self._values("_TPX")
        return abs(position_counts - target_counts) <= self._settings.tolerance_counts

    def _await(self, operand: str, value: int, problem: str) -> None:
        """Wait until a variable or register has this value. Halt the motor if it never does."""
        try:
            self._link.wait_until(
                lambda: self._values(operand) == [value], self._settings.move_timeout_s, problem
            )
        except BaseException:
            self._link.interrupt(*_HALT)
            raise
