"""The shots that a faultless rig would give, in virtual time, as fast as they can be made."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from ...sim.emulators.bench import METER_NOISE
from ...sim.light import ENERGY_JITTER, pulse_energy_mj
from ...sim.world import World
from ..control.field_of_view import FieldOfView
from ..control.rig import Imaging, Timing
from ..imaging.beamforming.focusing import BathFocusing
from ..imaging.records import Shot

ECHO_EVERY = 4


class VirtualRig:
    def __init__(self, world: World, imaging: Imaging | None = None, seed: int = 0) -> None:
        head = world.head
        self.world = world
        self.timing = Timing(rate_hz=head.laser_rate_hz)
        setup = (imaging or Imaging(model="live")).setup(
            (head.probe, head.sampling, head.echo_sampling),
            BathFocusing(),
            head.laser_rate_hz,
            simulated=True,
            apertures=head.apertures,
            grid=FieldOfView(top_mm=head.standoff_mm).grid(head.probe, world.focus_mm),
        )
        self.setup = replace(setup, focus_x_mm=world.focus_mm[0])
        self._rng = np.random.default_rng(seed)
        self._number = 0
        self._references = 0

    def shot(self, power_w: float = 0.0, reference: int = 0) -> Shot:
        """One period: a burst of this power, if any, and then a pulse."""
        setup, number = self.setup, self._number
        self._number += 1
        self.world.advance(1 / setup.rate_hz, power_w * self.timing.burst_ms / 1000)
        frame, aperture = divmod(number, setup.apertures)
        wavelength_nm = setup.wavelengths_nm[frame % len(setup.wavelengths_nm)]
        energy_mj = pulse_energy_mj(wavelength_nm) * self._rng.normal(1, ENERGY_JITTER)
        return Shot(
            number=number,
            time_s=number / setup.rate_hz,
            received_s=number / setup.rate_hz,
            wavelength_nm=wavelength_nm,
            aperture=aperture,
            energy_mj=energy_mj * self._rng.normal(1, METER_NOISE),
            stage_mm=self.world.stage_mm,
            reference=reference,
            heating=power_w > 0,
            samples=self.world.shot(wavelength_nm, energy_mj, aperture),
            echo=self.world.echo() if number % ECHO_EVERY == ECHO_EVERY - 1 else None,
        )

    def reference_shots(self) -> Iterator[Shot]:
        """All the shots of one more reference."""
        setup = self.setup
        self._references += 1
        for _ in range(setup.reference_averages * setup.apertures * len(setup.wavelengths_nm)):
            yield self.shot(reference=self._references)
