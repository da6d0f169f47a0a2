"""A network's training examples, block by block, kept in a cache if there is one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...models.catalogue import listed
from ...models.training.examples import Example, paper_example
from ..common.writing import replacing
from ..imaging.change.cells import Cells, Floats
from . import scenes
from .masks import ABLATED, UNLABELLED, Labels
from .reference import observe_beside
from .samples import BlockSource, Simulated, by_block, require_both_classes
from .simulate import FIRST_TRAINING_SEED

CACHE_VERSION = 5
REHEARSED_BLOCKS = 24


def prepare(
    method: str,
    source: BlockSource,
    blocks: Sequence[str],
    wavelengths_nm: Sequence[float],
    cache: Path | None,
) -> list[Example]:
    """The examples of every block, in order, for the "live" or the "paper" network."""
    wavelengths_nm = tuple(wavelengths_nm)

    def made(block: str) -> Iterable[Example]:
        if method == "paper":
            samples = source.samples(block, wavelengths_nm)
            return (paper_example(sample.images, sample.labels) for sample in samples)
        if isinstance(source, Simulated):
            return map(scenes.as_example, scenes.scenes(int(block), wavelengths_nm or None))
        return map(scenes.as_example, _labelled_scenes(source, block, wavelengths_nm))

    def of_block(block: str) -> list[Example]:
        if cache is None:
            return list(made(block))
        name = f"{method} {listed(wavelengths_nm) or 'any'} {source.name} {block} v{CACHE_VERSION}.npz"
        return _cached(cache / name, lambda: made(block))

    examples = [example for each in by_block(of_block, blocks, "Preparing") for example in each]
    if not examples:
        raise ValueError("at one wavelength a lesion shows only against a reference, and no block has one")
    require_both_classes(
        ablated=any((targets > 0.5).any() for _, targets in examples),
        spared=any((targets == 0).any() for _, targets in examples),
    )
    return examples


def with_rehearsal(examples: list[Example]) -> list[Example]:
    """Add as many of the shipped model's own examples, so that fine-tuning does not make it forget them."""
    blocks = [str(FIRST_TRAINING_SEED + index) for index in range(REHEARSED_BLOCKS)]
    rehearsed = prepare("live", Simulated(), blocks, (), None)
    count = max(len(examples), len(rehearsed))
    return examples * round(count / len(examples)) + rehearsed * round(count / len(rehearsed))


def cell_targets(labels: Labels, cells: Cells) -> Floats:
    """The (z, x) ablated share of each cell's pixels, or -1 where any of them is unlabelled."""
    in_doubt = cells.mean(labels == UNLABELLED) > 0
    return np.where(in_doubt, np.float32(UNLABELLED), cells.mean(labels == ABLATED))


def _labelled_scenes(
    source: BlockSource, block: str, wavelengths_nm: tuple[float, ...]
) -> Iterator[scenes.Labelled]:
    """Each image beside its reference, and also by itself, since the network must work either way."""
    for sample in source.samples(block, wavelengths_nm, live=True):
        observations = [observe_beside(sample.images, source.grid, sample.reference, sample.bmode)]
        if observations[0].aligned:
            observations.append(observe_beside(sample.images, source.grid, None))
        for observation in observations:
            if observation.can_show_lesion:
                scene = observation.scene
                yield scenes.Labelled(scene, wavelengths_nm, cell_targets(sample.labels, scene.cells))


def _cached(path: Path, make: Callable[[], Iterable[Example]]) -> list[Example]:
    """The file holds each example's features and then its targets."""
    if path.exists():
        with np.load(path) as stored:
            arrays = list(stored.values())
        return list(zip(arrays[::2], arrays[1::2], strict=True))
    examples = list(make())
    with replacing(path) as scratch:
        np.savez(scratch, *(array for example in examples for array in example))
    return examples
