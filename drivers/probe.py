"""The geometry of an array and the timing of its samples."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

# Far wider than any scanner needs. They are checked wherever a description is read from a link or a file.
Positive = Annotated[float, Meta(ge=1e-3, le=1e5)]
Offset = Annotated[float, Meta(ge=-1e5, le=1e5)]


class Probe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A linear array at z = 0. Element 0 has the lowest x."""

    elements: Annotated[int, Meta(ge=2, le=4096)]
    pitch_mm: Positive
    band_mhz: tuple[Positive, Positive]
    lens_delay_us: Offset = 0.0  # one way
    centre_x_mm: Offset = 0.0

    @property
    def element_x_mm(self) -> NDArray[np.floating]:
        """(element,) the centre of each."""
        return self.centre_x_mm + (np.arange(self.elements) - (self.elements - 1) / 2) * self.pitch_mm


class Sampling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """When a record's samples were taken, counted from the light pulse or the transmitted pulse's peak."""

    rate_mhz: Positive
    samples: Annotated[int, Meta(ge=1, le=2**20)]
    first_sample_us: Offset = 0.0


# The lens adds 0.887 mm of path at 1540 m/s.
L7_4 = Probe(elements=128, pitch_mm=0.298, band_mhz=(4.0, 7.0), lens_delay_us=0.576)
