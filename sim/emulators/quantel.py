"""A Quantel pump: lamp, warm-up, Q-switch gate, interlock and link watchdog."""

import math
import time
from typing import Any

from .apparatus import LINK_FAULTS, Fault, OnEvent
from .base import Emulator

BEST_DELAY_US = 235.0
_DELAY_WIDTH_US = 45.0  # of the rise and decay of the rod's stored energy, taken as Gaussian
_OK = "OK : \r\n"

# The values of STATE.
_READY = 2
_WARMING = 4
_PULSES_ALLOWED = 5


def _is_allowed(burst_setting: str, value: str) -> bool:
    least = 0 if burst_setting == "QSPAR1" else 1
    return value.isdecimal() and len(value) <= 3 and int(value) >= least


class QuantelEmulator(Emulator):
    driver = "quantel"
    possible_faults = (*LINK_FAULTS, Fault.INTERLOCK, Fault.BLOCKED_BEAM)
    watchdog_s = 10.0

    def __init__(self, on_event: OnEvent | None = None, warm_up_s: float = 8.0) -> None:
        super().__init__(on_event)
        self.warm_up_s = warm_up_s
        self.triggers = "II"  # lamp, then Q-switch: internal or external
        self.qswitch_enabled = False
        self.burst_settings = {"QSPAR1": "0", "QSPAR2": "1", "QSPAR3": "1"}  # these fire on every flash
        self._flashes = 0
        self._lamp_since: float | None = None
        self._heard_at = 0.0

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "warm_up_s": self.warm_up_s}

    @property
    def flashing(self) -> bool:
        return self._lamp_since is not None

    def flashes_at(self, time_s: float) -> bool:
        """Whether the lamp's own clock gives a flash at this time."""
        since = self._lamp_since
        return since is not None and since <= time_s and self.triggers[0] == "I"

    def energy_share(self, qswitch_delay_us: float | None) -> float:
        """One flash's share of the nominal pulse energy, given its Q-switch trigger's delay, if any."""
        with self.lock:
            self._flashes += 1
            if self._flashes % int(self.burst_settings["QSPAR2"]):  # taken as the length of a cycle
                return 0.0
            if not (self.qswitch_enabled and self._state() == _PULSES_ALLOWED):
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
                self._stop_lamp("interlock")

    def tick(self, now: float) -> None:
        if now - self._heard_at > self.watchdog_s:
            self._stop_lamp("watchdog")

    def answer(self, command: str) -> str:
        self._heard_at = time.perf_counter()
        readings = {
            "STATE": self._state(),
            "QSW": int(self.qswitch_enabled),
            "TRIG": self.triggers,
            "PSVERS": "1.16",
            **self.burst_settings,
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
                self._stop_lamp("command")
            case ["QSW", "0" | "1" as value]:
                self.qswitch_enabled = value == "1"
            case ["TRIG", "II" | "IE" | "EI" | "EE" as value] if not self.flashing:
                self.triggers = value
            case [key, value] if key in self.burst_settings and not self.flashing and _is_allowed(key, value):
                self.burst_settings[key] = value
            case _:
                return "ERROR : command refused\r\n"
        return _OK

    def _state(self) -> int:
        if self._lamp_since is None:
            return _READY
        is_warm = time.perf_counter() - self._lamp_since >= self.warm_up_s
        return _PULSES_ALLOWED if is_warm else _WARMING

    def _stop_lamp(self, cause: str) -> None:
        if self.flashing:
            self._lamp_since = None
            self.emit("lamp_off", cause=cause)
