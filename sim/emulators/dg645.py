"""An SRS DG645. It needs no host, so it goes on triggering after the link is lost."""

import re
from typing import Any

from .apparatus import OnEvent
from .base import Emulator

_RANGES = {
    "TSRC": (0, 6),
    "BURM": (0, 1),
    "ADVT": (0, 1),
    "INHB": (0, 5),
    "TLVL": (-3.5, 3.5),
    "LAMP": (0.5, 5),
    "LOFF": (-2, 2),
    "LPOL": (0, 1),
}
_PER_OUTPUT = ("LAMP", "LOFF", "LPOL")
_EXTERNAL_SOURCES = (1, 2)  # of TSRC: rising edge, falling edge
_T0 = 0
_A = 2
_H = 9
_RATE_TOO_HIGH = 1 << 1  # of INSR?

# The codes that LERR? gives.
_BAD_VALUE = 10
_BAD_LINK = 13
_UNKNOWN = 111
_BAD_NUMBER = 118
_MAX_ERRORS = 20


class DG645Emulator(Emulator):
    driver = "dg645"

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.inhibit_input = False  # set it to stand for a wired inhibit that has acted
        self.values = {"TSRC": 5.0, "BURM": 0.0, "ADVT": 0.0, "INHB": 1.0, "TLVL": 1.0}
        for output in range(5):
            self.values |= {f"LAMP{output}": 2.5, f"LOFF{output}": 0.0, f"LPOL{output}": 1.0}
        # For each channel: the channel that it counts from, and the seconds after that.
        self._delays: dict[int, tuple[int, float]] = dict.fromkeys(range(_H + 1), (_T0, 0.0))
        self._busy_until_s = 0.0
        self._status = 0
        self._errors: list[int] = []

    def settings(self) -> dict[str, Any]:
        return {"driver": self.driver, "address": f"TCPIP::127.0.0.1::{self.port}::SOCKET"}

    def delay_us(self) -> float | None:
        """From an edge on its trigger input to output AB's pulse, or None if there will be no pulse."""
        with self.lock:
            inhibited = self.inhibit_input and self.values["INHB"]
            if inhibited or self.values["TSRC"] not in _EXTERNAL_SOURCES:
                return None
            return self._seconds_after_t0(_A) * 1e6

    def trigger(self, time_s: float) -> float | None:
        """Take an edge, and return `delay_us`. It is ignored until the latest of all channels has passed."""
        with self.lock:
            delay_us = self.delay_us()
            if delay_us is None:
                return None
            if time_s < self._busy_until_s:
                self._status |= _RATE_TOO_HIGH
                return None
            self._busy_until_s = time_s + max(map(self._seconds_after_t0, self._delays))
            return delay_us

    def answer(self, command: str) -> str:
        name, query, rest = re.findall(r"(\*?[A-Z]*)(\??)(.*)", command.upper(), re.DOTALL)[0]
        try:
            numbers = [float(each) for each in rest.split(",")] if rest else []
            return self._query(name, numbers) + "\r\n" if query else self._set(name, numbers)
        except (ValueError, OverflowError):
            return self._fail(_BAD_NUMBER)
        except LookupError:
            return self._fail(_UNKNOWN)

    def _fail(self, code: int) -> str:
        """Queue an error for LERR?. The reply is empty."""
        self._errors = [*self._errors[: _MAX_ERRORS - 1], code]
        return ""

    def _query(self, name: str, numbers: list[float]) -> str:
        if name == "*IDN":
            return "Stanford Research Systems,DG645,s/n001234,ver1.14.10E"
        if name == "LERR":
            return str(self._errors.pop(0) if self._errors else 0)
        if name == "INSR":
            status = self._status
            self._status = 0
            return str(status)
        if name == "DLAY":
            return "{},{:+.12f}".format(*self._delays[int(numbers[0])])
        value = self.values[name + "".join(str(int(number)) for number in numbers)]
        return f"{value:+.2f}" if name in ("TLVL", "LAMP", "LOFF") else str(int(value))

    def _set(self, name: str, numbers: list[float]) -> str:
        if name == "*CLS":
            self._errors.clear()
        elif name == "DLAY":
            return self._set_delay(channel=int(numbers[0]), reference=int(numbers[1]), seconds=numbers[2])
        elif _RANGES[name][0] <= numbers[-1] <= _RANGES[name][1]:
            output = str(int(numbers[0])) if name in _PER_OUTPUT else ""
            self.values[name + output] = numbers[-1]
        else:
            return self._fail(_BAD_VALUE)
        return ""

    def _set_delay(self, channel: int, reference: int, seconds: float) -> str:
        if not (_A <= channel <= _H and 0 <= seconds <= 2000):
            return self._fail(_BAD_VALUE)
        link = reference
        while link not in (_T0, channel):
            link = self._delays[link][0]
        if link == channel:  # it would count from itself
            return self._fail(_BAD_LINK)
        self._delays[channel] = (reference, seconds)
        return ""

    def _seconds_after_t0(self, channel: int) -> float:
        total_s = 0.0
        while channel != _T0:
            channel, step_s = self._delays[channel]
            total_s += step_s
        return total_s
