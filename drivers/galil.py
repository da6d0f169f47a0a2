"""The Galil motor controller that turns the crystal of an Opotek Phocus Mobile."""

import re
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from .link import NUMBER, Baud, Dialect, Link, LinkedInstrument, require_range
from .roles import LinkSettings

MAX_SCHEDULE = 512
_MOVE_PROFILE = {"SP": 150_000, "AC": 12_000_000, "DC": 12_000_000}
_SCAN_PROFILE = {"SP": 3_000_000, "AC": 60_000_000, "DC": 60_000_000}
_RAMP_STEP = 1024  # the controller rounds accelerations down to a multiple of this

# Homing runs on the controller, so that a dead host cannot leave the motor pushing on its hard stop.
# The home offset counts from where the following error reached 1000.
# A trigger is counted last, after `missed`, so that a count is never read without its verdict.
PROGRAM = """\
#HOME
JG -10000
BG X
#SEEK
JP #SEEK,@ABS[_TEX]<1000
ST X
AM X
PA _TPX-1000+offset
SP 150000
BG X
AM X
DP 0
homed=1
EN
#SCAN
II 1
armed=1
#IDLE
WT 1000
JP #IDLE
#ININT
away=@ABS[_TPX-lspos[entry]]
entry=entry+1
JP #CHECK,entry<entries
entry=0
#CHECK
JP #MISS,_BGX=1
JP #MISS,away>window
PA lspos[entry]
BG X
JP #COUNT
#MISS
missed=missed+1
#COUNT
pulses=pulses+1
AI 1
RI 1"""

_DIALECT = Dialect(
    "Galil tuner",
    "\r",
    r"[:?]",
    lambda number: ([f'MG "sync{number}"'], rf"sync{number}\s*:"),
    acknowledges=True,
)


class Galil(LinkedInstrument):
    class Settings(LinkSettings, frozen=True, kw_only=True):
        calibration: Annotated[
            tuple[Annotated[float, Meta(ge=-1e12, le=1e12)], ...],
            Meta(
                min_length=2,
                max_length=10,
                description="This unit's polynomial from nm to encoder counts, constant term first.",
            ),
        ]
        home_offset_counts: Annotated[
            int, Meta(ge=1000, le=10_000_000, description="This unit's distance from hard stop to zero.")
        ]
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
            if not self.min_nm < self.max_nm:
                raise ValueError("min_nm must be below max_nm")
            counts = np.polyval(self.calibration[::-1], np.linspace(self.min_nm, self.max_nm, 100))
            steps = np.diff(counts)
            if not ((steps > 0).all() or (steps < 0).all()) or not np.abs(counts).max() < 2**31:
                raise ValueError(
                    "calibration must rise or fall steadily, within 32-bit counts, from min_nm to max_nm"
                )

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._link = Link(settings, _DIALECT, baud=settings.baud)
        self._homed = self._scanning = False
        self._target: int | None = None

    def home(self) -> None:
        if self._homed:
            return
        self.stop()
        # The array may not exist yet, so the reply to DA does not matter; XQ fails if the download did.
        self._link.interrupt("DA lspos[]", "DL\r" + PROGRAM.replace("\n", "\r") + "\r\\")
        self._command(f"DM lspos[{MAX_SCHEDULE}]")
        self._command("SHX")
        self._set_profile(_MOVE_PROFILE)
        self._assign({"offset": self._settings.home_offset_counts, "homed": 0})
        self._command("XQ#HOME")
        self._await("_XQ0", -1, "homing did not end")
        if self._values("homed") != [1]:
            raise self._link.error("the homing program was interrupted")
        self._homed = True

    def tune(self, wavelength_nm: float) -> None:
        target = self._counts(wavelength_nm)
        if not self._homed:
            raise self._link.error("it must be homed first")
        self.stop()
        self._set_profile(_MOVE_PROFILE)
        self._command(f"PA {target}")
        self._command("BG X")
        self._await("_BGX", 0, "the move did not end")
        self._link.wait_until(
            lambda: self._is_at(target),
            self._settings.timeout_s,
            f"it did not settle at {wavelength_nm:g} nm",
        )
        self._target = target

    def start_scan(self, schedule_nm: Sequence[float]) -> None:
        require_range("the number of entries in a scan", len(schedule_nm), 1, MAX_SCHEDULE)
        positions = {f"lspos[{index}]": self._counts(nm) for index, nm in enumerate(schedule_nm)}
        self.tune(schedule_nm[0])
        self._target = None
        self._set_profile(_SCAN_PROFILE)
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
        if line < 0 or not self._scanning:
            raise self._link.error("the scan program is not running")
        return pulses

    def poll(self) -> None:
        motor_off, line = self._values("_MOX", "_XQ0")
        if self._homed and motor_off:
            self._homed = False
            raise self._link.error("the servo has switched off")
        if self._scanning and line < 0:
            raise self._link.error("the scan program is not running")
        if self._target is not None and not self._is_at(self._target):
            raise self._link.error("the motor has left its wavelength")

    def stop(self) -> None:
        self._scanning, self._target = False, None
        self._link.interrupt("AB", "EO 0")
        self._link.wait_until(
            lambda: self._values("_BGX", "_XQ0") == [0, -1], self._settings.timeout_s, "it did not stop"
        )

    def _identify(self) -> str:
        self._homed = False
        return "Galil " + self._command("\x12\x16", r"[ -~]{1,200}?")  # Ctrl-R Ctrl-V: the firmware revision

    def _counts(self, wavelength_nm: float) -> int:
        require_range("wavelength_nm", wavelength_nm, self._settings.min_nm, self._settings.max_nm)
        return round(float(np.polyval(self._settings.calibration[::-1], wavelength_nm)))

    def _command(self, command: str, data: str = "") -> str:
        reply = self._link.ask(command, rf"\?|({data})\s*:")
        if reply[0] == "?":
            reason = self._link.ask("TC1", r"([ -~]{0,200}?)\s*:")[1]
            raise self._link.error(f"it refused {command!r}: {reason}")
        return reply[1]

    def _values(self, *operands: str) -> list[int]:
        # A minus sign may take the place of the space in front of a number.
        numbers = self._command("MG " + ",".join(operands), r"(?: +|(?=-))".join([NUMBER] * len(operands)))
        return [round(float(number)) for number in re.findall(NUMBER, numbers)]

    def _assign(self, values: dict[str, int]) -> None:
        for name, value in values.items():
            self._command(f"{name}={value}")
            if self._values(name) != [value]:
                raise self._link.error(f"{name} did not take the value {value}")

    def _set_profile(self, profile: dict[str, int]) -> None:
        for name, value in profile.items():
            self._command(f"{name} {value}")
        found = self._values(*(f"_{name}X" for name in profile))
        if not np.allclose(found, list(profile.values()), rtol=0, atol=_RAMP_STEP):
            raise self._link.error(f"it took {found} for the speed and ramps {list(profile.values())}")

    def _is_at(self, target: int) -> bool:
        return abs(self._values("_TPX")[0] - target) <= self._settings.tolerance_counts

    def _await(self, operand: str, value: int, problem: str) -> None:
        try:
            self._link.wait_until(
                lambda: self._values(operand) == [value], self._settings.move_timeout_s, problem
            )
        except BaseException:
            self._link.interrupt("AB")
            raise
