"""What to know before believing a measurement, in the same words for the window and for reports."""

from collections.abc import Iterator, Sequence
from typing import Protocol

STEADY_SHARE = 0.9  # of maps that must agree on whether there is a lesion, or it is remarked on


class Measured(Protocol):
    """A measurement, or its row in a table, which has None where nothing was measured."""

    @property
    def settled(self) -> bool | None: ...
    @property
    def seen_share(self) -> float | None: ...
    @property
    def merged_with(self) -> Sequence[int]: ...
    @property
    def later_merged_with(self) -> Sequence[int]: ...


def remarks(measured: Measured) -> Iterator[str]:
    if measured.merged_with:
        yield f"merged with {numbers(measured.merged_with)}"
    if measured.later_merged_with:
        yield f"later merged with {numbers(measured.later_merged_with)}"
    if measured.settled is False:
        yield "not yet settled"
    share = measured.seen_share or 0.0
    if max(share, 1 - share) < STEADY_SHARE:
        yield f"a lesion showed in {share:.0%} of the maps"


def numbers(rising: Sequence[int]) -> str:
    """Sonications' numbers as a list, with three or more in a row as a range."""
    runs: list[list[int]] = []
    for number in rising:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
