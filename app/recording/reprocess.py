"""Put every shot of a recording through the processor again, and compare the maps with those stored."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..imaging.beamforming.beamformer import THREADS
from .changes import Changes
from .packing import probability_levels
from .reader import LAST, Recording
from .render import Renderer


@dataclass
class _Tally:
    shots: int = 0
    maps: int = 0
    compared: int = 0
    most_levels: int = 0


def reprocess(folder: Path, changes: Changes, threads: int = THREADS) -> dict[str, Any]:
    """Probabilities are compared as they are stored, in 255ths."""
    began_s, abandoned = time.perf_counter(), threading.Event()
    with Recording(folder) as recording:
        for spell in recording.imaged_spells():
            changes.checked(spell)
        starts = _starts(recording, threads)
        progress = tqdm(total=recording.count_shots(), unit=" shots", disable=None, leave=False)

    def work(part: tuple[int, int]) -> _Tally:
        tally, (first, stop) = _Tally(), part
        with Recording(folder) as own:
            renderer = Renderer(own, changes, threads=1)
            if before := own.summary(first - 1):
                renderer.wind_to(before)
            for processor in renderer.feed(first, stop - 1):
                if abandoned.is_set():
                    break
                made = processor.map()
                tally.shots += 1
                tally.maps += not made.summary.problem
                stored = _stored(own, made.summary.shot)
                if made.probability is not None and stored is not None:
                    difference = np.subtract(probability_levels(made.probability), stored, dtype=np.int16)
                    tally.compared += 1
                    tally.most_levels = max(tally.most_levels, int(np.abs(difference).max()))
                progress.update()
        return tally

    with progress, ThreadPoolExecutor(threads) as pool:
        try:
            tallies = list(pool.map(work, itertools.pairwise(starts)))
        finally:
            abandoned.set()
    compared, duration_s = sum(each.compared for each in tallies), recording.end_s - recording.start_s
    return {
        "simulated": recording.simulated,
        "shots": sum(each.shots for each in tallies),
        "maps": sum(each.maps for each in tallies),
        "maps_compared": compared,
        "max_probability_difference": max(each.most_levels for each in tallies) / 255 if compared else None,
        "duration_s": round(duration_s, 2),
        "times_real_time": round(duration_s / (time.perf_counter() - began_s), 1),
    }


def _stored(recording: Recording, shot: int) -> np.ndarray | None:
    """Not the first maps of a recording that began mid-run, which drew on shots that it lacks."""
    summary = recording.summary(shot)
    return recording.probability_levels(shot) if summary and summary.oldest_s >= recording.start_s else None


def _starts(recording: Recording, parts: int) -> list[int]:
    """Where to cut the shots: just after a valid map, whose record says how far back its averages reach."""
    times_s = np.linspace(recording.start_s, recording.end_s, parts + 1)[1:-1]
    cuts = {summary.shot + 1 for time_s in times_s if (summary := recording.summary_at(time_s, valid=True))}
    return [0, *sorted(cuts), LAST]
