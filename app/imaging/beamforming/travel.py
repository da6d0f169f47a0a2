"""When sound from a pixel reaches an element, and how much that element counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Probe, Sampling
from .focusing import Focusing

TAPERED_SHARE = {"none": 0.0, "tukey": 0.5, "hann": 1.0}
LEAST_HALF_APERTURE_PITCHES = 2
SILENT = "the record holds no sound from the imaged region"


class PlaneWave(NamedTuple):
    """A transmitted wave, for which the element at x fires at `delay_us + x * slope_us_per_mm`.

    The scanner fixes these delays. The wave's angle follows from them and the tissue's sound speed.
    """

    slope_us_per_mm: float = 0.0
    delay_us: float = 0.0

    def angle(self, mm_per_us: float) -> float:
        """In radians from the z axis, towards positive x."""
        sine = self.slope_us_per_mm * mm_per_us
        if not abs(sine) < 1:
            raise ValueError(f"the transmit delays steer no wave at {1000 * mm_per_us:.0f} m/s")
        return math.asin(sine)


@dataclass(frozen=True)
class Travel:
    """The timing that every beamformer shares."""

    mm_per_us: float
    offset_us: float  # how long after the first sample sound would arrive from no distance at all
    echo: bool

    @classmethod
    def of(cls, probe: Probe, sampling: Sampling, focusing: Focusing, echo: bool) -> "Travel":
        lens_us = probe.lens_delay_us * (2 if echo else 1)
        offset_us = lens_us + focusing.time_zero_us - sampling.first_sample_us
        return cls(focusing.sound_speed_m_per_s / 1000, offset_us, echo)

    def outward_us_per_mm(self, wave: PlaneWave) -> float:
        """How much later the wave comes for each mm of depth. Light takes no time."""
        return math.cos(wave.angle(self.mm_per_us)) / self.mm_per_us if self.echo else 0.0

    def arrival_us(self, z_mm: NDArray, offset_mm: NDArray | float) -> NDArray:
        """From the first sample, at an element `offset_mm` to a pixel's side, with no steering."""
        outward_us = z_mm * self.outward_us_per_mm(PlaneWave())
        return self.offset_us + outward_us + np.hypot(z_mm, offset_mm) / self.mm_per_us


def per_wave(channels: NDArray, waves: Sequence[PlaneWave]) -> NDArray:
    """(wave, element, time) samples. With no steered waves, `channels` is one (element, time) record."""
    if not waves:
        return channels[None]
    if channels.ndim != 3 or len(channels) != len(waves):
        raise ValueError(f"expected a record for each of {len(waves)} waves, not the shape {channels.shape}")
    return channels


def aperture_weights(
    z_mm: NDArray, offset_mm: NDArray, probe: Probe, focusing: Focusing
) -> NDArray[np.float64]:
    """The weight of an element `offset_mm` to the side of a pixel at depth `z_mm`."""
    if not focusing.f_number:
        return np.ones(np.broadcast_shapes(z_mm.shape, offset_mm.shape))
    half_mm = np.maximum(z_mm / (2 * focusing.f_number), LEAST_HALF_APERTURE_PITCHES * probe.pitch_mm)
    edge = offset_mm / half_mm
    if share := TAPERED_SHARE[focusing.apodisation]:
        return taper(edge, share)
    return (edge <= 1).astype(np.float64)


def taper(edge: NDArray, share: float) -> NDArray[np.float64]:
    """Tukey's window, where `edge` is 0 at the middle and 1 at the end, and this share of it is tapered."""
    return (1 + np.cos(np.pi * np.clip((edge - 1 + share) / share, 0, 1))) / 2
