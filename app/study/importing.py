"""Images from elsewhere into a study: other people's files, and frames of recordings."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ...sim.head import PAPER
from ..control.field_of_view import FieldOfView
from ..formats.readers.planning import Beamforming
from ..formats.readers.reconstruction import Images, reconstruct, select
from ..formats.readers.source import Source
from ..imaging.drawing import Point
from ..imaging.grid import Grid
from ..recording.reader import Recording
from ..recording.render import Renderer
from ..recording.sonications import deliveries
from .masks import read_mask
from .schedule import record_lesion
from .status import disk_bytes, require_disk
from .store import Acquisition, Design, Study, list_nm


def _frames(source: Source) -> int:
    """How many every wavelength has at every pose."""
    return min(min(Counter(frame.wavelength for frame in scene).values()) for scene in source.scenes)


def _grid_for(source: Source, imaging: Beamforming) -> Grid:
    """Ready images keep their grid. Channel data gets the paper's if its probe is like the paper's."""
    layout = source.layout
    if isinstance(layout, Grid):
        return layout
    x_mm = layout.array.positions_mm[:, 0]
    probe = PAPER.probe
    same_pitch = math.isclose(layout.array.pitch_mm, probe.pitch_mm, rel_tol=0.05)
    same_band = not layout.band_mhz or probe.band_mhz[0] <= sum(layout.band_mhz) / 2 <= probe.band_mhz[1]
    if layout.array.flat and len(x_mm) <= probe.elements and same_pitch and same_band:
        return replace(FieldOfView().grid(probe), centre_x_mm=round(float(x_mm.min() + x_mm.max()) / 2, 6))
    images, *_ = reconstruct(source, imaging, source.wavelengths_nm[:1])
    centre_x_mm = images.grid.centre_x_mm - images.stage_mm
    return replace(images.grid, centre_x_mm=centre_x_mm)


def _design_for(source: Source, first: int, averages: int | None) -> Design:
    """A study that this file fits."""
    return Design(
        simulated=source.simulated,
        blocks=1,
        lesions=max(Design().lesions, first + len(source.scenes) - 1),
        wavelengths_nm=tuple(float(f"{nm:g}") for nm in source.wavelengths_nm),
        averages=min(averages or _frames(source), 1000),
        fewer_averages=() if averages else Design().fewer_averages,
    )


def _require_grid(ours: Grid, grid: Grid, source: object) -> None:
    if grid.shape != ours.shape or not math.isclose(grid.pixel_mm, ours.pixel_mm, rel_tol=1e-3):
        raise ValueError(
            f"images of the wrong size: {source} has {grid.columns} x {grid.rows} pixels of "
            f"{grid.pixel_mm:g} mm, and the study {ours.columns} x {ours.rows} of {ours.pixel_mm:g} mm"
        )


def _check(source: Source, design: Design, grid: Grid, first: int) -> None:
    if isinstance(source.layout, Grid):
        _require_grid(grid, source.layout, source.path)
    try:
        select(source.wavelengths_nm, design.wavelengths_nm)
    except ValueError as error:
        raise ValueError(f"mixed wavelengths in {source.path}: {error}") from error
    if (last := first + len(source.scenes) - 1) > design.lesions:
        raise ValueError(
            f"{source.path} would fill acquisitions {first} to {last}, one for each pose, "
            f"and a block of this study has 0 to {design.lesions}"
        )


def import_file(
    path: Path,
    source: Source,
    imaging: Beamforming,
    block: str,
    first: int,
    *,
    averages: int | None = None,
    masks: Sequence[Path] = (),
    retake: bool = False,
) -> list[Acquisition]:
    """Each pose becomes an acquisition, from `first` on. Nothing is written until all is checked."""
    if source.holds_echoes:
        raise ValueError(
            f"{source.path} holds echoes: import the photoacoustic data, then these with --bmode"
        )
    if np.isnan(source.wavelengths_nm).any():
        raise ValueError(f"{source.path} does not give its wavelengths: add --wavelengths")
    study = Study(path) if (path / "study.json").exists() else None
    design = study.design if study else _design_for(source, first, averages)
    grid = study.grid if study and not study.awaits_grid else _grid_for(source, imaging)
    design = replace(design, grid=grid)
    _check(source, design, grid, first)
    names = range(first, first + len(source.scenes))
    if masks and len(masks) != len(names):
        raise ValueError(f"{source.path} has {len(names)} pose(s), and needs a --mask for each")
    labels = [read_mask(mask, grid.shape) for mask in masks]
    for name in names:
        if study and study.acquisition(block, name).wavelengths_nm and not retake:
            raise FileExistsError(f"{block}/{name} exists: add --retake to put a new take beside the old one")

    made = _images_by_averages(source, dataclasses.replace(imaging, grid=grid), design, averages)
    study = study or Study.create(path, design)
    require_disk(study, len(names) * disk_bytes(design, len(design.wavelengths_nm)))
    study.admit(source.simulated, source.path)
    study.adopt_grid(grid)
    acquisitions = [study.acquisition(block, name) for name in names]
    for pose, acquisition in enumerate(acquisitions):
        by_averages = made[pose]
        best = by_averages[max(by_averages)]
        notes = {
            "file": source.path.name,
            "focusing": msgspec.to_builtins(best.focusing),
        }
        for index, nm in enumerate(design.wavelengths_nm):
            acquisition.add_images(nm, {n: each.image[index] for n, each in by_averages.items()}, **notes)
        if labels:
            acquisition.add_labels(labels[pose])
    return acquisitions


def _images_by_averages(
    source: Source, imaging: Beamforming, design: Design, averages: int | None
) -> list[dict[int, Images]]:
    """Each pose's images, by the number of frames in them. `averages` is that of data averaged elsewhere."""
    count = _frames(source)
    if count == 1:  # it may have been averaged elsewhere, and has no noisier images to give
        averages = averages or design.averages

    def poses(frames: tuple[int, int] | None) -> list[Images]:
        return list(reconstruct(source, dataclasses.replace(imaging, frames=frames), design.wavelengths_nm))

    made = [{averages or images.averaged: images} for images in poses(None)]
    for fewer in design.fewer_averages:
        if fewer < count and averages in (None, count):
            # The last frames, since the tissue may have changed after the first.
            for by_averages, images in zip(made, poses((count - fewer + 1, count)), strict=True):
                if fewer < max(by_averages):
                    by_averages[fewer] = images
    return made


