"""The shots that a faultless rig would give, in virtual time, as fast as they can be made."""

import numpy as np

from ...drivers.probe import L7_4
from ...sim.emulators.bench import METER_NOISE
from ...sim.light import ENERGY_JITTER, pulse_energy_mj
from ...sim.sound import ECHO_SAMPLING, SAMPLING
from ...sim.world import World
from ..control.rig import Imaging, Timing
from ..imaging.beamforming.focusing import BathFocusing
from ..imaging.records import Shot

ECHO_EVERY = 4


class VirtualRig:
    def __init__(self, world: World, imaging: Imaging | None = None, seed: int = 0) -> None:
        imaging, self.timing = imaging or Imaging(model="live"), Timing()
        self.world, self._rng, self._number = world, np.random.default_rng(seed), 0
        self.setup = imaging.setup(
            (L7_4, SAMPLING, ECHO_SAMPLING), BathFocusing(), self.timing.rate_hz, simulated=True
        )

    def shot(self, power_w: float = 0.0) -> Shot:
        """One period: a burst of this power, if any, and then a pulse."""
        number, wavelengths_nm, rate_hz = self._number, self.setup.wavelengths_nm, self.timing.rate_hz
        self._number += 1
        self.world.advance(1 / rate_hz, power_w * self.timing.burst_ms / 1000)
        wavelength_nm = wavelengths_nm[number // 2 % len(wavelengths_nm)]
        energy_mj = pulse_energy_mj(wavelength_nm) * self._rng.normal(1, ENERGY_JITTER)
        return Shot(
            number=number,
            time_s=number / rate_hz,
            received_s=number / rate_hz,
            wavelength_nm=wavelength_nm,
            aperture=number % 2,
            energy_mj=energy_mj * self._rng.normal(1, METER_NOISE),
            stage_mm=self.world.stage_mm,
            samples=self.world.shot(wavelength_nm, energy_mj, number % 2),
            echo=self.world.echo() if number % ECHO_EVERY == ECHO_EVERY - 1 else None,
        )
