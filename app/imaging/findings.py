"""What is found in one set of images, whether they are live or come from a file."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...models.segmenter import Segmenter
from .change import views
from .change.cells import Cells, Floats
from .change.reference import Reference
from .change.scene import Scene, observe
from .change.signal import measure
from .grid import Grid
from .lesion_model import pixel_probability
from .measure import Surface, find_lesions, find_surface
from .records import THRESHOLD, Lesion, Problem, Sight, Thermometry, Views


@dataclass(frozen=True)
class Survey:
    """What a scene shows without a model."""

    surface_mm: Floats  # (x,)
    sight: Sight
    views: Views


@dataclass(frozen=True)
class Findings:
    survey: Survey
    probability: Floats | None = None  # (z, x) by pixel; None with no model
    lesions: tuple[Lesion, ...] | None = None


class MismatchError(ValueError):
    """The images and their reference cannot be compared."""


def survey(
    scene: Scene, surface: Surface, stage_mm: float, thermometry: Thermometry, echo_db: NDArray | None = None
) -> Survey:
    blind = views.out_of_sight(scene, surface.z_mm)
    return Survey(
        surface.z_mm,
        views.sight(scene, blind, surface.z_mm, surface.on_block, stage_mm),
        views.views(scene, blind, surface.z_mm, thermometry, echo_db),
    )


def with_lesions(
    seen: Survey, probability: Floats, grid: Grid, stage_mm: float, depth_scale: float
) -> Findings:
    lesions = find_lesions(probability > THRESHOLD, seen.surface_mm, grid, stage_mm, seen.sight, depth_scale)
    return Findings(seen, probability, lesions)


def best_snrs(images: Floats, grid: Grid) -> list[float]:
    """Each of the (wavelength, z, x) envelopes' power over its noise's, where that is greatest."""
    cells = Cells(grid)
    return [
        float(measure(image[None], cells).snr.max()) for image in np.ascontiguousarray(images, np.float32)
    ]


def still_scene(images: Floats, grid: Grid, reference: Reference | None = None) -> Scene:
    """Of one acquisition's (wavelength, z, x) envelopes. The reference's `stage_mm` counts from theirs."""
    if reference is None:
        return observe(images, Cells(grid))
    aligned = reference.align(images, None, 0.0)
    if aligned is None:
        raise MismatchError(
            "the reference shows another block, one that has since moved by over 2 mm, or too little to tell"
        )
    scene = observe(images, aligned.cells, aligned)
    if scene.change and scene.change.implausible:
        raise MismatchError(f"{Problem.IMPLAUSIBLE}: was the light moved?")
    return scene


def map_still(
    images: Floats,
    grid: Grid,
    segmenter: Segmenter | None,
    reference: Reference | None = None,
    depth_scale: float = 1.0,
) -> Findings:
    """All that one acquisition shows by itself, or beside its reference."""
    scene = still_scene(images, grid, reference)
    seen = survey(scene, find_surface(images[0], grid), 0.0, Thermometry())
    if segmenter is None:
        return Findings(seen)
    probability = pixel_probability(segmenter, images, scene)
    if probability is None:
        raise ValueError(f"the model {segmenter.card.name} did not return a probability for each pixel")
    return with_lesions(seen, probability, grid, 0.0, depth_scale)
