"""Choose, mask and calibrate a beamformer for a file."""

import math
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from ....drivers.probe import Probe
from ...imaging.beamforming import calibration
from ...imaging.beamforming.choice import quicker_beamformer
from ...imaging.beamforming.focusing import Focusing
from ...imaging.beamforming.general import Elements, GeneralBeamformer
from ...imaging.grid import Grid
from .describe import note_unacquired, number_runs, ranges_text
from .geometry import ChannelLayout
from .planning import Beamforming, choose_grid, plan
from .source import MAX_SWEEP_VALUES, Floats, Notes
from .transmits import UNSTEERED

LEAST_UNACQUIRED_RUN = 8  # of channels that hold only zeros: fewer are more likely to be broken


class ImageBuilder:
    """Makes a (z, x) envelope of each of a file's frames.

    It is calibrated on the first pose, so that all poses are imaged alike.
    """

    def __init__(
        self, layout: ChannelLayout, imaging: Beamforming, frames: Floats, wavelengths: int, notes: Notes
    ) -> None:
        """`frames` is a stack of the first pose's channel data."""
        self._layout = layout
        self.grid, self.focusing = plan(layout, imaging, notes)
        if wavelengths * math.prod(self.grid.shape) > MAX_SWEEP_VALUES:
            raise ValueError(
                f"{wavelengths} images of this size pass the limit of {MAX_SWEEP_VALUES:,} pixels in all"
            )
        x_mm = layout.array.positions_mm[:, 0]
        self._order = np.argsort(x_mm) if layout.array.flat else np.arange(len(x_mm))  # of the channels
        records = frames.reshape(-1, *frames.shape[-2:])
        unacquired = layout.unacquired or _zero_runs(records)
        note_unacquired(unacquired, notes)
        self.masked = self._choose_masked(records, unacquired, imaging, notes)
        self._live = np.isin(self._order, self.masked + unacquired, invert=True)
        if imaging.autofocus or imaging.time_zero_us == "auto":
            self._calibrate(self._prepared(frames.mean(axis=0)), imaging, notes)
        self._beamformer = self._build(self.grid, self.focusing, imaging.coherence)

    def __call__(self, channels: Floats) -> Floats:
        return self._beamformer(self._prepared(channels))

    def _choose_masked(
        self, records: Floats, unacquired: tuple[int, ...], imaging: Beamforming, notes: Notes
    ) -> tuple[int, ...]:
        if imaging.masked != "auto":
            if not set(imaging.masked) < set(range(len(self._order))):
                raise ValueError(f"the channels to mask must be some of 0 to {len(self._order) - 1}")
            return imaging.masked
        acquired = self._order[np.isin(self._order, unacquired, invert=True)]
        faulty = tuple(sorted(acquired[calibration.faulty_channels(records[:, acquired])].tolist()))
        if faulty:
            notes.assume(f"channels {ranges_text(faulty)} (from 0) are dead or noisy: masked (--mask)")
        return faulty

    def _calibrate(self, channels: Floats, imaging: Beamforming, notes: Notes) -> None:
        if imaging.autofocus and imaging.time_zero_us == "auto":
            raise ValueError(
                "sound speed and time zero trade against each other: find one with the other given"
            )
        if imaging.autofocus:
            self._find_sound_speed(channels, notes)
        else:
            self._find_time_zero(channels, imaging.target_depth_mm, notes)
        self.grid = choose_grid(self._layout, imaging, self.focusing)

    def _find_sound_speed(self, channels: Floats, notes: Notes) -> None:
        def image_with(focusing: Focusing) -> Floats:
            return self._build(self.grid, focusing)(channels)

        speed = calibration.sharpest_sound_speed(image_with, self.focusing)
        self.focusing = replace(self.focusing, sound_speed_m_per_s=speed)
        notes.withdraw("sound_speed_m_per_s")
        notes.assume(f"sound speed {speed:.0f} m/s, which gives the sharpest image")

    def _find_time_zero(self, channels: Floats, depth_mm: float | None, notes: Notes) -> None:
        wave = UNSTEERED
        if waves := self._layout.waves:
            wave = min(waves, key=lambda each: abs(each.slope_us_per_mm))
            channels = channels[waves.index(wave)]
        general = self._general(self.grid, self.focusing)
        delay_us, (x, z) = calibration.time_zero(general, channels, wave, depth_mm)
        self.focusing = replace(self.focusing, time_zero_us=delay_us)
        notes.assume(f"time zero {delay_us:.3f} us, from a point target at x {x:.2f}, z {z:.2f} mm")

    def _prepared(self, channels: Floats) -> Floats:
        """In the beamformer's order of elements, with zeros on those that are left out."""
        ordered = np.take(channels, self._order, axis=-2)
        ordered[..., ~self._live, :] = 0
        return ordered

    def _build(self, grid: Grid, focusing: Focusing, coherence: bool = False) -> Callable[[Floats], Floats]:
        layout = self._layout
        if coherence or not layout.array.uniform:
            return self._general(grid, focusing, coherence)
        return quicker_beamformer(
            self._probe(), layout.sampling, grid, focusing, echo=layout.echo, waves=layout.waves
        )

    def _general(self, grid: Grid, focusing: Focusing, coherence: bool = False) -> GeneralBeamformer:
        layout, order = self._layout, self._order
        normals = None if layout.array.normals is None else layout.array.normals[order]
        return GeneralBeamformer(
            Elements(layout.array.positions_mm[order], normals, self._live),
            self._probe(),
            layout.sampling,
            grid,
            focusing,
            echo=layout.echo,
            waves=layout.waves,
            coherence=coherence,
        )

    def _probe(self) -> Probe:
        layout, x = self._layout, self._layout.array.positions_mm[:, 0]
        band = layout.band_mhz or self.focusing.band_mhz
        assert band
        return Probe(len(x), layout.array.pitch_mm, band, layout.lens_delay_us, float(x.min() + x.max()) / 2)


def _zero_runs(records: Floats) -> tuple[int, ...]:
    """The channels of (record, element, time) data that lie in a long run of nothing but zeros."""
    runs = number_runs(np.flatnonzero(~records.any(axis=(0, 2))).tolist())
    return tuple(channel for run in runs if len(run) >= LEAST_UNACQUIRED_RUN for channel in run)
