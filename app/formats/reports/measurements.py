"""Lesion measurements as CSV."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...recording.reader import Recording
from ...recording.sonications import deliveries
from .spreadsheet import write_rows

SIZES = ("depth_mm", "width_mm", "area_mm2")
EDGES = ("left_mm", "right_mm", "top_mm", "bottom_mm")


def _by_sonication(recording: Recording) -> Iterator[tuple[Any, ...]]:
    yield (
        *("sonication", "began_s", "x_mm", "power_w", "drive_vpp", "duration_s", "energy_j", "ended_because"),
        *("target_depth_mm", "target_width_mm", *SIZES, "simulated", "notes"),
        *("planned_energy_j", "energy_short"),
    )
    found, notes = deliveries(recording), [event for event in recording.events() if event.kind == "note"]
    limits_s = [-math.inf, *(each.began_s for each in found[1:]), math.inf]
    for each, from_s, to_s in zip(found, limits_s, limits_s[1:], strict=False):
        began, ended, planned = each.began, each.ended, each.planned
        yield (
            *(each.number, each.began_s - recording.start_s, began.x_mm, began.power_w, began.drive_vpp),
            *(ended.elapsed_s, ended.energy_j, ended.reason),
            *(planned and planned.target_depth_mm, planned and planned.target_width_mm),
            *each.final_size,
            recording.simulated,
            " | ".join(note.text for note in notes if from_s <= note.time_s < to_s),
            *(each.planned_j, each.dose_is_short),
        )


def _by_map(recording: Recording) -> Iterator[tuple[Any, ...]]:
    yield "time_s", "shot", "lesion", *SIZES, *EDGES, "simulated"
    for summary in recording.summaries():
        for number, lesion in enumerate(summary.lesions or (), 1):
            values = [getattr(lesion, name) for name in SIZES + EDGES]
            yield summary.time_s - recording.start_s, summary.shot, number, *values, recording.simulated


def write_csv(recording: Recording, out: Path, *, every_map: bool = False) -> None:
    write_rows(out, _by_map(recording) if every_map else _by_sonication(recording))
