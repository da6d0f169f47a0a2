"""A Tektronix AFG31021. It takes the long spellings that the vendor's own package sends."""

from .generator import GeneratorEmulator, Number

_COMMAND_ERROR_BIT = 32  # of the event status register
_SWITCHES = {"OUTPUT1:STATE": False, "SOURCE1:BURST:STATE": False, "SEQCONTROL:STATE": False}
_CHOICES = {
    "SOURCE1:FUNCTION": ("SIN", "SQU", "RAMP", "PULS", "DC"),
    "SOURCE1:VOLTAGE:UNIT": ("VPP", "VRMS", "DBM"),
    "SOURCE1:BURST:MODE": ("TRIG", "GAT"),
    "SOURCE1:COMBINE:FEED": ('""', '"NOIS"', '"EXT"', '"BOTH"'),
    "TRIGGER:SEQUENCE:SOURCE": ("TIM", "EXT"),
    "OUTPUT1:POLARITY": ("NORM", "INV"),
}
_NUMBERS = {
    "OUTPUT1:IMPEDANCE": Number(50, 1, 1e4),
    "SOURCE1:FREQUENCY:FIXED": Number(1e6, 1e-6, 25e6),
    "SOURCE1:VOLTAGE:AMPLITUDE": Number(1, 0.001, 10),
    "SOURCE1:VOLTAGE:OFFSET": Number(0, -5, 5),
    "SOURCE1:PHASE:ADJUST": Number(0, -3.1416, 3.1416),
    "SOURCE1:BURST:NCYCLES": Number(5, 1, 1e6),
    "SOURCE1:BURST:TDELAY": Number(0, 0, 85),
}


class TektronixEmulator(GeneratorEmulator):
    driver = "tektronix_afg"
    identity = "TEKTRONIX,AFG31021,C000000,SCPI:99.0 FV:1.6.1"
    error_query = "SYSTEM:ERROR"
    no_error = '0,"No error"'
    switches = _SWITCHES
    choices = _CHOICES
    numbers = _NUMBERS

    def _is_output_on(self) -> bool:
        return self.values["OUTPUT1:STATE"]

    def _runs_without_trigger(self) -> bool:
        values = self.values
        plays_something_else = values["SEQCONTROL:STATE"] or values["SOURCE1:COMBINE:FEED"] != '""'
        triggers_itself = values["TRIGGER:SEQUENCE:SOURCE"] == "TIM"  # every millisecond
        return plays_something_else or triggers_itself or not values["SOURCE1:BURST:STATE"]

    def _drive(self) -> tuple[float, float, float]:
        values = self.values
        return (
            values["SOURCE1:FREQUENCY:FIXED"],
            values["SOURCE1:VOLTAGE:AMPLITUDE"],
            values["OUTPUT1:IMPEDANCE"],
        )

    def _trigger(self) -> None:
        """No error is documented for a trigger that is ignored, so none is given."""
        values = self.values
        if self._is_output_on() and values["SOURCE1:BURST:MODE"] == "TRIG" and not self.emitting:
            self._begin_burst(values["SOURCE1:BURST:NCYCLES"], delay_s=values["SOURCE1:BURST:TDELAY"])

    def _query(self, header: str) -> str:
        if header == "*OPC":
            return "1"
        if header == "*ESR":
            return str(_COMMAND_ERROR_BIT if self._errors else 0)
        return super()._query(header)
