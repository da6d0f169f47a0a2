"""A Keysight or Agilent generator of the 33500 series."""

import re

from .generator import BurstGenerator, GeneratorSettings, ScpiValues, Spelling
from .roles import BurstLimits

_TWO_CHANNEL_ENDINGS = "02"  # of the model's number: 33510B, 33512B, 33520B, 33522A and B


class Keysight33500(BurstGenerator):
    Settings = GeneratorSettings
    spelling = Spelling(
        name="Keysight generator",
        output="OUTP1",
        switch_off="OUTP1 0\nABOR",
        error_query="SYST:ERR?",
        keyword_query="FUNC?",
    )
    # Above 6 MHz, a burst can only be endless.
    limits = BurstLimits(frequency_mhz=(0.01, 6.0), drive_vpp=(0.001, 10.0), max_cycles=100_000_000)
    _has_two_channels = False

    def _burst_settings(self, frequency_hz: int, drive_vpp: float, cycles: int) -> ScpiValues:
        values: ScpiValues = {
            "OUTP1:LOAD": self._settings.load_ohm,
            "OUTP1:MODE": "NORM",  # not gated by the rear input
            "SUM:STAT": 0,  # no second signal added
            "FUNC": "SIN",
            "FREQ": frequency_hz,
            "VOLT:UNIT": "VPP",
            "VOLT:OFFS": 0,
            "VOLT": drive_vpp,
            "TRIG1:SOUR": "BUS",
            "TRIG1:DEL": 0,
            "TRIG1:COUN": 1,
            "INIT1:CONT": 1,
            "BURS:MODE": "TRIG",
            "BURS:NCYC": cycles,
            "BURS:PHAS": 0,
            "BURS:STAT": 1,  # this also ends any sweep or modulation
        }
        if self._has_two_channels:
            return {"COMB:FEED": "NONE", **values}
        return values

    def _identify(self) -> str:
        identity = self._link.ask("*IDN?", r"[ -~]+")[0]
        model = re.search(r",\s*335\d(\d)[AB]\s*,", identity)
        if not model:
            raise self._link.error(
                f"{identity!r} is not of the 33500 series, so its burst limits are unknown"
            )
        self._has_two_channels = model[1] in _TWO_CHANNEL_ENDINGS
        return identity
