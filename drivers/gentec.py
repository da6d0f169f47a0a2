"""A Gentec-EO Maestro or Integra with a joulemeter head.

It streams in binary, the only form whose over-range code is documented: two bytes a pulse, the second
with its top bit set. Text has no such byte, so readings and replies can share the line.
"""

import math
import re
from typing import Annotated

from msgspec import Meta

from .link import NUMBER, Baud, Dialect, Link, LinkedInstrument, Marker
from .roles import LinkSettings

_FULL_SCALE_CODE = 16382
_NO_HEAD_CODE = 16383
_OVER_RANGE_CODE = 16380  # the top code of a 12-bit Integra; a Maestro sends 16382
_ENERGY_MODE = 1
_RANGE_COUNT = 42
_READING = r"[\x00-\x7f][\x80-\xff]"
_BETWEEN_REPLIES = rf"(?:{_READING}|(?:ACK)?\r\n)*"  # a set command may leave a stray acknowledgement


def _marker(number: int) -> Marker:
    scale = r"Range ?: ?\d+\r\n"
    auto = r"AutoScale ?: ?\d+\r\n"
    commands = ["*GCR", *["*GAS"] * number, "*GCR"]
    return Marker(commands, f"{scale}(?:{_BETWEEN_REPLIES}{auto}){{{number}}}{_BETWEEN_REPLIES}{scale}")


_DIALECT = Dialect("Gentec meter", "", r"(?<![^\n\x80-\xff])(?!ACK)[ -~]{2,}\r\n", _marker, streams=True)


def full_scale_mj(range_index: int) -> float:
    """The ranges go 1, 3, 10, 30 and so on, from a picojoule."""
    decade, is_odd = divmod(range_index, 2)
    return float(f"{3 if is_odd else 1}e{decade - 9}")


class Gentec(LinkedInstrument):
    class Settings(LinkSettings, frozen=True, kw_only=True):
        range_mj: Annotated[
            float,
            Meta(ge=1e-6, le=30_000, description="Largest pulse at the head; the next range up is used."),
        ] = 30.0
        trigger_percent: Annotated[
            float, Meta(ge=0.1, le=99.9, description="A pulse under this share of the range is not seen.")
        ] = 2.0
        wavelength_nm: Annotated[
            int, Meta(ge=190, le=20_000, description="The head's one fixed wavelength correction.")
        ] = 780
        attenuator: Annotated[
            bool, Meta(description="Whether the head wears its attenuator. Set the same on the meter.")
        ] = False
        baud: Baud = 115200

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._link = Link(settings, _DIALECT, baud=settings.baud)
        self._range_index = next(
            index for index in range(_RANGE_COUNT) if full_scale_mj(index) >= settings.range_mj
        )
        self._codes: list[int] = []
        self._unbroken = False  # whether every reading since `start` is accounted for

    def start(self) -> None:
        self.stop()
        self._confirm("*GCR", "Range", self._range_index, after="*CAU")
        self._unbroken = True

    def read(self) -> list[float]:
        if not self._unbroken:
            raise self._link.error("it is not started, or may have lost readings since")
        self.poll()
        codes = self._codes
        self._codes = []
        if _NO_HEAD_CODE in codes:
            self._unbroken = False
            raise self._link.error("no head is connected")
        mj_per_code = full_scale_mj(self._range_index) / _FULL_SCALE_CODE
        return [math.inf if code >= _OVER_RANGE_CODE else code * mj_per_code for code in codes]

    def poll(self) -> None:
        """Binary readings carry no range, so the range is what each round trip asks for."""
        was_unbroken = self._unbroken
        self._unbroken = False  # and it stays so if the next line raises
        self._confirm("*GCR", "Range", self._range_index)
        self._unbroken = was_unbroken

    def stop(self) -> None:
        self._unbroken = False
        self._link.interrupt("*CSU")
        self._link.synchronise()
        self._codes = []

    def _identify(self) -> str:
        identity = self._link.ask("*VER", rf"{_BETWEEN_REPLIES}([ -~]+)\r\n")[1]
        mode = self._value("*GMD", "Mode")
        if mode != _ENERGY_MODE:
            raise self._link.error(f"it is in mode {mode:g}: connect a joulemeter head and select energy")
        # These rescale each reading. They may be part of someone's calibration, so they are only checked.
        self._confirm("*GAT", "Attenuator", self._settings.attenuator)
        self._confirm("*GUM", "User Multiplier", 1)
        self._confirm("*GUO", "User Offset", 0)
        trigger_percent = round(self._settings.trigger_percent, 1)
        wavelength_nm = self._settings.wavelength_nm
        self._confirm("*GZO", "Zero", 0, after="*ET0*COU")  # it triggers on the light, and subtracts nothing
        self._confirm("*GAS", "AutoScale", 0, after="*SAS0")
        self._confirm("*GCR", "Range", self._range_index, after=f"*SCS{self._range_index:02d}")
        self._confirm("*GTL", "Trigger Level", trigger_percent, after=f"*STL{trigger_percent:04.1f}")
        self._confirm("*GWL", "PWC", wavelength_nm, after=f"*PWC{wavelength_nm:05d}")
        self._confirm("*GBM", "Binary Joulemeter Mode", 1, after="*SS11")
        return f"Gentec-EO {identity}"

    def _value(self, commands: str, label: str) -> float:
        """The number in a reply of the form `label: number`. Readings that came ahead of it are kept."""
        stream, value = self._link.ask(commands, rf"({_BETWEEN_REPLIES}){label} ?: ?({NUMBER})\r\n").groups()
        self._codes += [ord(high) << 7 | ord(low) & 0x7F for high, low in re.findall(_READING, stream)]
        return float(value)

    def _confirm(self, query: str, label: str, value: float, after: str = "") -> None:
        """Send the commands in `after`, if any, then check what the query reads."""
        found = self._value(after + query, label)
        if not math.isclose(found, value, rel_tol=1e-4):
            raise self._link.error(f"its {label} is {found:g}, not {value:g}")
