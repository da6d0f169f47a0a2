"""The lines of lesions in a recording, with their gaps."""

from collections.abc import Iterable

import msgspec

from ..control.line import Gap, LineResult, assess_line
from ..control.messages import EventKind
from ..control.plan import Line
from .reader import Recording


def line_results(recording: Recording) -> list[LineResult]:
    """Each line as it was judged when it was finished, in order. A line that fills a gap is one too."""
    found = []
    armed_s = recording.start_s
    for event in recording.events():
        if event.kind == EventKind.ARMED:
            armed_s = event.time_s
        elif event.kind == EventKind.LINE_FINISHED:
            result = msgspec.convert(event.details.get("result"), LineResult)
            if recording.measured_again:
                result = assess_line(result.line, recording.summaries(armed_s, event.time_s))
            found.append(result)
    return found


def open_gaps(results: Iterable[LineResult]) -> list[Gap]:
    """Those that no later line, seen all along and at least as deep, has gone over."""
    gaps: list[tuple[Gap, Line]] = []
    for result in results:
        if not result.unseen:
            gaps = [(gap, line) for gap, line in gaps if not _goes_over(result.line, gap, line.depth_mm)]
        gaps += [(gap, result.line) for gap in result.gaps]
    return [gap for gap, _ in gaps]


def _goes_over(line: Line, gap: Gap, depth_mm: float) -> bool:
    return line.left_mm <= gap.left_mm and gap.right_mm <= line.right_mm and line.depth_mm >= depth_mm
