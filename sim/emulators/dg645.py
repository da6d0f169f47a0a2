"""An SRS DG645. It needs no host, so it goes on triggering after the link is lost."""

import re
from typing import Any

from .base import Emulator, OnEvent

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
_BAD_VALUE, _BAD_LINK, _UNKNOWN, _BAD_NUMBER = 10, 13, 111, 118


class DG645Emulator(Emulator):
    driver = "dg645"

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.inhibit_input = False  # set it to stand for a wired inhibit that has acted
        self.values = {"TSRC": 5.0, "BURM": 0.0, "ADVT": 0.0, "INHB": 1.0, "TLVL": 1.0}
        for output in range(5):
            self.values |= {f"LAMP{output}": 2.5, f"LOFF{output}": 0.0, f"LPOL{output}": 1.0}
        self._delays: dict[int, tuple[int, float]] = dict.fromkeys(range(10), (0, 0.0))
        self._errors: list[int] = []

    def settings(self) -> dict[str, Any]:
        return {"driver": self.driver, "address": f"TCPIP::127.0.0.1::{self.port}::SOCKET"}

    def delay_us(self) -> float | None:
        """From an edge on its trigger input to output AB's pulse, or None if there will be no pulse."""
        with self.lock:
            if self.values["TSRC"] not in (1, 2) or (self.inhibit_input and self.values["INHB"]):
                return None
            channel, seconds = 2, 0.0
            while channel:
                channel, step_s = self._delays[channel]
                seconds += step_s
            return seconds * 1e6

    def answer(self, command: str) -> str:
        (name, query, rest), *_ = re.findall(r"(\*?[A-Z]*)(\??)(.*)", command.upper(), re.DOTALL)
        try:
            numbers = [float(each) for each in rest.split(",")] if rest else []
            return self._query(name, numbers) + "\r\n" if query else self._set(name, numbers)
        except (ValueError, OverflowError):
            return self._fail(_BAD_NUMBER)
        except LookupError:
            return self._fail(_UNKNOWN)

    def _fail(self, code: int) -> str:
        self._errors = [*self._errors[:19], code]
        return ""

    def _query(self, name: str, numbers: list[float]) -> str:
        if name == "*IDN":
            return "Stanford Research Systems,DG645,s/n001234,ver1.14.10E"
        if name == "LERR":
            return str(self._errors.pop(0) if self._errors else 0)
        if name == "DLAY":
            return "{},{:+.12f}".format(*self._delays[int(numbers[0])])
        value = self.values[name + "".join(str(int(number)) for number in numbers)]
        return f"{value:+.2f}" if name in ("TLVL", "LAMP", "LOFF") else str(int(value))

    def _set(self, name: str, numbers: list[float]) -> str:
        if name == "*CLS":
            self._errors.clear()
        elif name == "DLAY":
            channel, reference, seconds = int(numbers[0]), int(numbers[1]), numbers[2]
            if not (2 <= channel <= 9 and 0 <= seconds <= 2000):
                return self._fail(_BAD_VALUE)
            link = reference
            while link not in (0, channel):
                link = self._delays[link][0]
            if link:
                return self._fail(_BAD_LINK)
            self._delays[channel] = (reference, seconds)
        elif _RANGES[name][0] <= numbers[-1] <= _RANGES[name][1]:
            self.values[name + (str(int(numbers[0])) if name in _PER_OUTPUT else "")] = numbers[-1]
        else:
            return self._fail(_BAD_VALUE)
        return ""
