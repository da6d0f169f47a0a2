"""The tuner of an Ekspla NT series OPO."""

import re
import time

from .apparatus import OnEvent
from .base import Emulator
from .motion import Trajectory

_RANGE_NM = (210.0, 2600.0)
_SPEED_NM_S = 500.0
_ACCELERATION_NM_S2 = 5000.0


class EksplaEmulator(Emulator):
    driver = "ekspla"
    terminator = b"]"

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.fault_mask = 0
        self._move = Trajectory.rest(750.0)
        self._owes_done = False

    def wavelength_nm(self, time_s: float) -> float:
        """What a pulse at this time would have."""
        return self._move.position(time_s)

    def trigger(self, time_s: float) -> None:
        """It has no trigger input."""

    def tick(self, now: float) -> None:
        if self._owes_done and not self._move.is_active(now):
            self._owes_done = False
            self.send(b"[PC:DONE\\NL]")

    def answer(self, command: str) -> str:
        frame = re.fullmatch(r"\[(?:(\w+):)?([^\\]*)(?:\\\w+)?", command)
        if not frame:
            return "[PC:What?\\NL]"
        receiver, body = frame.groups()
        if receiver not in (None, "NL"):
            return ""
        reply = self._obey(body, time.perf_counter())
        return f"[PC:{reply}\\NL]" if reply else ""

    def _obey(self, command: str, now: float) -> str:
        if command == "SAY":
            return f"{'BUSY' if self._move.is_active(now) else 'READY'}={self.fault_mask}"
        if command == "W0/?":
            return f"W0/S{self.wavelength_nm(now):.1f}"
        target = re.fullmatch(r"W0/S([0-9]+\.[0-9])", command)
        if not (target and _RANGE_NM[0] <= float(target[1]) <= _RANGE_NM[1]):
            return "Ignored"
        self._move = Trajectory(
            self.wavelength_nm(now), float(target[1]), now, _SPEED_NM_S, _ACCELERATION_NM_S2
        )
        self._owes_done = True
        return ""
