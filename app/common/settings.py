"""Read and write the TOML files that people edit."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

MAX_BYTES = 1 << 20
Kind = TypeVar("Kind")
_STRING_OR_COMMENT = re.compile(r"""#.*|'[^']*'|"([^"]*)\"""")
# From a drive, a server or a dot; or else names between backslashes, down to a file's extension.
_WINDOWS_PATH = re.compile(r"([A-Za-z]:|\.{1,2}|\\\\[\w.-]+)\\.*|[\w-]+(\\[\w -]+)+\.[A-Za-z]\w{1,4}")
_WORDING = {
    " | null": "",
    "Object contains unknown field": "unknown key",
    "Object missing required field": "missing key",
    "Expected `array`, got `object`": "write its header with double brackets",
    "Invalid enum value": "it cannot be",
    "`float`": "a finite number",
    "`int`": "a whole number",
    "`str`": "text",
}


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table in which a misspelt key is an error. Give each number a range, which also refuses NaN."""


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than {MAX_BYTES >> 20} MB, so it is no rig or plan file")
    if re.search(rb"(?m)^(?:[^.,=#\n]*+\.){100}", path.read_bytes()):  # tomllib would take minutes
        raise ValueError(f"{path} has a key that is nested too deeply")
    try:
        text = path.read_text("utf-8-sig")
        _check_windows_paths(path, text)
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}") from error


def _check_windows_paths(path: Path, text: str) -> None:
    r"""Between double quotes, `C:\Users` is no TOML, and `C:\new` silently holds a line break."""
    for number, line in enumerate(text.splitlines(), 1):
        for quoted in _STRING_OR_COMMENT.findall(line):
            if _WINDOWS_PATH.fullmatch(quoted) and "\\" in quoted.replace("\\\\", ""):
                raise ValueError(
                    f"{path}, line {number}: a backslash between double quotes has a special meaning. "
                    f"Write the path in single quotes: '{quoted}'"
                )


def checked(table: Any, kind: type[Kind], where: str, prefix: str = "") -> Kind:
    """Convert to a struct, or raise a ValueError that names the key."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, at = str(error).partition(" - at `$")
        key = (prefix + at.rstrip("`")).lstrip(".")
        key = re.sub(
            r"(sonication|keep_out)\[(\d+)\]\.?", lambda at: f"{at[1]} {int(at[2]) + 1}, ", key
        ).rstrip(", ")
        for theirs, ours in _WORDING.items():
            problem = problem.replace(theirs, ours)
        if key == "version":
            problem = "this release reads only version 1"
        raise ValueError(f"{where}: {key + ': ' if key else ''}{problem[0].lower()}{problem[1:]}") from error


def to_tables(value: Any) -> Any:
    """Plain data for a TOML writer, which has no null."""
    plain = msgspec.to_builtins(value)
    if isinstance(plain, dict):
        return {key: to_tables(item) for key, item in plain.items() if item is not None}
    return [to_tables(item) for item in plain] if isinstance(plain, list | tuple) else plain
