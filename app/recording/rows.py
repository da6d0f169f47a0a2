"""Turn the messages of a run into the rows of a recording, and notice what is missing."""

import hashlib
import time
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from ...models.catalogue import find_model
from ..common.settings import to_tables
from ..control.messages import Event, Status
from ..imaging.records import LesionMap, Problem, Setup, Shot, Summary, Views
from . import layout, packing
from .layout import Row, as_json

GAP = "gap"  # the kind of event that says what a recording lacks
SILENCE_S = 2.0  # between statuses, which come 25 times a second


def _code(problem: Problem | None) -> str | None:
    return problem and problem.name.lower()  # its wording may change


def _bytes(array: np.ndarray | None, dtype: str) -> memoryview | None:
    return None if array is None else np.ascontiguousarray(array, dtype).data.cast("B")


def _summary_row(summary: Summary) -> Row:
    values = (
        summary.shot,
        summary.oldest_s,
        _code(summary.problem),
        summary.snr_db,
        None if summary.lesions is None else as_json(summary.lesions),
        summary.shots,
        summary.shots_lost,
        summary.maps_withheld,
        summary.maps_skipped,
        summary.sight and as_json(summary.sight),
        summary.reference,
        as_json(summary.references_at_mm),
    )
    return Row("maps", values, summary.time_s)


def _packed_views(views: Views) -> tuple[Any, ...]:
    packed = [packing.pack_view(getattr(views, name), step) for name, step in packing.VIEW_STEPS.items()]
    return as_json(views.grid), packing.compress(views.blind), *packed


def _contents(views: Views) -> list[Any]:
    """Its fields in a form that can be compared, NaN and all."""
    fields = msgspec.structs.astuple(views)
    return [field.tobytes() if isinstance(field, np.ndarray) else field for field in fields]


class MapTranscriber:
    """The rows of successive maps, in which each B-mode image is stored once."""

    def __init__(self) -> None:
        self._bmode: np.ndarray | None = None
        self._bmode_shot: int | None = None  # under which that one is stored
        self._views: list[Any] = []  # the newest, which several maps share
        self._packed_views: tuple[Any, ...] = ()

    def rows(self, lesion_map: LesionMap) -> Iterator[Row]:
        summary, bmode = lesion_map.summary, lesion_map.bmode
        yield _summary_row(summary)
        if summary.problem:
            return
        if bmode is None:
            self._bmode_shot = None
        elif self._bmode is None or not np.array_equal(bmode, self._bmode):
            self._bmode_shot = summary.shot
            yield Row("bmodes", (summary.shot, *packing.pack_bmode(bmode)), summary.time_s)
        self._bmode = bmode
        probability = None
        if lesion_map.probability is not None:
            probability = packing.compress(packing.probability_levels(lesion_map.probability))
        surface_mm = _bytes(lesion_map.surface_mm, "<f4")
        yield Row("pixels", (summary.shot, self._bmode_shot, surface_mm, probability), summary.time_s)
        if lesion_map.views:
            yield self._views_row(summary, lesion_map.views)

    def _views_row(self, summary: Summary, views: Views) -> Row:
        contents = _contents(views)
        if contents != self._views:
            self._views = contents
            self._packed_views = _packed_views(views)
        return Row("views", (summary.shot, *self._packed_views), summary.time_s)


class Transcriber:
    """Does no writing. Give it each source's messages in order, beginning with a status."""

    def __init__(self) -> None:
        self._status: Status | None = None
        self._state: tuple[Any, ...] = ()
        self._setups = 0  # the id of the newest
        self._plans = 0
        self._setup: Setup | None = None
        self._shot: Shot | None = None
        self._summary: Summary | None = None
        self._maps = MapTranscriber()

    def rows(self, message: Status | Event | Shot | LesionMap) -> Iterator[Row]:
        match message:
            case Status():
                yield from self._of_status(message)
            case Shot():
                yield from self._of_shot(message)
            case LesionMap():
                yield from self._of_map(message)
            case Event():
                yield Row("events", (message.time_s, message.kind, message.text, as_json(message.details)))

    def _gap(self, time_s: float, what: str, **details: Any) -> Iterator[Row]:
        return self.rows(Event(time_s, GAP, f"The recording lacks {what}", details))

    def _of_status(self, status: Status) -> Iterator[Row]:
        previous = self._status
        self._status = status
        if not previous:
            yield Row("about", ("clock_zero_unix_s", as_json(time.time() - status.time_s)))
        elif (silent_s := status.time_s - previous.time_s) > SILENCE_S:
            yield from self._gap(previous.time_s, f"{silent_s:.1f} s of the controller's messages")
        if status.setup and status.setup != self._setup:
            yield from self._of_setup(status.setup)
        if status.plan and status.plan != (previous and previous.plan):
            self._plans += 1
            yield Row("plans", (self._plans, as_json(to_tables(status.plan))))
        instruments = {
            role: {
                "identity": each.identity,
                "problem": each.problem,
                "unconfirmed": role in status.unconfirmed,
            }
            for role, each in status.health.items()
        }
        progress = status.progress
        state = (
            status.state.name.lower(),
            status.activity,
            status.fault,
            status.stage_mm,
            self._setups or None,
            status.plan and self._plans,
            progress and progress.index,
            progress and progress.elapsed_s,
            progress and progress.energy_j,
            as_json(instruments),
        )
        if state != self._state:
            self._state = state
            yield Row("states", (status.time_s, *state))

    def _of_setup(self, setup: Setup) -> Iterator[Row]:
        self._setup = setup
        self._setups += 1
        digest = card = None
        if setup.model:
            from ...models.runtime import Network

            try:
                path = find_model(setup.model, setup.wavelengths_nm)
                content, card = path.read_bytes(), as_json(Network(path, threads=1).card)
            except (OSError, ValueError):
                pass  # the processor refuses it too, and says why
            else:
                digest = hashlib.sha256(content).hexdigest()
                yield Row(layout.MODELS, (digest, content))
        yield Row("setups", (self._setups, as_json(msgspec.structs.asdict(setup)), digest, card))

    def _of_shot(self, shot: Shot) -> Iterator[Row]:
        first = self._shot.number + 1 if self._shot else 0
        last = shot.number - 1
        self._shot = shot
        if first <= last:
            which = f"shot {last}" if first == last else f"shots {first} to {last}"
            yield from self._gap(shot.time_s, which, first_shot=first, last_shot=last)
        tags = (shot.wavelength_nm, shot.aperture, shot.energy_mj, shot.stage_mm, _code(shot.problem))
        when = (shot.number, self._setups, shot.time_s, shot.received_s)
        yield Row("shots", (*when, *tags, shot.reference, shot.heating), shot.time_s)
        yield Row(
            "channels", (shot.number, _bytes(shot.samples, "<i2"), _bytes(shot.echo, "<i2")), shot.time_s
        )

    def _of_map(self, lesion_map: LesionMap) -> Iterator[Row]:
        previous = self._summary
        summary = self._summary = lesion_map.summary
        due = summary.shots - summary.maps_skipped
        if previous and previous.shots < summary.shots:  # the counts begin again with each setup
            due -= previous.shots - previous.maps_skipped
        if due > 1:
            what = f"{due - 1} of the maps before shot {summary.shot}"
            yield from self._gap(summary.time_s, what, maps=due - 1)
        yield from self._maps.rows(lesion_map)
