"""Apply an ablation model to an open file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ...models.card import Card
from ...models.runtime import WEIGHTS, Network
from ...models.segmenter import Segmenter, listed
from ..imaging.grid import Grid
from .former import Floats
from .planning import Imaging
from .reconstruction import Images, reconstruct, select
from .source import Source


@dataclass(frozen=True)
class Segmentation:
    """The (z, x) lesion probability at one pose, the images that it came from, and the model's card."""

    probability: Floats
    images: Images
    card: Card

    @property
    def area_mm2(self) -> float:
        return float((self.probability > 0.5).sum()) * self.images.grid.pixel_mm**2


def segment(
    source: Source, model: str | Path | None = None, imaging: Imaging | None = None
) -> Iterator[Segmentation]:
    """Map each pose in turn. `model` is a file, "live" or "paper"; only simulated data has a default."""
    if model is None and not source.simulated:
        raise ValueError(
            f"{source.path} is not marked as simulated, and measured data has no default model: name one "
            "with --model (the shipped ones, live and paper, know only simulated tissue)"
        )
    layout = source.layout
    if not isinstance(layout, Grid) and layout.echo:
        raise ValueError(f"{source.path} holds echoes, and ablation models take photoacoustic data")
    path = _find(str(model or "live"), source)
    card = Network(path).card
    if isinstance(layout, Grid):
        grid = layout
    else:
        x, region = layout.array.positions_mm[:, 0], layout.array.region_mm
        top_mm = 0.0 if layout.array.flat or region is None else float(region[2])
        grid = Grid(*card.shape, card.pixel_mm or 0.0, float(x.min() + x.max()) / 2, top_mm)
    segmenter = Segmenter(path, card.wavelengths_nm, grid.shape, grid.pixel_mm)
    for images in reconstruct(source, replace(imaging or Imaging(), grid=grid), card.wavelengths_nm):
        yield Segmentation(segmenter(images.image), images, card)


def _find(name: str, source: Source) -> Path:
    """A model file, or else the shipped model of that kind that uses most of the file's wavelengths."""
    shipped = sorted(WEIGHTS.glob(f"{name}-*.onnx")) if name.isalpha() else []
    if not shipped:
        if not Path(name).is_file():
            raise FileNotFoundError(f"{name} is neither a model file nor the name of a shipped model")
        return Path(name)
    sets = {path: [float(nm) for nm in path.stem.split("-")[1:]] for path in shipped}
    for path in sorted(sets, key=lambda path: -len(sets[path])):
        with suppress(ValueError):
            select(source.wavelengths_nm, sets[path])
            return path
    needed = " or ".join(listed(each) for each in sets.values())
    raise ValueError(
        f"the {name} model needs {needed} nm; the file has {source.notes.understood['wavelengths']}"
    )
