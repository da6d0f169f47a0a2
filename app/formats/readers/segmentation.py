"""Map the lesions in an open file, by itself or beside a reference that was taken before the ablation."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from ....models.card import ON_CELLS, Card
from ....models.catalogue import LIVE_RANGE_NM, find_model, listed, shipped_sets_nm
from ...imaging.grid import Grid
from ...imaging.records import Lesion, Views
from .planning import MAX_SIDE_PIXELS, Beamforming
from .reconstruction import Images, reconstruct, select
from .source import Floats, Source

if TYPE_CHECKING:
    from ...imaging.change.reference import Reference

SAME_ELEMENT_MM = 0.02
LEAST_SIDE_PIXELS = 4
MAX_SIDE_MM = 300.0  # the work grows with the area, however few the pixels
MAX_PIXEL_MM = 0.5  # on coarser ones, the `live` kind of model takes noise for lesions
WELL_LIT_SNR = 50.0  # far enough over the noise that no true spectrum hides another wavelength in it
LEAST_PEAK = 1e-15  # the powers of fainter images vanish in 32 bits


@dataclass(frozen=True)
class Segmentation:
    """What was found at one pose. With no model there are only the views."""

    probability: Floats | None  # (z, x), on the images' grid
    images: Images
    card: Card | None
    lesions: tuple[Lesion, ...]  # with depth from the surface that the first wavelength shows
    views: Views
    referenced: bool
    dark: bool = False  # nothing stands out of the noise, so to find no lesion means nothing

    @property
    def area_mm2(self) -> float:
        return sum(lesion.area_mm2 for lesion in self.lesions)


def segment(
    source: Source,
    model: str | Path | None = None,
    imaging: Beamforming | None = None,
    *,
    reference: Source | None = None,
    wavelengths_nm: Sequence[float] | None = None,
) -> Iterator[Segmentation]:
    """Map each pose in turn. `model` is a file, "live" or "paper"; only simulated data has a default.

    `reference` shows the same tissue before it was ablated; a recording brings its own. `wavelengths_nm`
    chooses among the file's, for a model that takes any.
    """
    # ONNX Runtime, Numba and SciPy load only here, so that reconstructing does not wait for them.
    from ....models.runtime import Network
    from ....models.segmenter import Segmenter
    from ...imaging.findings import MismatchError, map_still

    is_own_reference = reference is None
    reference = reference or source.reference
    model = model or ("live" if source.simulated else None)
    _check_source(source, model, reference)
    imaging = imaging or Beamforming()
    path = card = None
    if model:
        path = _find(str(model), wavelengths_nm or source.wavelengths_nm)
        card = Network(path).card
    tied_to_grid = card is not None and card.preprocessing != ON_CELLS
    if card and tied_to_grid:
        wavelengths_nm = card.wavelengths_nm
        imaging = replace(imaging, grid=_grid_on_card(source, card))
    elif not (imaging.grid or imaging.depth_mm or imaging.width_mm or imaging.output_pixel_mm):
        imaging = replace(imaging, grid=source.live_grid)
    wavelengths_nm = wavelengths_nm or (card and card.wavelengths_nm)
    if not wavelengths_nm:
        wavelengths_nm = _in_range_nm(source) if card else source.wavelengths_nm
    if reference:
        _check_reference(source, reference, wavelengths_nm)

    segmenter = None
    earlier: list[Images] = []
    for images in reconstruct(source, imaging, wavelengths_nm):
        grid = images.grid
        _check_grid(source, grid, card)
        if path and not segmenter:
            segmenter = Segmenter(path, wavelengths_nm, grid.shape, grid.pixel_mm)
        dark = not tied_to_grid and _is_dark(source, images)
        if reference and not earlier:
            earlier = _reference_images(reference, imaging, images, wavelengths_nm)
        before = _nearest(earlier, images)
        try:
            found = map_still(images.image, grid, segmenter, before, source.depth_scale)
        except MismatchError as error:
            if reference and not is_own_reference:
                raise ValueError(f"{reference.path} does not suit {source.path}: {error}") from error
            # The stage may have been anywhere in a recording, and the other places are still wanted.
            source.notes.assume("a position that matches none of the references is mapped without one")
            before = None
            found = map_still(images.image, grid, segmenter, None, source.depth_scale)
        yield Segmentation(
            found.probability, images, card, found.lesions or (), found.survey.views, bool(before), dark
        )


def _check_grid(source: Source, grid: Grid, card: Card | None) -> None:
    if min(grid.shape) < LEAST_SIDE_PIXELS:
        raise ValueError(f"{source.path} gives an image of only {grid.columns} x {grid.rows} pixels")
    if (side_mm := max(grid.shape) * grid.pixel_mm) > MAX_SIDE_MM:
        raise ValueError(
            f"{source.path} gives an image {side_mm:.0f} mm across, with pixels of {grid.pixel_mm:g} mm, "
            f"which is past the limit of {MAX_SIDE_MM:g} mm"
        )
    if card and card.preprocessing == ON_CELLS and grid.pixel_mm > MAX_PIXEL_MM:
        raise ValueError(
            f"{source.path} gives pixels of {grid.pixel_mm:g} mm, "
            f"and the model {card.name} needs {MAX_PIXEL_MM:g} mm or less"
        )


def _is_dark(source: Source, images: Images) -> bool:
    """Whether every wavelength shows only noise. If just some do, the spectrum is false, and is refused."""
    from ...imaging.change.signal import BRIGHT_SNR
    from ...imaging.findings import best_snrs

    wavelengths_nm = np.array(images.wavelengths_nm)
    if (blank := images.image.max(axis=(1, 2)) < LEAST_PEAK).any():
        raise ValueError(
            f"{source.path} is blank at {listed(wavelengths_nm[blank].tolist())} nm: "
            f"no value reaches {LEAST_PEAK:g}"
        )
    snrs = np.array(best_snrs(images.image, images.grid))
    dark = snrs < BRIGHT_SNR
    if dark.any() and snrs.max() > WELL_LIT_SNR:
        raise ValueError(
            f"{source.path} shows only noise at {listed(wavelengths_nm[dark].tolist())} nm: "
            "pick the others with --wavelengths"
        )
    return bool(dark.all())


def _check_source(source: Source, model: str | Path | None, reference: Source | None) -> None:
    if not model and not reference:
        raise ValueError(
            f"{source.path} is not marked as simulated, and measured data has no default model: name one "
            "with --model (the shipped ones, live and paper, know only simulated tissue), or see what has "
            "changed with --reference"
        )
    for each in filter(None, (source, reference)):
        if each.holds_echoes:
            raise ValueError(f"{each.path} holds echoes, and ablation models take photoacoustic data")
        if math.isnan(each.wavelengths_nm[0]):
            raise ValueError(
                f"{each.path} does not give its wavelengths, which a model needs (--wavelengths)"
            )


def _check_reference(source: Source, reference: Source, wavelengths_nm: Sequence[float]) -> None:
    try:
        select(reference.wavelengths_nm, wavelengths_nm)
    except ValueError:
        raise ValueError(
            f"the reference {reference.path} has {listed(reference.wavelengths_nm)} nm, "
            f"but {source.path} is mapped at {listed(wavelengths_nm)}"
        ) from None
    ours, theirs = source.layout, reference.layout
    if isinstance(ours, Grid) or isinstance(theirs, Grid):
        if not (isinstance(ours, Grid) and isinstance(theirs, Grid) and ours == theirs):
            raise ValueError(f"the reference {reference.path} is not on the image grid of {source.path}")
        return
    ours_mm, theirs_mm = ours.array.positions_mm, theirs.array.positions_mm
    if ours_mm.shape != theirs_mm.shape or abs(ours_mm - theirs_mm).max() > SAME_ELEMENT_MM:
        raise ValueError(f"the reference {reference.path} was taken with another probe than {source.path}")


def _reference_images(
    reference: Source, imaging: Beamforming, like: Images, wavelengths_nm: Sequence[float]
) -> list[Images]:
    """Each pose of the reference, imaged as `like` was."""
    grid = msgspec.structs.replace(like.grid, centre_x_mm=like.grid.centre_x_mm - like.stage_mm)
    poses = reconstruct(reference, replace(imaging, grid=grid, frames=None), wavelengths_nm)
    if lit := [images for images in poses if not _is_dark(reference, images)]:
        return lit
    raise ValueError(f"the reference {reference.path} shows only noise")


def _nearest(earlier: list[Images], images: Images) -> "Reference | None":
    """The reference whose pose is nearest, then least turned, and of those the last."""
    from ...imaging.change.reference import Reference

    def distance(other: Images) -> tuple[float, float]:
        apart = [ours - theirs for ours, theirs in zip_longest(images.pose, other.pose, fillvalue=0.0)]
        return math.hypot(*apart[:3]), math.hypot(*apart[3:])

    if not earlier:
        return None
    nearest = min(reversed(earlier), key=distance)
    return Reference(nearest.image, images.grid, stage_mm=nearest.stage_mm - images.stage_mm)


def _in_range_nm(source: Source) -> tuple[float, ...]:
    """The file's wavelengths that the `live` kind of model takes. If there are none, it will say so."""
    low_nm, high_nm = LIVE_RANGE_NM
    usable_nm = tuple(nm for nm in source.wavelengths_nm if low_nm <= nm <= high_nm)
    if 0 < len(usable_nm) < len(source.wavelengths_nm):
        source.notes.assume(
            f"only the wavelengths from {low_nm:g} to {high_nm:g} nm are wanted (--wavelengths)"
        )
    return usable_nm or source.wavelengths_nm


def _grid_on_card(source: Source, card: Card) -> Grid:
    """The grid that a model is tied to, centred on the array. Ready images keep their own."""
    layout = source.layout
    if isinstance(layout, Grid):
        return layout
    if not (1e-3 <= (card.pixel_mm or 0) <= 10 and 1 < min(card.shape) <= max(card.shape) <= MAX_SIDE_PIXELS):
        raise ValueError(f"the model {card.name} has an impossible image or pixel size on its card")
    x_mm, region_mm = layout.array.positions_mm[:, 0], layout.array.region_mm
    top_mm = 0.0 if layout.array.flat or region_mm is None else float(region_mm[2])
    return Grid(*card.shape, card.pixel_mm or 0.0, float(x_mm.min() + x_mm.max()) / 2, top_mm)


def _find(name: str, offered_nm: Sequence[float]) -> Path:
    """A model file, or else the shipped model of that kind that uses most of these wavelengths."""
    for wavelengths_nm in sorted(shipped_sets_nm(name), key=len, reverse=True):
        with suppress(ValueError):
            select(offered_nm, wavelengths_nm)
            return find_model(name, wavelengths_nm)
    return find_model(name, offered_nm)
