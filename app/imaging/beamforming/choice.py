"""Which beamformer is the quicker for a linear array."""

from collections.abc import Sequence

from ....drivers.probe import Probe, Sampling
from ....models.threads import THREADS
from ..grid import Grid
from . import interpolation
from .beamformer import Beamformer
from .focusing import Focusing
from .general import Elements, GeneralBeamformer
from .mirror import find_mirror
from .tables import Spectrum, choose_columns
from .travel import PlaneWave, Travel

PAIR_COST = 4  # of summing a mirrored pair of elements at any point, against one element on the tuned columns


def quicker_beamformer(
    probe: Probe,
    sampling: Sampling,
    grid: Grid,
    focusing: Focusing,
    *,
    echo: bool = False,
    waves: Sequence[PlaneWave] = (),
    threads: int = THREADS,
) -> Beamformer | GeneralBeamformer:
    """The tuned beamformer sums as finely as the band needs, however coarse the pixels are. The general one
    takes longer over each point, but sums only at the pixels.
    """
    travel = Travel.of(probe, sampling, focusing, echo or bool(waves))
    spectrum = Spectrum.of(focusing.band_for(probe), focusing.f_number, travel, waves)
    rows = grid.rows / interpolation.row_stride(spectrum.down * grid.pixel_mm)
    tuned_cost = rows * choose_columns(probe, grid, spectrum).total * probe.elements

    elements = Elements.of(probe)
    pairs, _ = find_mirror(elements.positions_mm, None, waves or [PlaneWave()], grid.centre_x_mm)
    if PAIR_COST * grid.rows * grid.columns * len(pairs) <= tuned_cost:
        return GeneralBeamformer(
            elements, probe, sampling, grid, focusing, echo=echo, waves=waves, threads=threads
        )
    return Beamformer(probe, sampling, grid, focusing, echo=echo, waves=waves, threads=threads)
