"""What the emulated function generators share: SCPI settings, and the amplifier and transducer they drive."""

import math
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

from .apparatus import OnEvent
from .base import Emulator

WATTS_PER_VPP2 = 40.0
ENDLESS = 9.9e37  # SCPI's infinity
_SOURCE_OHM = 50.0  # the amplifier's input has the same impedance
_TRANSDUCER_Q = 5.0
_MAX_ERRORS = 20


def acoustic_power_w(drive_vpp: float) -> float:
    """The transducer's output at its own frequency."""
    return WATTS_PER_VPP2 * drive_vpp**2


class Number(NamedTuple):
    """A numeric setting."""

    power_on: float
    least: float
    greatest: float


@dataclass
class Burst:
    """Sound of constant power between two times."""

    start_s: float
    end_s: float
    power_w: float


class GeneratorEmulator(Emulator):
    """A subclass lists its settings by SCPI header, and says what they make of the output.

    The transducer resonates at `transducer_mhz`, and gives less at any other frequency.
    """

    identity: str
    error_query: str
    no_error: str
    switches: dict[str, bool]  # with their power-on values
    choices: dict[str, tuple[str, ...]]  # the first is the power-on value
    numbers: dict[str, Number]

    def __init__(self, on_event: OnEvent | None = None, transducer_mhz: float = 5.0) -> None:
        super().__init__(on_event)
        self.transducer_mhz = transducer_mhz
        self.values: dict[str, Any] = dict(self.switches)
        self.values |= {header: options[0] for header, options in self.choices.items()}
        self.values |= {header: number.power_on for header, number in self.numbers.items()}
        self._errors: list[str] = []
        self._bursts: deque[Burst] = deque(maxlen=256)
        self._was_free_running = False

    def settings(self) -> dict[str, Any]:
        return {"driver": self.driver, "address": f"TCPIP::127.0.0.1::{self.port}::SOCKET"}

    @property
    def emitting(self) -> bool:
        """Whether a burst is running, or is waiting out the trigger delay."""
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
            if header.endswith("?"):
                replies.append(self._query(header.removesuffix("?")))
            else:
                self._obey(header, argument.strip())
                self._follow_settings()
        reply = ";".join(filter(None, replies))
        return reply + "\n" if reply else ""

    def _is_output_on(self) -> bool:
        raise NotImplementedError

    def _runs_without_trigger(self) -> bool:
        """Whether the settings give a continuous wave, or bursts that repeat by themselves."""
        raise NotImplementedError

    def _drive(self) -> tuple[float, float, float]:
        """The frequency in Hz, the amplitude in Vpp, and the load in ohms for which that is stated."""
        raise NotImplementedError

    def _trigger(self) -> None:
        """Obey *TRG."""
        raise NotImplementedError

    def _queue_error(self, code: int, text: str) -> None:
        if len(self._errors) < _MAX_ERRORS:
            self._errors.append(f'{code},"{text}"')
        else:
            self._errors[-1] = '-350,"Queue overflow"'

    def _query(self, header: str) -> str:
        """The reply, which is empty for an unknown header."""
        if header == "*IDN":
            return self.identity
        if header == self.error_query:
            return self._errors.pop(0) if self._errors else self.no_error
        if header in self.numbers:
            return f"{self.values[header]:+.15E}"
        if header in self.switches:
            return str(int(self.values[header]))
        if header in self.choices:
            return self.values[header]
        self._queue_error(-113, "Undefined header")
        return ""

    def _obey(self, header: str, argument: str) -> None:
        if header == "*CLS":
            self._errors.clear()
        elif header == "*TRG":
            self._trigger()
        elif header not in self.values:
            self._queue_error(-113, "Undefined header")
        elif header in self.switches and argument in ("0", "1", "OFF", "ON"):
            self.values[header] = argument in ("1", "ON")
        elif argument in self.choices.get(header, ()):
            self.values[header] = argument
        elif ":NCYC" in header and argument == "INF":
            self.values[header] = ENDLESS
        else:
            self._set_number(header, argument)

    def _set_number(self, header: str, argument: str) -> None:
        try:
            value = float(argument)
            number = self.numbers[header]
        except (ValueError, KeyError):
            self._queue_error(-224, "Illegal parameter value")
            return
        if not number.least <= value <= number.greatest:  # adjusted, not refused
            self._queue_error(-222, "Data out of range")
            value = number.greatest if value > number.greatest else number.least
        self.values[header] = value

    def _follow_settings(self) -> None:
        """Start or end the sound as the settings now demand. Repeating bursts count as one endless burst."""
        free_running = self._is_output_on() and self._runs_without_trigger()
        if not self._is_output_on() or free_running != self._was_free_running:
            self._cut_short()
        if free_running and not self.emitting:
            self._begin_burst(ENDLESS)
        self._was_free_running = free_running

    def _begin_burst(self, cycles: float, delay_s: float = 0.0) -> None:
        frequency_hz, stated_vpp, load_ohm = self._drive()
        drive_vpp = stated_vpp * (load_ohm + _SOURCE_OHM) / (2 * load_ohm)
        detuning = frequency_hz / (1e6 * self.transducer_mhz)
        power_w = acoustic_power_w(drive_vpp) / (1 + (_TRANSDUCER_Q * (detuning - 1 / detuning)) ** 2)
        start_s = time.perf_counter() + delay_s
        duration_s = math.floor(cycles) / frequency_hz
        self._bursts.append(Burst(start_s, start_s + duration_s, power_w))
        self.emit("hifu_burst", start_s, duration_s=duration_s, power_w=power_w)

    def _cut_short(self) -> None:
        if self.emitting:
            burst = self._bursts[-1]
            burst.end_s = time.perf_counter()
            burst.start_s = min(burst.start_s, burst.end_s)
            self.emit("hifu_abort", burst.end_s, delivered_s=burst.end_s - burst.start_s)
