"""LesionScope from Python: open a file, beamform, segment, and drive a rig.

See docs/how-to/script-with-python.md.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np

from .common.settings import Kind, checked
from .control.block import SAME_TARGET_MM
from .control.box import Box as Region
from .control.line import Gap, LineResult, assess_line, fill_the_gaps
from .control.messages import (
    Arm,
    BlockStatus,
    Disarm,
    Event,
    EventKind,
    Image,
    Move,
    NewBlock,
    Note,
    PlanFinished,
    ReferenceStatus,
    Start,
    StartRecording,
    State,
    Status,
    StopRecording,
    TakeReference,
)
from .control.plan import KeepOut, Line, Plan, Sonication, laid_out
from .control.plan import load_plan as _load_plan
from .control.rig import Imaging, Rig, load_rig
from .formats.readers import Beamforming, Hints, open_file, segment
from .formats.readers import reconstruct as beamform
from .formats.readers.reconstruction import Images
from .formats.readers.segmentation import Segmentation
from .formats.readers.source import Source
from .formats.reports.results import Result, results
from .imaging.grid import Grid
from .imaging.records import MAX_MAP_AGE_S, ROUTINE, SAME_PLACE_MM, Lesion, LesionMap, Sight, Summary, Views
from .pipeline.client import Client, RefusedError, RigFaultError
from .pipeline.session import Extras, Launch, checked_provider, launch
from .recording import curves, final
from .recording.curves import Curves, View, focus_region, region_curves
from .recording.final import Burn, Estimate, Measurement
from .recording.reader import Recording
from .simulation.link import Simulator

__all__ = [
    "Beamforming", "BlockStatus", "Curves", "Estimate", "Gap", "Grid", "Hints", "Images", "Imaging",
    "KeepOut", "Lesion", "LesionMap", "Line", "LineResult", "Measurement", "Operator", "Plan", "PlanFinished",
    "ReferenceStatus", "RefusedError", "Region", "Result", "RigFaultError", "Segmentation", "Sight",
    "Sonication", "Source", "State", "Status", "Summary", "View", "Views", "assess_line", "beamform",
    "fill_the_gaps", "focus_region", "live_rig", "load_plan", "open_file", "recorded_curves", "region_curves",
    "results", "segment", "simulated_rig",
]  # fmt: skip

LAST_WORD_S = 0.5
BLIND_S = 5.0  # the longest wait for an image while shots are coming
REFERENCE_PATIENCE = 3  # a reference may take this many times as long as it would with no shot lost


def _checked(made: Kind) -> Kind:
    """A struct made in code has not had its ranges checked, and may hold NumPy's numbers."""
    plain = msgspec.to_builtins(made, enc_hook=lambda value: np.asarray(value, float).tolist())
    return checked(plain, type(made), type(made).__name__)


