"""The paper's F1, and harder figures, each with an interval over blocks."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from ...models.metrics import dice
from ...models.pixels import balanced
from ...models.segmenter import Segmenter
from ..imaging.grid import Grid
from ..imaging.lesion_model import pixel_probability
from ..imaging.measure import find_lesions
from ..imaging.records import THRESHOLD, Lesion
from .masks import ABLATED, NOT_ABLATED, UNLABELLED
from .recipe import NETWORKS
from .reference import observe_beside
from .samples import BlockSource, Sample, by_block

Model = Callable[[NDArray[np.float32]], NDArray]  # envelopes to a (z, x) probability
FIGURES = ("f1", "dice", "depth_error_mm", "width_error_mm", "false_area_mm2", "warm_false_area_mm2")
WITHOUT_REFERENCE = "_no_reference"  # ends the name of a method that is scored so as well
UNREGISTERED = "unregistered_share"  # of the images that have a reference, those that had to go without
RESAMPLES = 2000


def measure(mask: NDArray[np.bool_], sample: Sample, grid: Grid, per_pixel: bool) -> dict[str, float]:
    """Those of FIGURES that this image can give. A `per_pixel` classifier is scored on balanced pixels."""
    labels = sample.labels
    truth = sample.truth
    ablated = labels == ABLATED
    figures = {}
    if ablated.any():
        scored = balanced(labels, np.random.default_rng(0)) if per_pixel else (labels != UNLABELLED).ravel()
        figures["f1"] = dice(mask.ravel()[scored], ablated.ravel()[scored])
    if truth is not None and truth.any():
        figures["dice"] = dice(mask, truth)
        flat_mm = np.zeros(grid.columns, np.float32)  # both depths would start from the same surface
        found = find_lesions(mask, flat_mm, grid)
        if errors_mm := [_size_errors_mm(each, found) for each in find_lesions(truth, flat_mm, grid)]:
            figures["depth_error_mm"], figures["width_error_mm"] = np.mean(errors_mm, axis=0).tolist()
    elif not ablated.any():
        figures["false_area_mm2"] = np.count_nonzero(mask[labels == NOT_ABLATED]) * grid.pixel_mm**2
        if sample.warm:
            figures["warm_false_area_mm2"] = figures["false_area_mm2"]
    return figures


def _size_errors_mm(true: Lesion, found: Sequence[Lesion]) -> tuple[float, float]:
    """Against the region that overlaps it most. A missed lesion is wrong by its whole size."""

    def overlap_mm2(other: Lesion) -> float:
        across = min(true.right_mm, other.right_mm) - max(true.left_mm, other.left_mm)
        down = min(true.bottom_mm, other.bottom_mm) - max(true.top_mm, other.top_mm)
        return max(across, 0) * max(down, 0)

    if not (match := max(filter(overlap_mm2, found), key=overlap_mm2, default=None)):
        return true.bottom_mm - true.top_mm, true.width_mm
    return abs(match.bottom_mm - true.bottom_mm), abs(match.width_mm - true.width_mm)


class Figure(NamedTuple):
    """A mean over images, and its 95% bootstrap interval over blocks. One block gives no interval."""

    mean: float
    interval: tuple[float, float] | None


class Tally:
    """The figures of many images, kept by block."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, block: str, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self._values[name][block].append(value)

    def figures(self) -> dict[str, Figure]:
        return {name: _bootstrap(list(blocks.values())) for name, blocks in self._values.items()}


def _bootstrap(blocks: list[list[float]]) -> Figure:
    sums, counts = np.array([(sum(each), len(each)) for each in blocks]).T
    draws = np.random.default_rng(0).integers(len(blocks), size=(RESAMPLES, len(blocks)))
    low, high = np.quantile(sums[draws].sum(axis=1) / counts[draws].sum(axis=1), (0.025, 0.975)).tolist()
    return Figure(float(sums.sum() / counts.sum()), (low, high) if len(blocks) > 1 else None)


def reads_cells(model: Model) -> TypeGuard[Segmenter]:
    """Whether it is of the `live` kind, which can use a reference."""
    return isinstance(model, Segmenter) and model.on_cells


class Prediction(NamedTuple):
    mask: NDArray[np.bool_] | None  # (z, x); None at one wavelength with no reference
    referenced: bool


def predict(model: Model, sample: Sample, grid: Grid) -> Prediction:
    """What a model calls ablated, with the help of the sample's reference if it can use one."""
    if not reads_cells(model):
        return Prediction(model(sample.images) > THRESHOLD, referenced=False)
    observation = observe_beside(sample.images, grid, sample.reference, sample.bmode)
    if not observation.can_show_lesion:
        return Prediction(None, referenced=False)
    probability = pixel_probability(model, sample.images, observation.scene)
    if probability is None:
        raise ValueError(f"the model {model.card.name} did not return a probability for each pixel")
    return Prediction(probability > THRESHOLD, referenced=observation.aligned is not None)


def _figures(method: str, model: Model, sample: Sample, grid: Grid) -> dict[str, float]:
    mask, referenced = predict(model, sample, grid)
    figures = {} if mask is None else measure(mask, sample, grid, per_pixel=method not in NETWORKS)
    if reads_cells(model) and sample.reference:
        figures[UNREGISTERED] = float(not referenced)
    return figures


def evaluate(
    models: Mapping[str, Model],
    source: BlockSource,
    blocks: Sequence[str],
    wavelengths_nm: Sequence[float],
    *,
    also_without_reference: bool = False,
    **which: bool | int,
) -> dict[str, dict[str, Figure]]:
    """Score each method's model on the same images: those that `source.samples` gives for `which`."""

    def score(block: str) -> list[tuple[str, dict[str, float]]]:
        scores = []
        for sample in source.samples(block, wavelengths_nm, **which):  # pyright: ignore[reportArgumentType]
            for method, model in models.items():
                scores.append((method, _figures(method, model, sample, source.grid)))
                if also_without_reference and reads_cells(model) and len(wavelengths_nm) > 1:
                    alone = sample._replace(reference=None)
                    scores.append((method + WITHOUT_REFERENCE, _figures(method, model, alone, source.grid)))
        return scores

    tallies = defaultdict(Tally, {method: Tally() for method in models})
    for block, scores in zip(blocks, by_block(score, blocks, "Scoring"), strict=True):
        for method, figures in scores:
            tallies[method].add(block, figures)
    return {method: tally.figures() for method, tally in tallies.items()}
