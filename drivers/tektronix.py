"""A Tektronix generator of the AFG3000 or AFG31000 series.

Commands are spelt as the vendor's own package, tm_devices, spells them, and the limits are that package's.
"""

import re

from .generator import BurstGenerator, GeneratorSettings, ScpiValues, Spelling
from .roles import BurstLimits


def _limits(highest_sine_mhz: float, least_vpp: float, most_vpp: float) -> BurstLimits:
    """Volts are into 50 ohm. A burst is taken to reach half the frequency of a continuous sine."""
    return BurstLimits(
        frequency_mhz=(0.01, highest_sine_mhz / 2), drive_vpp=(least_vpp, most_vpp), max_cycles=1_000_000
    )


# By model, less its last digit, which is the number of channels.
LIMITS_BY_MODEL = {
    "AFG301": _limits(10, 0.02, 20),
    "AFG302": _limits(25, 0.01, 10),
    "AFG305": _limits(50, 0.01, 10),
    "AFG310": _limits(100, 0.02, 10),
    "AFG315": _limits(150, 0.02, 10),
    "AFG325": _limits(240, 0.05, 5),
    "AFG3102": _limits(25, 0.001, 10),
    "AFG3105": _limits(50, 0.001, 10),
    "AFG3110": _limits(100, 0.001, 10),
    "AFG3115": _limits(150, 0.001, 5),
    "AFG3125": _limits(250, 0.001, 5),
}


class TektronixAfg(BurstGenerator):
    Settings = GeneratorSettings
    spelling = Spelling(
        name="Tektronix generator",
        output="OUTPUT1:STATE",
        switch_off="OUTPUT1:STATE 0",
        error_query="SYSTEM:ERROR?",
        keyword_query="TRIGGER:SEQUENCE:SOURCE?",
    )
    limits = _limits(250, 0.001, 20)  # what any model can do, until this one has named itself
    _has_sequencer = False

    def _burst_settings(self, frequency_hz: int, drive_vpp: float, cycles: int) -> ScpiValues:
        values: ScpiValues = {
            "OUTPUT1:IMPEDANCE": self._settings.load_ohm,
            "SOURCE1:COMBINE:FEED": '""',  # no noise or external signal added
            "SOURCE1:FUNCTION": "SIN",
            "SOURCE1:FREQUENCY:FIXED": frequency_hz,
            "SOURCE1:PHASE:ADJUST": 0,  # so that it rests at 0 V between bursts
            "SOURCE1:VOLTAGE:UNIT": "VPP",
            "SOURCE1:VOLTAGE:OFFSET": 0,
            "SOURCE1:VOLTAGE:AMPLITUDE": drive_vpp,
            # There is no source for *TRG alone, and the internal one repeats the burst every millisecond.
            "TRIGGER:SEQUENCE:SOURCE": "EXT",
            "SOURCE1:BURST:STATE": 1,  # this also ends any sweep or modulation
            "SOURCE1:BURST:MODE": "TRIG",
            "SOURCE1:BURST:NCYCLES": cycles,
            "SOURCE1:BURST:TDELAY": 0,
        }
        if self._has_sequencer:
            return {"SEQCONTROL:STATE": 0, **values}  # out of the Advanced mode, which plays stored waveforms
        return values

    def _identify(self) -> str:
        identity = self._link.ask("*IDN?", r"[ -~]+")[0]
        model = re.match(r"TEKTRONIX,(AFG\d{3,4})[12][BC]?,", identity, re.IGNORECASE)
        if not model or model[1] not in LIMITS_BY_MODEL:
            raise self._link.error(f"{identity!r} is no AFG3000 or AFG31000, so its burst limits are unknown")
        self.limits = LIMITS_BY_MODEL[model[1]]
        self._has_sequencer = len(model[1]) == len("AFG3102")  # the 31000 series has one digit more
        return identity
