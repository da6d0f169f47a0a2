"""Axis 0 of an Aerotech Ensemble. A move goes on when the link drops."""

import re
import time
from typing import Any

from .apparatus import LINK_FAULTS, Fault, OnEvent
from .base import Emulator
from .motion import Trajectory

TRAVEL_MM = 25.0  # either side of home, to the end-of-travel switches
_ACCELERATION_MM_S2 = 500.0
_HOME_SPEED_MM_S = 10.0
_POWER_ON_MM = 0.5

# Bits of AXISFAULT.
_POSITION_ERROR = 1 << 0
_END_OF_TRAVEL_CW = 1 << 2
_END_OF_TRAVEL_CCW = 1 << 3


class EnsembleEmulator(Emulator):
    driver = "ensemble"
    possible_faults = (*LINK_FAULTS, Fault.STAGE_FAULT)
    idle_timeout_s = 60.0

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.enabled = False
        self.homed = False
        self.program_offset_mm = 0.0  # a shift of the coordinates, which an earlier program may have left
        self.fault_word = 0
        self._move = Trajectory.rest(_POWER_ON_MM)
        self._encoder_zero_mm = _POWER_ON_MM  # an incremental encoder starts at zero wherever it is
        self._homing = False
        self._replies_after_moves = True
        self._owes_reply = False  # the interface is blocked meanwhile
        self._heard_at = 0.0

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "min_mm": -20.0, "max_mm": 20.0, "speed_mm_s": 20.0}

    def start_homed(self) -> None:
        """As on a rig that has been in use since it was switched on."""
        self.homed = True
        self._move = Trajectory.rest(0.0)
        self._encoder_zero_mm = 0.0

    def position_mm(self, time_s: float) -> float:
        """Where the carriage truly is, measured from home."""
        return min(max(self._move.position(time_s), -TRAVEL_MM), TRAVEL_MM)

    @property
    def moving(self) -> bool:
        return self._move.is_active(time.perf_counter())

    def inject(self, fault: Fault) -> None:
        with self.lock:
            super().inject(fault)
            if fault is Fault.STAGE_FAULT:
                self._trip(_POSITION_ERROR)

    def connected(self) -> None:
        self._heard_at = time.perf_counter()

    def tick(self, now: float) -> None:
        position_mm = self._move.position(now)
        if abs(position_mm) > TRAVEL_MM:
            self._trip(_END_OF_TRAVEL_CW if position_mm > 0 else _END_OF_TRAVEL_CCW)
        if not self._move.is_active(now):
            if self._homing:
                self._homing = False
                self.homed = True
                self._encoder_zero_mm = 0.0
            if self._owes_reply:
                self._owes_reply = False
                self.send(b"#\n" if self.fault_word else b"%\n")
                self.receive(self._incoming)
        if now - self._heard_at > self.idle_timeout_s and not self._owes_reply:
            self.hang_up()

    def receive(self, incoming: bytearray) -> None:
        self._heard_at = time.perf_counter()
        while not self._owes_reply and b"\n" in incoming:
            end = incoming.index(b"\n") + 1
            line = incoming[:end]
            del incoming[:end]
            super().receive(line)

    def answer(self, command: str) -> str:
        reply = self._obey(command, time.perf_counter())
        return "" if self._owes_reply else reply + "\n"

    def _obey(self, command: str, now: float) -> str:
        """The reply: % for done, ! for unknown, # for refused, then any data."""
        if move := re.fullmatch(r"MOVEABS @0 (-?[0-9]{1,6}\.?[0-9]*) @0F ([0-9]{1,6}\.?[0-9]*)", command):
            target_mm = float(move[1]) - self.program_offset_mm + self._encoder_zero_mm
            return self._begin(target_mm, speed_mm_s=float(move[2]), homing=False)
        encoder_mm = self.position_mm(now) - self._encoder_zero_mm
        match command:
            case "VERSION":
                return "%5.05.002"
            case "AXISSTATUS(@0)":
                in_position = self.enabled and not self.moving
                bits = {0: self.enabled, 1: self.homed, 2: in_position, 3: self.moving, 14: self._homing}
                return f"%{sum(is_set << bit for bit, is_set in bits.items())}"
            case "AXISFAULT(@0)":
                return f"%{self.fault_word}"
            case "PFBKPROG(@0)":
                return f"%{encoder_mm + self.program_offset_mm:.6f}"
            case "PFBKCAL(@0)":
                return f"%{encoder_mm:.6f}"
            case "HOME @0":
                return self._begin(0.0, _HOME_SPEED_MM_S, homing=True)
            case "ENABLE @0":
                if self.fault_word:
                    return "#"
                self.enabled = True
            case "FAULTACK @0":
                if Fault.STAGE_FAULT not in self.faults:
                    self.fault_word = 0
            case "ABORT @0":
                self._halt()
            case "WAIT MODE NOWAIT" | "WAIT MODE MOVEDONE":
                self._replies_after_moves = command.endswith("MOVEDONE")
            case _:
                return "!"
        return "%"

    def _begin(self, target_mm: float, speed_mm_s: float, *, homing: bool) -> str:
        if not self.enabled or self.moving or speed_mm_s <= 0:
            return "#"
        now = time.perf_counter()
        move = Trajectory(self.position_mm(now), target_mm, now, speed_mm_s, _ACCELERATION_MM_S2)
        self._move = move
        self._homing = homing
        self._owes_reply = homing or self._replies_after_moves
        self.emit("stage_move", now, from_mm=move.start, to_mm=move.end, duration_s=move.ends_s - now)
        return "%"

    def _halt(self) -> None:
        position_mm = self.position_mm(time.perf_counter())
        if self.moving:
            self.emit("stage_abort", position_mm=position_mm)
        self._move = Trajectory.rest(position_mm)
        self._homing = False

    def _trip(self, fault_bit: int) -> None:
        """Stop and disable the axis, and latch the fault."""
        self._halt()
        self.fault_word |= fault_bit
        self.enabled = False
