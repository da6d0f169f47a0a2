"""The figures of a run, in memory that does not grow with its length."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..imaging.records import ROUTINE, Summary


def percentile(tally: Counter[float], share: float) -> float | None:
    """The percentile, with `share` from 0 to 100, of values that were rounded and counted."""
    if not tally:
        return None
    return float(np.percentile(list(tally), share, weights=list(tally.values()), method="inverted_cdf"))


@dataclass
class Figures:
    """The rate and latency of a run's maps. The rate leaves out stage moves and the refill after them."""

    maps: int = 0
    elapsed_s: float = 0.0
    imaging_s: float = 0.0
    latencies_ms: Counter[float] = field(default_factory=Counter)
    first_map_at: float | None = None
    newest: Summary | None = None

    def add(self, summary: Summary, now_s: float) -> None:
        previous = self.newest
        self.newest = summary
        if previous:
            self.elapsed_s += summary.time_s - previous.time_s
        if previous and summary.problem not in ROUTINE:
            self.imaging_s += summary.time_s - previous.time_s
            if not summary.problem:
                self.maps += 1
        if not summary.problem:
            self.latencies_ms[round(1000 * (now_s - summary.received_s), 1)] += 1
            self.first_map_at = self.first_map_at or time.time()

    def report(self) -> dict[str, Any]:
        counts = ("shots", "shots_lost", "maps_withheld", "maps_skipped")
        return {
            "maps_per_s": round(self.maps / self.imaging_s, 2) if self.imaging_s else None,
            **{f"latency_ms_p{share}": percentile(self.latencies_ms, share) for share in (50, 95, 99)},
            **{name: getattr(self.newest, name, 0) for name in counts},
        }
