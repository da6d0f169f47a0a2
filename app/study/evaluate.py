"""The paper's F1, and harder figures, each with an interval over blocks."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.metrics import dice
from ...models.pixels import balanced
from ..imaging.grid import Grid
from ..imaging.measure import find_lesions
from ..imaging.records import THRESHOLD, Lesion
from .masks import ABLATED, NOT_ABLATED, UNLABELLED
from .recipe import NETWORKS
from .samples import Sample, Source, by_block

Model = Callable[[NDArray[np.float32]], NDArray]  # envelopes to a (z, x) probability
FIGURES = ("f1", "dice", "depth_error_mm", "width_error_mm", "false_area_mm2", "warm_false_area_mm2")
RESAMPLES = 2000


def measure(mask: NDArray[np.bool_], sample: Sample, grid: Grid, per_pixel: bool) -> dict[str, float]:
    """Those of FIGURES that this image can give."""
    _, labels, truth, warm = sample
    ablated, figures = labels == ABLATED, {}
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
        if warm:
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


def evaluate(
    models: Mapping[str, Model],
    source: Source,
    blocks: Sequence[str],
    wavelengths_nm: Sequence[float],
    **which: bool | int,
) -> dict[str, dict[str, Figure]]:
    """Score each method's model on the same images: those that `source.samples` gives for `which`."""

    def score(block: str) -> list[tuple[str, dict[str, float]]]:
        return [
            (method, measure(model(sample.images) > THRESHOLD, sample, source.grid, method not in NETWORKS))
            for sample in source.samples(block, wavelengths_nm, **which)  # pyright: ignore[reportArgumentType]
            for method, model in models.items()
        ]

    tallies = {method: Tally() for method in models}
    for block, scores in zip(blocks, by_block(score, blocks, "Scoring"), strict=True):
        for method, figures in scores:
            tallies[method].add(block, figures)
    return {method: tally.figures() for method, tally in tallies.items()}
