"""Drive a run with no window, and keep its figures."""

import math
import sys
from collections.abc import Callable

from ..control.messages import Arm, Event, Image, Move, Start, State, Status
from ..control.plan import Plan
from ..imaging.records import LesionMap, Problem
from .client import Client
from .figures import Figures

MAX_BLIND_S = 20.0  # of light with no image; then arming is tried, and its refusal says why


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def drive(
    client: Client,
    plan: Plan | None,
    seconds: float | None,
    on_map: Callable[[LesionMap], None] | None = None,
    lead_s: float = 0.0,
) -> Figures:
    """Image for `seconds` of shots, carrying out the plan after the first `lead_s` of them.

    With no time it ends when the plan does, and with neither it runs until interrupted.
    """
    figures, said, early = Figures(), "", None

    def tell(text: str) -> None:
        nonlocal said
        if text and text != said:
            say(said := text)

    def take(news: object) -> None:
        nonlocal early
        if isinstance(news, LesionMap):
            figures.add(news.summary, client.now_s())
            if news.summary.problem is Problem.NO_SIGNAL:
                tell("No signal: is the shutter open, and the tissue under the array?")
            if on_map:
                on_map(news)
        elif isinstance(news, Event):
            early = early or news.details.get("early")
            if news.kind == "sonication_ended" or not client.status.fault:
                tell(news.text)

    def follow(until: Callable[[], bool], most_s: float = math.inf) -> bool:
        """Returns False if the run's time ran out first."""

        def timed_out() -> bool:
            return bool(seconds and figures.elapsed_s >= seconds)

        def done() -> bool:
            if not figures.newest and (activity := client.status.activity):
                tell(f"{activity[0].upper()}{activity[1:]}...")
            return until() or timed_out() or figures.elapsed_s > most_s

        for news in client.follow(done):
            take(news)
        return not timed_out()

    try:
        follow(lambda: client.ready_for(Image))
        if plan and plan.has_positions and client.status.unhomed:  # in the dark: a home search is unwatched
            client.send(Move(_first_stop_mm(plan, client.status)))
            follow(lambda: not client.status.activity)
        client.send(Image())
        most_s = lead_s + MAX_BLIND_S
        if plan and follow(lambda: client.ready_for(Arm) and figures.elapsed_s >= lead_s, most_s):
            client.send(Arm(plan))
            client.send(Start())
            follow(lambda: client.status.state is not State.SONICATING)
        if seconds or not plan:
            follow(lambda: False)
    finally:
        client.stop()
        for news in client.poll():
            if isinstance(news, Event) and news.kind in ("sonication_ended", "plan_finished"):
                take(news)
    if early:
        raise ValueError(f"the plan ended early: {early}")
    return figures


def _first_stop_mm(plan: Plan, status: Status) -> float:
    if (x_mm := plan.sonication[0].x_mm) is None or not status.focus_mm:
        raise ValueError(
            "the stage must be homed for this plan, which would move it: give sonication 1 an x_mm"
        )
    return x_mm - status.focus_mm[0]
