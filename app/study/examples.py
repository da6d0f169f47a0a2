"""A network's training examples, block by block, kept in a cache if there is one."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ...models.catalogue import listed
from ...models.training.examples import EXAMPLES, Example
from ..common.writing import replacing
from .samples import Simulated, Source, by_block, require_both_classes
from .simulate import training_frames

CACHE_VERSION = 3


def prepare(
    method: str, source: Source, blocks: Sequence[str], wavelengths_nm: Sequence[float], cache: Path | None
) -> list[Example]:
    work = partial(of_block, method, source, wavelengths_nm, cache)
    examples = [example for each in by_block(work, blocks, "Preparing") for example in each]
    require_both_classes(any((t > 0.5).any() for _, t in examples), any((t == 0).any() for _, t in examples))
    return examples


def of_block(
    method: str, source: Source, wavelengths_nm: Sequence[float], cache: Path | None, block: str
) -> list[Example]:
    name = f"{method} {listed(wavelengths_nm)} {source.name} {block} v{CACHE_VERSION}.npz"
    if cache and (cache / name).exists():
        with np.load(cache / name) as stored:
            return list(zip(stored["features"], stored["targets"], strict=True))
    if method == "live" and isinstance(source, Simulated):
        frames = training_frames(int(block), wavelengths_nm, source.family)
    else:  # a study offers only what a person could label, even when it was simulated
        frames = (each[:2] for each in source.samples(block, wavelengths_nm, method == "live"))
    examples = [EXAMPLES[method](*frame) for frame in frames]
    if cache:
        with replacing(cache / name) as scratch:
            np.savez(scratch, features=[e[0] for e in examples], targets=[e[1] for e in examples])
    return examples
