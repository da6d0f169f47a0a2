"""Labelled frames from simulated blocks."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray

from ...drivers.probe import L7_4
from ...sim.light import pulse_energy_mj
from ...sim.sound import SAMPLING
from ...sim.world import World
from ..imaging.beamformer import Beamformer
from ..imaging.focusing import BathFocusing
from ..imaging.grid import Grid

Frame = tuple[NDArray[np.float32], NDArray[np.bool_]]  # (wavelength, z, x) envelopes per mJ, and the truth
GRID = Grid()
SHOT_S = 0.05
METER_ERROR = 0.004  # of each wavelength's calibration
UNLABELLED_MM = (0.6, 0.3)  # to either side of the edge, along z and x
FIRST_TRAINING_SEED = 2**32  # above every seed that a user can give, so that those blocks are unseen


@functools.cache
def _beamformer() -> Beamformer:
    return Beamformer(L7_4, SAMPLING, GRID, BathFocusing(), threads=1)


def acquire(
    world: World, wavelengths_nm: Sequence[float], averages: int, power_w: float = 0, first: int = 0
) -> NDArray:
    """One sweep, beginning at shot `first` of it, while the tissue goes on heating or cooling."""
    channels = np.empty((len(wavelengths_nm), 2, L7_4.elements // 2, SAMPLING.samples), np.float32)
    for shot in np.roll(np.arange(2 * len(wavelengths_nm)), -first):
        index, half = divmod(int(shot), 2)
        energy_mj = pulse_energy_mj(wavelengths_nm[index])
        channels[index, half] = world.shot(
            wavelengths_nm[index], energy_mj, half, averages=averages
        ) / np.float32(energy_mj)
        world.advance(SHOT_S, power_w * SHOT_S)
    return np.stack([_beamformer()(frame.reshape(L7_4.elements, -1)) for frame in channels])


def _random_world(seed: int) -> tuple[World, np.random.Generator]:
    rng = np.random.default_rng([seed, 1])
    return World(seed, focus_mm=(rng.uniform(-3, 3), rng.uniform(6, 13))), rng


def live_frames(seed: int, wavelengths_nm: Sequence[float]) -> Iterator[Frame]:
    """Frames from a random procedure, in which some sonications only warm the tissue."""
    world, rng = _random_world(seed)
    gain = rng.normal(1, METER_ERROR, (len(wavelengths_nm), 1, 1)).astype(np.float32)
    sweep_s = 2 * len(wavelengths_nm) * SHOT_S

    def frames(seconds: float, power_w: float, count: int) -> Iterator[Frame]:
        for _ in range(count):
            # A running average shows the tissue as it was half its age ago, but is scored against the present.
            live = rng.random() < 0.75
            sweeps = int(rng.integers(1, max(round(1.8 / sweep_s), 1) + 1))
            averages = max(sweeps, int(rng.integers(1, 10))) if live else int(rng.choice([25, 100]))
            lag_s = min((sweeps - 1) * sweep_s / 2 * live, seconds / count)
            wait_s = max(seconds / count - lag_s - sweep_s, 0)
            world.advance(wait_s, wait_s * power_w)
            images = acquire(
                world, wavelengths_nm, averages, power_w, int(rng.integers(2 * len(wavelengths_nm)))
            )
            world.advance(lag_s, lag_s * power_w)
            yield images * gain, world.lesion(GRID.x_mm, GRID.z_mm)

    yield from frames(2, 0, 2)
    stride_mm, count = rng.choice([-1, 1]) * rng.uniform(2, 6), rng.integers(1, 4)
    for index in range(count):
        world.stage_mm = (index - (count - 1) / 2) * stride_mm + rng.uniform(-1, 1)
        power_w = rng.uniform(0.3, 1.0) if rng.random() < 0.15 else rng.uniform(1.5, 6)
        yield from frames(rng.uniform(1, 4), power_w, 2)
        yield from frames(rng.uniform(3, 20), power_w, 4)
        yield from frames(rng.uniform(2, 8), 0, 2)
    yield from frames(30, 0, 2)


def settled_frames(seed: int, wavelengths_nm: Sequence[float], averages: int = 100) -> Iterator[Frame]:
    """The paper's four acquisitions of a block: before ablation, then after each of three lesions."""
    world, rng = _random_world(seed)
    gain = rng.normal(1, METER_ERROR, (len(wavelengths_nm), 1, 1)).astype(np.float32)
    for position_mm in (None, -5.0, 0.0, 5.0):
        if position_mm is not None:
            world.stage_mm, seconds = position_mm, rng.uniform(8, 20)
            world.advance(seconds, seconds * rng.uniform(2, 4))
            world.advance(60)
        world.stage_mm = 0.0
        yield acquire(world, wavelengths_nm, averages) * gain, world.lesion(GRID.x_mm, GRID.z_mm)


def with_unlabelled_band(truth: NDArray[np.bool_]) -> NDArray[np.int8]:
    """1, 0, or -1 near the edge, where the paper's authors could not be sure."""
    size = [2 * round(mm / GRID.pixel_mm) + 1 for mm in UNLABELLED_MM]
    near_edge = scipy.ndimage.maximum_filter(truth, size) & ~scipy.ndimage.minimum_filter(truth, size)
    return np.where(near_edge, -1, truth).astype(np.int8)
