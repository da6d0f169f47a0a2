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
    """Those of one block. Each stretch of the stage's travel has at most one for each part of a pitch."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._held: dict[float, Reference] = {}  # by the stage's position, oldest first

    @property
    def positions_mm(self) -> tuple[float, ...]:
        return tuple(self._held)

    def serving(self, stage_mm: float) -> Reference | None:
        """The one to compare with here."""
        reference_mm = self._setup.serving_reference_mm(self._held, stage_mm)
        return None if reference_mm is None else self._held[reference_mm]

    def add(self, new: Reference, block_is_burnt: bool = False) -> bool:
        """Returns whether it may show the same block as the others. If not, they are dropped.

        It replaces the near ones that are in step with it or, on a burnt block, all the near ones.
        """
        same_block = bool(self._held)
        if old := self.serving(new.stage_mm):
            displacement = old.trace(new.images, new.bmode, new.stage_mm)
            same_block = displacement is not None
            if displacement is not None:
                slip_x_mm = displacement.slip_mm[0] - (new.stage_mm - old.stage_mm) + old.slip_mm[0]
                new = dataclasses.replace(new, slip_mm=(slip_x_mm, displacement.slip_mm[1] + old.slip_mm[1]))
        for old_mm in self.positions_mm:
            is_near = abs(old_mm - new.stage_mm) <= self._setup.reference_reach_mm / 2
            is_outdated = block_is_burnt or self._setup.serves(old_mm, new.stage_mm, in_step=True)
            if not same_block or (is_near and is_outdated):
                del self._held[old_mm]
        self._held[new.stage_mm] = new
        return same_block
