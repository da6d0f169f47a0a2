"""One axis of an Aerotech Ensemble, through its ASCII interface. User units must be millimetres."""

import time
from typing import Annotated

from msgspec import Meta

from .link import NUMBER, Baud, Dialect, Link, LinkedInstrument, Marker
from .roles import StageSettings, StageStatus, require_range

# Bits of AXISSTATUS.
_ENABLED = 1 << 0
_HOMED = 1 << 1
_IN_POSITION = 1 << 2
_MOVE_ACTIVE = 1 << 3
_HOMING = 1 << 14

_SETTLE_S = 2.0
_REFUSALS = {"!": "it does not know", "#": "it could not carry out", "$": "it timed out on"}
_FAULTS = {  # by their bit of AXISFAULT
    0: "position error",
    1: "over-current",
    2: "clockwise end of travel",
    3: "anticlockwise end of travel",
    4: "clockwise software limit",
    5: "anticlockwise software limit",
    6: "amplifier",
    7: "position feedback",
    8: "velocity feedback",
    9: "Hall sensor",
    10: "speed too high",
    11: "emergency stop",
    12: "velocity error",
    15: "external",
    17: "motor temperature",
    18: "amplifier temperature",
    19: "encoder",
    20: "communication lost",
}


class Ensemble(LinkedInstrument):
    class Settings(StageSettings, frozen=True, kw_only=True):
        speed_mm_s: Annotated[float, Meta(ge=0.01, le=100, description="Speed of a move.")] = 10.0
        axis: Annotated[int, Meta(ge=0, le=9, description="Index of the axis on the controller.")] = 0
        tolerance_mm: Annotated[
            float, Meta(ge=0.0001, le=1, description="How near its target a move must end.")
        ] = 0.01
        home_timeout_s: Annotated[
            float, Meta(ge=0.1, le=600, description="Longest that homing may take.")
        ] = 60.0
        baud: Baud = 9600

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._axis = f"@{settings.axis}"
        dialect = Dialect("Ensemble stage", "\n", r"\n", self._marker, acknowledges=True)
        self._link = Link(settings, dialect, baud=settings.baud)
        self._enabled = False
        self._target_mm: float | None = None
        self._arrive_by_s = 0.0

    def home(self) -> None:
        self._enabled = False
        self._target_mm = None
        self._acknowledge_fault()
        self._command(f"ENABLE {self._axis}")
        self._command("WAIT MODE NOWAIT")
        limit_s = self._settings.home_timeout_s
        began_s = time.perf_counter()
        if not self.status().homed:
            # The reply may come only at the end, and the search can be neither watched nor aborted from here.
            self._command(f"HOME {self._axis}", timeout_s=limit_s)
        self._link.wait_until(self._is_home, limit_s, "homing did not end", began_s)
        self._check_coordinates()
        self._enabled = True

    def move_to(self, position_mm: float) -> None:
        settings = self._settings
        require_range("position_mm", position_mm, settings.min_mm, settings.max_mm)
        start = self.status()
        if not start.homed:
            raise self._link.error("it must be homed first, or the soft limits mean nothing")
        if not start.moving:
            self._check_coordinates()
        self._command(f"MOVEABS {self._axis} {position_mm:.4f} {self._axis}F {settings.speed_mm_s:.4f}")
        self._target_mm = position_mm
        travel_s = abs(position_mm - start.position_mm) / settings.speed_mm_s
        self._arrive_by_s = time.perf_counter() + travel_s + _SETTLE_S

    def status(self) -> StageStatus:
        overdue = time.perf_counter() > self._arrive_by_s
        word = self._word("AXISSTATUS")
        faults = self._word("AXISFAULT")
        if faults:
            names = (_FAULTS.get(bit, f"bit {bit}") for bit in range(32) if faults >> bit & 1)
            raise self._link.error(f"axis fault: {', '.join(names)}")
        if self._enabled and not word & _ENABLED:
            raise self._link.error("the axis has been disabled")
        position_mm = float(self._command(f"PFBKPROG({self._axis})", NUMBER))
        moving = bool(word & (_MOVE_ACTIVE | _HOMING))
        if self._target_mm is not None:  # a move that was accepted has not arrived, whatever the bits say
            near = abs(position_mm - self._target_mm) <= self._settings.tolerance_mm
            arrived = near and bool(word & _IN_POSITION)
            moving = moving or not arrived
            if not moving:
                self._target_mm = None
            elif overdue:
                raise self._link.error(
                    f"it is at {position_mm:g} mm, and did not reach {self._target_mm:g} mm"
                )
        return StageStatus(position_mm, moving, bool(word & _HOMED))

    def poll(self) -> None:
        self.status()

    def stop(self) -> None:
        self._target_mm = None
        self._link.interrupt(f"ABORT {self._axis}")
        self._link.wait_until(
            lambda: not self._word("AXISSTATUS") & (_MOVE_ACTIVE | _HOMING), _SETTLE_S, "it did not stop"
        )

    def _identify(self) -> str:
        self._enabled = False
        self._acknowledge_fault()
        return "Aerotech Ensemble " + self._command("VERSION", r"[ -~]+")

    def _check_coordinates(self) -> None:
        """Moves are in program coordinates. An earlier program may have shifted those, limits and all."""
        program_mm = float(self._command(f"PFBKPROG({self._axis})", NUMBER))
        encoder_mm = float(self._command(f"PFBKCAL({self._axis})", NUMBER))
        offset_mm = program_mm - encoder_mm
        if abs(offset_mm) > self._settings.tolerance_mm:
            raise self._link.error(f"it has a position offset of {offset_mm:g} mm: clear that, or reset it")

    def _acknowledge_fault(self) -> None:
        """The axis stays disabled, and a fault whose cause remains comes straight back."""
        if self._word("AXISFAULT"):
            self._command(f"FAULTACK {self._axis}")

    def _marker(self, number: int) -> Marker:
        # Two bare acknowledgements at least, because ABORT gives one. They also set the mode that moves need.
        query = f"AXISFAULT({self._axis})"
        word = r"%-?\d+\n"
        commands = [query, *["WAIT MODE NOWAIT"] * (number + 1), query]
        return Marker(commands, rf"{word}(?:%\n){{{number + 1}}}{word}")

    def _command(self, command: str, data: str = "", timeout_s: float | None = None) -> str:
        """Send one command, and return the part of its reply that matches `data`."""
        reply = self._link.ask(command, rf"[!#$]|%({data})", timeout_s)
        if reply[0] in _REFUSALS:
            raise self._link.error(f"{_REFUSALS[reply[0]]} {command!r}")
        return reply[1]

    def _word(self, name: str) -> int:
        """The axis's status or fault bits. With bit 31 set they may be printed as a negative number."""
        return int(self._command(f"{name}({self._axis})", r"-?\d{1,10}")) & 0xFFFFFFFF

    def _is_home(self) -> bool:
        status = self.status()
        return status.homed and not status.moving
