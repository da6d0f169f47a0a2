"""The Galil tuner of a Phocus Mobile: the controller's serial port, and the crystal that it turns."""

import time
from typing import Any

import numpy as np

from .apparatus import LINK_FAULTS, PULSE_FAULTS, OnEvent
from .base import Emulator
from .dmc import Dmc, DmcError

# One real unit's figures, from MITK's OpotekPhocusMobile.xml and its programs (BSD).
CALIBRATION = (  # from nm to counts from the hard stop, constant term first
    -3.26731848e7,
    2.35443306e5,
    -704.376397,
    1.12232174,
    -1.00519593e-3,
    4.79945765e-7,
    -9.5442448e-11,
)
HOME_OFFSET_COUNTS = 32_561
MOTOR = {"MT": -1.0, "BR": 1.0, "TL": 3.0, "KP": 15.0, "KD": 17.5, "OE": 1.0}

TRAVEL_COUNTS = 42_000  # our own figure, a little beyond 690 nm
_PUSH_COUNTS = 1000  # the calibration starts this far behind the hard stop, where homing turns round
_WAVELENGTHS_NM = np.linspace(960, 680, 2801)
_CALIBRATED_COUNTS = np.polyval(CALIBRATION[::-1], _WAVELENGTHS_NM)


class GalilEmulator(Emulator):
    """It begins as Opotek's software leaves it: with the motor's settings made, and the servo off."""

    driver = "galil"
    possible_faults = (*LINK_FAULTS, *PULSE_FAULTS)
    terminator = b"\r"
    gear = 1  # above 1, a crystal that needs proportionally fewer counts, as a faster laser's must

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.controller = Dmc(counts_from_stop=200)
        self.controller.parameters |= MOTOR
        self._download: list[str] | None = None  # the lines so far, between DL and its end

    def settings(self) -> dict[str, Any]:
        return {
            **super().settings(),
            "calibration": [coefficient / self.gear for coefficient in CALIBRATION],
            "calibration_from": "hard_stop",
            "home_offset_counts": HOME_OFFSET_COUNTS,
            "travel_counts": TRAVEL_COUNTS,
            "motor_type": int(MOTOR["MT"]),
            "brush_mode": int(MOTOR["BR"]),
            "torque_limit_v": MOTOR["TL"],
            "kp": MOTOR["KP"],
            "kd": MOTOR["KD"],
        }

    def wavelength_nm(self, time_s: float) -> float:
        """What a pulse at this time would have."""
        with self.lock:
            counts = self.gear * (self.controller.counts_from_stop(time_s) + _PUSH_COUNTS)
        return float(np.interp(counts, _CALIBRATED_COUNTS, _WAVELENGTHS_NM))

    def trigger(self, time_s: float) -> None:
        """An edge on input 1."""
        with self.lock:
            self.controller.run_until(time.perf_counter())
            self.controller.input_edge(time_s)

    def tick(self, now: float) -> None:
        self.controller.run_until(now)

    def answer(self, command: str) -> str:
        echo = command + "\r" if self.controller.echo else ""
        self.controller.run_until(time.perf_counter())
        try:
            return echo + self._obey(command)
        except DmcError as error:
            self.controller.error = str(error)
            return echo + "?"

    def _obey(self, command: str) -> str:
        if self._download is not None:
            return self._continue_download(self._download, command)
        if command == "DL":
            self._download = []
            return ""
        if command == "\x12\x16":  # Ctrl-R Ctrl-V
            return "DMC2112 Rev 1.0s\r\n:"
        if command:
            return self.controller.execute(command) + ":"
        return ":"

    def _continue_download(self, lines: list[str], line: str) -> str:
        if line != "\\":
            lines.append(line)
            return ""
        self._download = None
        self.controller.download(lines)
        return ":"
