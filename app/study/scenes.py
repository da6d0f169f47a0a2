"""Training examples for the `live` network, from the wide simulator, on many rigs and sets of wavelengths."""

import dataclasses
import functools
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ...drivers.probe import L7_4, Probe
from ...models.catalogue import LIVE_RANGE_NM
from ...models.training.examples import Example
from ...sim.head import L11_5V, L22_14V, PAPER, Head
from ...sim.phantom import Phantom
from ...sim.sound import receive
from ...sim.tissue import WATER_M_PER_S
from ...sim.world import World
from ..imaging.beamforming.beamformer import Beamformer
from ..imaging.beamforming.focusing import Focusing
from ..imaging.beamforming.lanes import aligned_zeros
from ..imaging.change.cells import CELL_MM, Cells, Floats
from ..imaging.change.features import features, rows_in_sight
from ..imaging.change.reference import Reference
from ..imaging.change.scene import Scene, observe
from ..imaging.grid import Grid

STATES = 4  # of each block, after its reference
SURFACE_SNR_DB = (13.0, 42.0)
KNOWN_SHARE = 0.6  # of the scenes, in which earlier maps have shown where the lesions are
NOISE_FIELDS = 16
MOST_ROWS = 56  # of cells, kept in an example
MUCH_USED_NM = ((740.0, 760.0), (780.0, 775.0))


class Imager(NamedTuple):
    """One way of imaging, and the share of the blocks that are imaged so."""

    head: Head
    grid: Grid
    focusing: Focusing
    share: float


def _with_probe(probe: Probe) -> Head:
    return dataclasses.replace(PAPER, probe=probe, apertures=1)


_BATH = Focusing(sound_speed_m_per_s=1500.0)
_WIDE_BAND = Focusing(band_mhz=(1.0, 8.0))  # as for a file that does not give its probe's band
_PAPER = _with_probe(L7_4)
IMAGERS = (
    Imager(_PAPER, Grid(), _BATH, 0.36),
    Imager(_PAPER, Grid(380, 509, 0.0745), _WIDE_BAND, 0.2),
    Imager(_PAPER, Grid(), Focusing(f_number=0.0), 0.05),
    Imager(_PAPER, Grid(250, 380, 0.1), replace(_BATH, f_number=1.7, apodisation="hann"), 0.05),
    Imager(_PAPER, Grid(), Focusing(), 0.06),
    Imager(_with_probe(Probe(128, 0.3, (2.5, 8.0))), Grid(340, 510, 0.075), _BATH, 0.08),
    Imager(_with_probe(Probe(96, 0.4, (2.0, 4.5))), Grid(250, 380, 0.1), _BATH, 0.04),
    Imager(L11_5V, Grid(400, 600, 0.064, top_mm=25.0), _BATH, 0.08),
    Imager(L22_14V, Grid(440, 512, 0.025), _BATH, 0.08),
)


class Camera:
    """Beamforms once, and then gives envelopes at any level of noise, since fields are linear."""

    def __init__(self, imager: Imager) -> None:
        head = imager.head
        self._light = Beamformer(head.probe, head.sampling, imager.grid, imager.focusing, threads=1)
        self.echo = Beamformer(
            head.probe, head.echo_sampling, imager.grid, imager.focusing, echo=True, threads=1
        )
        self._fields = aligned_zeros((NOISE_FIELDS + 1, *self._light.field_shape))
        silence = np.zeros((head.probe.elements, head.sampling.samples), np.float32)
        rng = np.random.default_rng(0)
        for field in self._fields[1:]:
            self._light.focus(receive(head, silence, 1.0, rng), field)
        self.noise_by_row = np.sqrt((self._envelope({1: 1.0}) ** 2).mean(axis=1))

    def focus(self, channels: Floats) -> Floats:
        field = aligned_zeros(self._light.field_shape)
        self._light.focus(channels, field)
        return field

    def envelope(self, field: Floats, noise_counts: float, rng: np.random.Generator) -> Floats:
        self._fields[0] = field
        chosen = 1 + rng.choice(NOISE_FIELDS, 3, replace=False)
        weights = rng.standard_normal(3)
        weights *= noise_counts / np.linalg.norm(weights)
        return self._envelope({0: 1.0} | dict(zip(chosen.tolist(), weights.tolist(), strict=True)))

    def envelopes(self, fields: list[Floats], noises_counts: NDArray, rng: np.random.Generator) -> Floats:
        return np.stack([self.envelope(*each, rng) for each in zip(fields, noises_counts, strict=True)])

    def _envelope(self, weights: dict[int, float]) -> Floats:
        image = np.empty(self._light.grid.shape, np.float32)
        self._light.envelope(self._fields, weights, image)
        return image


@functools.lru_cache(maxsize=4 * len(IMAGERS))
def _camera(_thread: int, imager: Imager) -> Camera:
    return Camera(imager)


