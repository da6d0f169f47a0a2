"""An SRS DG645 that fires the Q-switch from output AB, a set time after the flashlamp's sync."""

import math
from typing import Annotated

from msgspec import Meta

from .link import NUMBER, Baud, Dialect, Link, LinkedInstrument, VisaBackend, require_range
from .roles import QSWITCH_DELAY_RANGE_US, LinkSettings

# It has no output switch. Waiting for a single shot that is never sent is its "off".
_EXTERNAL_RISING, _SINGLE_SHOT = 1, 5
_T0, _A, _B = 0, 2, 3


def _marker(number: int) -> tuple[list[str], str]:
    delay = rf"\d,{NUMBER}\r\n"
    return ["DLAY?2", *["TSRC?"] * number, "DLAY?2"], rf"{delay}(?:\d\r\n){{{number}}}{delay}"


_DIALECT = Dialect("DG645 timer", "\n", r"\n", _marker)


class DG645(LinkedInstrument):
    class Settings(LinkSettings, frozen=True, kw_only=True):
        output_v: Annotated[
            float, Meta(ge=0.5, le=5, description="Height of the pulse that the Q-switch input needs.")
        ] = 2.5
        pulse_width_us: Annotated[
            float, Meta(ge=0.1, le=5000, description="Width of the pulse that the Q-switch input needs.")
        ] = 10.0
        trigger_level_v: Annotated[
            float, Meta(ge=-3.5, le=3.5, description="Threshold for the flashlamp's sync pulse.")
        ] = 1.0
        baud: Baud = 9600
        visa_backend: VisaBackend = "@py"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._link = Link(
            settings, _DIALECT, baud=settings.baud, rtscts=True, visa_backend=settings.visa_backend
        )
        self._delay_us: float | None = None

    def start(self, qswitch_delay_us: float) -> None:
        require_range("qswitch_delay_us", qswitch_delay_us, *QSWITCH_DELAY_RANGE_US)
        self._set_delay(_A, _T0, qswitch_delay_us)
        self._command(f"TSRC {_EXTERNAL_RISING}")
        self._delay_us = qswitch_delay_us
        self.poll()

    def poll(self) -> None:
        self._confirm("TSRC?", _SINGLE_SHOT if self._delay_us is None else _EXTERNAL_RISING)
        if self._delay_us is not None:
            self._confirm_delay(_A, _T0, self._delay_us)

    def stop(self) -> None:
        self._delay_us = None
        self._link.interrupt(f"TSRC {_SINGLE_SHOT}")
        self.poll()

    def _identify(self) -> str:
        identity = self._link.ask("*IDN?", r"Stanford Research Systems,DG645[ -~]*")[0]
        self._command("*CLS")
        # Levels are set here, while the laser is stopped, because a change of polarity makes an edge.
        # INHB 1 lets the rear inhibit input block triggers.
        settings = self._settings
        for name, value in {"BURM": 0, "ADVT": 0, "INHB": 1, "TLVL": settings.trigger_level_v}.items():
            self._command(f"{name} {value:g}")
            self._confirm(f"{name}?", value)
        for name, value in {"LOFF": 0, "LAMP": settings.output_v, "LPOL": 1}.items():
            self._command(f"{name} 1,{value:g}")
            self._confirm(f"{name}?1", value)
        self._set_delay(_B, _A, settings.pulse_width_us)
        return identity

    def _command(self, command: str) -> None:
        if code := int(self._link.ask(f"{command}\nLERR?", r"\d{1,3}")[0]):
            raise self._link.error(f"it refused {command!r} with error {code}")

    def _confirm(self, query: str, value: float) -> None:
        found = float(self._link.ask(query, NUMBER)[0])
        if not math.isclose(found, value, abs_tol=0.011):  # levels have 10 mV steps
            raise self._link.error(f"{query} reads {found:g}, not {value:g}")

    def _set_delay(self, channel: int, reference: int, delay_us: float) -> None:
        self._command(f"DLAY {channel},{reference},{delay_us:.4f}e-6")
        self._confirm_delay(channel, reference, delay_us)

    def _confirm_delay(self, channel: int, reference: int, delay_us: float) -> None:
        found_us = float(self._link.ask(f"DLAY?{channel}", f"{reference},({NUMBER})")[1]) * 1e6
        if not math.isclose(found_us, delay_us, abs_tol=0.001):
            raise self._link.error(f"delay {channel} reads {found_us:g} us, not {delay_us:g}")
