"""Choose, mask and calibrate a beamformer for a file."""

import math
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from ....drivers.probe import Probe
from ...imaging.beamforming import calibration
from ...imaging.beamforming.beamformer import Beamformer
from ...imaging.beamforming.focusing import Focusing
from ...imaging.beamforming.general import Elements, GeneralBeamformer
from ...imaging.beamforming.travel import PlaneWave
from ...imaging.grid import Grid
from .geometry import Acquisition
from .planning import Imaging, choose_grid, plan
from .source import MAX_SWEEP_VALUES, Floats, Notes


class Former:
    """A beamformer for one file. It is calibrated on the first pose, so that all poses are imaged alike."""

    def __init__(
        self, layout: Acquisition, imaging: Imaging, channels: Floats, count: int, notes: Notes
    ) -> None:
        self._layout, array = layout, layout.array
        self.grid, self.focusing = plan(layout, imaging, notes)
        if count * math.prod(self.grid.shape) > MAX_SWEEP_VALUES:
            raise ValueError(
                f"{count} images of this size pass the limit of {MAX_SWEEP_VALUES:,} pixels in all"
            )
        self._order = np.argsort(array.positions_mm[:, 0]) if array.flat else np.arange(channels.shape[1])
        self.masked = (
            imaging.masked
            if imaging.masked != "auto"
            else tuple(sorted(self._order[calibration.faulty_channels(channels[:, self._order])].tolist()))
        )
        if self.masked:
            if not set(self.masked) < set(range(len(self._order))):
                raise ValueError(f"the channels to mask must be some of 0 to {len(self._order) - 1}")
            if imaging.masked == "auto":
                notes.assume(
                    f"channels {', '.join(map(str, self.masked))} (from 0) are dead or noisy: masked (--mask)"
                )
        self._live = np.isin(self._order, self.masked, invert=True)

        if imaging.autofocus and imaging.time_zero_us == "auto":
            raise ValueError(
                "sound speed and time zero trade against each other: find one with the other given"
            )
        if imaging.autofocus or imaging.time_zero_us == "auto":
            self._calibrate(self._prepared(channels.mean(axis=0)), imaging, notes)
        self._beamformer = self._build(self.grid, self.focusing, imaging.coherence)

    def __call__(self, channels: Floats) -> Floats:
        return self._beamformer(self._prepared(channels))

    def _calibrate(self, channels: Floats, imaging: Imaging, notes: Notes) -> None:
        if imaging.autofocus:
            speed = calibration.sharpest_sound_speed(
                lambda f: self._build(self.grid, f)(channels), self.focusing
            )
            self.focusing = replace(self.focusing, sound_speed_m_per_s=speed)
            notes.assumed[:] = [text for text in notes.assumed if not text.startswith("sound speed")]
            notes.assume(f"sound speed {speed:.0f} m/s, which gives the sharpest image")
        else:
            general = self._general(self.grid, self.focusing)
            delay_us, (x, z) = calibration.time_zero(general, channels, PlaneWave(), imaging.target_depth_mm)
            self.focusing = replace(self.focusing, time_zero_us=delay_us)
            notes.assume(f"time zero {delay_us:.3f} us, from a point target at x {x:.2f}, z {z:.2f} mm")
        self.grid = choose_grid(self._layout, imaging, self.focusing)

    def _prepared(self, channels: Floats) -> Floats:
        return channels[self._order] * self._live[:, None]

    def _build(self, grid: Grid, focusing: Focusing, coherence: bool = False) -> Callable[[Floats], Floats]:
        if coherence or not self._layout.array.uniform:
            return self._general(grid, focusing, coherence)
        return Beamformer(self._probe(), self._layout.sampling, grid, focusing, echo=self._layout.echo)

    def _general(self, grid: Grid, focusing: Focusing, coherence: bool = False) -> GeneralBeamformer:
        layout, order = self._layout, self._order
        if layout.echo and not layout.array.flat:
            raise ValueError("a curved array sends no plane wave, so its echoes are not imaged")
        normals = None if layout.array.normals is None else layout.array.normals[order]
        elements = Elements(layout.array.positions_mm[order], normals, self._live)
        return GeneralBeamformer(
            elements, self._probe(), layout.sampling, grid, focusing, echo=layout.echo, coherence=coherence
        )

    def _probe(self) -> Probe:
        layout, x = self._layout, self._layout.array.positions_mm[:, 0]
        band = layout.band_mhz or self.focusing.band_mhz
        assert band
        return Probe(len(x), layout.array.pitch_mm, band, layout.lens_delay_us, float(x.min() + x.max()) / 2)
