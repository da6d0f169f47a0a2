"""Sound on its way from the scatterers to the scanner's samples."""

import functools

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from .head import Head
from .jit import kernel
from .tissue import WATER_M_PER_S, Floats, Scatterers

FULL_SCALE = 8191  # 14 bits
ELEMENT_WIDTH_WAVES = 0.25 / 0.28
RECEIVER_OVER_BAND = 11 / 7  # the receiver's noise reaches this far past the probe's band
REDRAW_SHARE = 0.002  # a source is sent again when it has changed by this much


class Arrivals:
    """Impulses at the elements, (element, time), brought up to date by sending only what has changed."""

    def __init__(
        self,
        head: Head,
        points: Scatterers,
        element_x_mm: NDArray,
        speed_m_per_s: float,
        attenuation_np_per_m: float,
        *,
        echo: bool = False,
    ) -> None:
        self._x_mm = points.x_mm
        self._z_mm = points.z_mm + np.float32(head.standoff_mm)
        self._element_x_mm = element_x_mm.astype(np.float32)
        sampling = head.echo_sampling if echo else head.sampling
        # Rays are straight, and slowed by the share of their path that lies in water.
        tissue_share = points.depth_mm / self._z_mm
        slowness = tissue_share / speed_m_per_s + (1 - tissue_share) / WATER_M_PER_S
        self._samples_per_mm = (1000 * sampling.rate_mhz * slowness).astype(np.float32)
        self._loss_per_mm = (tissue_share * attenuation_np_per_m / 1000).astype(np.float32)
        self._lens_samples = head.probe.lens_delay_us * sampling.rate_mhz
        self._trips = float(echo)  # from the array to the point, before the one back
        self._sent = np.zeros(len(points.x_mm), np.float32)
        self._impulses = np.zeros((len(element_x_mm), sampling.samples + 2), np.float32)

    def update(self, strength: Floats) -> Floats:
        """The impulses when the points have these strengths."""
        change = strength - self._sent
        changed = np.flatnonzero(abs(change) > REDRAW_SHARE * abs(strength))
        self._sent[changed] = strength[changed]
        sources = (self._x_mm, self._z_mm, change, self._samples_per_mm, self._loss_per_mm)
        x_mm, z_mm, change, samples_per_mm, loss_per_mm = (values[changed] for values in sources)
        delay = self._lens_samples + self._trips * (self._lens_samples + z_mm * samples_per_mm)
        change *= np.exp(-self._trips * z_mm * loss_per_mm)
        _radiate(x_mm, z_mm, change, delay, samples_per_mm, loss_per_mm, self._element_x_mm, self._impulses)
        return self._impulses[:, :-2]


@kernel
def _radiate(
    x_mm: Floats,
    z_mm: Floats,
    strength: Floats,
    delay: Floats,
    samples_per_mm: Floats,
    loss_per_mm: Floats,
    element_x_mm: Floats,
    impulses: Floats,
) -> None:
    """Add each point's impulse to (element, time) `impulses`, `delay` samples after time zero."""
    f = np.float32
    bins, early, late = np.empty(len(x_mm), np.uint32), np.empty_like(x_mm), np.empty_like(x_mm)
    beyond_record = f(impulses.shape[1] - 2)
    for element, trace in enumerate(impulses):
        for i in range(len(x_mm)):
            across = x_mm[i] - element_x_mm[element]
            distance = np.sqrt(across * across + z_mm[i] * z_mm[i])
            # Series for a strip element's sinc(u) cos(angle) and for exp(-loss) vectorise.
            u2 = (f(ELEMENT_WIDTH_WAVES) * across / distance) ** 2
            directivity = (f(1) - u2) * (f(1) - u2 * (f(0.645) - f(0.155) * u2)) * z_mm[i] / distance
            loss = loss_per_mm[i] * distance
            spread = np.sqrt(distance) * (f(1) + loss * (f(1) + loss * (f(0.5) + loss / f(6))))
            arrival = min(delay[i] + distance * samples_per_mm[i], beyond_record)
            amplitude, whole = strength[i] * directivity / spread, np.int32(arrival)
            bins[i], late[i] = whole, amplitude * (arrival - f(whole))
            early[i] = amplitude - late[i]
        for i in range(len(x_mm)):
            trace[bins[i]] += early[i]
            trace[bins[i] + np.uint32(1)] += late[i]


@functools.cache
def _response(head: Head, samples: int) -> NDArray[np.complex64]:
    """The probe's band, as a Gaussian. A small source's pulse is bipolar, hence the quarter turn."""
    mhz = np.fft.rfftfreq(samples, 1 / head.sampling.rate_mhz)
    low, high = head.probe.band_mhz
    response = 1j * 0.5 ** ((2 * mhz - low - high) / (high - low)) ** 2 * np.minimum(mhz / 2, 1) ** 2
    return response[mhz < RECEIVER_OVER_BAND * high].astype(np.complex64)


def receive(head: Head, impulses: Floats, noise_counts: float, rng: np.random.Generator) -> Floats:
    """Impulses through the probe's band, plus the receiver's noise, in converter counts."""
    samples = impulses.shape[1]
    response = _response(head, samples)
    spectrum = np.asarray(scipy.fft.rfft(impulses))[:, : len(response)] * response
    if noise_counts:
        noise = rng.standard_normal((*spectrum.shape, 2), np.float32).view(np.complex64)[..., 0]
        spectrum += noise * float(noise_counts * samples / np.sqrt(4 * len(response)))
    return np.asarray(scipy.fft.irfft(spectrum, samples))


def digitise(counts: Floats) -> NDArray[np.int16]:
    return np.rint(counts).clip(-FULL_SCALE - 1, FULL_SCALE).astype(np.int16)
