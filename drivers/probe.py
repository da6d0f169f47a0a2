"""The geometry of an array and the timing of its samples."""

import msgspec
import numpy as np
from numpy.typing import NDArray


class Probe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A linear array at z = 0. Element 0 has the lowest x."""

    elements: int
    pitch_mm: float
    band_mhz: tuple[float, float]
    lens_delay_us: float = 0.0  # one way
    centre_x_mm: float = 0.0

    @property
    def element_x_mm(self) -> NDArray[np.floating]:
        return self.centre_x_mm + (np.arange(self.elements) - (self.elements - 1) / 2) * self.pitch_mm


class Sampling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """When a record's samples were taken, counted from the light pulse or the transmitted pulse's peak."""

    rate_mhz: float
    samples: int
    first_sample_us: float = 0.0


# The lens adds 0.887 mm of path at 1540 m/s.
L7_4 = Probe(elements=128, pitch_mm=0.298, band_mhz=(4.0, 7.0), lens_delay_us=0.576)
