"""What a run's report says, apart from how a page or a PDF lays it out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ....models.catalogue import listed
from ...common.progress import progress
from ...control.endings import EndReason
from ...control.messages import MIN_DOSE_SHARE, Event, EventKind, PlanFinished
from ...recording.clock import clock
from ...recording.reader import Recording
from ...recording.sonications import Delivery, deliveries
from . import page, pictures

MAX_GAPS = 20
SHORT_MM = 1.0
OVERVIEW = (
    "B-mode and photoacoustic images. The outline is where the model puts the probability "
    "of ablation at one half. Numbers mark the sonications; times count from the first shot."
)


class Table(NamedTuple):
    """The last column is free text. The others are numbers or, with no head, names."""

    head: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass
class Section:
    title: str
    text: str = ""
    tiles: dict[str, str] = field(default_factory=dict)
    table: Table | None = None
    jpeg: bytes | None = None
    caption: str = ""


@dataclass
class Account:
    title: str
    simulated: bool
    subtitle: str
    warnings: list[str]
    tiles: dict[str, str]
    sections: list[Section]


def _shown(value: float, unit: str = "") -> str:
    return "–" if math.isnan(value) else f"{value:.1f} {unit}".rstrip()


def _energy(found: Sequence[Delivery], unit: str = "J") -> str:
    """The acoustic energy that was delivered, against what was planned for the same time."""
    delivered_j = sum(each.ended.energy_j for each in found)
    return f"{delivered_j:.1f} of {_shown(sum(each.planned_j for each in found), unit)}"


def account_of(recording: Recording) -> Account:
    found, events = deliveries(recording), list(recording.events())
    faults, notes, gaps = (
        [each for each in events if each.kind == kind] for kind in ("fault", "note", "gap")
    )

    def log(title: str, chosen: Iterable[Event], text: str = "") -> Section:
        rows = [(clock(event.time_s - recording.start_s), event.text) for event in chosen]
        return Section(title, text if rows else "None.", table=Table(("Time", ""), rows) if rows else None)

    album = pictures.Album(recording)
    jpeg = album.overview(found)
    sections = [
        Section("Before and after", "" if jpeg else "No image was made.", jpeg=jpeg, caption=OVERVIEW),
        _summary(found),
        *(_sonication(each, album.close_up(each)) for each in progress(found, "sonications")),
        log("Faults", faults),
        log("Notes", notes),
        *([log("Gaps", gaps[:MAX_GAPS], f"{len(gaps)} in all.")] if gaps else []),
        log("Log", _numbered(each for each in events if each.kind != "gap")),
        _settings(recording),
    ]
    began = recording.date(recording.start_s).astimezone()
    return Account(
        title=f"Run report: {recording.folder.resolve().name}",
        simulated=recording.simulated,
        subtitle=f"{began:%d %B %Y, %H:%M:%S} (UTC{began:%z})".lstrip("0"),
        warnings=list(_warnings(recording, events, found)),
        tiles={
            "Length": clock(recording.end_s - recording.start_s),
            "Shots": f"{recording.count_shots():,}",
            "Sonications": str(len(found)),
            "Acoustic energy": _energy(found),
            "Faults": str(len(faults)),
        },
        sections=sections,
    )


def write_html(account: Account, out: Path) -> None:
    page.write_page(Path(__file__).with_name("run.html"), out, **vars(account))


def _warnings(recording: Recording, events: list[Event], found: list[Delivery]) -> Iterator[str]:
    if not recording.finished:
        yield "This recording was not closed: the run was killed, ran out of disk, or is still going."
    if faults := [each.text for each in events if each.kind == EventKind.FAULT]:
        yield faults[0] + f" (and {len(faults) - 1} more)" * (len(faults) > 1)
    for event in events:
        if event.kind == EventKind.PLAN_FINISHED and PlanFinished.of(event).early:
            yield event.text
    for each in found:
        if each.dose_is_short:
            share = f"under {MIN_DOSE_SHARE:.0%} of the planned energy"
            yield f"Sonication {each.number} delivered {_energy([each])}, which is {share}."
        if each.end_reason in (EndReason.NO_LESION, EndReason.INTERRUPTED):
            yield f"Sonication {each.number} was cut short: {each.ended.reason}."
    if short := [str(each.number) for each in found if _fell_short(each)]:
        yield f"The final size is over {SHORT_MM:g} mm short of the target in sonication {', '.join(short)}."
    cards = (each.card for each in recording.imaged_spells())
    if not recording.simulated and any(card and card.simulated for card in cards):
        yield "The model was trained on simulation, so its sizes say nothing about this tissue."


def _numbered(events: Iterable[Event]) -> Iterator[Event]:
    """Each arming numbers its sonications afresh, and the report numbers them through."""
    number = 0
    for event in events:
        if event.kind == EventKind.SONICATION_BEGAN:
            number += 1
        is_numbered = event.kind in (EventKind.SONICATION_BEGAN, EventKind.SONICATION_ENDED)
        differs = is_numbered and event.details["index"] + 1 != number
        yield replace(event, text=f"{event.text} (No. {number} in this report)") if differs else event


def _fell_short(delivery: Delivery) -> bool:
    """Whatever ended it: the model may lose a thin lesion as the tissue cools."""
    depth_mm, width_mm, _ = delivery.final_size
    final_mm = {"depth": depth_mm, "width": width_mm}
    short = [final_mm[name] < mm - SHORT_MM for name, mm in delivery.targets_mm.items()]
    return bool(short) and all(short)


def _summary(found: list[Delivery]) -> Section:
    if not found:
        return Section("Sonications", "None.")
    head = (
        "No.",
        "x (mm)",
        "Power (W)",
        "Time (s)",
        "Energy (J)",
        "Depth (mm)",
        "Width (mm)",
        "Area (mm²)",
        "Ended because",
    )
    rows = [
        (
            str(each.number),
            *map(_shown, (each.began.x_mm, each.began.power_w, each.ended.elapsed_s)),
            _energy([each], unit=""),
            *map(_shown, each.final_size),
            each.ended.reason,
        )
        for each in found
    ]
    text = (
        "Energy is acoustic: that delivered, of that planned for the same time. "
        "Sizes are the model's, in the last map before the stage moved on or the next sonication began. "
        "Depth is from the tissue's surface. Lesions that have merged are measured as one."
    )
    return Section("Sonications", text, table=Table(head, rows))


def _sonication(delivery: Delivery, jpeg: bytes) -> Section:
    began, ended, after = delivery.began, delivery.ended, delivery.after
    depth_mm, width_mm, _ = delivery.final_size
    text = (
        f"At x = {began.x_mm:.1f} mm, with caps of {began.max_time_s:g} s and {began.max_energy_j:.1f} J. "
        + "".join(f"Target {name}: {mm:g} mm. " for name, mm in delivery.targets_mm.items())
        + f"Ended: {ended.reason}."
    )
    caption = (
        "The cross is the calibrated focus. Faint curves show each map, and bold ones the mean over "
        f"{pictures.SMOOTHED_S:g} s; a break is a withheld map."
    )
    if after:
        late_s = after.time_s - delivery.began_s - ended.elapsed_s
        caption += (
            f" The final size is from {abs(late_s):.1f} s {'after' if late_s >= 0 else 'before'} the end."
        )
    tiles = {
        "Power": _shown(began.power_w, "W"),
        "Drive": f"{began.drive_vpp:.3f} Vpp",
        "Duration": _shown(ended.elapsed_s, "s"),
        "Energy": _energy([delivery]),
        "Final depth": _shown(depth_mm, "mm"),
        "Final width": _shown(width_mm, "mm"),
    }
    return Section(f"Sonication {delivery.number}", text, tiles, jpeg=jpeg, caption=caption)


def _settings(recording: Recording) -> Section:
    rows = []
    for spell in recording.imaged_spells():
        setup, card = spell.setup, spell.card
        imaging = (
            f"{listed(setup.wavelengths_nm, ', ')} nm, {setup.averages} averages, {setup.rate_hz:g} shots/s, "
            f"{setup.focusing.sound_speed_m_per_s:g} m/s, from shot {recording.shot_range(spell).start}"
        )
        model = f"{card.name}, trained on {card.trained_on}\nSHA-256 {spell.model_sha256}" if card else "none"
        rows += [("Imaging", imaging), ("Model", model)]
    health = recording.status_at(recording.start_s).health
    rows += [
        (role.capitalize().replace("Hifu", "HIFU"), each.identity or "not connected")
        for role, each in health.items()
    ]
    return Section("Settings and instruments", table=Table((), [*rows, ("Recorded by", recording.software)]))
