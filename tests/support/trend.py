"""Whether anything grows during a long run."""

from collections import defaultdict

import numpy as np
import psutil


class Trends:
    def __init__(self):
        self._series = defaultdict(lambda: defaultdict(list))

    def add(self, who, **values):
        for name, value in values.items():
            self._series[who][name].append(value)

    def add_process(self, who, process):
        handles = process.num_handles() if psutil.WINDOWS else process.num_fds()
        memory_mb = process.memory_info().rss / 1e6
        self.add(who, memory_mb=memory_mb, handles=handles, threads=process.num_threads())

    def report(self):
        """The median over each fifth of the run, in order."""
        return {
            who: {name: _fifths(values) for name, values in series.items()}
            for who, series in self._series.items()
        }


def _fifths(values):
    return [round(float(np.median(part)), 2) for part in np.array_split(values, min(5, len(values)))]
