"""Drive a run with no window, and keep its figures."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..control.messages import Arm, Event, Image, Start, State
from ..control.plan import Plan
from ..imaging.records import ROUTINE, LesionMap, Summary
from .client import Client


@dataclass
class Figures:
    """Rate leaves out stage moves and the refill after them."""

    maps: int = 0
    elapsed_s: float = 0.0
    imaging_s: float = 0.0
    latencies_ms: list[float] = field(default_factory=list)
    first_map_at: float | None = None
    newest: Summary | None = None

    def add(self, summary: Summary, now_s: float) -> None:
        previous, self.newest = self.newest, summary
        if previous:
            self.elapsed_s += summary.time_s - previous.time_s
        if previous and summary.problem not in ROUTINE:
            self.imaging_s += summary.time_s - previous.time_s
            self.maps += not summary.problem
        if not summary.problem:
            self.latencies_ms.append(1000 * (now_s - summary.received_s))
            self.first_map_at = self.first_map_at or time.time()

    def report(self) -> dict[str, Any]:
        newest, latencies_ms = self.newest, self.latencies_ms
        counts = ("shots", "shots_lost", "maps_withheld", "maps_skipped")
        return {
            "maps_per_s": round(self.maps / self.imaging_s, 2) if self.imaging_s else None,
            **{
                f"latency_ms_p{share}": round(float(np.percentile(latencies_ms, share)), 1)
                if latencies_ms
                else None
                for share in (50, 95, 99)
            },
            **{name: getattr(newest, name, 0) for name in counts},
        }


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
    figures, told = Figures(), {""}

    def timed_out() -> bool:
        return bool(seconds) and figures.elapsed_s >= seconds

    def follow(until: Callable[[], bool]) -> bool:
        while not (until() or timed_out()):
            for news in client.poll(0.02):
                if isinstance(news, LesionMap):
                    figures.add(news.summary, client.now_s())
                    if on_map:
                        on_map(news)
                elif isinstance(news, Event) and news.text and not client.status.fault:
                    say(news.text)
            client.check()
            if (activity := client.status.activity) not in told and not figures.newest:
                told.add(activity)
                say(f"{activity[0].upper()}{activity[1:]}...")
        return not timed_out()

    try:
        follow(lambda: client.ready_for(Image))
        client.send(Image())
        if plan and follow(lambda: client.ready_for(Arm) and figures.elapsed_s >= lead_s):
            client.send(Arm(plan))
            client.send(Start())
            follow(lambda: client.status.state is not State.SONICATING)
        if seconds or not plan:
            follow(lambda: False)
    finally:
        client.stop()
    return figures
