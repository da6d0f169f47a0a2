"""The results of any number of recordings, as one row for each sonication."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ...common.progress import progress
from ...control.messages import EventKind
from ...recording.changes import Changes
from ...recording.final import Estimate
from ...recording.layout import DATABASE
from ...recording.reader import Recording, is_recording
from ...recording.sonications import Delivery, deliveries


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """One sonication and its lesion's final measurement, which is None where no model looked.

    Times, places and energies are not rounded, so that whatever shows them rounds them only once.
    """

    recording: str
    sample: str
    date: str  # of the sonication, in ISO 8601
    sonication: int  # a resumed one has a row for each attempt
    began_s: float  # from the first shot
    x_mm: float
    power_w: float
    drive_vpp: float
    duration_s: float
    planned_energy_j: float  # what that time would have delivered, with no burst held back
    energy_j: float  # delivered
    energy_short: bool
    ended_because: str
    target_depth_mm: float | None
    target_width_mm: float | None
    depth_mm: float | None = None
    depth_uncertainty_mm: float | None = None
    depth_at_least: bool | None = None
    width_mm: float | None = None
    width_uncertainty_mm: float | None = None
    width_at_least: bool | None = None
    area_mm2: float | None = None
    area_uncertainty_mm2: float | None = None
    area_at_least: bool | None = None
    measured_after_s: float | None = None  # from the sonication's end
    settled: bool | None = None
    merged_with: tuple[int, ...] = ()  # then width and area are those of the whole
    model: str | None
    model_sha256: str | None
    simulated: bool
    notes: str  # those made up to the next sonication
    seen_share: float | None = None  # of the measurement's maps, that show a lesion here
    later_merged_with: tuple[int, ...] = ()  # its sizes are from before that

    def size(self, name: str) -> Estimate | None:
        """Its "depth", "width" or "area"."""
        unit = _unit(name)
        value = getattr(self, f"{name}_{unit}")
        if value is None:
            return None
        return Estimate(value, getattr(self, f"{name}_uncertainty_{unit}"), getattr(self, f"{name}_at_least"))


def results(*paths: str | Path, model: str | Path | None = None) -> list[Result]:
    """A row for each sonication in these recordings, or in all the recordings under these folders.

    With a `model`, every shot is processed again with it. The recordings are never changed.
    """
    found = opened(find_recordings(map(Path, paths)), model)
    return [row for name, recording in found for row in results_of(recording, name)]


def find_recordings(paths: Iterable[Path]) -> dict[str, Path]:
    """Each recording once, by a name that tells it from the others."""
    folders: dict[Path, Path] = {}  # as they were given, by their full paths
    for path in paths:
        if path.name == DATABASE or is_recording(path) or not path.is_dir():
            found = [path.parent if path.name == DATABASE else path]  # opening it tells what is wrong
        else:
            found = sorted(each.parent for each in path.rglob(DATABASE))
        if not found:
            raise FileNotFoundError(
                f"{path} is not a recording, and holds none: there is no {DATABASE} in it"
            )
        for folder in found:
            folders.setdefault(folder.resolve(), folder)
    depth = 1  # of the folders in a name
    while len({each.parts[-depth:] for each in folders}) < len(folders):
        depth += 1
    return {Path(*full.parts[-depth:]).as_posix(): given for full, given in folders.items()}


def opened(folders: dict[str, Path], model: str | Path | None = None) -> Iterator[tuple[str, Recording]]:
    """Each recording with its name, open until the next is asked for."""
    if model:  # a mistake in the last should not cost the minutes that the others take
        for folder in folders.values():
            with Recording(folder) as recording:
                _check_model(recording, model)
    for name in progress(list(folders), "recordings"):
        with open_recording(folders[name], model) as recording:
            yield name, recording


@contextmanager
def open_recording(folder: Path, model: str | Path | None = None) -> Iterator[Recording]:
    """With a `model`, its maps are made again first."""
    with Recording(folder) as recording:
        if model:
            from ...recording.reprocess import measure_again

            measure_again(recording, Changes(str(model)))
        yield recording


def results_of(recording: Recording, name: str) -> list[Result]:
    found = deliveries(recording)
    notes = [event for event in recording.events() if event.kind == EventKind.NOTE]
    limits_s = [-math.inf, *(each.began_s for each in found[1:]), math.inf]
    return [
        _result(recording, name, each, [note.text for note in notes if from_s <= note.time_s < to_s])
        for each, from_s, to_s in zip(found, limits_s, limits_s[1:], strict=False)
    ]


def _check_model(recording: Recording, model: str | Path) -> None:
    for period in recording.imaged_periods():
        try:
            Changes(str(model)).within(recording, period).checked(period)
        except ValueError as error:
            raise ValueError(f"{recording.folder}: {error}") from error


def _unit(size: str) -> str:
    return "mm2" if size == "area" else "mm"


def _result(recording: Recording, name: str, delivery: Delivery, notes: list[str]) -> Result:
    final = delivery.final
    period = final and recording.period_of(final.summary.shot)
    measured = {}
    if final:
        for size, estimate in final.sizes.items():
            measured[f"{size}_{_unit(size)}"] = estimate.value
            measured[f"{size}_uncertainty_{_unit(size)}"] = estimate.uncertainty
            measured[f"{size}_at_least"] = estimate.at_least
        measured["measured_after_s"] = final.summary.time_s - delivery.ended_s
        measured["seen_share"] = final.seen_share
        measured["settled"] = final.settled
        measured["merged_with"] = final.merged_with
        measured["later_merged_with"] = final.later_merged_with
    return Result(
        recording=name,
        sample=recording.label.sample,
        date=recording.date(delivery.began_s).astimezone().isoformat(timespec="seconds"),
        sonication=delivery.number,
        began_s=delivery.began_s - recording.start_s,
        x_mm=delivery.began.x_mm,
        power_w=delivery.began.power_w,
        drive_vpp=delivery.began.drive_vpp,
        duration_s=delivery.ended.elapsed_s,
        planned_energy_j=delivery.planned_j,
        energy_j=delivery.ended.energy_j,
        energy_short=delivery.dose_is_short,
        ended_because=delivery.ended.reason,
        target_depth_mm=delivery.targets_mm.get("depth"),
        target_width_mm=delivery.targets_mm.get("width"),
        model=period.card.name if period and period.card else None,
        model_sha256=period.model_sha256 if period else None,
        simulated=recording.simulated,
        notes=" | ".join(notes),
        **measured,
    )
