"""The lines of lesions in a recording, with their gaps."""

import msgspec

from ..control.line import LineResult, assess_line
from ..control.messages import Event, EventKind
from .reader import Recording


def block_lines(finished: Event) -> tuple[LineResult, ...]:
    """Every line of the block, as it was judged at this LINE_FINISHED event."""
    return msgspec.convert(finished.details.get("block_lines"), tuple[LineResult, ...])


def line_results(recording: Recording) -> tuple[LineResult, ...]:
    """Each line as it was last judged, as the console shows it: one that filled a gap is part of its line."""
    events = list(recording.events())
    finished = [each for each in events if each.kind == EventKind.LINE_FINISHED]
    if not finished:
        return ()
    results = block_lines(finished[-1])
    if not recording.measured_again:
        return results
    armed_s = next((each.time_s for each in events if each.kind == EventKind.ARMED), recording.start_s)
    maps = list(recording.summaries(armed_s, finished[-1].time_s))
    return tuple(assess_line(each.line, maps) for each in results)
