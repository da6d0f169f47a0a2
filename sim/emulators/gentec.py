"""A Gentec-EO Maestro with a joulemeter head. Its commands have fixed widths and no terminator."""

from typing import Any

from .apparatus import LINK_FAULTS, PULSE_FAULTS, OnEvent
from .base import Emulator

_FULL_SCALE_CODE = 16382
_NO_HEAD_CODE = 16383
_PARAMETER_WIDTHS = {"SCS": 2, "SAS": 1, "STL": 4, "PWC": 5, "SS1": 1, "ATT": 1, "MUL": 8, "OFF": 8}
_REFUSAL = "Command Error.\r\n"


class GentecEmulator(Emulator):
    driver = "gentec"
    possible_faults = (*LINK_FAULTS, *PULSE_FAULTS)

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.streaming = False
        self.head_connected = True
        self.values = {"SCS": 21.0, "SAS": 1.0, "STL": 2.0, "PWC": 1064.0, "SS1": 0.0}
        self.values |= {"ATT": 0.0, "MUL": 1.0, "OFF": 0.0}
        self.zeroed = False
        self.external_trigger = False  # nothing is wired to that input

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "range_mj": 3.0}

    def pulse(self, energy_mj: float) -> None:
        """Light falls on the head."""
        with self.lock:
            range_index = int(self.values["SCS"])
            full_scale_j = 10.0 ** (range_index // 2 - 12) * (3 if range_index % 2 else 1)
            energy_j = energy_mj * 1e-3 * self.values["MUL"] + self.values["OFF"]
            share = energy_j / full_scale_j
            triggered = share * 100 >= self.values["STL"] and not self.external_trigger
            if not (self.streaming and triggered):
                return
            if self.values["SS1"]:  # binary: seven bits in each byte, and the top bit set in the second
                code = round(min(share, 1) * _FULL_SCALE_CODE) if self.head_connected else _NO_HEAD_CODE
                self.send(bytes([code >> 7, code & 0x7F | 0x80]))
            else:
                self.send(f"{energy_j:.6e}\r\n".encode())

    def receive(self, incoming: bytearray) -> None:
        while True:
            before_command = incoming.partition(b"*")[0]
            del incoming[: len(before_command)]
            name = incoming[1:4].upper().decode("latin-1")
            length = len("*NAM") + _PARAMETER_WIDTHS.get(name, 0)
            if len(incoming) < length:
                return
            command = incoming[1:length].upper().decode("latin-1")
            del incoming[:length]
            self.send(self.answer(command).encode())

    def answer(self, command: str) -> str:
        name, parameter = command[:3], command[3:]
        values = self.values
        replies = {
            "VER": "MAESTRO Version 1.00.18",
            "GMD": f"Mode: {1 if self.head_connected else 7}",
            "GCR": f"Range: {values['SCS']:g}",
            "GAS": f"AutoScale: {values['SAS']:g}",
            "GTL": f"Trigger Level: {values['STL']:g}",
            "GWL": f"PWC: {values['PWC']:g}",
            "GBM": f"Binary Joulemeter Mode: {values['SS1']:g}",
            "GAT": f"Attenuator: {values['ATT']:g}",
            "GUM": f"User Multiplier: {values['MUL']:g}",
            "GUO": f"User Offset: {values['OFF']:g}",
            "GZO": f"Zero: {self.zeroed:d}",
        }
        if name in replies:
            return replies[name] + "\r\n"
        if name in ("CAU", "CSU"):
            self.streaming = name == "CAU"
        elif name in ("ET0", "ET1"):
            self.external_trigger = name == "ET1"
        elif name in ("SOU", "COU"):
            self.zeroed = name == "SOU"
        elif name in _PARAMETER_WIDTHS and parameter.replace(".", "", 1).isdecimal():
            values[name] = float(parameter)
        else:
            return _REFUSAL
        return ""