def random_wavelengths_nm(rng: np.random.Generator) -> tuple[float, ...]:
    """Two to five. Most laboratories keep near the 760 nm peak."""
    count = rng.choice([2, 3, 5], p=(0.55, 0.3, 0.15))
    high_nm = 820 if rng.random() < 0.55 else LIVE_RANGE_NM[1]
    drawn = (5.0 * rng.choice(np.arange(LIVE_RANGE_NM[0] // 5, high_nm // 5 + 1), 7, replace=False)).tolist()
    usual = MUCH_USED_NM[rng.integers(2)] if rng.random() < 0.4 else ()
    return tuple(dict.fromkeys([*usual, *drawn]))[:count]


class Labelled(NamedTuple):
    scene: Scene
    wavelengths_nm: tuple[float, ...]
    ablated: Floats  # (z, x): each cell's share


def scenes(seed: int, wavelengths_nm: tuple[float, ...] | None = None) -> Iterator[Labelled]:
    """Two scenes of each of a block's later states. The wavelengths are random, unless given."""
    rng = np.random.default_rng([seed, 3])
    imager = IMAGERS[rng.choice(len(IMAGERS), p=[each.share for each in IMAGERS])]
    camera = _camera(threading.get_ident(), imager)
    phantom = Phantom(seed, imager.head)
    world = phantom.world
    offered_nm = wavelengths_nm or random_wavelengths_nm(rng)
    has_echoes = rng.random() < 0.4

    def photograph() -> tuple[list[Floats], Floats | None]:
        fields = [camera.focus(phantom.channels(nm)) for nm in offered_nm]
        return fields, camera.echo(world.echo()) if has_echoes else None

    before, bmode_before = photograph()
    by_row = np.sqrt((camera.envelope(before[0], 0, rng) ** 2).mean(axis=1))
    brightest = by_row.argmax()
    # Weaker pulses are noisier once they are divided by their energy.
    unit_counts = by_row[brightest] / camera.noise_by_row[brightest] * rng.uniform(0.8, 1.25, len(offered_nm))

    for _ in phantom.later_states(STATES):
        after, bmode = photograph()
        for referenced in (True, rng.random() < 0.4):
            chosen = (
                list(range(len(offered_nm))) if wavelengths_nm else _some(len(offered_nm), referenced, rng)
            )
            noises_counts = unit_counts[chosen] * 10 ** (-rng.uniform(*SURFACE_SNR_DB) / 20)
            images = camera.envelopes([after[index] for index in chosen], noises_counts, rng)
            cells, aligned = Cells(imager.grid, (rng.random(), rng.random())), None
            if referenced:
                noises_counts *= min(rng.uniform(0.25, 1.7), 1)
                earlier = camera.envelopes([before[index] for index in chosen], noises_counts, rng)
                reference = Reference(earlier, imager.grid, bmode_before, slip_mm=cells.offset_mm)
                if (aligned := reference.align(images, bmode, world.stage_mm)) is None:
                    continue
                cells = aligned.cells
            ablated = _ablated_share(world, cells.grid, imager.focusing.sound_speed_m_per_s)
            if not phantom.spectrum_changes:  # then, by itself, it is a bright or dark patch like any other
                covered = np.zeros(cells.grid.columns, bool)
                covered[aligned.columns if aligned else slice(0)] = True
                ablated *= covered
            known = ablated >= 0.5 if rng.random() < KNOWN_SHARE else None
            scene = observe(images, cells, aligned, known)
            yield Labelled(scene, tuple(offered_nm[i] for i in chosen), ablated)


def _some(offered: int, referenced: bool, rng: np.random.Generator) -> list[int]:
    if referenced and rng.random() < 0.08:
        return [int(rng.integers(offered))]
    return list(range(rng.integers(2, offered + 1)))


def _ablated_share(world: World, cells: Grid, imaged_m_per_s: float) -> Floats:
    """The true lesion where the image shows it, which is not quite where it is, at a wrong sound speed."""
    quarters_mm = np.array([-0.25, 0.25]) * CELL_MM
    x_mm = (cells.x_mm[:, None] + quarters_mm).ravel()
    seen_mm = (cells.z_mm[:, None] + quarters_mm).reshape(-1, 1)
    surface_mm = world.surface_mm(x_mm)
    tissue_us = seen_mm / imaged_m_per_s - surface_mm / WATER_M_PER_S
    z_mm = surface_mm + tissue_us * world.block.sound_speed_m_per_s
    ablated = world.coagulation(np.broadcast_to(x_mm, z_mm.shape), z_mm) >= 0.5
    return ablated.reshape(cells.rows, 2, cells.columns, 2).mean(axis=(1, 3), dtype=np.float32)


def as_example(labelled: Labelled) -> Example:
    """Features and targets of the rows that the network would be shown. A negative target is unlabelled."""
    rows = rows_in_sight(labelled.scene)
    brightest = int(labelled.scene.now.power.mean(axis=1).argmax())
    top = max(rows.start, min(brightest - MOST_ROWS // 3, rows.stop - MOST_ROWS))
    rows = slice(top, min(rows.stop, top + MOST_ROWS))
    maps = features(labelled.scene, labelled.wavelengths_nm, rows)
    return maps.astype(np.float16), labelled.ablated[rows].astype(np.float16)
