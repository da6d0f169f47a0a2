"""Which part of a recording is exported, and under which names."""

import bisect
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from numpy.typing import NDArray

from ...common.progress import progress
from ...common.writing import remove_leftovers, replacing_set
from ...control.messages import EventKind
from ...imaging.records import LesionMap, Summary, has_moved
from ...recording.reader import RecordedPeriod, Recording
from ...recording.render import Renderer

IMAGE_NAMES = r"bmode|[\d.]+nm|probability|mask|segmentation"


@dataclass(frozen=True)
class Selection:
    """The part of a recording to export, in seconds from the first shot."""

    start_s: float = 0.0
    end_s: float = math.inf
    every_s: float | None = None

    def __post_init__(self) -> None:
        if not self.start_s < self.end_s:
            raise ValueError("the start must come before the end")

    def span_s(self, recording: Recording) -> tuple[float, float]:
        """The start and end on the run's clock."""
        return recording.start_s + self.start_s, min(recording.start_s + self.end_s, recording.end_s)


class ExportedMap(NamedTuple):
    """One map to export, named for its time."""

    name: str
    period: RecordedPeriod
    map: LesionMap
    images: dict[str, NDArray]  # (z, x) envelopes, by name


def model_mark(period: RecordedPeriod) -> str:
    """The caveat for what a model drew, which on measured data nothing else would mark."""
    return "model trained on simulation" if period.card and period.card.simulated else ""


def moments(recording: Recording, selection: Selection, *, only_last: bool = False) -> Iterator[ExportedMap]:
    """The last map before each sonication, each move and the end; or else one every `every_s`."""
    from_s, to_s = selection.span_s(recording)
    valid = (summary for summary in recording.summaries(from_s, to_s) if not summary.problem)
    if every_s := selection.every_s:
        intervals = itertools.groupby(valid, lambda summary: (summary.time_s - from_s) // every_s)
        chosen = [next(summaries) for _, summaries in intervals]
    else:
        chosen = list(_before_each_change(recording, valid))
    if not chosen:
        raise ValueError(f"{recording.folder} holds no image in that time")
    renderer = Renderer(recording)
    for summary in progress(chosen[-1:] if only_last else chosen, "maps"):
        period = recording.period_of(summary.shot)
        stored = recording.map(summary)
        made = renderer.map(summary)
        images = {} if stored.bmode is None else {"bmode": stored.bmode}
        if made.images is not None:
            images |= {
                f"{nm:g}nm": each for nm, each in zip(period.setup.wavelengths_nm, made.images, strict=True)
            }
        if images:
            yield ExportedMap(f"{summary.time_s - recording.start_s:08.3f}s", period, stored, images)


def _before_each_change(recording: Recording, summaries: Iterable[Summary]) -> Iterator[Summary]:
    """Those that are the last before a sonication, a move or the end."""
    began_s = [event.time_s for event in recording.events() if event.kind == EventKind.SONICATION_BEGAN]
    previous = None
    for summary in summaries:
        if previous:
            moved = has_moved(previous, summary)
            began = bisect.bisect_left(began_s, previous.time_s) < bisect.bisect_left(began_s, summary.time_s)
            if moved or began:
                yield previous
        previous = summary
    if previous:
        yield previous


@contextmanager
def outputs(
    out: Path, suffixes: tuple[str, ...], written: list[Path], *, overwrite: bool
) -> Iterator[Callable[[str, str], Path]]:
    """Yield a function from a moment's and an image's names to a scratch file. All appear, or none.

    If `out` has one of the suffixes, it is the first file, with the others beside it; else a folder.
    Each file's final path is appended to `written`.
    """
    suffix = suffix_of(out, suffixes)
    if suffix:
        stem, suffix = out.name[: -len(suffix)], out.name[-len(suffix) :]
        folder, names = out.parent, f"{re.escape(stem)}(-({IMAGE_NAMES}))?{re.escape(suffix)}"
    else:
        folder, names = out, rf"\d+\.\d+s-({IMAGE_NAMES}){re.escape(suffixes[0])}"
        remove_leftovers(folder, names)
        if out.exists() and (not out.is_dir() or (any(out.iterdir()) and not overwrite)):
            raise FileExistsError(
                f"{out} must be a new or empty folder, or a file that ends in {suffixes[0]}; "
                "--overwrite replaces an earlier export in a folder"
            )

    def path_of(moment: str, name: str) -> Path:
        if not suffix:
            return out / f"{moment}-{name}{suffixes[0]}"
        return out.with_name(f"{out.name.removesuffix(suffix)}-{name}{suffix}") if written else out

    new_folder = not suffix and not out.exists()
    if new_folder:
        out.mkdir()
    try:
        with replacing_set(folder, names, overwrite=overwrite) as scratch_for:

            def scratch(moment: str, name: str) -> Path:
                written.append(path_of(moment, name))
                return scratch_for(written[-1])

            yield scratch
    finally:
        if new_folder and not any(out.iterdir()):
            out.rmdir()


def suffix_of(out: Path, suffixes: tuple[str, ...]) -> str | None:
    return next((suffix for suffix in suffixes if out.name.lower().endswith(suffix)), None)
