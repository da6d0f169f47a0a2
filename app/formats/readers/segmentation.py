"""Apply an ablation model to an open file."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ....models.card import Card
from ....models.catalogue import WEIGHTS, find_model
from ...imaging.grid import Grid
from ...imaging.records import THRESHOLD, Lesion
from .planning import MAX_SIDE_PIXELS, Imaging
from .reconstruction import Images, reconstruct, select
from .source import Floats, Source


@dataclass(frozen=True)
class Segmentation:
    """The (z, x) lesion probability at one pose, the images that it came from, and the model's card."""

    probability: Floats
    images: Images
    card: Card
    lesions: tuple[Lesion, ...]  # with depth from the surface that the first wavelength shows

    @property
    def area_mm2(self) -> float:
        return sum(lesion.area_mm2 for lesion in self.lesions)


def segment(
    source: Source, model: str | Path | None = None, imaging: Imaging | None = None
) -> Iterator[Segmentation]:
    """Map each pose in turn. `model` is a file, "live" or "paper"; only simulated data has a default."""
    # ONNX Runtime and SciPy load only here, so that reconstructing does not wait for them.
    from ....models.runtime import Network
    from ....models.segmenter import Segmenter, as_probability
    from ...imaging.measure import find_lesions, find_surface_mm

    if model is None and not source.simulated:
        raise ValueError(
            f"{source.path} is not marked as simulated, and measured data has no default model: name one "
            "with --model (the shipped ones, live and paper, know only simulated tissue)"
        )
    layout = source.layout
    if not isinstance(layout, Grid) and layout.echo:
        raise ValueError(f"{source.path} holds echoes, and ablation models take photoacoustic data")
    if math.isnan(source.wavelengths_nm[0]):
        raise ValueError(f"{source.path} does not give its wavelengths, which a model needs (--wavelengths)")
    path = _find(str(model or "live"), source)
    card = Network(path).card
    if isinstance(layout, Grid):
        grid = layout
    else:
        x, region = layout.array.positions_mm[:, 0], layout.array.region_mm
        top_mm = 0.0 if layout.array.flat or region is None else float(region[2])
        grid = Grid(*card.shape, card.pixel_mm or 0.0, float(x.min() + x.max()) / 2, top_mm)
    segmenter = Segmenter(path, card.wavelengths_nm, grid.shape, grid.pixel_mm)
    if not (1e-3 <= grid.pixel_mm <= 10 and 1 < min(grid.shape) <= max(grid.shape) <= MAX_SIDE_PIXELS):
        raise ValueError(f"{path.name} has an impossible image or pixel size on its card")
    for images in reconstruct(source, replace(imaging or Imaging(), grid=grid), card.wavelengths_nm):
        if (probability := as_probability(segmenter(images.image), grid.shape)) is None:
            raise ValueError(f"{path.name} did not return a probability for each pixel")
        lesions = find_lesions(probability > THRESHOLD, find_surface_mm(images.image[0], grid), images.grid)
        yield Segmentation(probability, images, card, lesions)


def _find(name: str, source: Source) -> Path:
    """A model file, or else the shipped model of that kind that uses most of the file's wavelengths."""
    sets = [[float(nm) for nm in path.stem.split("-")[1:]] for path in WEIGHTS.glob("*-*.onnx")]
    for wavelengths_nm in sorted(sets, key=lambda each: (-len(each), each)):
        with suppress(ValueError):
            select(source.wavelengths_nm, wavelengths_nm)
            return find_model(name, wavelengths_nm)
    return find_model(name, source.wavelengths_nm)
