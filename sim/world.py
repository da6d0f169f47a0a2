"""One block under the imaging head: what the scanner would receive, and what is truly ablated."""

import numpy as np
from numpy.typing import NDArray

from ..drivers.probe import L7_4
from .heat import BATH_C, FREQUENCY_MHZ, Heat
from .light import Light
from .sound import CHANNELS, FULL_SCALE, SAMPLING, Arrivals, digitise, receive
from .tissue import Block, Family, Floats

FOCUS_MM = (0.0, 9.0)  # (x, z) in the image: the HIFU head and the array move together
NOISE_COUNTS = 150.0
COUNTS_PER_PRESSURE = 4000.0
COUNTS_PER_ECHO = 1000.0
CLUTTER_PER_MJ = 0.4
MAX_ADVANCE_S = 0.1


class World:
    """Seeded and clockless: time passes only in `advance`. A point at x in the image is at x + `stage_mm`."""

    def __init__(
        self, seed: int, *, focus_mm: tuple[float, float] = FOCUS_MM, family: Family | None = None
    ) -> None:
        block_rng, self._rng = np.random.default_rng(seed).spawn(2)
        self.focus_mm = focus_mm
        self.stage_mm = 0.0
        self.block = Block(block_rng, focus_mm[1], family or Family())
        self.heat = Heat(self.block, focus_mm[1])
        self._light = Light(self.block, self.heat)
        self._element_gain = block_rng.normal(1, 0.05, (2, CHANNELS, 1)).astype(np.float32)
        self._bubbles = 3 * block_rng.standard_normal(len(self.block.scatterers.x_mm), np.float32)
        self._cached_at_mm = self.stage_mm
        self._cache: dict[tuple[float | None, int], Arrivals] = {}
        self._echoes: dict[int, Floats] = {}

    def advance(self, seconds: float, energy_j: float = 0.0) -> None:
        """Let time pass while this much acoustic energy enters the tissue."""
        steps = int(np.ceil(seconds / MAX_ADVANCE_S - 1e-9))
        for _ in range(steps):
            self.heat.advance(seconds / steps, energy_j / steps, self.stage_mm + self.focus_mm[0])

    def shot(
        self, wavelength_nm: float, energy_mj: float, half: int, hifu: bool = False, averages: int = 1
    ) -> NDArray[np.int16]:
        """(64, time) samples of one pulse, or of the mean of `averages` pulses on unchanging tissue."""
        pressure = self._light.pressure(wavelength_nm, self.stage_mm)
        impulses = self._arrivals(wavelength_nm, half).update(pressure) * float(COUNTS_PER_PRESSURE)
        # Light absorbed on the probe's face launches a plane wave, whose echoes appear twice as deep.
        echoes = self._echoes[half] if half in self._echoes else self._reflect(half)
        impulses += CLUTTER_PER_MJ * echoes[:, : SAMPLING.samples]
        impulses *= float(energy_mj) * self._element_gain[half]
        counts = receive(impulses, NOISE_COUNTS / averages**0.5, self._rng)
        if hifu:
            cycles = FREQUENCY_MHZ * np.arange(SAMPLING.samples) / SAMPLING.rate_mhz
            counts += 2 * FULL_SCALE * np.sin(2 * np.pi * (cycles + self._rng.random((CHANNELS, 1))))
        return digitise(counts)

    def echo(self) -> NDArray[np.int16]:
        """(128, time) samples of one unsteered plane wave."""
        impulses = np.concatenate([self._reflect(half) * self._element_gain[half] for half in (0, 1)])
        return digitise(receive(impulses * COUNTS_PER_ECHO, NOISE_COUNTS, self._rng))

    def lesion(self, x_mm: NDArray, z_mm: NDArray) -> NDArray[np.bool_]:
        """The truth at these image positions, as (z, x)."""
        return self.heat.lesion(x_mm + self.stage_mm, z_mm)

    def _reflect(self, half: int) -> Floats:
        points = self.block.scatterers
        cooked = self.heat.coagulation[points.row, points.column]
        boiling = np.clip((self.heat.rise_k[points.row, points.column] + BATH_C - 100) / 50, 0, 1)
        strength = points.reflecting * (1 + cooked * float(self.block.ablated_echo_factor - 1))
        echoes = self._echoes[half] = self._arrivals(None, half).update(strength + boiling * self._bubbles)
        return echoes

    def _arrivals(self, wavelength_nm: float | None, half: int) -> Arrivals:
        if self._cached_at_mm != self.stage_mm:
            self._cached_at_mm, self._cache, self._echoes = self.stage_mm, {}, {}
        if (wavelength_nm, half) not in self._cache:
            block, x_mm = self.block, L7_4.element_x_mm.reshape(2, CHANNELS)[half] + self.stage_mm
            medium = (block.sound_speed_m_per_s, block.attenuation_np_per_m)
            self._cache[wavelength_nm, half] = Arrivals(
                block.scatterers, x_mm, *medium, echo=wavelength_nm is None
            )
        return self._cache[wavelength_nm, half]
