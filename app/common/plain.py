"""An instrument's error for the operator, who needs neither its address nor the system's numbers."""

import re

_ERROR_NUMBER = re.compile(r"\[(Errno|WinError) -?\d+\] ")
# A URL, a VISA resource, a serial port, or a host with its port.
_ADDRESS = r"\w+://\S+?|\w+::\S+?|COM\d+|/dev/\S+?|[\w-]*[A-Za-z.][\w.-]*:\d+"
_AT_ADDRESS = re.compile(rf" at (?:{_ADDRESS})(?=:? |$)")
_UNOPENED = re.compile(r"cannot open it \((?:[^()]|\([^()]*\))*\)")  # the library's words repeat the address


def without_error_numbers(text: str) -> str:
    return _ERROR_NUMBER.sub("", text)


def plainly(text: str) -> str:
    """It keeps the instrument's name and what went wrong."""
    return without_error_numbers(_AT_ADDRESS.sub("", _UNOPENED.sub("it cannot be reached", text)))
