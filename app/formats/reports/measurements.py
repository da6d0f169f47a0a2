"""Lesion measurements as CSV."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ...recording.reader import Recording
from .results import Result, results_of
from .spreadsheet import write_rows

LESION_COLUMNS = ("depth_mm", "width_mm", "area_mm2", "left_mm", "right_mm", "top_mm", "bottom_mm")
DECIMALS = 2  # of a millimetre, second or joule
MORE_DECIMALS = {"drive_vpp": 4, "power_w": 4}
Named = Iterable[tuple[str, Recording]]


def write_csv(recordings: Named, out: Path, *, every_map: bool = False) -> None:
    """A row for each sonication or, with `every_map`, for each lesion in each map."""
    write_rows(out, _by_map(recordings) if every_map else _by_sonication(recordings))


def _by_sonication(recordings: Named) -> Iterator[Iterable[Any]]:
    yield Result.__struct_fields__
    for name, recording in recordings:
        for result in results_of(recording, name):
            yield [_cell(column, value) for column, value in msgspec.structs.asdict(result).items()]


def _cell(column: str, value: Any) -> Any:
    if isinstance(value, float):
        return round(value, MORE_DECIMALS.get(column, DECIMALS)) + 0.0  # which turns -0.0 into 0.0
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return value


def _by_map(recordings: Named) -> Iterator[Iterable[Any]]:
    yield "time_s", "shot", "lesion", *LESION_COLUMNS, "simulated", "depth_at_least", "recording"
    for name, recording in recordings:
        for summary in recording.summaries():
            time_s = round(summary.time_s - recording.start_s, 3)
            for number, lesion in enumerate(summary.lesions or (), 1):
                values = [_cell(column, getattr(lesion, column)) for column in LESION_COLUMNS]
                yield time_s, summary.shot, number, *values, recording.simulated, lesion.at_least, name
