"""From an open file to one multi-wavelength image for each pose."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from ...imaging.beamforming.focusing import Focusing
from ...imaging.grid import Grid
from .planning import Imaging
from .source import Floats, Frame, Source
from .stored import BAR


@dataclass(frozen=True)
class Images:
    """(wavelength, z, x) linear envelopes at one pose, per mJ where the pulse energies are known."""

    image: Floats
    grid: Grid
    wavelengths_nm: tuple[float, ...]
    pose: tuple[float, ...]
    simulated: bool
    focusing: Focusing | None  # None for images that were beamformed elsewhere
    masked: tuple[int, ...] = ()
    averaged: int = 1  # the most frames at any one wavelength
    coherence: bool = False  # then the image is weighted, and no longer linear


def reconstruct(
    source: Source, imaging: Imaging | None = None, wavelengths_nm: Sequence[float] | None = None
) -> Iterator[Images]:
    """Image each pose in turn, at all wavelengths or at those named. Assumptions go into `source.notes`."""
    imaging, layout = imaging or Imaging(), source.layout
    if isinstance(layout, Grid) and imaging != Imaging(grid=imaging.grid and layout, frames=imaging.frames):
        raise ValueError(f"{source.path} holds ready images, to which beamforming options do not apply")
    chosen = select(source.wavelengths_nm, wavelengths_nm)
    named = tuple(source.wavelengths_nm[index] for index in chosen)
    scenes = [_cut(scene, chosen, imaging.frames) for scene in source.scenes]
    if not imaging.frames:
        note_averaging(source)
    former = None
    with tqdm(desc="Imaging", total=sum(map(len, scenes)), unit="frame", **BAR) as bar:

        def average(frames: list[Frame], transform: Callable[[Floats], Floats] = np.asarray) -> Floats:
            sums: dict[int, Any] = dict.fromkeys(chosen, 0)
            counts = dict.fromkeys(chosen, 0)
            for frame in frames:
                values = source.read(frame)
                sums[frame.wavelength] += transform(values)
                if values.any():
                    counts[frame.wavelength] += 1
                else:
                    source.notes.assume("frames of nothing but zeros were never acquired, and are left out")
                bar.update()
            if not any(counts.values()):
                raise ValueError(f"{source.path}: its data is all zeros")
            return np.stack([sums.pop(index) / np.float32(counts[index] or 1) for index in chosen])

        for frames in scenes:
            pose, count = frames[0].pose, _repeats(frames)
            if isinstance(layout, Grid):
                if (image := average(frames)).min() < 0:
                    raise ValueError(
                        f"{source.path}: negative values, so not linear envelopes (RF, or decibels?)"
                    )
                yield Images(image, layout, named, pose, source.simulated, None, (), count)
                continue
            from .former import Former

            # Speckle moves between echoes, and would cancel: there the envelopes are averaged.
            channels = source.read(frames[0])[None] if layout.echo else average(frames)
            former = former or Former(layout, imaging, channels, len(chosen), source.notes)
            image = average(frames, former) if layout.echo else np.stack([former(each) for each in channels])
            made = former.focusing, former.masked, count, imaging.coherence
            yield Images(image, former.grid, named, pose, source.simulated, *made)


def note_averaging(source: Source) -> None:
    """A lesion that grew during the frames would come out smaller than it ended."""
    if (most := max(map(_repeats, source.scenes))) > 1:
        source.notes.assume(f"the tissue is unchanged over the {most} frames that are averaged (--frames)")


def _repeats(scene: list[Frame]) -> int:
    return max(Counter(frame.wavelength for frame in scene).values())


def select(available_nm: Sequence[float], wanted_nm: Sequence[float] | None) -> list[int]:
    """Where each wanted wavelength is among those available, to half a nanometre."""
    if wanted_nm is None:
        return list(range(len(available_nm)))
    distances = abs(np.subtract.outer(wanted_nm, available_nm))
    if not (distances.min(axis=1) < 0.5).all():
        has = ", ".join(f"{nm:g}" for nm in available_nm) + " nm"
        raise ValueError(f"this needs {', '.join(f'{nm:g}' for nm in wanted_nm)} nm, but the file has {has}")
    return distances.argmin(axis=1).tolist()


def _cut(scene: list[Frame], chosen: list[int], span: tuple[int, int] | None) -> list[Frame]:
    first, last = span or (1, len(scene))
    seen, kept = dict.fromkeys(chosen, 0), []
    for frame in scene:
        if frame.wavelength in seen:
            seen[frame.wavelength] += 1
            if first <= seen[frame.wavelength] <= last:
                kept.append(frame)
    if not 1 <= first <= min(last, *seen.values()):
        raise ValueError(f"there are no frames {first} to {last}: a wavelength has only {min(seen.values())}")
    return kept
