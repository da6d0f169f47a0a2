"""Delay-and-sum for elements anywhere, optionally weighted by the coherence factor."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Probe, Sampling
from ....models.threads import THREADS, in_parallel, threads_for
from ..grid import Grid
from . import tiles
from .band_pass import NO_CHANNEL, BandPass, check_table_size
from .focusing import Focusing
from .lanes import LANES, OCTET, Floats
from .mirror import find_mirror
from .tiles import TILE_COLUMNS, TILE_ROWS, Scene, Totals, single
from .travel import LEAST_HALF_APERTURE_PITCHES, SILENT, TAPERED_SHARE, PlaneWave, Travel, per_wave, taper


class Elements(NamedTuple):
    """Positions and unit normals are (element, 3): x, distance from the image plane, and z."""

    positions_mm: NDArray[np.floating]
    normals: NDArray[np.floating] | None = None  # along z by default; their sign does not matter
    live: NDArray[np.bool_] | None = None

    @classmethod
    def of(cls, probe: Probe) -> "Elements":
        return cls(np.outer(probe.element_x_mm, (1, 0, 0)))


class WavePlan(NamedTuple):
    """How one wave's record is summed."""

    number: int
    scene: Scene
    spans: NDArray  # (strip, pair) of tiles.SPAN
    used_rows: tuple[int, int]  # the first and last of the analytic signal
    visit_count: int


