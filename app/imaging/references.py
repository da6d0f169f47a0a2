"""A block's references: gathering one from shots, and choosing among those taken along the stage's travel."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from .change.reference import Reference
from .records import Setup, Shot


class Gathering:
    """The sums of the shots of one reference."""

    def __init__(self, setup: Setup, number: int) -> None:
        self.number = number
        self._setup = setup
        shape = (len(setup.wavelengths_nm), setup.apertures)
        self._sums = np.zeros((*shape, setup.channels, setup.sampling.samples), np.int32)
        self._energies_mj = np.zeros(shape, np.float32)
        self._counts = np.zeros(shape, int)
        self._echo_sum = np.zeros((setup.probe.elements, setup.echo_sampling.samples), np.int32)
        self._echoes = 0

    def add(self, shot: Shot) -> None:
        place = (self._setup.wavelengths_nm.index(shot.wavelength_nm), shot.aperture)
        self._sums[place] += shot.samples
        self._energies_mj[place] += shot.energy_mj
        self._counts[place] += 1
        if shot.echo is not None:
            self._echo_sum += shot.echo
            self._echoes += 1

    @property
    def complete(self) -> bool:
        return bool(self._counts.min() >= self._setup.reference_averages)

    @property
    def sums(self) -> NDArray[np.int32]:
        """(wavelength, aperture, channel, time)."""
        return self._sums

    @property
    def energies_mj(self) -> NDArray[np.float32]:
        """(wavelength, aperture), summed like the samples."""
        return self._energies_mj

    def echo(self) -> NDArray[np.int16] | None:
        """The mean (element, time) echo frame."""
        return np.rint(self._echo_sum / self._echoes).astype(np.int16) if self._echoes else None


class References:
    """Those of one block. There is at most one for each stretch of the stage's travel."""

    def __init__(self, reach_mm: float) -> None:
        self._reach_mm = reach_mm
        self._held: list[Reference] = []

    @property
    def positions_mm(self) -> tuple[float, ...]:
        return tuple(each.stage_mm for each in self._held)

    def nearest(self, stage_mm: float) -> Reference | None:
        """The one to compare with here, even from beyond its reach, while half of its view is shared."""
        near = [each for each in self._held if abs(each.stage_mm - stage_mm) <= 2 * self._reach_mm]
        return min(near, key=lambda each: abs(each.stage_mm - stage_mm), default=None)

    def add(self, new: Reference) -> bool:
        """Returns whether it may show the same block as the others. If not, they are dropped."""
        same_block = bool(self._held)
        if old := self.nearest(new.stage_mm):
            displacement = old.trace(new.images, new.bmode, new.stage_mm)
            same_block = displacement is not None
            if displacement is not None:
                slip_x_mm = displacement.slip_mm[0] - (new.stage_mm - old.stage_mm) + old.slip_mm[0]
                new = dataclasses.replace(new, slip_mm=(slip_x_mm, displacement.slip_mm[1] + old.slip_mm[1]))
        apart = [each for each in self._held if abs(each.stage_mm - new.stage_mm) > self._reach_mm / 2]
        self._held = [*apart, new] if same_block else [new]
        return same_block
