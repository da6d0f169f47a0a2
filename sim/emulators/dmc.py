"""A single-axis Galil controller: a subset of its language, and a motor with a hard stop.

Its program runs on a clock of its own, which `run_until` brings up to date, so the outcome does not
depend on when the emulator's thread gets the processor.
"""

import operator
import re
from collections.abc import Callable

from .motion import Trajectory

_STATEMENT_S = 2e-4
_JOG_S = 1e4  # a jog is taken as a move that lasts this long
_MAX_INTERRUPT_STATEMENTS = 200
_NAME = r"[A-Za-z][A-Za-z0-9]{0,7}"
_TOKEN = re.compile(r"\d+(?:\.\d*)?|[@_]?[A-Za-z][A-Za-z0-9]*|<=|>=|<>|\S")
_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
    "<=": operator.le,
    ">=": operator.ge,
    "<>": operator.ne,
}

# Galil's own defaults, and whatever else a host sets with two letters and a number.
_PARAMETERS = {
    "MT": 1.0,  # motor type; its sign is the polarity
    "BR": 0.0,  # brush mode
    "TL": 9.998,  # torque limit
    "KP": 6.0,
    "KD": 64.0,
    "KI": 0.0,
    "OE": 0.0,  # whether an abort or a following error switches the servo off
    "ER": 16384.0,  # the following error that does so
    "VF": 10.4,  # the format of numbers, which here changes nothing
    "FL": 2.0**31 - 1,  # forward and backward software limits
    "BL": -(2.0**31),
}


class DmcError(Exception):
    """Its text is what TC1 reports."""


