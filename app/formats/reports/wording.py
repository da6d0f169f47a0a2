"""What the report on one run and that on several both say."""

from collections.abc import Iterator

from ...recording.final import MEANING, SETTLE_S
from ...recording.reader import Recording
from ...recording.remarks import remarks
from .document import shown
from .results import Result

MEASURED_AGAIN = "Sizes and outlines were made again from the shots, and are not those that the operator saw."
SONICATIONS = (
    "Energy is acoustic: that delivered, of that planned for the same time. Sizes are the model's, from the "
    f"first pause in which the tissue had {SETTLE_S:g} s to settle. {MEANING} Depth is from the "
    "tissue's surface. A merged lesion's depth is that under its own focus, and its width and area are those "
    "of the whole."
)
SONICATION_HEAD = (
    "No.",
    "x (mm)",
    "Power (W)",
    "Time (s)",
    "Energy (J)",
    "Depth (mm)",
    "Width (mm)",
    "Area (mm²)",
    "Outcome",
)


def sonication_cells(result: Result) -> tuple[str, ...]:
    """One row under SONICATION_HEAD."""
    return (
        str(result.sonication),
        shown(result.x_mm),
        shown(result.power_w),
        shown(result.duration_s),
        f"{shown(result.energy_j)} of {shown(result.planned_energy_j)}",
        shown(result.size("depth")),
        shown(result.size("width")),
        shown(result.size("area")),
        "; ".join([result.ended_because, *remarks(result)]),
    )


def doubts(recording: Recording) -> Iterator[str]:
    """Reasons not to trust the whole of a recording's results."""
    if not recording.finished:
        yield "This recording was not closed: the run was killed, ran out of disk, or is still going."
    cards = (each.card for each in recording.imaged_periods())
    if not recording.simulated and any(card and card.simulated for card in cards):
        yield "The model was trained on simulation, so its sizes say nothing about this tissue."
