"""The report on one run."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ....models.catalogue import listed
from ...common.plain import plainly
from ...common.progress import progress
from ...control.endings import EndReason
from ...control.line import CAVEAT, LineResult, Stretch
from ...control.messages import MIN_DOSE_SHARE, Event, EventKind, PlanFinished
from ...recording.clock import clock
from ...recording.lines import line_results
from ...recording.reader import Recording
from ...recording.remarks import numbers
from ...recording.rows import GAP
from ...recording.sonications import Delivery, deliveries
from . import wording
from .document import CaptionedPicture, Document, ReportTable, Section, shown
from .pictures import Album
from .results import results_of

MAX_GAPS = 20
SHORT_MM = 1.0


def account_of(recording: Recording) -> Document:
    found = deliveries(recording)
    events = list(recording.events())
    faults = [each for each in events if each.kind == EventKind.FAULT]
    gaps = [each for each in events if each.kind == GAP]

    def log(title: str, chosen: Iterable[Event], text: str = "") -> Section:
        rows = [(clock(event.time_s - recording.start_s), event.text) for event in chosen]
        return Section(title, text, table=ReportTable((), rows)) if rows else Section(title, "None.")

    lines = line_results(recording)
    gaps_left = [gap for each in lines for gap in each.gaps]
    album = Album(recording)
    overview = album.overview(found, gaps_left)
    sections = [
        Section("Before and after", "" if overview else "No image was made.", pictures=overview),
        *_lines(lines),
        _summary(recording),
        *(_sonication(each, album.close_ups(each)) for each in progress(found, "sonications")),
        log("Faults", faults),
        log("Notes", (each for each in events if each.kind == EventKind.NOTE)),
    ]
    if gaps:
        sections.append(log("Gaps in the recording", gaps[:MAX_GAPS], f"{len(gaps)} in all."))
    sections.append(log("Log", _numbered(each for each in events if each.kind != GAP)))
    sections.append(_settings(recording))
    began = recording.date(recording.start_s).astimezone()
    date = f"{began:%d %B %Y, %H:%M:%S} (UTC{began:%z})".lstrip("0")
    return Document(
        title=f"Run report: {recording.folder.resolve().name}",
        simulated=recording.simulated,
        subtitle=" · ".join(filter(None, (recording.label.sample, date, recording.label.operator))),
        warnings=[
            *_warnings(recording, events, found),
            *(f"A line has a gap at {gap}." for gap in gaps_left),
            *(f"A line could not be seen at {part}." for each in lines for part in each.unseen),
        ],
        tiles={
            "Length": clock(recording.end_s - recording.start_s),
            "Shots": f"{recording.count_shots():,}",
            "Sonications": str(len({each.number for each in found})),
            "Acoustic energy": _energy(found),
            "Faults": str(len(faults)),
        },
        sections=sections,
    )


def _energy(found: Sequence[Delivery]) -> str:
    """The acoustic energy that was delivered, against what was planned for the same time."""
    delivered_j = sum(each.ended.energy_j for each in found)
    return f"{shown(delivered_j)} of {shown(sum(each.planned_j for each in found), 'J')}"


def _warnings(recording: Recording, events: list[Event], found: list[Delivery]) -> Iterator[str]:
    yield from wording.doubts(recording)
    if recording.measured_again:
        yield wording.MEASURED_AGAIN
    if faults := [each.text for each in events if each.kind == EventKind.FAULT]:
        yield plainly(faults[0]) + f" (and {len(faults) - 1} more)" * (len(faults) > 1)
    for event in events:
        if event.kind == EventKind.PLAN_FINISHED and PlanFinished.of(event).early:
            yield event.text
    for each in found:
        if each.dose_is_short:
            share = f"under {MIN_DOSE_SHARE:.0%} of the planned energy"
            yield f"Sonication {each.number} delivered {_energy([each])}, which is {share}."
        if each.end_reason in (EndReason.NO_LESION, EndReason.OUT_OF_SIGHT, EndReason.INTERRUPTED):
            yield f"Sonication {each.number} was cut short: {each.ended.reason}."
    if short := [str(each.number) for each in found if _fell_short(each)]:
        yield f"The final size is over {SHORT_MM:g} mm short of the target in sonication {', '.join(short)}."


def _numbered(events: Iterable[Event]) -> Iterator[Event]:
    """In release 0.2.0 each arming numbered its sonications afresh, and the report numbers them through."""
    number = 0
    for event in events:
        if event.kind == EventKind.SONICATION_BEGAN:
            number += 1
        is_numbered = event.kind in (EventKind.SONICATION_BEGAN, EventKind.SONICATION_ENDED)
        differs = is_numbered and "number" not in event.details and event.details["index"] + 1 != number
        yield replace(event, text=f"{event.text} (No. {number} in this report)") if differs else event


def _lines(lines: Sequence[LineResult]) -> list[Section]:
    rows = []
    for number, result in enumerate(lines, 1):
        line = result.line
        asked = f"{Stretch(line.left_mm, line.right_mm)}, to be {line.depth_mm:g} mm deep"
        rows.append((f"Line {number}", f"{asked}: {result}."))
    text = "Each as it was last judged, after any filling of its gaps."
    return [Section("Lines", f"{text} {CAVEAT}", table=ReportTable((), rows))] if rows else []


def _fell_short(delivery: Delivery) -> bool:
    """Whether it reached none of its targets, whatever ended it. What is out of sight may have."""
    if not delivery.final or not delivery.targets_mm:
        return False
    sizes = delivery.final.sizes
    return all(
        sizes[name].value < target_mm - SHORT_MM and not sizes[name].at_least
        for name, target_mm in delivery.targets_mm.items()
    )


def _summary(recording: Recording) -> Section:
    rows = [wording.sonication_cells(each) for each in results_of(recording, name="")]
    if not rows:
        return Section("Sonications", "None.")
    head = wording.SONICATION_HEAD
    return Section("Sonications", wording.SONICATIONS, table=ReportTable(head, rows, (len(head) - 1,)))


def _sonication(delivery: Delivery, pictures: Sequence[CaptionedPicture]) -> Section:
    began, ended, final = delivery.began, delivery.ended, delivery.final
    sentences = [
        f"At x = {shown(began.x_mm, 'mm')}, with a drive of {began.drive_vpp:.3f} Vpp, "
        f"and caps of {began.max_time_s:g} s and {began.max_energy_j:.1f} J.",
        *(f"Target {name}: {mm:g} mm." for name, mm in delivery.targets_mm.items()),
        f"Ended: {ended.reason}.",
    ]
    if final:
        after_s = final.summary.time_s - delivery.ended_s
        early = "" if final.settled else ", before the tissue had settled"
        sentences.append(f"Measured from {final.maps} maps, {shown(after_s, 's')} after the end{early}.")
        if final.merged_with:
            sentences.append(f"Merged with {numbers(final.merged_with)}: the width is of the whole.")
        if final.later_merged_with:
            sentences.append(f"It later merged with {numbers(final.later_merged_with)}.")
    tiles = {
        "Power and time": f"{shown(began.power_w, 'W')}, {shown(ended.elapsed_s, 's')}",
        "Energy": _energy([delivery]),
        "Final depth": shown(final and final.depth_mm, "mm"),
        "Final width": shown(final and final.width_mm, "mm"),
    }
    return Section(f"Sonication {delivery.number}", " ".join(sentences), tiles, pictures)


def _settings(recording: Recording) -> Section:
    rows = [("Block", recording.label.notes)] if recording.label.notes else []
    for period in recording.imaged_periods():
        setup, card = period.setup, period.card
        imaging = (
            f"{listed(setup.wavelengths_nm, ', ')} nm, {setup.averages} averages, {setup.rate_hz:g} shots/s, "
            f"{setup.focusing.sound_speed_m_per_s:g} m/s, from shot {recording.shot_range(period).start}"
        )
        model = (
            f"{card.name}, trained on {card.trained_on}\nSHA-256 {period.model_sha256}" if card else "none"
        )
        rows += [("Imaging", imaging), ("Model", model)]
    health = recording.status_at(recording.start_s).health
    rows += [
        (role.capitalize().replace("Hifu", "HIFU"), each.identity or "not connected")
        for role, each in health.items()
    ]
    return Section(
        "Settings and instruments", table=ReportTable((), [*rows, ("Recorded by", recording.software)])
    )
