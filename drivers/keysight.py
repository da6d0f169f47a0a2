"""A Keysight 33500B that drives the HIFU amplifier from channel 1, one counted burst per trigger.

APPLy would restart free-running triggers, and *WAI or *OPC? would hold a stop back until the burst
ends, so none of them is ever sent. Each message has one reply at most, as USB and GPIB require.
"""

import math
import re
from typing import Annotated

from msgspec import Meta

from .link import NUMBER, Dialect, Link, LinkedInstrument, VisaBackend, require_range
from .roles import MAX_BURST_S, LinkSettings

MAX_COUNTED_MHZ = 6.0  # above this, a burst can only be endless
_ERROR = r'([-+]?\d{1,5}),"[ -~]*"'


def _marker(number: int) -> tuple[list[str], str]:
    return [";:".join(["FUNC?"] * (number + 1))], rf"(?<![;A-Z_])[A-Z_]+(?:;[A-Z_]+){{{number}}}\r?\n"


_DIALECT = Dialect("Keysight generator", "\n", r"\n", _marker)


class Keysight33500(LinkedInstrument):
    class Settings(LinkSettings, frozen=True, kw_only=True):
        load_ohm: Annotated[
            float,
            Meta(ge=1, le=10_000, description="The amplifier's input impedance, for which volts are set."),
        ] = 50.0
        visa_backend: VisaBackend = "@py"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._link = Link(settings, _DIALECT, visa_backend=settings.visa_backend)
        self._expected: dict[str, str | float] = {"OUTP1": 0}
        self._may_trigger = False

    def prepare(self, frequency_mhz: float, drive_vpp: float, burst_s: float) -> None:
        require_range("frequency_mhz", frequency_mhz, 0.01, MAX_COUNTED_MHZ)
        require_range("drive_vpp", drive_vpp, 0.001, 10)
        require_range("burst_s", burst_s, 1e-6 / frequency_mhz, MAX_BURST_S)
        frequency_hz = round(frequency_mhz * 1e6)
        setup: dict[str, str | float] = {
            "OUTP1:LOAD": self._settings.load_ohm,
            "FUNC": "SIN",
            "FREQ": frequency_hz,
            "VOLT:UNIT": "VPP",
            "VOLT:OFFS": 0,
            "VOLT": float(f"{drive_vpp:.4g}"),  # its resolution is four digits
            "TRIG1:SOUR": "BUS",
            "TRIG1:COUN": 1,
            "INIT1:CONT": 1,
            "BURS:MODE": "TRIG",
            "BURS:NCYC": max(1, math.floor(burst_s * frequency_hz + 1e-6)),
            "BURS:PHAS": 0,
            "BURS:STAT": 1,
        }
        self.stop()
        self._command("*CLS")
        for header, value in setup.items():
            self._command(f"{header} {value}")
        self._confirm(setup)
        try:
            self._command("OUTP1 1")  # last, because with burst mode off this is a continuous wave
            self._expected = {"OUTP1": 1, **setup}
            self.poll()
        except BaseException:
            self._switch_off()
            raise
        self._may_trigger = True

    def burst(self) -> None:
        if not self._may_trigger:
            raise self._link.error("it is not prepared, or has failed since")
        self._may_trigger = False  # an unconfirmed trigger may still be on its way
        output, error, code = self._link.ask("*TRG;:OUTP1?;:SYST:ERR?", f"([01]);({_ERROR})").groups()
        if int(code) or output != "1":
            raise self._link.error(f"the trigger failed: {error if int(code) else 'the output is off'}")
        self._may_trigger = True

    def poll(self) -> None:
        may_trigger, self._may_trigger = self._may_trigger, False
        self._confirm(self._expected)
        self._may_trigger = may_trigger

    def stop(self) -> None:
        self._switch_off()
        self.poll()

    def _switch_off(self) -> None:
        self._expected = {"OUTP1": 0}
        self._may_trigger = False
        self._link.interrupt("OUTP1 0\nABOR")

    def _identify(self) -> str:
        identity = self._link.ask("*IDN?", r"[ -~]+")[0]
        if not re.search(r",\s*335\d\d[AB]\s*,", identity):
            raise self._link.error(
                f"{identity!r} is not of the 33500 series, so its burst limits are unknown"
            )
        return identity

    def _command(self, command: str) -> None:
        reply = self._link.ask(f"{command};:SYST:ERR?", _ERROR)
        if int(reply[1]):
            raise self._link.error(f"it refused {command!r}: {reply[0]}")

    def _confirm(self, expected: dict[str, str | float]) -> None:
        """It may adjust a setting instead of refusing it, and its panel stays within reach."""
        fields = ";".join(
            r"(\w+)" if isinstance(value, str) else f"({NUMBER})" for value in expected.values()
        )
        reply = self._link.ask(";:".join(f"{header}?" for header in expected), fields)
        for (header, value), found in zip(expected.items(), reply.groups(), strict=True):
            if not (
                found == value if isinstance(value, str) else math.isclose(float(found), value, rel_tol=1e-6)
            ):
                raise self._link.error(f"{header} reads {found}, not {value}")
