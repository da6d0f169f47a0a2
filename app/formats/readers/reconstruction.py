"""From an open file to one multi-wavelength image for each pose."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace
from tqdm import tqdm

from ...imaging.beamforming.focusing import Focusing
from ...imaging.grid import Grid
from .averaging import Average, average_all, average_latest
from .geometry import ChannelLayout
from .planning import Beamforming
from .source import Floats, Source, SourceFrame
from .stored import BAR

if TYPE_CHECKING:
    from .image_builder import ImageBuilder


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
    stage_mm: float = 0.0  # already added to the grid's x, which is then a place in the tissue


def reconstruct(
    source: Source, imaging: Beamforming | None = None, wavelengths_nm: Sequence[float] | None = None
) -> Iterator[Images]:
    """Image each pose in turn, at all wavelengths or at those named. Assumptions go into `source.notes`."""
    imaging, layout = imaging or Beamforming(), source.layout
    if isinstance(layout, Grid) and imaging != Beamforming(
        grid=imaging.grid and layout, frames=imaging.frames
    ):
        raise ValueError(f"{source.path} holds ready images, to which beamforming options do not apply")
    chosen = select(source.wavelengths_nm, wavelengths_nm)
    named = tuple(source.wavelengths_nm[index] for index in chosen)
    scenes = [_cut(scene, chosen, imaging.frames) for scene in source.scenes]
    average = average_all if imaging.frames or source.live_averages else average_latest
    if source.live_averages and not imaging.frames:
        scenes = [scene[-source.live_averages * len(chosen) :] for scene in scenes]
        note_averaging(source)
    builder = None
    with tqdm(desc="Imaging", total=sum(map(len, scenes)), unit="frame", **BAR) as bar:

        def read(frame: SourceFrame) -> Floats | None:
            values = source.read(frame)
            bar.update()
            if values.any():
                return values
            source.notes.assume("frames of nothing but zeros were never acquired, and are left out")
            return None

        def read_echo(frame: SourceFrame) -> Floats | None:
            nonlocal builder
            assert isinstance(layout, ChannelLayout)
            if (channels := read(frame)) is None:
                return None
            builder = builder or _builder(layout, imaging, channels[None], len(chosen), source)
            return builder(channels)

        for frames in scenes:
            # Speckle moves between echoes, and would cancel: there the envelopes are averaged.
            echo = source.holds_echoes
            mean = average(frames, chosen, read_echo if echo else read)
            if mean is None:
                raise ValueError(f"{source.path}: its data is all zeros")
            if average is average_latest:
                _note_average(mean, _repeats(frames), source)
            pose = frames[0].pose
            stage_mm = pose[0] if source.staged and pose else 0.0
            if isinstance(layout, Grid):
                image = _linear_envelopes(mean.values, source)
                yield Images(image, layout, named, pose, source.simulated, None, averaged=mean.frames)
                continue
            builder = builder or _builder(layout, imaging, mean.values, len(chosen), source)
            yield Images(
                image=mean.values if echo else np.stack([builder(each) for each in mean.values]),
                grid=replace(builder.grid, centre_x_mm=builder.grid.centre_x_mm + stage_mm),
                wavelengths_nm=named,
                pose=pose,
                simulated=source.simulated,
                focusing=builder.focusing,
                masked=builder.masked,
                averaged=mean.frames,
                coherence=imaging.coherence,
                stage_mm=stage_mm,
            )


def _builder(
    layout: ChannelLayout, imaging: Beamforming, channels: Floats, wavelengths: int, source: Source
) -> "ImageBuilder":
    from .image_builder import ImageBuilder  # Numba loads only here

    return ImageBuilder(layout, imaging, channels, wavelengths, source.notes)


def _linear_envelopes(images: Floats, source: Source) -> Floats:
    """Of ready (wavelength, z, x) images, which may be signed, as back-projections are."""
    if images.min() >= 0:
        return images
    if source.signed == "envelope":
        from scipy.signal import hilbert

        rows = images.shape[1]  # padded, so that the bottom does not wrap round to the top
        return abs(np.asarray(hilbert(images, 2 * rows, axis=1))[:, :rows]).astype(np.float32)
    if source.signed == "clip":
        return np.maximum(images, 0)
    raise ValueError(
        f"{source.path} has negative values, so its images are not linear envelopes. For RF or a "
        "back-projection, --signed envelope takes the envelope along depth, and --signed clip sets them to "
        "zero. Decibels must be saved again as amplitudes"
    )


def _note_average(mean: Average, available: int, source: Source) -> None:
    if mean.changed:
        source.notes.assume(
            f"the end is wanted, as the frames change: the last {mean.frames} of {available} (--frames)"
        )
    elif mean.frames > 1:
        source.notes.assume(
            f"the tissue is unchanged over the {mean.frames} frames that are averaged (--frames)"
        )


def note_averaging(source: Source) -> None:
    """Say what `reconstruct` will do with repeated frames, without reading them."""
    if source.live_averages:
        last = f"the last {source.live_averages} sweeps at each position"
        source.notes.assume(f"{last} are wanted, as in the live map (--frames)")
    elif (most := max(map(_repeats, source.scenes))) > 1:
        source.notes.assume(
            f"the tissue is unchanged over the {most} frames that are averaged; "
            "if it is seen to change, only the last ones are (--frames)"
        )


def _repeats(scene: list[SourceFrame]) -> int:
    """The most frames that any one wavelength has."""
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


def _cut(scene: list[SourceFrame], chosen: list[int], span: tuple[int, int] | None) -> list[SourceFrame]:
    """The frames of the chosen wavelengths, from the first to the last of `span` at each, counted from 1."""
    first, last = span or (1, len(scene))
    seen = dict.fromkeys(chosen, 0)
    kept = []
    for frame in scene:
        if frame.wavelength in seen:
            seen[frame.wavelength] += 1
            if first <= seen[frame.wavelength] <= last:
                kept.append(frame)
    if not 1 <= first <= min(last, *seen.values()):
        raise ValueError(f"there are no frames {first} to {last}: a wavelength has only {min(seen.values())}")
    return kept