class GeneralBeamformer:
    """Like Beamformer, but it sums at each pixel itself. `probe` gives the band, lens and pitch.

    For one thread at a time.
    """

    def __init__(
        self,
        elements: Elements,
        probe: Probe,
        sampling: Sampling,
        grid: Grid,
        focusing: Focusing,
        *,
        echo: bool = False,
        waves: Sequence[PlaneWave] = (),
        coherence: bool = False,
        threads: int = THREADS,
    ) -> None:
        count = len(elements.positions_mm)
        live = np.ones(count, np.bool_) if elements.live is None else elements.live
        normals = np.tile([0.0, 0, 1], (count, 1)) if elements.normals is None else elements.normals
        self.grid = grid
        self.travel = Travel.of(probe, sampling, focusing, echo or bool(waves))
        self.positions_mm = elements.positions_mm[live]
        self._waves = tuple(waves)
        self._coherence = coherence
        self._threads = threads

        sent = self._waves or (PlaneWave(),)
        facing = normals if focusing.f_number else None
        pairs, self._opposite_waves = find_mirror(elements.positions_mm, facing, sent, grid.centre_x_mm)
        self._live = live[pairs] & (pairs != NO_CHANNEL)
        self._channels = np.where(self._live, pairs, NO_CHANNEL)
        self._second_side = np.isin(np.arange(count), pairs[:, 1])[:, None]

        self._band_pass = BandPass(count, sampling, focusing.band_for(probe), pairs=self._channels)
        self.rate_mhz = self._band_pass.rate_mhz
        self._samples_per_mm = self.rate_mhz / self.travel.mm_per_us
        self._receivers = self._place(elements.positions_mm[pairs[:, 0]], normals[pairs[:, 0]])
        self._taper = _taper_polynomial(focusing)

        check_table_size(len(sent) * len(pairs) * math.ceil(grid.rows / TILE_ROWS) * tiles.SPAN.itemsize)
        plans = (self._survey(number, self._scene(wave, probe, focusing)) for number, wave in enumerate(sent))
        self._plans = [plan for plan in plans if plan]
        if not self._plans:
            raise ValueError(SILENT)
        self._no_totals = _zero_totals((0, 0), (0, 0))

    def _place(self, positions_mm: NDArray, normals: NDArray) -> NDArray:
        """The elements as `tiles.RECEIVER` records."""
        positions = (positions_mm - (self.grid.centre_x_mm, 0, 0)) * self._samples_per_mm
        corner = (
            np.array([TILE_COLUMNS - 1, 0, TILE_ROWS - 1]) / 2 * self.grid.pixel_mm * self._samples_per_mm
        )
        along = abs(normals) * corner
        aside_margin = np.sqrt(corner @ corner - (along[:, 0] - along[:, 2]) ** 2)
        table = np.column_stack([positions, normals, along.sum(axis=1), aside_margin])
        return np.ascontiguousarray(table, single).view(tiles.RECEIVER).ravel()

    def _scene(self, wave: PlaneWave, probe: Probe, focusing: Focusing) -> Scene:
        grid, travel = self.grid, self.travel
        pixel = grid.pixel_mm * self._samples_per_mm
        lit_us = travel.offset_us + wave.delay_us + grid.centre_x_mm * wave.slope_us_per_mm
        tile_radius = pixel * math.hypot(TILE_COLUMNS - 1, TILE_ROWS - 1) / 2
        return Scene(
            left=single((TILE_COLUMNS - grid.columns) / 2 * pixel),
            top=single(grid.top_mm * self._samples_per_mm + (TILE_ROWS - 1) / 2 * pixel),
            pixel=single(pixel),
            lit=single(lit_us * self.rate_mhz),
            lit_by_x=single(wave.slope_us_per_mm * travel.mm_per_us),
            lit_by_z=single(travel.outward_us_per_mm(wave) * travel.mm_per_us),
            spread=single(tile_radius * (2 if travel.echo else 1) + 1),  # and a sample for rounding
            end=single(self._band_pass.last),
            slope=single(0.5 / focusing.f_number if focusing.f_number else 0),
            least=single(LEAST_HALF_APERTURE_PITCHES * probe.pitch_mm * self._samples_per_mm),
            flat=single(1 - TAPERED_SHARE[focusing.apodisation]),
            strips=math.ceil(grid.rows / TILE_ROWS),
            tiles=math.ceil(grid.columns / TILE_COLUMNS),
            trace=self._band_pass.analytic[0].size,
        )

    def _survey(self, number: int, scene: Scene) -> WavePlan | None:
        """None if the wave's record holds no sound from the grid."""
        spans = np.zeros((scene.strips, len(self._receivers)), tiles.SPAN)
        earliest, latest = tiles.survey(self._receivers, scene, spans)
        if not (visit_count := int((spans["stop"] - spans["first"]).sum())):
            return None
        used_rows = (max(int(earliest), 0), min(int(latest) + 1, self._band_pass.last))
        return WavePlan(number, scene, spans, used_rows, visit_count)

    def analytic(self, channels: NDArray) -> NDArray[np.complex64]:
        """The live elements' band-limited analytic signals, as (element, time) at `rate_mhz`."""
        band_pass = self._band_pass
        band_pass(channels, 0, band_pass.last, self._threads)
        pair, side = np.nonzero(self._live)
        order = np.argsort(self._channels[pair, side])
        quads = band_pass.analytic[:, : band_pass.last + 1].reshape(-1, band_pass.last + 1, 2, 2)
        parts = quads[pair[order], :, :, side[order]]  # (element, time, real or imaginary)
        return np.ascontiguousarray(parts).view(np.complex64)[..., 0]

    def __call__(self, channels: NDArray) -> Floats:
        """(element, time) samples, or (wave, element, time) with steered waves, to a (z, x) envelope."""
        shape, records = self.grid.shape, per_wave(channels, self._waves)
        image, totals = np.empty(shape, single), self._no_totals
        if self._waves or self._coherence:
            totals = _zero_totals(shape, shape if self._coherence else (0, 0))
        for plan in self._plans:
            record, opposite = records[plan.number], self._opposite_waves[plan.number]
            if opposite != plan.number:
                record = np.where(self._second_side, records[opposite], record)
            self._band_pass(record, *plan.used_rows, self._threads)
            in_parallel(
                threads_for(plan.visit_count * LANES * OCTET, self._threads),
                tiles.sum_tiles,
                self._band_pass.analytic,
                self._receivers,
                self._taper,
                plan.scene,
                plan.spans,
                self._live,
                totals,
                image,
            )
        if self._coherence:
            # Mallart and Fink's factor: the share of the aperture's energy that adds in phase.
            energy = np.maximum(totals.power.astype(np.float64) * totals.weight, 1e-300)
            image *= np.minimum(image.astype(np.float64) ** 2 / energy, 1).astype(single)
        if self._waves:
            image /= len(records)
        return image


def _taper_polynomial(focusing: Focusing) -> Floats:
    """The taper in powers of the squared edge, which needs no root and no cosine. It errs by under 0.001."""
    if not (share := TAPERED_SHARE[focusing.apodisation]):
        return np.eye(tiles.TAPER_TERMS, dtype=single)[-1]
    edge = np.linspace(1 - share, 1)
    return np.polyfit(edge**2, taper(edge, share), tiles.TAPER_TERMS - 1).astype(single)


def _zero_totals(field_shape: tuple[int, int], power_shape: tuple[int, int]) -> Totals:
    return Totals(np.zeros(field_shape, np.complex64), *np.zeros((2, *power_shape), single))
