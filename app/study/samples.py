"""Labelled images by block, from a study or straight from the simulator."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from tqdm.contrib.concurrent import thread_map

from ...models.pixels import balanced
from ...models.preprocessing import POOL
from ...models.threads import THREADS
from ..imaging.change.reference import Reference
from ..imaging.grid import Grid
from . import simulate
from .masks import ABLATED, UNLABELLED, Labels
from .reference import reference_notes, reference_of
from .store import Study

Result = TypeVar("Result")
HOLD_OUT = 0.2  # the paper's 4 blocks of 19, and then 3 of 15
MOST_SIMULATED_HELD = 40


class Sample(NamedTuple):
    """One labelled set of images."""

    images: NDArray[np.float32]  # (wavelength, z, x) envelopes per mJ
    labels: Labels
    truth: NDArray[np.bool_] | None  # known if simulated, or if every pixel is labelled
    warm: bool = False  # whether the tissue is known to have been heated
    bmode: NDArray[np.float32] | None = None  # (z, x) envelope
    reference: Reference | None = None  # the block before ablation; its `stage_mm` counts from the images'


class BlockSource(Protocol):
    """Where labelled blocks come from."""

    grid: Grid
    simulated: bool
    name: str

    def samples(self, block: str, wavelengths_nm: Sequence[float], live: bool = False) -> Iterator[Sample]:
        """A block's images at the most averages or, with `live`, across those that a live run has."""
        ...


class StoredBlocks:
    """The blocks of a study that are labelled at these wavelengths."""

    def __init__(self, study: Study, wavelengths_nm: Sequence[float]) -> None:
        self.blocks = study.labelled(wavelengths_nm)
        self.grid = study.grid
        self.simulated = study.simulated
        self.name = study.path.resolve().name

    def samples(
        self, block: str, wavelengths_nm: Sequence[float], live: bool = False, averages: int | None = None
    ) -> Iterator[Sample]:
        """As for any source or, given `averages`, only the images that are kept at that number."""
        references: dict[float | None, Reference | None] = {None: None}  # by the stage's position
        for acquisition in self.blocks[block]:
            labels = acquisition.labels()
            assert labels is not None
            truth = acquisition.truth()
            if truth is None and not (labels == UNLABELLED).any():
                truth = labels == ABLATED
            bmode = acquisition.bmode()
            stage_mm = None if acquisition == acquisition.before else acquisition.stage_mm
            if stage_mm not in references:
                references[stage_mm] = reference_of(acquisition, wavelengths_nm)
            counts = acquisition.averages
            for count in counts:
                if live or count == (averages or counts[-1]):
                    images = acquisition.images(wavelengths_nm, count)
                    yield Sample(images, labels, truth, bmode=bmode, reference=references[stage_mm])

    def reference_notes(self, wavelengths_nm: Sequence[float]) -> list[str]:
        """Sentences on the labelled acquisitions that have no usable reference."""
        return reference_notes([each for block in self.blocks.values() for each in block], wavelengths_nm)


class Simulated:
    """Fresh blocks of one of the simulator's families. A block's name is its seed.

    With `retake`, a settled block is imaged twice before ablation, so that every sample has a reference.
    """

    grid = simulate.GRID
    simulated = True

    def __init__(self, family: str = "usual", averages: int = 100, retake: bool = False) -> None:
        self.name = f"the {family} family"
        self._family = simulate.FAMILIES[family]
        self._averages = averages
        self._retake = retake

    def samples(self, block: str, wavelengths_nm: Sequence[float], live: bool = False) -> Iterator[Sample]:
        if live:
            return self._while_heating(int(block), wavelengths_nm)
        return self._settled(int(block), wavelengths_nm)

    def _while_heating(self, seed: int, wavelengths_nm: Sequence[float]) -> Iterator[Sample]:
        for index, frame in enumerate(simulate.live_frames(seed, wavelengths_nm, self._family)):
            labels = simulate.with_unlabelled_band(frame.truth)
            warm = index >= simulate.COLD_FRAMES
            yield Sample(frame.images, labels, frame.truth, warm, reference=frame.reference)

    def _settled(self, seed: int, wavelengths_nm: Sequence[float]) -> Iterator[Sample]:
        reference = None
        if self._retake:
            reference = simulate.retaken_before(seed, wavelengths_nm, self._averages, self._family)
        frames = simulate.settled_frames(seed, wavelengths_nm, (self._averages,), self._family)
        for lesions, frame in enumerate(frames):
            images = frame.images[self._averages]
            labels = simulate.with_unlabelled_band(frame.truth)
            yield Sample(images, labels, frame.truth, bmode=frame.bmode, reference=reference)
            if lesions == 0:
                reference = Reference(images, self.grid, frame.bmode)


def split(blocks: Sequence[str], seed: int, share: float = HOLD_OUT) -> tuple[list[str], list[str]]:
    """The blocks to train on and those held out. A block's images are near copies, so they stay together."""
    if share and len(blocks) < 2:
        raise ValueError("only one block is left to train on, and none to hold out: label more blocks")
    count = min(_held_count(len(blocks), share), len(blocks) - 1)
    is_held = np.random.default_rng(seed).permutation(len(blocks)) < count
    names = np.array(blocks)
    return names[~is_held].tolist(), names[is_held].tolist()


def simulated_split(count: int, seed: int, share: float = HOLD_OUT) -> tuple[list[str], list[str]]:
    """`count` simulated blocks to train on, and others, from the far end of the seed's range, to hold out."""
    first = simulate.FIRST_TRAINING_SEED * (seed + 1)
    last = first + simulate.FIRST_TRAINING_SEED - 1
    held = min(_held_count(count, share), MOST_SIMULATED_HELD)
    return [str(first + index) for index in range(count)], [str(last - index) for index in range(held)]


def _held_count(blocks: int, share: float) -> int:
    return max(round(share * blocks), 1) if share else 0


def require_spectrum(wavelengths_nm: Sequence[float]) -> None:
    if len(wavelengths_nm) < 2:
        raise ValueError("a spectrum needs two or more wavelengths: only the live network can learn from one")


class BalancedPixels(NamedTuple):
    """The balanced pixels of many images."""

    spectra: NDArray[np.float32]  # (pixel, wavelength), not normalised
    cells: NDArray[np.float32]  # the same, averaged over about one speckle round each pixel
    ablated: NDArray[np.bool_]
    block: NDArray[np.str_]
    image: NDArray[np.intp]

    @classmethod
    def draw(
        cls, source: BlockSource, blocks: Sequence[str], wavelengths_nm: Sequence[float], seed: int
    ) -> "BalancedPixels":
        """Every ablated pixel of these blocks, and as many others of the same image."""
        require_spectrum(wavelengths_nm)

        def of_block(block: str) -> list[tuple[NDArray, ...]]:
            rng = np.random.default_rng([seed, blocks.index(block)])
            parts = []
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

    def of(self, blocks: Sequence[str]) -> "BalancedPixels":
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
