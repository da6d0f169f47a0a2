"""Labelled images by block, from a study or straight from the simulator."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from tqdm.contrib.concurrent import thread_map

from ...models.pixels import balanced
from ...models.preprocessing import POOL
from ...models.threads import THREADS
from ..imaging.grid import Grid
from . import simulate
from .masks import ABLATED, UNLABELLED, Labels
from .store import Study

Result = TypeVar("Result")
HOLD_OUT = 0.2  # the paper's 4 blocks of 19, and then 3 of 15


class Sample(NamedTuple):
    images: NDArray[np.float32]  # (wavelength, z, x) envelopes per mJ
    labels: Labels
    truth: NDArray[np.bool_] | None  # known if simulated, or if every pixel is labelled
    warm: bool = False  # whether the tissue is known to have been heated


class Source(Protocol):
    grid: Grid
    simulated: bool
    name: str

    def samples(self, block: str, wavelengths_nm: Sequence[float], live: bool = False) -> Iterator[Sample]:
        """A block's images at the most averages or, with `live`, across those that a live run has."""
        ...


class Stored:
    def __init__(self, study: Study, wavelengths_nm: Sequence[float]) -> None:
        self.grid, self.simulated, self.name = study.grid, study.simulated, study.path.resolve().name
        if len(wavelengths_nm) < 2:
            raise ValueError(f"a spectrum needs two or more wavelengths, and {study.path} has one")
        self.blocks = study.labelled(wavelengths_nm)

    def samples(
        self, block: str, wavelengths_nm: Sequence[float], live: bool = False, averages: int | None = None
    ) -> Iterator[Sample]:
        for acquisition in self.blocks[block]:
            labels, truth, counts = acquisition.labels(), acquisition.truth(), acquisition.averages
            assert labels is not None
            if truth is None and not (labels == UNLABELLED).any():
                truth = labels == ABLATED
            for count in counts if live else {averages or counts[-1]}.intersection(counts):
                yield Sample(acquisition.images(wavelengths_nm, count), labels, truth)


class Simulated:
    """A block's name is its seed."""

    grid, simulated = simulate.GRID, True

    def __init__(self, family: str = "usual", averages: int = 100) -> None:
        self.name, self.family, self._averages = f"the {family} family", simulate.FAMILIES[family], averages

    def samples(self, block: str, wavelengths_nm: Sequence[float], live: bool = False) -> Iterator[Sample]:
        if live:
            frames = simulate.live_frames(int(block), wavelengths_nm, self.family)
        else:
            settled = simulate.settled_frames(int(block), wavelengths_nm, (self._averages,), self.family)
            frames = ((each.images[self._averages], each.truth) for each in settled)
        for index, (images, truth) in enumerate(frames):
            warm = live and index >= simulate.COLD_FRAMES
            yield Sample(images, simulate.with_unlabelled_band(truth), truth, warm)


def split(blocks: Sequence[str], seed: int, share: float = HOLD_OUT) -> tuple[list[str], list[str]]:
    """Those to train on and those held out. A block's images are near copies, so they stay together."""
    if share and len(blocks) < 2:
        raise ValueError("only one block is left to train on, and none to hold out: label more blocks")
    count = min(max(round(share * len(blocks)), share > 0), len(blocks) - 1)
    held = np.random.default_rng(seed).permutation(len(blocks)) < count
    return [b for b, h in zip(blocks, held, strict=True) if not h], np.array(blocks)[held].tolist()


class Pixels(NamedTuple):
    """The balanced pixels of many images."""

    spectra: NDArray[np.float32]  # (pixel, wavelength), not normalised
    cells: NDArray[np.float32]  # the same, averaged over the live network's cell round each pixel
    ablated: NDArray[np.bool_]
    block: NDArray[np.str_]
    image: NDArray[np.intp]

    @classmethod
    def draw(
        cls, source: Source, blocks: Sequence[str], wavelengths_nm: Sequence[float], seed: int
    ) -> "Pixels":
        def of_block(block: str) -> list[tuple[NDArray, ...]]:
            rng, parts = np.random.default_rng([seed, blocks.index(block)]), []
            for images, labels, *_ in source.samples(block, wavelengths_nm):
                chosen = balanced(labels, rng)
                spectra = images.reshape(len(images), -1)[:, chosen].T
                ablated = labels.flat[chosen] == ABLATED
                parts.append((spectra, _cells(images, chosen), ablated, np.full(len(chosen), block)))
            return parts

        parts = [part for each in by_block(of_block, blocks, "Drawing pixels") for part in each]
        image = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
        pixels = cls._make((*map(np.concatenate, zip(*parts, strict=True)), image))
        require_both_classes(pixels.ablated.any(), not pixels.ablated.all())
        return pixels

    def of(self, blocks: Sequence[str]) -> "Pixels":
        kept = np.isin(self.block, blocks)
        require_both_classes(self.ablated[kept].any(), not self.ablated[kept].all())
        return self._make(each[kept] for each in self)


def _cells(images: NDArray[np.float32], chosen: NDArray[np.intp]) -> NDArray[np.float32]:
    rows, columns = np.unravel_index(chosen, images.shape[1:])
    offsets = np.arange(POOL) - POOL // 2
    rows = np.clip(rows + offsets[:, None, None], 0, images.shape[1] - 1)
    columns = np.clip(columns + offsets[:, None], 0, images.shape[2] - 1)
    return images[:, rows, columns].mean(axis=(1, 2)).T / (images.mean() or 1)


def require_both_classes(ablated: object, spared: object) -> None:
    if not (ablated and spared):
        missing = "not ablated, beside a lesion" if ablated else "ablated"
        raise ValueError(f"no labels of one class: these blocks have no pixel labelled {missing}")


def by_block(work: Callable[[str], Result], blocks: Sequence[str], what: str) -> list[Result]:
    """Several at a time, with progress. Simulating, decoding and inference all release the interpreter."""
    bar = {"desc": what, "unit": "block", "mininterval": 2, "leave": False, "disable": None}
    return thread_map(work, blocks, max_workers=THREADS, **bar)
