"""One block under the imaging head: what the scanner would receive, and what is truly ablated."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from .head import PAPER, Head
from .heat import BATH_C, Heat
from .light import Light
from .motion import Motion, sample
from .sound import FULL_SCALE, Arrivals, digitise, receive
from .tissue import X_MM, Family, Floats, TissueBlock

COUNTS_PER_PRESSURE = 4000.0
COUNTS_PER_ECHO = 1000.0
CLUTTER_PER_MJ = 0.4
MAX_ADVANCE_S = 0.1


class World:
    """Seeded and clockless: time passes only in `advance`. A point at x in the image is at x + `stage_mm`."""

    def __init__(
        self,
        seed: int,
        *,
        head: Head = PAPER,
        focus_mm: tuple[float, float] | None = None,
        family: Family | None = None,
    ) -> None:
        block_rng, self._rng = np.random.default_rng(seed).spawn(2)
        self.head = head
        self.focus_mm = focus_mm or head.focus_mm
        self.stage_mm = 0.0
        self.clutter_per_mj = CLUTTER_PER_MJ
        focus_z_mm = self.focus_mm[1] - head.standoff_mm
        self.block = TissueBlock(block_rng, focus_z_mm, family or Family(), head.scatterers_per_mm2)
        self.heat = Heat(self.block, head.bowl, focus_z_mm)
        self.light = Light(self.block, self.heat)
        self._element_gain = block_rng.normal(1, 0.05, (head.apertures, head.channels, 1)).astype(np.float32)
        self._bubbles = 3 * block_rng.standard_normal(len(self.block.scatterers.x_mm), np.float32)
        self._motion: Motion | None = None
        self._points = self.block.scatterers  # where they are now
        self._forget_arrivals()

    def advance(self, seconds: float, energy_j: float = 0.0) -> None:
        """Let time pass while this much acoustic energy enters the tissue."""
        steps = int(np.ceil(seconds / MAX_ADVANCE_S - 1e-9))
        for _ in range(steps):
            self.heat.advance(seconds / steps, energy_j / steps, self.stage_mm + self.focus_mm[0])

    def displace(self, slip_mm: tuple[float, float], shrinkage: float = 0.0, give_mm: float = 3.0) -> None:
        """Shift the block by (x, z) from where it began, and shrink its present lesions (see `Motion`)."""
        self._motion = Motion(self.heat.coagulation, slip_mm, shrinkage, give_mm)
        points = self.block.scatterers
        x_mm, z_mm = self._motion.moved(points.x_mm, points.z_mm)
        self._points = dataclasses.replace(points, x_mm=x_mm, z_mm=z_mm)
        self._forget_arrivals()

    def replace(self) -> None:
        """Undo `displace`."""
        if self._motion is not None:
            self._motion = None
            self._points = self.block.scatterers
            self._forget_arrivals()

    def shot(
        self, wavelength_nm: float, energy_mj: float, aperture: int, hifu: bool = False, averages: int = 1
    ) -> NDArray[np.int16]:
        """(channel, time) samples of one pulse, or of the mean of `averages` pulses on unchanging tissue."""
        head = self.head
        pressure = self.light.pressure(wavelength_nm, self.stage_mm)
        impulses = self.impulses_per_mj(wavelength_nm, pressure, aperture) * float(energy_mj)
        counts = receive(head, impulses, head.noise_counts / averages**0.5, self._rng)
        if hifu:
            cycles = head.bowl.frequency_mhz * np.arange(head.sampling.samples) / head.sampling.rate_mhz
            counts += 2 * FULL_SCALE * np.sin(2 * np.pi * (cycles + self._rng.random((head.channels, 1))))
        return digitise(counts)

    def impulses_per_mj(self, wavelength_nm: float, pressure: Floats, aperture: int) -> Floats:
        """(channel, time) sound at the elements from each scatterer's `pressure`, before band and noise."""
        impulses = self._arrivals(wavelength_nm, aperture).update(pressure) * float(COUNTS_PER_PRESSURE)
        if self.clutter_per_mj:
            # Light absorbed on the probe's face launches a plane wave, whose echoes appear twice as deep.
            echoes = self._echoes[aperture] if aperture in self._echoes else self._reflect(aperture)
            impulses += self.clutter_per_mj * echoes[:, : self.head.sampling.samples]
        impulses *= self._element_gain[aperture]
        return impulses

    def echo(self) -> NDArray[np.int16]:
        """(element, time) samples of one unsteered plane wave."""
        head = self.head
        parts = [self._reflect(aperture) * self._element_gain[aperture] for aperture in range(head.apertures)]
        return digitise(receive(head, np.concatenate(parts) * COUNTS_PER_ECHO, head.noise_counts, self._rng))

    def lesion(self, x_mm: NDArray, z_mm: NDArray) -> NDArray[np.bool_]:
        """The truth at these image positions, as (z, x)."""
        if self._motion is None:
            return self.heat.lesion(x_mm + self.stage_mm, z_mm - self.head.standoff_mm)
        return self.coagulation(*np.meshgrid(x_mm, z_mm)) >= 0.5

    def coagulation(self, x_mm: NDArray, z_mm: NDArray) -> Floats:
        """From 0 to 1 at each of these points of the image, and a half at a lesion's edge."""
        points = (x_mm + self.stage_mm, z_mm - self.head.standoff_mm)
        return sample(self.heat.coagulation, *(self._motion.origin(*points) if self._motion else points))

    def temperature_rise_k(self, x_mm: NDArray, z_mm: NDArray) -> Floats:
        """The truth at these image positions, as (z, x)."""
        return sample(self.heat.rise_k, *np.meshgrid(x_mm + self.stage_mm, z_mm - self.head.standoff_mm))

    def surface_mm(self, x_mm: NDArray) -> NDArray:
        """The z of the tissue's surface in the image, before any displacement."""
        return np.interp(x_mm + self.stage_mm, X_MM, self.block.surface_mm) + self.head.standoff_mm

    def _reflect(self, aperture: int) -> Floats:
        points = self.block.scatterers
        cooked = self.heat.coagulation[points.row, points.column]
        boiling = np.clip((self.heat.rise_k[points.row, points.column] + BATH_C - 100) / 50, 0, 1)
        strength = points.reflecting * (1 + cooked * float(self.block.ablated_echo_factor - 1))
        echoes = self._arrivals(None, aperture).update(strength + boiling * self._bubbles)
        self._echoes[aperture] = echoes
        return echoes

    def _forget_arrivals(self) -> None:
        self._cached_at_mm = self.stage_mm
        self._cache: dict[tuple[float | None, int], Arrivals] = {}
        self._echoes: dict[int, Floats] = {}

    def _arrivals(self, wavelength_nm: float | None, aperture: int) -> Arrivals:
        """Those of one wavelength or, with None, of the echoes."""
        if self._cached_at_mm != self.stage_mm:
            self._forget_arrivals()
        if (wavelength_nm, aperture) not in self._cache:
            head, block = self.head, self.block
            x_mm = head.probe.element_x_mm.reshape(head.apertures, -1)[aperture] + self.stage_mm
            # A block's attenuation is that of the paper's band, and grows in proportion to frequency.
            np_per_m = block.attenuation_np_per_m * head.centre_mhz / PAPER.centre_mhz
            self._cache[wavelength_nm, aperture] = Arrivals(
                head, self._points, x_mm, block.sound_speed_m_per_s, np_per_m, echo=wavelength_nm is None
            )
        return self._cache[wavelength_nm, aperture]
