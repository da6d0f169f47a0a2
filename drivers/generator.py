"""What SCPI function generators share: one counted burst for each trigger, with every setting read back.

APPLy would restart free-running triggers, and *WAI or *OPC? would hold a stop back until the burst
ends, so none of them is ever sent. Nor is *RST, which would lift a laboratory's voltage limits.
Each message has one reply at most, as USB and GPIB require.
"""

import math
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from .link import NUMBER, Dialect, Link, LinkedInstrument, Marker, VisaBackend
from .roles import BurstLimits, LinkSettings

ScpiValues = dict[str, str | float]  # by header, in the order in which they are to be set
_ERROR = r'([-+]?\d{1,5}),"[ -~]*"'
_KEYWORD = r'(\w+|"\w*")'


class GeneratorSettings(LinkSettings, frozen=True, kw_only=True):
    """The keys of every generator's table."""

    load_ohm: Annotated[
        float, Meta(ge=1, le=10_000, description="The amplifier's input impedance, for which volts are set.")
    ] = 50.0
    visa_backend: VisaBackend = ""


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """How one family of generators spells what they all have."""

    name: str  # of the instrument, for messages
    output: str  # the header of channel 1's switch
    switch_off: str
    error_query: str
    keyword_query: str  # any harmless query that is answered with a word

    def marker(self, number: int) -> Marker:
        """One message, whose reply has `number + 1` words."""
        queries = ";:".join([self.keyword_query] * (number + 1))
        return Marker([queries], rf"(?<![;A-Z_])[A-Z_]+(?:;[A-Z_]+){{{number}}}\r?\n")


class BurstGenerator(LinkedInstrument):
    """Drives the HIFU amplifier from channel 1. A subclass supplies `_burst_settings` and `_identify`."""

    spelling: Spelling
    limits: BurstLimits

    def __init__(self, settings: GeneratorSettings) -> None:
        self._settings = settings
        dialect = Dialect(self.spelling.name, "\n", r"\n", self.spelling.marker)
        self._link = Link(settings, dialect, visa_backend=settings.visa_backend)
        self._expected: ScpiValues = {self.spelling.output: 0}
        self._may_trigger = False

    def prepare(self, frequency_mhz: float, drive_vpp: float, burst_s: float) -> None:
        self.limits.require(frequency_mhz, drive_vpp, burst_s)
        frequency_hz = round(frequency_mhz * 1e6)
        values = self._burst_settings(
            frequency_hz,
            drive_vpp=round(float(f"{drive_vpp:.4g}"), 4),  # the resolution is four digits, or 0.1 mV
            cycles=max(1, math.floor(burst_s * frequency_hz + 1e-6)),
        )
        self.stop()
        self._command("*CLS")
        for header, value in values.items():
            self._command(f"{header} {value}")
        self._confirm(values)
        try:
            # Last, because with burst mode off this is a continuous wave.
            self._command(f"{self.spelling.output} 1")
            self._expected = {self.spelling.output: 1, **values}
            self.poll()
        except BaseException:
            self._switch_off()
            raise
        self._may_trigger = True

    def burst(self) -> None:
        if not self._may_trigger:
            raise self._link.error("it is not prepared, or has failed since")
        self._may_trigger = False  # an unconfirmed trigger may still be on its way
        message = f"*TRG;:{self.spelling.output}?;:{self.spelling.error_query}"
        output, error, error_code = self._link.ask(message, f"([01]);({_ERROR})").groups()
        if int(error_code):
            raise self._link.error(f"the trigger failed: {error}")
        if output != "1":
            raise self._link.error("the trigger failed: the output is off")
        self._may_trigger = True

    def poll(self) -> None:
        could_trigger = self._may_trigger
        self._may_trigger = False  # and it stays so if the next line raises
        self._confirm(self._expected)
        self._may_trigger = could_trigger

    def stop(self) -> None:
        self._switch_off()
        self.poll()

    def _burst_settings(self, frequency_hz: int, drive_vpp: float, cycles: int) -> ScpiValues:
        """Every setting that shapes channel 1's output, so that none is left as the last user had it."""
        raise NotImplementedError

    def _switch_off(self) -> None:
        self._expected = {self.spelling.output: 0}
        self._may_trigger = False
        self._link.interrupt(self.spelling.switch_off)

    def _command(self, command: str) -> None:
        error = self._link.ask(f"{command};:{self.spelling.error_query}", _ERROR)
        if int(error[1]):
            raise self._link.error(f"it refused {command!r}: {error[0]}")

    def _confirm(self, expected: ScpiValues) -> None:
        """A generator may adjust a setting instead of refusing it, and its panel stays within reach."""
        queries = [f"{header}?" for header in expected]
        patterns = [_KEYWORD if isinstance(value, str) else f"({NUMBER})" for value in expected.values()]
        reply = self._link.ask(";:".join(queries), ";".join(patterns))
        for (header, value), found in zip(expected.items(), reply.groups(), strict=True):
            if not _agrees(found, value):
                raise self._link.error(f"{header} reads {found}, not {value}")


def _agrees(found: str, value: str | float) -> bool:
    if isinstance(value, str):
        return found == value
    return math.isclose(float(found), value, rel_tol=1e-6)