class Operator:
    """A rig, with the same checks as the window. Use it from one thread.

    HIFU lasts only while the script keeps taking maps: a pause of 0.2 s holds it, and 0.75 s is a fault.
    A refused command raises RefusedError, and a fault RigFaultError.
    """

    def __init__(self, client: Client, simulator: Simulator | None = None) -> None:
        self._client = client
        self._simulator = simulator
        self._burns: list[Burn] = []  # the block's sonications
        self._open = True
        self.messages: list[str] = []  # what the window's log would show
        self.result: PlanFinished | None = None  # of the last plan, if it ended by itself

    @property
    def status(self) -> Status:
        """As of the last map or command."""
        return self._client.status

    def image(self, imaging: Imaging | None = None) -> LesionMap:
        """Start the laser and scanner, or change their settings, and return the first map."""
        self._client.send(Image(imaging and _checked(imaging)))
        return self._next_map(lambda _: True)

    def move(self, stage_mm: float) -> LesionMap:
        """While imaging, move the stage, and return the first map from there. It disarms."""
        self._require_imaging()
        self._client.send(Move(float(stage_mm)))
        return self._next_map(lambda summary: abs(summary.stage_mm - stage_mm) <= 2 * SAME_PLACE_MM)

    def maps(self, seconds: float = math.inf, *, withheld: bool = False) -> Iterator[LesionMap]:
        """The newest map each time, so a slow loop misses some. `withheld` adds those with no pixels."""
        self._require_imaging()
        end_s = time.perf_counter() + seconds
        return self._maps(lambda: time.perf_counter() >= end_s, withheld)

    def take_reference(self) -> LesionMap:
        """Take a new reference of the tissue as it is now, and return the first map after it."""
        self._client.send(TakeReference())
        setup = self.status.setup
        assert setup
        patience_s = BLIND_S + REFERENCE_PATIENCE * setup.reference_averages * setup.sweep_s
        problem = None
        for lesion_map in self.maps(patience_s, withheld=True):
            if self.status.reference and not self.status.reference.gathering:
                return self._next_map(lambda _: True)
            problem = lesion_map.summary.problem
        raise RefusedError(f"no reference could be taken: {problem or 'too few good shots'}")

    def arm(self, plan: Plan, *, repeat: bool = False) -> None:
        """Check a plan and get ready to start it.

        After an interrupted plan, its targets get only the rest of their dose, unless `repeat` is true.
        """
        plan = _checked(plan)
        repeated = tuple(range(len(laid_out(plan).sonication))) if repeat else ()
        self._client.send(Arm(plan, repeated))

    def start(self, *, withheld: bool = False) -> Iterator[LesionMap]:
        """Iterate to carry out the armed plan. The loop ends with the plan, and leaving it ends the plan."""
        self._client.send(Start())
        self.result = None
        try:
            yield from self._maps(lambda: self.status.state is not State.SONICATING, withheld)
            # A status can overtake the event that tells how the plan ended.
            give_up_s = time.perf_counter() + LAST_WORD_S
            for _ in self._maps(lambda: bool(self.result) or time.perf_counter() > give_up_s, withheld):
                pass
        finally:
            if self._open and self.status.state is State.SONICATING and not self._client.lost:
                with suppress(RefusedError):  # it has just ended by itself
                    self._client.send(Disarm())

    def measure(self, x_mm: float | None = None) -> Measurement:
        """The lesion at this place in the tissue, or at the focus, from the next few seconds of maps.

        Unless a plan is running, it first waits for the tissue to settle.
        """
        now_s = self._next_map(lambda _: True).summary.time_s
        status = self.status
        assert status.setup
        if x_mm is None:
            x_mm = status.stage_mm + (status.focus_mm[0] if status.focus_mm else 0.0)
        if self._burns and status.state is not State.SONICATING:
            settles_s = min(self._burns[-1].ended_s, now_s) + final.SETTLE_S
            self._next_map(lambda _: True, after_s=settles_s)
        summaries = [each.summary for each in self.maps(final.SPAN_S)]
        here = [each for each in self._burns if abs(each.x_mm - x_mm) <= SAME_TARGET_MM]
        others = [each for each in self._burns if each not in here]
        ended_s = here[-1].ended_s if here else -math.inf
        if found := final.measure(summaries, float(x_mm), status.setup.grid, others, ended_s):
            return found
        if not status.setup.model:
            raise RefusedError("there is no model, so no lesion can be measured")
        raise RefusedError(f"no map shows x = {x_mm:g} mm: move the stage nearer")

    def new_block(
        self, sample: str = "", operator: str = "", notes: str = "", *, record: str | Path | None = None
    ) -> Path:
        """Begin another block, with a new recording, reference and numbering. Returns the recording's folder.

        That is `record` or, by default, one beside the last. A simulated rig also gets fresh tissue.
        """
        command = NewBlock(str(sample), str(operator), str(notes), str(record) if record else None)
        self._await_recorder()
        prepared = self._client.with_folder(command)
        if self._simulator:
            self._simulator.new_block()
        self._client.send(prepared)
        return Path(self.status.recording_folder or "")

    def start_recording(self, folder: str | Path | None = None) -> Path:
        """Begin a recording of the present block, by default beside the last. Returns its folder."""
        self._await_recorder()
        self._client.send(StartRecording(str(folder) if folder else None))
        return Path(self.status.recording_folder or "")

    def stop_recording(self) -> None:
        """Finish the recording, and go on without one."""
        self._await_recorder()
        self._client.send(StopRecording())

    def note(self, text: str) -> None:
        """Add a line to the log and the recording."""
        self._client.send(Note(str(text)))

    def stop(self) -> None:
        """Everything off. It raises unless each instrument confirms that."""
        self._client.stop()

    def reset(self) -> None:
        """Acknowledge a fault, once its cause is gone. Nothing resumes."""
        self._client.reset()

    def _await_recorder(self) -> None:
        if self.status.state is State.SAFE:  # in which NewBlock waits for nothing else
            for news in self._client.follow(lambda: self._client.ready_for(NewBlock)):
                if isinstance(news, Event):
                    self._take_event(news)

    def _take_event(self, event: Event) -> None:
        if event.text:
            self.messages.append(event.text)
        details = event.details
        match event.kind:
            case EventKind.PLAN_FINISHED:
                self.result = PlanFinished.of(event)
            case EventKind.SONICATION_BEGAN:
                self._burns.append(Burn(details["number"], details["x_mm"], event.time_s, math.inf))
            case EventKind.SONICATION_ENDED if self._burns:
                self._burns[-1] = self._burns[-1]._replace(ended_s=event.time_s)
            case EventKind.NEW_BLOCK:
                self._burns.clear()

    def _require_imaging(self) -> None:
        if self.status.state is State.SAFE:
            raise RefusedError("start imaging first, with image()")

    def _maps(self, until: Callable[[], bool], withheld: bool) -> Iterator[LesionMap]:
        client = self._client
        for news in client.follow(lambda: until() or self.status.state is State.SAFE):
            if isinstance(news, Event):
                self._take_event(news)
            elif isinstance(news, LesionMap) and (withheld or not news.summary.problem):
                client.check()
                if client.now_s() - news.summary.time_s < MAX_MAP_AGE_S:  # not left over from a pause
                    yield news
        client.check()

    def _next_map(self, suits: Callable[[Summary], bool], after_s: float = -math.inf) -> LesionMap:
        """The first map from now on that suits. It gives up after BLIND_S of maps that do not."""
        asked_s = max(self.status.time_s, after_s)
        give_up_s = math.inf
        for lesion_map in self.maps(withheld=True):
            summary = lesion_map.summary
            if summary.time_s > asked_s and summary.problem not in ROUTINE:
                if not summary.problem and suits(summary):
                    return lesion_map
                give_up_s = min(give_up_s, summary.time_s + BLIND_S)
                if summary.time_s > give_up_s:
                    raise RefusedError(f"there is no image: {summary.problem or 'the stage is elsewhere'}")
        raise RefusedError("imaging has ended")


