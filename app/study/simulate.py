"""Labelled frames from simulated blocks of beef, on the paper's rig."""

import functools
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray

from ...sim.head import PAPER
from ...sim.light import pulse_energy_mj
from ...sim.tissue import Family
from ...sim.world import World
from ..control.field_of_view import FieldOfView
from ..imaging.beamforming.beamformer import Beamformer
from ..imaging.beamforming.focusing import BathFocusing
from ..imaging.change.reference import Reference
from ..imaging.records import REFERENCE_S

HEAD = PAPER  # the rig that these blocks are imaged with
GRID = FieldOfView().grid(HEAD.probe)
SHOT_S = 1 / HEAD.laser_rate_hz
COLD_FRAMES = 2  # that begin a live sequence
METER_ERROR = 0.004  # of each wavelength's calibration
UNLABELLED_MM = (0.6, 0.3)  # to either side of the edge, along z and x
FIRST_TRAINING_SEED = 2**32  # above every seed that a user can give, so that those blocks are unseen
FAMILIES = {
    "usual": Family(),
    # No range here overlaps the one that the paper's CNN was trained on.
    "shifted": Family(
        width_mm=(24, 30),
        focus_under_surface_mm=(3.5, 4.5),
        surface_ripple_mm=(0.35, 0.6),
        sound_speed_m_per_s=(1620, 1680),
        oxygenation=(0.3, 0.45),
        ablated_spectral_power=(1.5, 2.5),
        ablated_native_share=(0.3, 0.4),
    ),
}


class SimulatedFrame(NamedTuple):
    """One moment of a procedure."""

    images: NDArray[np.float32]  # (wavelength, z, x) envelopes per mJ
    truth: NDArray[np.bool_]
    reference: Reference  # its `stage_mm` counts from the images'


class Settled(NamedTuple):
    """One acquisition of tissue at rest."""

    images: dict[int, NDArray[np.float32]]  # (wavelength, z, x) envelopes per mJ, by number of averages
    bmode: NDArray[np.float32]  # linear envelope
    truth: NDArray[np.bool_]
    focus_mm: tuple[float, float] | None  # (x, z) at which the newest lesion was made


def _beamformer(echo: bool = False) -> Beamformer:
    return _beamformer_of(threading.get_ident(), echo)


@functools.lru_cache(maxsize=16)
def _beamformer_of(_thread: int, echo: bool) -> Beamformer:
    sampling = HEAD.echo_sampling if echo else HEAD.sampling
    return Beamformer(HEAD.probe, sampling, GRID, BathFocusing(), echo=echo, threads=1)


def require_tunable(wavelengths_nm: Sequence[float]) -> None:
    if beyond_nm := [nm for nm in wavelengths_nm if not 690 <= nm <= 950]:
        raise ValueError(f"the simulated laser tunes from 690 to 950 nm, not to {beyond_nm[0]:g}")


def acquire(
    world: World,
    wavelengths_nm: Sequence[float],
    averages: int,
    power_w: float = 0,
    first: int = 0,
    shot_s: float = SHOT_S,
) -> NDArray:
    """One sweep, beginning at shot `first` of it, while the tissue goes on heating or cooling."""
    require_tunable(wavelengths_nm)
    shape = (len(wavelengths_nm), HEAD.apertures, HEAD.channels, HEAD.sampling.samples)
    channels = np.empty(shape, np.float32)
    for shot in np.roll(np.arange(HEAD.apertures * len(wavelengths_nm)), -first):
        index, aperture = divmod(int(shot), HEAD.apertures)
        energy_mj = pulse_energy_mj(wavelengths_nm[index])
        samples = world.shot(wavelengths_nm[index], energy_mj, aperture, averages=averages)
        channels[index, aperture] = samples / np.float32(energy_mj)
        world.advance(shot_s, power_w * shot_s)
    return np.stack([_beamformer()(frame.reshape(HEAD.probe.elements, -1)) for frame in channels])


def _random_world(seed: int, family: Family | None) -> tuple[World, np.random.Generator]:
    rng = np.random.default_rng([seed, 1])
    return World(seed, focus_mm=(rng.uniform(-3, 3), rng.uniform(6, 13)), family=family), rng


