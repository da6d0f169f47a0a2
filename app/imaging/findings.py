"""What is found in one set of images, whether they are live or come from a file."""

from dataclasses import dataclass

from numpy.typing import NDArray

from ...models.segmenter import Segmenter
from .change import views
from .change.cells import Cells, Floats
from .change.reference import Reference
from .change.scene import Scene, observe
from .grid import Grid
from .lesion_model import pixel_probability
from .measure import Surface, find_lesions, find_surface
from .records import THRESHOLD, Lesion, Problem, Sight, Thermometry, Views


@dataclass(frozen=True)
class Findings:
    surface_mm: Floats  # (x,)
    sight: Sight
    views: Views
    probability: Floats | None  # (z, x) by pixel; None with no model
    lesions: tuple[Lesion, ...] | None


class MismatchError(ValueError):
    """The images and their reference cannot be compared."""


def findings(
    scene: Scene,
    surface: Surface,
    probability: Floats | None,
    stage_mm: float,
    thermometry: Thermometry,
    echo_db: NDArray | None = None,
    depth_scale: float = 1.0,
) -> Findings:
    blind = views.out_of_sight(scene, surface.z_mm)
    sight = views.sight(scene, blind, surface.z_mm, surface.on_block, stage_mm)
    lesions = None
    if probability is not None:
        lesions = find_lesions(
            probability > THRESHOLD, surface.z_mm, scene.cells.image_grid, stage_mm, sight, depth_scale
        )
    pictures = views.views(scene, blind, surface.z_mm, thermometry, echo_db)
    return Findings(surface.z_mm, sight, pictures, probability, lesions)


def still_scene(images: Floats, grid: Grid, reference: Reference | None = None) -> Scene:
    """Of one acquisition's (wavelength, z, x) envelopes. The reference's `stage_mm` counts from theirs."""
    if reference is None:
        return observe(images, Cells(grid))
    aligned = reference.align(images, None, 0.0)
    if aligned is None:
        raise MismatchError("the reference shows another block, or one that has since moved by over 2 mm")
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
    probability = None
    if segmenter:
        probability = pixel_probability(segmenter, images, scene)
        if probability is None:
            raise ValueError(f"the model {segmenter.card.name} did not return a probability for each pixel")
    return findings(scene, find_surface(images[0], grid), probability, 0.0, Thermometry(), None, depth_scale)