def load_plan(path: str | Path) -> Plan:
    """Read a plan file."""
    return _load_plan(Path(path))


def recorded_curves(path: str | Path, region: Region) -> Curves:
    """Each view's mean in a region of the tissue, through a whole recording."""
    with Recording(Path(path)) as recording:
        return curves.recorded_curves(recording, region)


@contextmanager
def live_rig(
    path: str | Path, *, record: str | Path | None = None, provider: str | None = None
) -> Iterator[Operator]:
    """Connect to the instruments of a rig file, with all output off. Leaving the block stops everything."""
    rig = load_rig(Path(path))
    with launch(Extras(provider=checked_provider(provider))) as run, _operate(run, rig, record) as operator:
        yield operator


@contextmanager
def simulated_rig(
    seed: int | None = None,
    *,
    preset: str = "paper",
    record: str | Path | None = None,
    provider: str | None = None,
) -> Iterator[Operator]:
    """The same, on emulated instruments and a simulated block: a fresh one, or that of `seed`."""
    extras = Extras(provider=checked_provider(provider))
    with (
        closing(Simulator(seed, preset)) as simulator,
        launch(extras) as run,
        _operate(run, simulator.wait().rig, record, simulator) as operator,
    ):
        yield operator


@contextmanager
def _operate(
    run: Launch, rig: Rig, record: str | Path | None, simulator: Simulator | None = None
) -> Iterator[Operator]:
    client = run.connect(rig, record=Path(record) if record else None)
    operator = Operator(client, simulator)
    try:
        client.wait(lambda: client.ready_for(Image))
        yield operator
    finally:
        operator._open = False
        client.stop()
