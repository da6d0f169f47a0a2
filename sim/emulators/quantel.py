"""A Quantel pump: lamp, warm-up, Q-switch gate, interlock and link watchdog."""

import math
import time
from typing import Any

from .base import Emulator, Fault, OnEvent

BEST_DELAY_US = 235.0
_DELAY_WIDTH_US = 45.0  # of the rise and decay of the rod's stored energy, taken as Gaussian
_OK = "OK : \r\n"


class QuantelEmulator(Emulator):
    driver = "quantel"
    watchdog_s = 10.0

    def __init__(self, on_event: OnEvent | None = None, warm_up_s: float = 8.0) -> None:
        super().__init__(on_event)
        self.warm_up_s = warm_up_s
        self.triggers = "II"  # lamp, then Q-switch: internal or external
        self.qswitch_enabled = False
        self._lamp_since: float | None = None
        self._heard_at = 0.0

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "warm_up_s": self.warm_up_s}

    @property
    def flashing(self) -> bool:
        return self._lamp_since is not None

    def flashes_at(self, time_s: float) -> bool:
        since = self._lamp_since
        return since is not None and since <= time_s and self.triggers[0] == "I"

    def energy_share(self, qswitch_delay_us: float | None) -> float:
        """Of the nominal pulse, given the delay of the external Q-switch trigger or None for no trigger."""
        with self.lock:
            if not (self.qswitch_enabled and self._state() == 5):
                return 0.0
            if self.triggers[1] == "I":
                return 1.0
        if qswitch_delay_us is None:
            return 0.0
        return math.exp(-0.5 * ((qswitch_delay_us - BEST_DELAY_US) / _DELAY_WIDTH_US) ** 2)

    def inject(self, fault: Fault) -> None:
        with self.lock:
            super().inject(fault)
            if fault is Fault.INTERLOCK:
                self._stop("interlock")

    def tick(self, now: float) -> None:
        if now - self._heard_at > self.watchdog_s:
            self._stop("watchdog")

    def answer(self, command: str) -> str:
        self._heard_at = time.perf_counter()
        readings = {
            "STATE": self._state(),
            "QSW": int(self.qswitch_enabled),
            "TRIG": self.triggers,
            "PSVERS": "1.16",
        }
        match command.split():
            case [key] if key in readings:
                return f"{key} = {readings[key]}\r\n{_OK}"
            case ["RUN"] if Fault.INTERLOCK in self.faults:
                return "ERROR : interlock open\r\n"
            case ["RUN"] if not self.flashing:
                self._lamp_since = time.perf_counter()
                self.emit("lamp_on")
            case ["STOP"]:
                self._stop("command")
            case ["QSW", "0" | "1" as value]:
                self.qswitch_enabled = value == "1"
            case ["TRIG", "II" | "IE" | "EI" | "EE" as value] if not self.flashing:
                self.triggers = value
            case _:
                return "ERROR : command refused\r\n"
        return _OK

    def _state(self) -> int:
        if self._lamp_since is None:
            return 2
        return 5 if time.perf_counter() - self._lamp_since >= self.warm_up_s else 4

    def _stop(self, cause: str) -> None:
        if self.flashing:
            self._lamp_since = None
            self.emit("lamp_off", cause=cause)
