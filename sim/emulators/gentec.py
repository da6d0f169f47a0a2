"""A Gentec-EO Maestro with a joulemeter head. Its commands have fixed widths and no terminator."""

from typing import Any

from .base import Emulator, OnEvent

_FULL_SCALE_CODE, _NO_HEAD_CODE = 16382, 16383
_WIDTHS = {"SCS": 2, "SAS": 1, "STL": 4, "PWC": 5, "SS1": 1}
_REFUSAL = "Command Error.\r\n"


class GentecEmulator(Emulator):
    driver = "gentec"

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.streaming = False
        self.head_connected = True
        self.values = {"SCS": 21.0, "SAS": 1.0, "STL": 2.0, "PWC": 1064.0, "SS1": 0.0}

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "range_mj": 3.0}

    def pulse(self, energy_mj: float) -> None:
        """Light falls on the head."""
        with self.lock:
            index = int(self.values["SCS"])
            share = energy_mj * 1e-3 / (10.0 ** (index // 2 - 12) * (3 if index % 2 else 1))
            if not self.streaming or share * 100 < self.values["STL"]:
                return
            code = round(min(share, 1) * _FULL_SCALE_CODE) if self.head_connected else _NO_HEAD_CODE
            text = f"{energy_mj * 1e-3:.6e}\r\n".encode()
            self.send(bytes([code >> 7, code & 0x7F | 0x80]) if self.values["SS1"] else text)

    def receive(self, incoming: bytearray) -> None:
        while True:
            del incoming[: len(incoming.partition(b"*")[0])]
            length = 4 + _WIDTHS.get(incoming[1:4].upper().decode("latin-1"), 0)
            if len(incoming) < length:
                return
            command = incoming[1:length].upper().decode("latin-1")
            del incoming[:length]
            self.send(self.answer(command).encode())

    def answer(self, command: str) -> str:
        name, parameter, values = command[:3], command[3:], self.values
        replies = {
            "VER": "MAESTRO Version 1.00.18",
            "GMD": f"Mode: {1 if self.head_connected else 7}",
            "GCR": f"Range: {values['SCS']:g}",
            "GAS": f"AutoScale: {values['SAS']:g}",
            "GTL": f"Trigger Level: {values['STL']:g}",
            "GWL": f"PWC: {values['PWC']:g}",
            "GBM": f"Binary Joulemeter Mode: {values['SS1']:g}",
        }
        if name in replies:
            return replies[name] + "\r\n"
        if name in ("CAU", "CSU"):
            self.streaming = name == "CAU"
        elif name in _WIDTHS and parameter.replace(".", "", 1).isdecimal():
            values[name] = float(parameter)
        else:
            return _REFUSAL
        return ""