def import_bmode(
    study: Study, source: Source, imaging: Beamforming, block: str, first: int
) -> list[Acquisition]:
    """Echoes, or ready B-mode envelopes, for acquisitions that exist."""
    if isinstance(source.layout, Grid):
        _require_grid(study.grid, source.layout, source.path)
    elif not source.holds_echoes:
        raise ValueError(f"{source.path} is read as photoacoustic data: if it holds echoes, add --mode echo")
    if len(source.wavelengths_nm) > 1:
        raise ValueError(f"{source.path} holds several wavelengths, so it is no B-mode image")
    acquisitions = [study.acquisition(block, first + pose) for pose in range(len(source.scenes))]
    if empty := [each for each in acquisitions if not each.wavelengths_nm]:
        raise ValueError(f"import the photoacoustic images of {empty[0]} before its B-mode")
    study.admit(source.simulated, source.path)
    made: list[NDArray] = [
        each.image[0] for each in reconstruct(source, dataclasses.replace(imaging, grid=study.grid))
    ]
    for acquisition, image in zip(acquisitions, made, strict=True):
        acquisition.add_bmode(image, file=source.path.name)
    return acquisitions


def _fired(recording: Recording) -> list[tuple[float, Point]]:
    """When each sonication began, and its (x, z) in the tissue."""
    focus_mm = recording.status_at(recording.end_s).focus_mm
    if focus_mm is None:
        return []
    return [(each.began_s, (each.began.x_mm, focus_mm[1])) for each in deliveries(recording)]


def add_frames(
    study: Study, recording: Recording, block: str, times_s: Sequence[float]
) -> Iterator[Acquisition]:
    """The newest map at each time from the recording's start, as seen live. Yields the new ones."""
    summaries = {}
    length_s = recording.end_s - recording.start_s
    for time_s in sorted(times_s):
        if time_s > length_s:
            raise ValueError(
                f"{recording.folder} is only {length_s:.1f} s long, so has no frame at {time_s:g} s"
            )
        if summary := recording.summary_at(recording.start_s + time_s, valid=True):
            setup = recording.period_of(summary.shot).setup
            study.require_wavelengths(setup.wavelengths_nm)
            study.adopt_grid(setup.grid)
            _require_grid(study.grid, setup.grid, recording.folder)
            summaries[summary.shot] = summary, setup
    if not summaries:
        raise ValueError(f"{recording.folder} has no map at those times")
    require_disk(
        study, sum(disk_bytes(study.design, len(setup.wavelengths_nm)) for _, setup in summaries.values())
    )
    study.admit(recording.simulated, recording.folder)
    renderer = Renderer(recording)
    fired = _fired(recording)
    for summary, setup in summaries.values():
        acquisition = study.acquisition(
            block, f"frame-{recording.date(recording.start_s):%Y%m%d-%H%M%S}-{summary.shot}"
        )
        if not (missing_nm := acquisition.missing_nm(setup.wavelengths_nm)):
            continue
        if (made := renderer.map(summary)).images is None:
            raise ValueError(
                f"{recording.folder} lacks the shots at {list_nm(missing_nm)} for shot {summary.shot}'s map"
            )
        notes = {"recording": recording.folder.name, "shot": summary.shot, "stage_mm": summary.stage_mm}
        # Just after a move, the running average is not yet full.
        averages = min(int((summary.time_s - summary.oldest_s) / setup.sweep_s) + 1, setup.averages)
        if foci_mm := [focus_mm for began_s, focus_mm in fired if began_s <= summary.time_s]:
            record_lesion(acquisition, "made", foci_mm=foci_mm)
        if made.bmode is not None:
            acquisition.add_bmode(made.bmode, **notes)
        for nm in missing_nm:
            acquisition.add_images(nm, {averages: made.images[setup.wavelengths_nm.index(nm)]}, **notes)
        yield acquisition
