"""Put every shot of a recording through the processor again, in order, as the live view did."""

import bisect
import hashlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..imaging.beamforming.beamformer import THREADS
from ..imaging.processor import Handover, Processor
from ..imaging.records import LesionMap
from .changes import Changes
from .packing import probability_levels
from .reader import RecordedPeriod, Recording
from .rows import MapTranscriber
from .script import Script


def maps_again(recording: Recording, changes: Changes, threads: int = THREADS) -> Iterator[LesionMap]:
    """A map wherever the live processor made one. Its evidence depends on which it skipped."""
    periods = recording.imaged_periods()
    setups = {period.id: changes.within(recording, period).checked(period)[0] for period in periods}
    handover = Handover()
    with tqdm(total=recording.count_shots(), unit=" shots", disable=None, leave=False) as progress:
        for period in periods:
            processor = Processor(setups[period.id], threads)
            handover.to(processor)
            was_mapped = _mapped_live(recording, period)
            for shot in Script(recording, period).shots():
                processor.add(shot)
                if was_mapped(shot.number):
                    yield processor.map()
                progress.update()


def reprocess(folder: Path, changes: Changes, threads: int = THREADS) -> dict[str, Any]:
    """Figures of how new maps differ from the stored ones. Probabilities are compared in 255ths."""
    began_s = time.perf_counter()
    maps = 0
    differences: list[int] = []
    with Recording(folder) as recording:
        for made in maps_again(recording, changes, threads):
            if not made.summary.problem:
                maps += 1
            stored = _comparable_levels(recording, made.summary.shot)
            if made.probability is not None and stored is not None:
                difference = np.subtract(probability_levels(made.probability), stored, dtype=np.int16)
                differences.append(int(np.abs(difference).max()))
        shots = recording.count_shots()
    duration_s = recording.end_s - recording.start_s
    return {
        "simulated": recording.simulated,
        "shots": shots,
        "maps": maps,
        "maps_compared": len(differences),
        "max_probability_difference": max(differences) / 255 if differences else None,
        "duration_s": round(duration_s, 2),
        "times_real_time": round(duration_s / (time.perf_counter() - began_s), 1),
    }


def measure_again(recording: Recording, changes: Changes, threads: int = THREADS) -> None:
    """Make this open recording read as if it had been run with these changes. Its files are not touched."""
    periods = {}
    for period in recording.imaged_periods():
        setup, card = changes.within(recording, period).checked(period)
        digest = setup.model and hashlib.sha256(Path(setup.model).read_bytes()).hexdigest()
        periods[period.id] = RecordedPeriod(period.id, setup, digest, card)
    transcriber = MapTranscriber()
    with Recording(recording.folder) as original:
        maps = maps_again(original, changes, threads)
        recording.substitute(periods, (row for each in maps for row in transcriber.rows(each)))


def _mapped_live(recording: Recording, period: RecordedPeriod) -> Callable[[int], bool]:
    """Whether the live processor made a map after a shot, even one that never reached the recorder."""
    skipped = recording.maps_skipped(period)
    stored = sorted(skipped)

    def was_mapped(shot: int) -> bool:
        after = bisect.bisect_left(stored, shot)
        if after == len(stored) or stored[after] == shot:
            return True
        skipped_before = skipped[stored[after - 1]] if after else 0
        return skipped[stored[after]] == skipped_before

    return was_mapped


def _comparable_levels(recording: Recording, shot: int) -> np.ndarray | None:
    """Not the first maps of a recording that began mid-run, which drew on shots that it lacks."""
    summary = recording.summary(shot)
    return recording.probability_levels(shot) if summary and summary.oldest_s >= recording.start_s else None