def live_frames(
    seed: int, wavelengths_nm: Sequence[float], family: Family | None = None
) -> Iterator[SimulatedFrame]:
    """Frames from a random procedure, in which some sonications only warm the tissue.

    The tissue heats between one wavelength and the next.
    """
    world, rng = _random_world(seed, family)
    gain = rng.normal(1, METER_ERROR, (len(wavelengths_nm), 1, 1)).astype(np.float32)
    sweep_shots = HEAD.apertures * len(wavelengths_nm)
    sweep_s = sweep_shots * SHOT_S
    before = acquire(world, wavelengths_nm, max(round(REFERENCE_S / sweep_s), 1)) * gain
    before_mm = world.stage_mm

    def frames(seconds: float, power_w: float, count: int) -> Iterator[SimulatedFrame]:
        for _ in range(count):
            # A running average shows the tissue of half its age ago, but is scored against the present.
            live = rng.random() < 0.75
            sweeps = int(rng.integers(1, max(round(1.8 / sweep_s), 1) + 1))
            averages = max(sweeps, int(rng.integers(1, 10))) if live else int(rng.choice([25, 100]))
            lag_s = min((sweeps - 1) * sweep_s / 2 * live, seconds / count)
            wait_s = max(seconds / count - lag_s - sweep_s, 0)
            world.advance(wait_s, wait_s * power_w)
            images = acquire(world, wavelengths_nm, averages, power_w, first=int(rng.integers(sweep_shots)))
            world.advance(lag_s, lag_s * power_w)
            reference = Reference(before, GRID, stage_mm=before_mm - world.stage_mm)
            yield SimulatedFrame(images * gain, world.lesion(GRID.x_mm, GRID.z_mm), reference)

    yield from frames(2, 0, COLD_FRAMES)
    stride_mm = rng.choice([-1, 1]) * rng.uniform(2, 6)
    count = rng.integers(1, 4)
    for index in range(count):
        world.stage_mm = (index - (count - 1) / 2) * stride_mm + rng.uniform(-1, 1)
        power_w = rng.uniform(0.3, 1.0) if rng.random() < 0.15 else rng.uniform(1.5, 6)
        yield from frames(rng.uniform(1, 4), power_w, 2)
        yield from frames(rng.uniform(3, 20), power_w, 4)
        yield from frames(rng.uniform(2, 8), 0, 2)
    yield from frames(30, 0, 2)


def settled_frames(
    seed: int, wavelengths_nm: Sequence[float], averages: Sequence[int] = (100,), family: Family | None = None
) -> Iterator[Settled]:
    """The paper's four acquisitions of a block: before ablation, then after each of three lesions."""
    world, rng = _random_world(seed, family)
    # Seconds and watts: the paper gives none, so these are calibrated to its per-pixel QDA scores.
    # They are drawn first, so that a seed gives the same lesions at any wavelengths.
    exposures = rng.uniform((7, 2), (17, 3.5), (3, 2))
    gain = rng.normal(1, METER_ERROR, (len(wavelengths_nm), 1, 1)).astype(np.float32)

    def settled(focus_mm: tuple[float, float] | None = None) -> Settled:
        world.stage_mm = 0.0
        images = {count: acquire(world, wavelengths_nm, count, shot_s=0) * gain for count in averages}
        bmode = _beamformer(echo=True)(world.echo())
        return Settled(images, bmode, world.lesion(GRID.x_mm, GRID.z_mm), focus_mm)

    yield settled()
    for position_mm, (seconds, power_w) in zip((-5.0, 0.0, 5.0), exposures, strict=True):
        world.stage_mm = position_mm
        world.advance(seconds, seconds * power_w)
        world.advance(12)
        # An acquisition takes minutes, so the tissue is cold. No dose accrues, and one long step will do.
        world.heat.advance(240, 0, position_mm)
        yield settled((position_mm + float(world.focus_mm[0]), float(world.focus_mm[1])))


def retaken_before(seed: int, wavelengths_nm: Sequence[float], averages: int, family: Family) -> Reference:
    """The first of `settled_frames` again, with other noise, so that unablated tissue has a reference too."""
    world, _ = _random_world(seed, family)
    acquire(world, wavelengths_nm, averages, shot_s=0)  # this has the first one's very noise
    return Reference(acquire(world, wavelengths_nm, averages, shot_s=0), GRID)


def with_unlabelled_band(truth: NDArray[np.bool_]) -> NDArray[np.int8]:
    """1, 0, or -1 near the edge, where the paper's authors could not be sure."""
    size = [2 * round(mm / GRID.pixel_mm) + 1 for mm in UNLABELLED_MM]
    near_edge = scipy.ndimage.maximum_filter(truth, size) != scipy.ndimage.minimum_filter(truth, size)
    return np.where(near_edge, -1, truth).astype(np.int8)
