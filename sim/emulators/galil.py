"""The Galil tuner of a Phocus Mobile: the controller's serial port, and the crystal that it turns."""

import time
from typing import Any

import numpy as np

from .base import Emulator, OnEvent
from .dmc import Dmc, DmcError

# One real unit's curve, from MITK's OpotekPhocusMobile.xml (BSD), less that unit's home position.
CALIBRATION = (
    -3.26731848e7 - 32561,
    2.35443306e5,
    -704.376397,
    1.12232174,
    -1.00519593e-3,
    4.79945765e-7,
    -9.5442448e-11,
)
HOME_OFFSET_COUNTS = 10_000
_ZERO_FROM_STOP = HOME_OFFSET_COUNTS - 1000  # the offset starts one following-error limit past the stop
_NM = np.linspace(960, 680, 2801)
_COUNTS = np.polyval(CALIBRATION[::-1], _NM)


class GalilEmulator(Emulator):
    driver = "galil"
    terminator = b"\r"

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.controller = Dmc(counts_from_stop=200)
        self._download: list[str] | None = None

    def settings(self) -> dict[str, Any]:
        return {
            **super().settings(),
            "calibration": list(CALIBRATION),
            "home_offset_counts": HOME_OFFSET_COUNTS,
        }

    def wavelength_nm(self, time_s: float) -> float:
        with self.lock:
            return float(np.interp(self.controller.counts_from_stop(time_s) - _ZERO_FROM_STOP, _COUNTS, _NM))

    def trigger(self, time_s: float) -> None:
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
            if command != "\\":
                self._download.append(command)
                return ""
            lines, self._download = self._download, None
            self.controller.download(lines)
        elif command == "DL":
            self._download = []
            return ""
        elif command == "\x12\x16":
            return "DMC2112 Rev 1.0s\r\n:"
        elif command:
            return self.controller.execute(command) + ":"
        return ":"
