"""An SRS DG645 that fires the Q-switch from output AB, a set time after the flashlamp's sync."""

import math
from typing import Annotated, Literal

from msgspec import Meta

from .link import NUMBER, Baud, Dialect, Link, LinkedInstrument, Marker, VisaBackend
from .roles import QSWITCH_DELAY_RANGE_US, LinkSettings, require_range

# Trigger sources. It has no output switch: waiting for a single shot that is never sent is its "off".
_EXTERNAL_RISING = 1
_SINGLE_SHOT = 5

# Delay channels. Output AB rises at A and falls at B.
_T0 = 0
_A = 2
_B = 3
_OUTPUT_AB = 1

_POLARITIES = ("negative", "positive")  # by the number that LPOL gives
_RATE_TOO_HIGH = 1 << 1  # a bit of the status word


def _marker(number: int) -> Marker:
    delay = rf"\d,{NUMBER}\r\n"
    return Marker(["DLAY?2", *["TSRC?"] * number, "DLAY?2"], rf"{delay}(?:\d\r\n){{{number}}}{delay}")


_DIALECT = Dialect("DG645 timer", "\n", r"\n", _marker)


class DG645(LinkedInstrument):
    class Settings(LinkSettings, frozen=True, kw_only=True):
        output_v: Annotated[
            float, Meta(ge=0.5, le=5, description="Height of the pulse that the Q-switch input needs.")
        ] = 2.5
        pulse_width_us: Annotated[
            float, Meta(ge=0.1, le=5000, description="Width of the pulse that the Q-switch input needs.")
        ] = 10.0
        polarity: Annotated[
            Literal["positive", "negative"], Meta(description="Of that pulse. Set the same on the panel.")
        ] = "positive"
        trigger_level_v: Annotated[
            float, Meta(ge=-3.5, le=3.5, description="Threshold for the flashlamp's sync pulse.")
        ] = 1.0
        baud: Baud = 9600
        visa_backend: VisaBackend = ""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._link = Link(
            settings, _DIALECT, baud=settings.baud, rtscts=True, visa_backend=settings.visa_backend
        )
        self._delay_us: float | None = None  # None while it is stopped

    def start(self, qswitch_delay_us: float) -> None:
        require_range("qswitch_delay_us", qswitch_delay_us, *QSWITCH_DELAY_RANGE_US)
        self._set_delay(_A, _T0, qswitch_delay_us)
        self._take_status()  # forget what happened before
        self._command(f"TSRC {_EXTERNAL_RISING}")
        self._delay_us = qswitch_delay_us
        self.poll()

    def poll(self) -> None:
        if self._delay_us is None:
            self._confirm("TSRC?", _SINGLE_SHOT)
            return
        self._confirm("TSRC?", _EXTERNAL_RISING)
        self._confirm_delay(_A, _T0, self._delay_us)
        if self._take_status() & _RATE_TOO_HIGH:
            raise self._link.error(
                "it missed a flash: is one of its delays C to H longer than a lamp period?"
            )

    def stop(self) -> None:
        self._delay_us = None
        self._link.interrupt(f"TSRC {_SINGLE_SHOT}")
        self.poll()

    def _identify(self) -> str:
        identity = self._link.ask("*IDN?", r"Stanford Research Systems,DG645[ -~]*")[0]
        self._command("*CLS")
        self._check_polarity()
        settings = self._settings
        self._set("BURM", 0)  # one pulse for each trigger
        self._set("ADVT", 0)  # no hold-off and no prescalers
        self._set("INHB", 1)  # the rear inhibit input blocks triggers
        self._set("TLVL", settings.trigger_level_v)
        self._set_level("LOFF", 0)
        self._set_level("LAMP", settings.output_v)
        self._set_delay(_A, _T0, QSWITCH_DELAY_RANGE_US[1])  # B cannot count from A while A counts from B
        self._set_delay(_B, _A, settings.pulse_width_us)
        return identity

    def _check_polarity(self) -> None:
        """The polarity is never written, because the change is an edge that could fire the Q-switch."""
        found = _POLARITIES[int(self._link.ask(f"LPOL?{_OUTPUT_AB}", "[01]")[0])]
        if found != self._settings.polarity:
            raise self._link.error(
                f"output AB's polarity is {found}, but the rig file says {self._settings.polarity}: "
                "change one of them, with the laser off"
            )

    def _take_status(self) -> int:
        """The status word, which reading clears."""
        return int(self._link.ask("INSR?", r"\d{1,3}")[0])

    def _set(self, name: str, value: float) -> None:
        self._command(f"{name} {value:g}")
        self._confirm(f"{name}?", value)

    def _set_level(self, name: str, volts: float) -> None:
        self._command(f"{name} {_OUTPUT_AB},{volts:g}")
        self._confirm(f"{name}?{_OUTPUT_AB}", volts)

    def _command(self, command: str) -> None:
        code = int(self._link.ask(f"{command}\nLERR?", r"\d{1,3}")[0])
        if code:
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
