"""Write a CSV file that a spreadsheet reads as it was meant."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path

from ...common.writing import replacing


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else round(value, 4) + 0.0  # which turns -0.0 into 0.0
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or it would run as a formula
    return value


def write_rows(out: Path, rows: Iterable[Iterable[object]]) -> None:
    """Without the byte-order mark, Excel does not take it for UTF-8."""
    with (
        replacing(out) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(_cell, row) for row in rows)
