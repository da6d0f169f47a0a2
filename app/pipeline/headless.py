"""Drive a run with no window, and keep its figures."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress

from ..control.messages import Arm, Event, EventKind, Image, Move, PlanFinished, Start, State, Status
from ..control.plan import Plan, laid_out
from ..imaging.records import LesionMap, Problem
from ..recording.final import SETTLE_S, SPAN_S
from .client import Client
from .figures import Figures

MAX_BLIND_S = 20.0  # of light with no image; then arming is tried, and its refusal says why


def say(text: str) -> None:
    with suppress(OSError):  # the terminal has closed, and the rig must still be stopped
        print(text, file=sys.stderr, flush=True)


def drive(
    client: Client,
    plan: Plan | None,
    seconds: float | None,
    on_map: Callable[[LesionMap], None] | None = None,
    lead_s: float = 0.0,
    must_finish: bool = True,
) -> Figures:
    """Image for `seconds` of shots, carrying out the plan after the first `lead_s` of them.

    With no time it ends when the plan does or, if it is being recorded, when the last lesion has been
    measured. With neither it runs until interrupted. Unless `must_finish` is false, a plan that was cut
    short or fell short raises a ValueError with the cause.
    """
    if on_map is None:
        client.wants_images = False
    run = _HeadlessRun(client, seconds, on_map)
    try:
        run.begin_imaging(plan)
        if plan:
            run.carry_out(plan, lead_s)
        if seconds or not plan:
            run.follow(lambda: False)
        else:
            run.let_lesions_settle()
    finally:
        run.stop()
    if plan and must_finish and (cause := run.why_incomplete()):
        raise ValueError(cause)
    return run.figures


class _HeadlessRun:
    """Plays the operator's part, and tells on the terminal what happens."""

    def __init__(
        self, client: Client, seconds: float | None, on_map: Callable[[LesionMap], None] | None
    ) -> None:
        self.figures = Figures()
        self._client = client
        self._seconds = seconds or math.inf
        self._on_map = on_map
        self._last_said = ""
        self._activities_told: set[str] = set()
        self._finished: PlanFinished | None = None
        self._disarmed_because: str | None = None
        self._hifu_ended_s = -math.inf  # on the controller's clock; infinite during a sonication

    def begin_imaging(self, plan: Plan | None) -> None:
        client = self._client
        self.follow(lambda: client.ready_for(Image))
        if plan and plan.has_positions and client.status.unhomed:
            client.send(Move(_parking_place_mm(plan, client.status)))
            self.follow(lambda: not client.status.activity)
        client.send(Image())

    def carry_out(self, plan: Plan, lead_s: float) -> None:
        client = self._client

        def can_arm() -> bool:
            imaged_s = self.figures.elapsed_s
            return (client.ready_for(Arm) and imaged_s >= lead_s) or imaged_s > lead_s + MAX_BLIND_S

        self.follow(can_arm)
        if not self._time_is_up:
            client.send(Arm(plan))
            client.send(Start())
            self.follow(lambda: client.status.state is not State.SONICATING)

    def let_lesions_settle(self) -> None:
        """Go on imaging until the recording holds the maps from which a report takes the final sizes."""
        client = self._client
        status = client.status
        if not (status.recording and status.card):  # nothing would be measured, so the light is spared
            return

        def is_measured() -> bool:
            ended_s = min(self._hifu_ended_s, status.time_s)  # that status may have overtaken the event
            return client.status.time_s > ended_s + SETTLE_S + SPAN_S

        if not is_measured():
            self._tell("Imaging while the tissue settles, for the final sizes...")
            self.follow(is_measured)

    def follow(self, until: Callable[[], bool]) -> None:
        """Take the news until a condition holds or the run's time is up."""

        def is_done() -> bool:
            self._tell_activity()
            return until() or self._time_is_up

        for news in self._client.follow(is_done):
            if isinstance(news, LesionMap):
                self._take_map(news)
            elif isinstance(news, Event):
                self._take_event(news)

    def stop(self) -> None:
        """Stop everything, and take the last word on the plan, which a status may have overtaken."""
        self._client.stop(f"--seconds {self._seconds:g} ran out" if self._time_is_up else None)
        for news in self._client.poll():
            if isinstance(news, Event) and news.kind in (EventKind.SONICATION_ENDED, EventKind.PLAN_FINISHED):
                self._take_event(news)

    def why_incomplete(self) -> str | None:
        """After `stop`, why the plan did not do all that it should have."""
        if self._finished and self._finished.early:
            return f"the plan ended early: {self._finished.early}"
        if self._finished:
            return (
                None if self._finished.as_planned else f"the plan fell short: {self._finished.shortfalls[0]}"
            )
        if self._time_is_up:
            return f"the plan was cut short: --seconds {self._seconds:g} ran out before it had finished"
        return f"the plan was cut short: {self._disarmed_because or 'it was disarmed'}"

    @property
    def _time_is_up(self) -> bool:
        return self.figures.elapsed_s >= self._seconds

    def _take_map(self, lesion_map: LesionMap) -> None:
        self.figures.add(lesion_map.summary, self._client.now_s())
        if lesion_map.summary.problem is Problem.NO_SIGNAL:
            self._tell("No signal: is the shutter open, and the tissue under the array?")
        if self._on_map:
            self._on_map(lesion_map)

    def _take_event(self, event: Event) -> None:
        if event.kind == EventKind.PLAN_FINISHED:
            self._finished = PlanFinished.of(event)
        elif event.kind == EventKind.SONICATION_BEGAN:
            self._hifu_ended_s = math.inf
        elif event.kind == EventKind.SONICATION_ENDED:
            self._hifu_ended_s = event.time_s
        elif event.kind == EventKind.DISARMED:
            self._disarmed_because = event.details["reason"]
        # A fault is told once, as the command's error. What was delivered is always told.
        if event.kind == EventKind.SONICATION_ENDED or not self._client.status.fault:
            self._tell(event.text)

    def _tell_activity(self) -> None:
        """Until the first map, say each thing that is waited for, once. A question stays the last line."""
        status = self._client.status
        activity = status.activity
        is_news = activity and activity not in self._activities_told
        if is_news and not self.figures.newest and not status.operator_tasks:
            self._activities_told.add(activity)
            self._tell(f"{activity[0].upper()}{activity[1:]}...")

    def _tell(self, text: str) -> None:
        if text and text != self._last_said:
            self._last_said = text
            say(text)


def _parking_place_mm(plan: Plan, status: Status) -> float:
    """Where to home the stage to: at the plan's middle target, one reference may serve them all."""
    plan = laid_out(plan)
    if plan.sonication[0].x_mm is None or not status.focus_mm:
        raise ValueError(
            "the stage must be homed for this plan, which would move it: give sonication 1 an x_mm"
        )
    places_mm = sorted(each.x_mm for each in plan.sonication if each.x_mm is not None)
    return places_mm[(len(places_mm) - 1) // 2] - status.focus_mm[0]
