"""A two-channel Keysight 33500B, of which channel 1 is wired up. It takes SCPI's short forms."""

from .generator import ENDLESS, GeneratorEmulator, Number

_MAX_COUNTED_HZ = 6e6
_SWITCHES = {"OUTP1": False, "BURS:STAT": False, "INIT1:CONT": True, "SUM:STAT": False}
_CHOICES = {
    "FUNC": ("SIN", "SQU", "RAMP", "PULS", "NOIS", "DC"),
    "VOLT:UNIT": ("VPP", "VRMS", "DBM"),
    "TRIG1:SOUR": ("IMM", "EXT", "TIM", "BUS"),
    "BURS:MODE": ("TRIG", "GAT"),
    "OUTP1:MODE": ("NORM", "GAT"),
    "COMB:FEED": ("NONE", "CH2"),
}
_NUMBERS = {
    "FREQ": Number(1e3, 1e-6, 30e6),
    "VOLT": Number(0.1, 0.001, 10),
    "VOLT:OFFS": Number(0, -5, 5),
    "OUTP1:LOAD": Number(50, 1, 1e4),
    "TRIG1:COUN": Number(1, 1, 1e6),
    "TRIG1:DEL": Number(0, 0, 1000),
    "BURS:NCYC": Number(1, 1, 1e8),
    "BURS:PHAS": Number(0, -360, 360),
}


class KeysightEmulator(GeneratorEmulator):
    driver = "keysight33500"
    identity = "Agilent Technologies,33522B,MY00000000,2.09-1.19-2.00-52-00"
    error_query = "SYST:ERR"
    no_error = '+0,"No error"'
    switches = _SWITCHES
    choices = _CHOICES
    numbers = _NUMBERS

    def _is_output_on(self) -> bool:
        gated_shut = self.values["OUTP1:MODE"] == "GAT"  # nothing is wired to the gate
        return self.values["OUTP1"] and not gated_shut

    def _runs_without_trigger(self) -> bool:
        adds_a_signal = self.values["SUM:STAT"] or self.values["COMB:FEED"] != "NONE"
        triggers_itself = self.values["TRIG1:SOUR"] in ("IMM", "TIM")
        return adds_a_signal or triggers_itself or not self.values["BURS:STAT"]

    def _drive(self) -> tuple[float, float, float]:
        return self.values["FREQ"], self.values["VOLT"], self.values["OUTP1:LOAD"]

    def _trigger(self) -> None:
        values = self.values
        counts_cycles = values["BURS:STAT"] and values["BURS:MODE"] == "TRIG"
        listens = values["TRIG1:SOUR"] == "BUS" and values["INIT1:CONT"]
        if self.emitting or not (counts_cycles and listens):
            self._queue_error(-211, "Trigger ignored")
        elif self._is_output_on():
            self._begin_burst(values["BURS:NCYC"], delay_s=values["TRIG1:DEL"])

    def _obey(self, header: str, argument: str) -> None:
        if header == "ABOR":
            self._cut_short()
        else:
            super()._obey(header, argument)
        values = self.values
        if values["BURS:STAT"] and values["FREQ"] > _MAX_COUNTED_HZ and values["BURS:NCYC"] != ENDLESS:
            values["BURS:NCYC"] = ENDLESS
            self._queue_error(-221, "Settings conflict")
