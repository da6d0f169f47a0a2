"""The report on several recordings: one table, and lesion size against dose."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from msgspec.structs import replace

from ...recording.reader import Recording
from . import page, wording
from .document import NOTHING, CaptionedPicture, Document, ReportTable, Section, shown
from .results import Result, results_of

SIZE_TITLES = {"depth": "Depth (mm)", "width": "Width (mm)", "area": "Area (mm²)"}
COLOURS: Sequence[str] = (page.BLUE, page.ORANGE, page.GREEN, page.RED, page.PURPLE, "#56b4e9", page.INK)
MAX_NAME_LETTERS = 36
CAPTION = (
    "Each mark is one sonication, with its standard uncertainty; a resumed one has its whole energy. "
    "A triangle is a lesion that is at least so large, and a hollow mark one that was measured before it had "
    "settled. Merged lesions are squares, and are left out of width and area, which they share."
)


def report_across(recordings: Iterable[tuple[str, Recording]]) -> Document:
    rows: list[Result] = []
    blocks = []
    warnings = []
    simulated = set()
    again = False
    for name, recording in recordings:
        own = results_of(recording, name)
        rows += own
        blocks.append(_block_row(name, recording, own))
        warnings += [f"{name}: {each}" for each in wording.doubts(recording)]
        simulated.add(recording.simulated)
        again = recording.measured_again
    if len(simulated) > 1:
        warnings.insert(0, "Simulated and measured recordings are mixed here. They are plotted apart.")
    if len({each.model_sha256 for each in rows} - {None}) > 1:
        warnings.append("Different models measured these lesions. Measure them again with one, to compare.")
    wholes = whole_doses(rows)
    head = ("Recording", "Sample", "Date", "Sonications", "Energy (J)", "Model", "Data")
    return Document(
        title="Results across blocks",
        simulated=True in simulated,
        subtitle=wording.MEASURED_AGAIN if again else "Sizes are those of each run's own model.",
        warnings=warnings,
        tiles={
            "Recordings": str(len(blocks)),
            "Sonications": str(len(wholes)),
            "Measured": str(sum(each.depth_mm is not None for each in wholes)),
            "Merged": str(sum(bool(each.merged_with) for each in wholes)),
            "Acoustic energy": shown(sum(each.energy_j for each in rows), "J"),
        },
        sections=[
            _dose_section(wholes),
            Section("Recordings", table=ReportTable(head, blocks, text_columns=(0, 1, 2, 5, 6))),
            _sonications(rows),
        ],
    )


def whole_doses(rows: Iterable[Result]) -> list[Result]:
    """One row for each sonication. One that was resumed has its last size, and all its attempts' energy."""
    wholes: dict[tuple[str, int], Result] = {}
    for row in rows:
        key = row.recording, row.sonication
        earlier_j = wholes[key].energy_j if key in wholes else 0.0
        wholes[key] = replace(row, energy_j=earlier_j + row.energy_j)
    return list(wholes.values())


def _short(name: str) -> str:
    return textwrap.fill(name, MAX_NAME_LETTERS, max_lines=1, placeholder="…") or NOTHING


def _block_row(name: str, recording: Recording, rows: Sequence[Result]) -> tuple[str, ...]:
    return (
        name,
        _short(recording.label.sample),
        f"{recording.date(recording.start_s).astimezone():%Y-%m-%d %H:%M}",
        str(len(whole_doses(rows))),
        shown(sum(each.energy_j for each in rows)),
        _short(", ".join(sorted({each.model for each in rows if each.model}))),
        "simulated" if recording.simulated else "measured",
    )


def _sonications(rows: Sequence[Result]) -> Section:
    if not rows:
        return Section("Sonications", "None.")
    head = ("Recording", *wording.SONICATION_HEAD)
    cells = [(each.recording, *wording.sonication_cells(each)) for each in rows]
    return Section("Sonications", wording.SONICATIONS, table=ReportTable(head, cells, (0, len(head) - 1)))


def _dose_section(rows: Sequence[Result]) -> Section:
    pictures = list(_dose_pictures([each for each in rows if each.depth_mm is not None]))
    return Section("Size against dose", "" if pictures else "No lesion was measured.", pictures=pictures)


def _dose_pictures(rows: Sequence[Result]) -> Iterator[CaptionedPicture]:
    for simulated in sorted({each.simulated for each in rows}):
        chosen = [each for each in rows if each.simulated == simulated]
        groups = list(dict.fromkeys(map(_group, chosen)))
        colours = dict(zip(groups, COLOURS, strict=False)) if len(groups) <= len(COLOURS) else {}
        with page.styled_figure(10, 3.5) as figure:
            for ax, size in zip(figure.subplots(1, len(SIZE_TITLES)), SIZE_TITLES, strict=True):
                _plot_size(ax, size, chosen, colours)
            if colours:
                marks = [Line2D([], [], color=each, marker="o", linestyle="") for each in colours.values()]
                names = [_short(page.spelt(name)) for name in colours]
                figure.legend(marks, names, loc="outside upper left", ncols=4)
            yield CaptionedPicture(
                page.encode(figure, "jpeg"), f"{'Simulated. ' if simulated else ''}{CAPTION}"
            )


def _group(result: Result) -> str:
    return result.sample or result.recording


def _plot_size(ax: Axes, size: str, rows: Sequence[Result], colours: dict[str, str]) -> None:
    for each in rows:
        estimate = each.size(size)
        if not estimate or (each.merged_with and size != "depth"):
            continue
        colour = colours.get(_group(each), page.BLUE)
        marker = "s" if each.merged_with else "o"
        ax.errorbar(
            each.energy_j,
            estimate.value,
            estimate.uncertainty,
            marker="^" if estimate.at_least else marker,
            color=colour,
            markerfacecolor=colour if each.settled else "white",
            markersize=5,
            elinewidth=0.9,
            clip_on=estimate.value > 0,
        )
    ax.set(title=SIZE_TITLES[size], xlabel="delivered acoustic energy (J)")
    ax.set_xlim(0, 1.08 * max(each.energy_j for each in rows) or 1)
    ax.set_ylim(0, 1.08 * ax.get_ylim()[1])
    ax.grid(color=page.RULE, linewidth=0.5)