class Dmc:
    """The controller and its motor. Positions are in encoder counts."""

    def __init__(self, counts_from_stop: float) -> None:
        self.time_s = 0.0
        self.error = "0"
        self.echo = False
        self.servo_on = False
        self.parameters = dict(_PARAMETERS)
        self.variables: dict[str, float] = {}
        self.arrays: dict[str, list[float]] = {}
        self.line: int | None = None  # None while no program runs
        self._program: list[str] = []
        self._profile = {"SP": 25000.0, "AC": 256000.0, "DC": 256000.0}
        self._move = Trajectory.rest(counts_from_stop)  # the commanded path, counted from the hard stop
        self._zero_from_stop = counts_from_stop
        self._goal_from_stop = 0.0
        self._resumes_s = 0.0
        self._interrupt_armed = False
        self._returning = False

    def counts_from_stop(self, time_s: float) -> float:
        """Where the motor is. It cannot follow a command into the hard stop."""
        return max(self._move.position(time_s), 0)

    def download(self, lines: list[str]) -> None:
        """Replace the program."""
        if self.line is not None:
            raise DmcError("17 ED, BP, BV, BN, DL not valid while program running")
        if any(len(line) > 80 or (line.startswith("#") and len(line) > 8) for line in lines):
            raise DmcError("60 Download error - line too long or too many lines")
        self._program = [line for line in lines if line]

    def run_until(self, time_s: float) -> None:
        """Run every statement of the program that is due by this time."""
        while self.line is not None and self._resumes_s <= time_s:
            self.time_s = self._resumes_s
            self._resumes_s += _STATEMENT_S
            self._step()
        self.time_s = time_s

    def input_edge(self, time_s: float) -> None:
        """An edge on input 1 runs the #ININT routine, if a running program has asked for that."""
        if self.line is None or not self._interrupt_armed or "#ININT" not in self._program:
            return
        interrupted_line = self.line
        self.time_s = time_s
        self.line = self._program.index("#ININT")
        self._returning = False
        for _ in range(_MAX_INTERRUPT_STATEMENTS):
            self._step()
            if self._returning:
                self.line = interrupted_line
            if self._returning or self.line is None:
                return

    def execute(self, statement: str) -> str:
        """Obey one statement from the host or the program, and return what it prints."""
        if target := re.fullmatch(rf"({_NAME})(?:\[([^=]+)\])?=(.+)", statement):
            name, index, expression = target.groups()
            if index is None:
                self.variables[name] = self._evaluate(expression)
            else:
                self.arrays[name][self._index(name, self._evaluate(index))] = self._evaluate(expression)
            return ""
        command, argument = statement[:2], statement[2:].strip()
        match command:
            case "MG":
                return "".join(self._printed(item) for item in argument.split(",")) + "\r\n"
            case "TC":
                return self.error + "\r\n"
            case "EO":
                self.echo = bool(self._evaluate(argument))
            case "DM" if array := re.fullmatch(rf"({_NAME})\[(\d{{1,4}})\]", argument):
                self.arrays[array[1]] = [0.0] * int(array[2])
            case "DA":
                if self.arrays.pop(argument.removesuffix("[]"), None) is None:
                    raise DmcError("57 Bad function or array")
            case "XQ":
                self.line = self._label(argument)
                self._resumes_s = self.time_s
                self._interrupt_armed = False
                if not self._move.is_active(self.time_s):
                    self._halt()  # forget the last move, for triggers whose nominal time is already past
            case "HX":
                self.line = None
            case "AB":
                self.line = None
                self._halt()
                if self.parameters["OE"]:
                    self.servo_on = False
            case _ if command in self.parameters:
                self.parameters[command] = self._evaluate(argument)
            case _:
                self._motion_command(command, argument)
        return ""

    def _printed(self, item: str) -> str:
        """One item of an MG statement: text in quotes, or an expression."""
        return item.strip('"') if '"' in item else f"{self._evaluate(item): .4f}"

    def _motion_command(self, command: str, argument: str) -> None:
        position = self._move.position(self.time_s)
        if command in ("PA", "PR", "DP", "BG") and self._move.is_active(self.time_s):
            raise DmcError("7 Command not valid while running")
        match command:
            case "SH":
                self.servo_on = True
            case "SP" | "AC" | "DC":
                step = 2 if command == "SP" else 1024
                self._profile[command] = max(self._evaluate(argument) // step, 1) * step
            case "PA":
                self._goal_from_stop = self._zero_from_stop + self._evaluate(argument)
            case "PR":
                self._goal_from_stop = position + self._evaluate(argument)
            case "JG":
                speed = self._evaluate(argument)
                self._profile["SP"] = max(abs(speed), 2)
                self._goal_from_stop = position + speed * _JOG_S
            case "BG":
                self._begin(position)
            case "ST":
                self._halt()
            case "DP":
                self._zero_from_stop = position - self._evaluate(argument)
            case _:
                raise DmcError("1 Unrecognized command")

    def _begin(self, position: float) -> None:
        """Start towards the goal. The move ends early at a software limit."""
        if not self.servo_on:
            raise DmcError("20 Begin not valid with motor off")
        lowest = min(self._zero_from_stop + self.parameters["BL"], position)
        highest = max(self._zero_from_stop + self.parameters["FL"], position)
        end = min(max(self._goal_from_stop, lowest), highest)
        self._move = Trajectory(position, end, self.time_s, self._profile["SP"], self._profile["AC"])

    def _halt(self) -> None:
        self._move = Trajectory.rest(self._move.position(self.time_s))

    def _step(self) -> None:
        """Run the program's next statement. An error ends the program."""
        assert self.line is not None
        statement = self._program[self.line] if self.line < len(self._program) else "EN"
        self.line += 1
        command, argument = statement[:2], statement[2:].strip()
        try:
            match command:
                case "EN":
                    self.line = None
                case "JP":
                    label, _, condition = argument.partition(",")
                    if not condition or self._evaluate(condition):
                        self.line = self._label(label)
                case "WT":
                    self._resumes_s += max(self._evaluate(argument), 0) / 1000
                case "AM":
                    self._resumes_s = max(self._resumes_s, self._move.ends_s)
                case "II":
                    self._interrupt_armed = self._evaluate(argument) == 1
                case "RI":
                    self._returning = True
                case "AI":
                    pass  # a trigger is over at once
                case _ if not statement.startswith("#"):
                    self.execute(statement)
        except DmcError as error:
            self.error = str(error)
            self.line = None

    def _label(self, label: str) -> int:
        """The number of the line that bears this label."""
        if label not in self._program:
            raise DmcError("10 Empty program line or undefined label")
        return self._program.index(label)

    def _index(self, array: str, index: float) -> int:
        if not 0 <= index < len(self.arrays.get(array, ())):
            raise DmcError("56 Array index invalid or out of range")
        return int(index)

    def _evaluate(self, expression: str) -> float:
        tokens = _TOKEN.findall(expression)[::-1]  # reversed, so that pop() gives the next
        try:
            value = self._expression(tokens)
        except (IndexError, KeyError):
            raise DmcError("9 Variable error") from None
        if tokens or not abs(value) < 2**31:
            raise DmcError("4 Operand error")
        return value

    def _expression(self, tokens: list[str]) -> float:
        value = self._operand(tokens)
        while tokens and tokens[-1] in _OPERATORS:  # strictly left to right, as on the controller
            operation = _OPERATORS[tokens.pop()]
            value = float(operation(value, self._operand(tokens)))
        return value

    def _operand(self, tokens: list[str]) -> float:
        """Take a number, register, variable, array entry or @ABS[...] from the tokens."""
        token = tokens.pop()
        if token == "-":
            return -self._operand(tokens)
        if token[0] in "0123456789":
            return float(token)
        if token[0] == "_":
            return self._register(token)
        if tokens[-1:] != ["["]:
            return self.variables[token]
        tokens.pop()
        inner = self._expression(tokens)
        if tokens.pop() != "]":
            raise DmcError("55 Missing ] or [")
        return abs(inner) if token == "@ABS" else self.arrays[token][self._index(token, inner)]

    def _register(self, name: str) -> float:
        actual = self.counts_from_stop(self.time_s)
        registers = {
            "_TPX": round(actual - self._zero_from_stop),
            "_TEX": round(self._move.position(self.time_s) - actual),
            "_BGX": float(self._move.is_active(self.time_s)),
            "_MOX": float(not self.servo_on),
            "_XQ0": -1 if self.line is None else self.line,
            **{f"_{key}X": value for key, value in (self._profile | self.parameters).items()},
        }
        return registers[name]
