"""A block's acquisition from before ablation is the reference of its later ones, as in the live view."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from ..imaging.change.cells import Cells, Floats
from ..imaging.change.reference import Aligned, Reference
from ..imaging.change.scene import Scene, observe
from ..imaging.grid import Grid
from .store import Acquisition


class NoReference(StrEnum):
    """Why images are judged by themselves."""

    MISSING = "the block was not imaged before ablation at these wavelengths"
    UNREGISTERED = "the tissue does not match its images from before ablation"
    IMPLAUSIBLE = "more has changed since before ablation than ablation can explain"


class Observation(NamedTuple):
    """A scene, with either the reference that it was compared with or the reason why it was not."""

    scene: Scene
    aligned: Aligned | None
    problem: NoReference | None

    @property
    def can_show_lesion(self) -> bool:
        """One wavelength has no spectrum, so there a lesion shows only against a reference."""
        return self.aligned is not None or len(self.scene.now.gains) > 1


def reference_of(acquisition: Acquisition, wavelengths_nm: Sequence[float]) -> Reference | None:
    """The block's images from before ablation. Their `stage_mm` counts from this acquisition's."""
    before = acquisition.before
    if acquisition == before or before.missing_nm(wavelengths_nm):
        return None
    moved_mm = before.stage_mm - acquisition.stage_mm
    return Reference(before.images(wavelengths_nm), acquisition.grid, before.bmode(), moved_mm)


def observe_beside(
    images: Floats, grid: Grid, reference: Reference | None, bmode: Floats | None = None
) -> Observation:
    """Compare (wavelength, z, x) envelopes with their reference or, if that cannot be done, go without."""
    if reference is None:
        problem = NoReference.MISSING
    elif (aligned := reference.align(images, bmode, 0.0)) is None:
        problem = NoReference.UNREGISTERED
    else:
        scene = observe(images, aligned.cells, aligned)
        if not (scene.change and scene.change.implausible):
            return Observation(scene, aligned, None)
        problem = NoReference.IMPLAUSIBLE
    return Observation(observe(images, Cells(grid)), None, problem)


def observe_acquisition(acquisition: Acquisition, wavelengths_nm: Sequence[float]) -> Observation:
    """An acquisition at its most averages, beside its block's reference."""
    images = acquisition.images(wavelengths_nm)
    reference = reference_of(acquisition, wavelengths_nm)
    return observe_beside(images, acquisition.grid, reference, acquisition.bmode())


def reference_notes(acquisitions: Sequence[Acquisition], wavelengths_nm: Sequence[float]) -> list[str]:
    """A sentence for each reason why some of these, taken after ablation, must do without a reference."""
    names: dict[NoReference, list[str]] = {}
    for acquisition in acquisitions:
        if acquisition == acquisition.before:
            continue
        if problem := observe_acquisition(acquisition, wavelengths_nm).problem:
            names.setdefault(problem, []).append(str(acquisition))
    outcome = "Used without a reference" if len(wavelengths_nm) > 1 else "Left out for want of a reference"
    return [f"{outcome}, as {problem}: {', '.join(each)}" for problem, each in names.items()]
