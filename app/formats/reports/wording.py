"""What the report on one run and that on several both say."""

from collections.abc import Iterator, Sequence

from ...recording.final import MEANING, SETTLE_S, unsteadiness
from ...recording.reader import Recording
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
    outcome = [result.ended_because]
    if result.merged_with:
        outcome.append(f"merged with {numbers(result.merged_with)}")
    if result.settled is False:
        outcome.append("not yet settled")
    if remark := unsteadiness(result.seen_share or 0):
        outcome.append(remark)
    return (
        str(result.sonication),
        shown(result.x_mm),
        shown(result.power_w),
        shown(result.duration_s),
        f"{shown(result.energy_j)} of {shown(result.planned_energy_j)}",
        shown(result.size("depth")),
        shown(result.size("width")),
        shown(result.size("area")),
        "; ".join(outcome),
    )


def numbers(rising: Sequence[int]) -> str:
    """Sonications' numbers as a list, with three or more in a row as a range."""
    runs: list[list[int]] = []
    for number in rising:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)


def doubts(recording: Recording) -> Iterator[str]:
    """Reasons not to trust the whole of a recording's results."""
    if not recording.finished:
        yield "This recording was not closed: the run was killed, ran out of disk, or is still going."
    cards = (each.card for each in recording.imaged_periods())
    if not recording.simulated and any(card and card.simulated for card in cards):
        yield "The model was trained on simulation, so its sizes say nothing about this tissue."
