"""Average a pose's frames, but only as far back as they show the same thing."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .geometry import Doubles
from .source import Floats, SourceFrame

NOISE_FRAMES = 4  # the last ones, whose differences give the noise
TILES = (4, 16)  # into which a frame is divided: by element and time, or by z and x
NOISE_MARGIN = 1.2  # noise per mJ varies with the pulse energy
NOISE_SCATTER = 15.0  # times that of one sample: band-limited noise's energy scatters this much in a tile
STRONG = 10.0  # times the noise's energy
TINY = 1e-300
LEAST_ENERGY_RATIO = 1e-20  # between two means in a tile; fainter squares underflow in single precision
LEAST_CHANGE = 0.03  # of the signal's amplitude

Reader = Callable[[SourceFrame], Floats | None]  # None for a frame that was never acquired


class Average(NamedTuple):
    values: Floats  # (wavelength, ...): zeros for a wavelength with no frame
    frames: int  # the most at any one wavelength
    changed: bool = False  # whether earlier frames were left out because they differ


class _Sum:
    def __init__(self) -> None:
        self.total: Floats | None = None
        self.count = 0

    def add(self, values: Floats | None, count: int = 1) -> None:
        if values is None:
            return
        if self.total is None:
            self.total = values.copy()
        else:
            self.total += values
        self.count += count


def average_all(frames: Sequence[SourceFrame], wavelengths: Sequence[int], read: Reader) -> Average | None:
    """The mean at each of these wavelengths, which are numbered as in `SourceFrame.wavelength`.

    It is None if no frame was acquired.
    """
    sums = {wavelength: _Sum() for wavelength in wavelengths}
    for frame in frames:
        sums[frame.wavelength].add(read(frame))
    return _means(list(sums.values()), changed=False)


def average_latest(frames: Sequence[SourceFrame], wavelengths: Sequence[int], read: Reader) -> Average | None:
    """As `average_all`, over the last frames that agree. `frames` are in the order of acquisition.

    The average grows backwards from the last frame, doubling at each step, until the frames to be added
    differ from it by more than noise. A lesion that grew is then shown as it ended.
    """
    newest_first = [
        _acquired([frame for frame in reversed(frames) if frame.wavelength == wavelength], read)
        for wavelength in wavelengths
    ]
    sweeps: Iterator[tuple[Floats | None, ...]] = itertools.zip_longest(*newest_first)
    last = list(itertools.islice(sweeps, NOISE_FRAMES))
    noises = [_noise_energy(each) for each in zip(*last, strict=True)]
    sweeps = itertools.chain(last, sweeps)

    kept = _sums(itertools.islice(sweeps, 1), len(wavelengths))
    before_last_step = _means(kept, changed=True)
    while True:
        count = max(each.count for each in kept)
        earlier = _sums(itertools.islice(sweeps, count), len(wavelengths))
        if not any(each.count for each in earlier):
            return _means(kept, changed=False)
        if any(map(_differ, kept, earlier, noises)):
            return before_last_step  # a gradual change was under way a step before it showed
        before_last_step = _means(kept, changed=True)
        for total, more in zip(kept, earlier, strict=True):
            total.add(more.total, more.count)


def _acquired(frames: Sequence[SourceFrame], read: Reader) -> Iterator[Floats]:
    return (values for frame in frames if (values := read(frame)) is not None)


def _sums(sweeps: Iterator[tuple[Floats | None, ...]], wavelengths: int) -> list[_Sum]:
    sums = [_Sum() for _ in range(wavelengths)]
    for sweep in sweeps:
        for total, values in zip(sums, sweep, strict=True):
            total.add(values)
    return sums


def _means(sums: list[_Sum], *, changed: bool) -> Average | None:
    means = [None if each.total is None else each.total / np.float32(each.count) for each in sums]
    example = next((mean for mean in means if mean is not None), None)
    if example is None:
        return None
    values = np.stack([np.zeros_like(example) if mean is None else mean for mean in means])
    return Average(values, max(each.count for each in sums), changed)


def _dots(first: Floats, second: Floats) -> Doubles:
    """The sum of the two frames' product within each tile. A change is local, and shows best in a part."""
    rows, columns = (np.unique(np.arange(n) * size // n) for n, size in zip(TILES, first.shape, strict=True))
    strips = np.add.reduceat(first * second, columns, axis=1).astype(np.float64)
    return np.add.reduceat(strips, rows, axis=0).ravel()


def _noise_energy(frames: Sequence[Floats | None]) -> Doubles:
    """One frame's squared noise in each tile, from the two successive frames that are most alike."""
    acquired = [values for values in frames if values is not None]
    differences = (later - earlier for later, earlier in itertools.pairwise(acquired))
    return min((_dots(each, each) / 2 for each in differences), key=np.sum, default=np.zeros(1))


def _differ(kept: _Sum, earlier: _Sum, noise_energy: Doubles) -> bool:
    """Whether two means differ by more than noise and a gain, such as an unrecorded pulse energy."""
    if kept.total is None or earlier.total is None:
        return False
    new, old = kept.total / np.float32(kept.count), earlier.total / np.float32(earlier.count)
    new_energy, old_energy, shared = _dots(new, new), _dots(old, old), _dots(new, old)
    # Noise biases a fitted gain, so only the tiles that stand well above it share one.
    gains = shared / np.maximum(new_energy, LEAST_ENERGY_RATIO * old_energy + TINY)
    strong = new_energy > STRONG * noise_energy / kept.count
    gains[strong] = shared[strong].sum() / max(new_energy[strong].sum(), TINY)
    unexplained = old_energy - 2 * gains * shared + gains**2 * new_energy
    from_noise = noise_energy * (np.maximum(gains**2, 1) / kept.count + 1 / earlier.count)
    margin = NOISE_MARGIN + NOISE_SCATTER / np.sqrt(new.size / len(shared))
    excess = np.maximum(unexplained - margin * from_noise, 0)
    return bool(excess.sum() > LEAST_CHANGE**2 * old_energy.sum())
