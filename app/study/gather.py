"""From a stream of shots to a study's images. It does no I/O."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ..imaging.processor import Processor
from ..imaging.quality import judge
from ..imaging.records import Problem, Setup, Shot

ECHO_WITHIN_SHOTS = 40  # a scanner that has sent no B-mode frame by then is not set to


class Gatherer:
    """Keeps exactly `averages` sound shots of each wavelength and half."""

    def __init__(self, wavelengths_nm: Sequence[float], averages: int, min_snr_db: float) -> None:
        self._averages, self._min_snr_db = averages, min_snr_db
        self._shots: dict[float, tuple[list[Shot], list[Shot]]] = {nm: ([], []) for nm in wavelengths_nm}
        self._echo: NDArray | None = None
        self.seen = 0
        judge(np.zeros((1, 64), np.int16))  # compile it before the laser is on
        self.rejected: Counter[Problem] = Counter()

    def add(self, shot: Shot) -> bool:
        """Returns whether the shot was kept."""
        self.seen += 1
        if problem := self._problem(shot):
            self.rejected[problem] += 1
            return False
        self._echo = self._echo if shot.echo is None else shot.echo
        shots = self._shots[shot.wavelength_nm][shot.aperture]
        if wanted := len(shots) < self._averages:
            # The tissue is at rest, so no shot is too old for the average.
            shots.append(replace(shot, time_s=0.0, echo=None))
        return wanted

    @property
    def complete_nm(self) -> list[float]:
        return [nm for nm, halves in self._shots.items() if min(map(len, halves)) == self._averages]

    @property
    def done(self) -> bool:
        echoed = self._echo is not None or self.seen >= ECHO_WITHIN_SHOTS
        return echoed and len(self.complete_nm) == len(self._shots)

    def images(
        self, setup: Setup, wavelength_nm: float, counts: Sequence[int]
    ) -> tuple[dict[int, NDArray[np.float32]], NDArray[np.float32] | None]:
        """A complete wavelength's (z, x) image at each number of averages, and the B-mode image."""
        alone = replace(setup, wavelengths_nm=(wavelength_nm,), averages=self._averages, model=None)
        processor, images, bmode = Processor(alone), {}, None
        # Latest first, so that the noisier images are not of the laser's first pulses.
        for count, pair in enumerate(zip(*map(reversed, self._shots[wavelength_nm]), strict=True), 1):
            for shot in pair:
                processor.add(replace(shot, echo=self._echo) if count == 1 else shot)
            if count in counts:
                made = processor.map()
                if made.images is None:
                    raise ValueError(f"there is no image at {wavelength_nm:g} nm: {made.summary.problem}")
                images[count], bmode = made.images[0], made.bmode
        return images, bmode

    def _problem(self, shot: Shot) -> Problem | None:
        if shot.problem or shot.wavelength_nm not in self._shots:
            return shot.problem or Problem.TUNING
        snr_db, swamped = judge(shot.samples)
        if swamped:
            return Problem.HIFU
        return None if snr_db >= self._min_snr_db and shot.energy_mj > 0 else Problem.NO_SIGNAL
