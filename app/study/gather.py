"""From a stream of shots to a study's images. It does no I/O."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ..imaging.grid import Grid
from ..imaging.processor import Processor
from ..imaging.quality import judge, shot_problem
from ..imaging.records import Problem, Setup, Shot

ECHO_WITHIN_SHOTS = 40  # a scanner that has sent no B-mode frame by then is not set to


def warm_up() -> None:
    """Compile the check of a shot, which is best done before the laser is on."""
    judge(np.zeros((1, 64), np.int16))


class Gatherer:
    """Keeps exactly `setup.averages` usable shots for each of the setup's wavelengths and apertures."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.rejected: Counter[Problem] = Counter()
        self._shots: dict[float, list[list[Shot]]] = {  # by wavelength, and then by aperture
            nm: [[] for _ in range(setup.apertures)] for nm in setup.wavelengths_nm
        }
        self._echo: NDArray | None = None
        self._shots_seen = 0

    def add(self, shot: Shot) -> bool:
        """Returns whether the shot was kept."""
        self._shots_seen += 1
        _, problem = shot_problem(shot, self.setup)
        if problem:
            self.rejected[problem] += 1
            return False
        if shot.echo is not None:
            self._echo = shot.echo
        kept = self._shots[shot.wavelength_nm][shot.aperture]
        if len(kept) == self.setup.averages:
            return False
        # The tissue is at rest, so no shot is too old for the average.
        kept.append(replace(shot, time_s=0.0, echo=None, reference=0))
        return True

    @property
    def frames(self) -> int:
        """How many whole frames have been kept, at all wavelengths together."""
        return sum(map(self._frames_at, self._shots))

    @property
    def complete_nm(self) -> list[float]:
        """The wavelengths that need no more shots."""
        return [nm for nm in self._shots if self._frames_at(nm) == self.setup.averages]

    @property
    def done(self) -> bool:
        echoed = self._echo is not None or self._shots_seen >= ECHO_WITHIN_SHOTS
        return echoed and len(self.complete_nm) == len(self._shots)

    def images(
        self, wavelength_nm: float, grid: Grid, counts: Sequence[int]
    ) -> tuple[dict[int, NDArray[np.float32]], NDArray[np.float32] | None]:
        """A complete wavelength's (z, x) image at each number of averages, and the B-mode image."""
        processor = Processor(replace(self.setup, wavelengths_nm=(wavelength_nm,), grid=grid, model=None))
        frames = list(zip(*self._shots[wavelength_nm], strict=True))
        images = {}
        bmode = None
        # Latest first, so that the noisier images are not of the laser's first pulses.
        for count, frame in enumerate(reversed(frames), 1):
            for shot in frame:
                processor.add(replace(shot, echo=self._echo) if count == 1 else shot)
            if count in counts:
                made = processor.map()
                if made.images is None:
                    raise ValueError(f"there is no image at {wavelength_nm:g} nm: {made.summary.problem}")
                images[count] = made.images[0]
                bmode = made.bmode
        return images, bmode

    def _frames_at(self, wavelength_nm: float) -> int:
        return min(map(len, self._shots[wavelength_nm]))
