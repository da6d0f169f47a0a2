"""The running averages of each wavelength and aperture, and their images."""

from collections import deque

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from .beamforming.beamformer import Beamformer
from .beamforming.lanes import Floats, aligned_zeros
from .records import Setup, Shot


class Averages:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._beamformers = [  # one for each aperture
            Beamformer(
                replace(setup.probe, elements=len(x_mm), centre_x_mm=float(x_mm.mean())),
                setup.sampling,
                setup.grid,
                setup.focusing,
                threads=1,
            )
            for x_mm in setup.probe.element_x_mm.reshape(setup.apertures, -1)
        ]
        self._shape = (setup.channels, setup.sampling.samples)
        self._count = setup.apertures * len(setup.wavelengths_nm)
        self._fields = aligned_zeros((2 * self._count, *self._beamformers[0].field_shape))
        self.empty()

    def empty(self) -> None:
        apertures = self._setup.apertures
        self._windows = [
            Window(
                self._shape, self._beamformers[index % apertures], self._fields, (2 * index, 2 * index + 1)
            )
            for index in range(self._count)
        ]

    def warm_up(self) -> None:
        for beamformer in self._beamformers:
            beamformer(np.zeros(self._shape, np.int32))

    def add(self, shot: Shot, frames: int) -> None:
        """Average the shot with those of its wavelength and aperture in the last `frames` sweeps."""
        setup = self._setup
        index = setup.apertures * setup.wavelengths_nm.index(shot.wavelength_nm) + shot.aperture
        self._windows[index].add(shot, frames, (frames - 0.5) * setup.sweep_s)

    def images_of(self, sums: NDArray[np.int32], energies_mj: Floats) -> Floats:
        """(wavelength, z, x) envelopes per mJ, of other (wavelength, aperture, channel, time) sums."""
        fields = aligned_zeros((self._setup.apertures, *self._beamformers[0].field_shape))
        images = np.empty((len(sums), *self._setup.grid.shape), np.float32)
        for index, image in enumerate(images):
            for aperture, beamformer in enumerate(self._beamformers):
                beamformer.focus(sums[index, aperture], fields[aperture])
            self._beamformers[0].envelope(fields, dict(enumerate((1 / energies_mj[index]).tolist())), image)
        return images

    @property
    def complete(self) -> bool:
        return all(window.shots for window in self._windows)

    @property
    def oldest_s(self) -> float:
        return min(window.shots[0].time_s for window in self._windows)

    def images(self) -> Floats:
        """(wavelength, z, x) envelopes per mJ.

        Heating changes the signal faster than ablation changes its spectrum, so live averages, which end at
        different times, are all centred on one moment. Long ones are left as they are.
        """
        setup, windows = self._setup, self._windows
        centred = setup.live and all(len(window.shots) > 1 for window in windows)
        newest_s = max(window.shots[-1].time_s for window in windows)
        images = np.empty((len(setup.wavelengths_nm), *setup.grid.shape), np.float32)
        for index, image in enumerate(images):
            weights: dict[int, float] = {}
            for window in windows[setup.apertures * index : setup.apertures * (index + 1)]:
                # In whole shots, so that the host's jitter does not enter the image.
                behind = round((newest_s - window.shots[-1].time_s) * setup.rate_hz)
                weights |= window.slid(min((behind + 0.5) / len(windows), 1.0)) if centred else window.whole()
            self._beamformers[0].envelope(self._fields, weights, image)
        return images


class Window:
    """The latest shots of one wavelength and aperture, and two fields that are beamformed from their sum.

    A slid average is a mix of the sum without its newest shot and the sum without its oldest. The second
    becomes the first when the window moves on, so each shot costs one field.
    """

    def __init__(
        self, shape: tuple[int, int], beamformer: Beamformer, fields: Floats, slots: tuple[int, int]
    ) -> None:
        self.shots: deque[Shot] = deque()
        self._sum = np.zeros(shape, np.int32)  # whole numbers cannot drift
        self._beamformer = beamformer
        self._fields = fields
        self._slots = slots
        self._added = 0
        self._energy_mj = 0.0
        self._held: dict[int, range] = {}  # which of the shots added so far are in each slot's field

    def add(self, shot: Shot, count: int, span_s: float) -> None:
        self.shots.append(shot)
        self._added += 1
        self._sum += shot.samples
        while len(self.shots) > count or shot.time_s - self.shots[0].time_s > span_s:
            self._sum -= self.shots.popleft().samples
        self._energy_mj = sum(shot.energy_mj for shot in self.shots)

    def whole(self) -> dict[int, float]:
        """The weights of the fields that make the mean per mJ."""
        self._hold(self._slots[0], range(self._added - len(self.shots), self._added), None)
        return {self._slots[0]: 1 / self._energy_mj}

    def slid(self, newest_weight: float) -> dict[int, float]:
        """As `whole`, where the newest and oldest shots share one weight, which slides the mean in time."""
        oldest, newest, oldest_weight = self.shots[0], self.shots[-1], 1 - newest_weight
        start, stop = self._added - len(self.shots), self._added
        early, late = self._slots[stop % 2], self._slots[1 - stop % 2]
        self._hold(early, range(start, stop - 1), newest)
        self._hold(late, range(start + 1, stop), oldest)
        energy_mj = self._energy_mj - newest_weight * oldest.energy_mj - oldest_weight * newest.energy_mj
        return {early: oldest_weight / energy_mj, late: newest_weight / energy_mj}

    def _hold(self, slot: int, shots: range, without: Shot | None) -> None:
        if self._held.get(slot) != shots:
            self._beamformer.focus(self._sum - without.samples if without else self._sum, self._fields[slot])
            self._held[slot] = shots
