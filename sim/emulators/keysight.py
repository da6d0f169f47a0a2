"""A Keysight 33500B, with the amplifier and transducer that it drives. It takes SCPI's short forms."""

import math
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from .base import Emulator, OnEvent

WATTS_PER_VPP2 = 40.0
_ENDLESS = 9.9e37
_MAX_COUNTED_HZ = 6e6
_SWITCHES = {"OUTP1": False, "BURS:STAT": False, "INIT1:CONT": True}
_CHOICES = {  # the first is the power-on value
    "FUNC": ("SIN", "SQU", "RAMP", "PULS", "NOIS", "DC"),
    "VOLT:UNIT": ("VPP", "VRMS", "DBM"),
    "TRIG1:SOUR": ("IMM", "EXT", "TIM", "BUS"),
    "BURS:MODE": ("TRIG", "GAT"),
}
_NUMBERS = {  # power-on value, least, greatest
    "FREQ": (1e3, 1e-6, 30e6),
    "VOLT": (0.1, 0.001, 10),
    "VOLT:OFFS": (0, -5, 5),
    "OUTP1:LOAD": (50, 1, 1e4),
    "TRIG1:COUN": (1, 1, 1e6),
    "BURS:NCYC": (1, 1, 1e8),
    "BURS:PHAS": (0, -360, 360),
}


def acoustic_power_w(drive_vpp: float) -> float:
    return WATTS_PER_VPP2 * drive_vpp**2


@dataclass
class _Burst:
    start_s: float
    end_s: float
    power_w: float


class KeysightEmulator(Emulator):
    driver = "keysight33500"

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.values: dict[str, Any] = {
            **_SWITCHES,
            **{header: options[0] for header, options in (_CHOICES | _NUMBERS).items()},
        }
        self._errors: list[str] = []
        self._bursts: deque[_Burst] = deque(maxlen=256)
        self._free_running = False

    def settings(self) -> dict[str, Any]:
        return {"driver": self.driver, "address": f"TCPIP::127.0.0.1::{self.port}::SOCKET"}

    @property
    def emitting(self) -> bool:
        with self.lock:
            return bool(self._bursts) and time.perf_counter() < self._bursts[-1].end_s

    def energy_j(self, start_s: float, end_s: float) -> float:
        """Acoustic energy sent out between two times."""
        with self.lock:
            return sum(
                burst.power_w * (min(burst.end_s, end_s) - max(burst.start_s, start_s))
                for burst in self._bursts
                if burst.end_s > start_s and burst.start_s < end_s
            )

    def answer(self, command: str) -> str:
        replies = []
        for part in filter(None, command.upper().split(";")):
            header, _, argument = part.strip().removeprefix(":").partition(" ")
            if not header.endswith("?"):
                self._obey(header, argument.strip())
                self._follow_settings()
            elif (reply := self._query(header[:-1])) is not None:
                replies.append(reply)
        return ";".join(replies) + "\n" if replies else ""

    def _fail(self, code: int, text: str) -> None:
        full = len(self._errors) >= 20
        self._errors = [*self._errors[:19], '-350,"Queue overflow"' if full else f'{code},"{text}"']

    def _query(self, header: str) -> str | None:
        if header == "*IDN":
            return "Agilent Technologies,33521B,MY00000000,2.09-1.19-2.00-52-00"
        if header == "SYST:ERR":
            return self._errors.pop(0) if self._errors else '+0,"No error"'
        if header not in self.values:
            return self._fail(-113, "Undefined header")
        value = self.values[header]
        return f"{value:+.15E}" if header in _NUMBERS else str(int(value) if header in _SWITCHES else value)

    def _obey(self, header: str, argument: str) -> None:
        if header == "*CLS":
            self._errors.clear()
        elif header == "ABOR":
            self._cut_short()
        elif header == "*TRG":
            self._trigger()
        elif header not in self.values:
            self._fail(-113, "Undefined header")
        elif header in _SWITCHES and argument in ("0", "1", "OFF", "ON"):
            self.values[header] = argument in ("1", "ON")
        elif argument in _CHOICES.get(header, ()):
            self.values[header] = argument
        elif (header, argument) == ("BURS:NCYC", "INF"):
            self.values[header] = _ENDLESS
        else:
            self._set_number(header, argument)

    def _set_number(self, header: str, argument: str) -> None:
        try:
            value, (_, least, greatest) = float(argument), _NUMBERS[header]
        except (ValueError, KeyError):
            self._fail(-224, "Illegal parameter value")
            return
        if not least <= value <= greatest:  # adjusted, not refused
            self._fail(-222, "Data out of range")
            value = greatest if value > greatest else least
        self.values[header] = value

    def _follow_settings(self) -> None:
        values = self.values
        if values["BURS:STAT"] and values["FREQ"] > _MAX_COUNTED_HZ and values["BURS:NCYC"] != _ENDLESS:
            values["BURS:NCYC"] = _ENDLESS
            self._fail(-221, "Settings conflict")
        # Bursts that repeat by themselves are taken as one endless burst.
        free_running = values["OUTP1"] and (not values["BURS:STAT"] or values["TRIG1:SOUR"] in ("IMM", "TIM"))
        if not values["OUTP1"] or free_running != self._free_running:
            self._cut_short()
        if free_running and not self.emitting:
            self._begin(_ENDLESS)
        self._free_running = free_running

    def _trigger(self) -> None:
        mode = [self.values[header] for header in ("TRIG1:SOUR", "BURS:MODE", "BURS:STAT", "INIT1:CONT")]
        if mode != ["BUS", "TRIG", True, True] or self.emitting:
            self._fail(-211, "Trigger ignored")
        elif self.values["OUTP1"]:
            self._begin(math.floor(self.values["BURS:NCYC"]))

    def _begin(self, cycles: float) -> None:
        now, duration_s = time.perf_counter(), cycles / self.values["FREQ"]
        # The volts are those across the stated load; the amplifier's input is 50 ohm, like the source.
        load_ohm = self.values["OUTP1:LOAD"]
        power_w = acoustic_power_w(self.values["VOLT"] * (load_ohm + 50) / (2 * load_ohm))
        self._bursts.append(_Burst(now, now + duration_s, power_w))
        self.emit("hifu_burst", now, duration_s=duration_s, power_w=power_w)

    def _cut_short(self) -> None:
        if self.emitting:
            burst = self._bursts[-1]
            burst.end_s = time.perf_counter()
            self.emit("hifu_abort", burst.end_s, delivered_s=burst.end_s - burst.start_s)
