"""Steered plane waves on the tuned beamformer.

That beamformer is fast because a delay depends only on depth and on the offset between pixel and element.
A steered wave's delay also grows with x. But once each element's record is advanced by the time at which
that element fired, what remains again depends only on depth and offset, though now on the offset's sign.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Probe
from ....models.jit import kernel
from .band_pass import BandPass
from .lanes import LANES, Floats
from .tables import Columns, Delays, Indices, element_spans, reach_of
from .travel import PlaneWave, Travel


class Shear(NamedTuple):
    """One wave's firing times, as a delay for each element's record and a time that they all share."""

    delays_us: NDArray[np.floating]  # (element,), none negative
    last_us: float  # when the last element fires


def shear_of(wave: PlaneWave, probe: Probe) -> Shear:
    fired_us = wave.delay_us + wave.slope_us_per_mm * probe.element_x_mm
    return Shear(fired_us.max() - fired_us, float(fired_us.max()))


class SteeredDelays:
    """One table of delays, which is filled again for each wave. Keeping them all would take gigabytes."""

    def __init__(
        self,
        probe: Probe,
        travel: Travel,
        columns: Columns,
        z_mm: NDArray,
        weight: NDArray,
        band_pass: BandPass,
    ) -> None:
        """`z_mm` is (summed row, 1), and `weight` is the aperture's, as (summed row, distance)."""
        self._probe = probe
        self._travel = travel
        self._band_pass = band_pass
        self._z_mm = z_mm[:, 0]
        reach = reach_of(weight)
        middle = weight.shape[1] - 1
        offsets = np.arange(-middle, middle + 1)
        self._offset_mm = offsets * probe.pitch_mm / columns.phases
        inward_us = np.hypot(z_mm, self._offset_mm) / travel.mm_per_us
        self._inward = (inward_us * band_pass.rate_mhz).astype(np.float32)
        self._aperture = np.ascontiguousarray(weight[:, abs(offsets)], np.float32)
        self._reach = reach
        self.table = Delays(
            starts=np.full(self._inward.shape, LANES, np.int32),
            weights=np.zeros((*self._inward.shape, 2), np.float32),
            spans=element_spans(reach, columns, probe.elements),
            middle=middle,
        )

    def fill(self, wave: PlaneWave) -> tuple[int, int] | None:
        """Make `table` this wave's. Returns the first and last row of the analytic signal that it reads."""
        travel, band_pass = self._travel, self._band_pass
        down_us = travel.offset_us + shear_of(wave, self._probe).last_us
        down_us += self._z_mm * travel.outward_us_per_mm(wave)
        across_us = -wave.slope_us_per_mm * self._offset_mm  # an offset runs from the pixel to the element
        first, last = _fill(
            self.table,
            self._inward,
            (down_us * band_pass.rate_mhz).astype(np.float32),
            (across_us * band_pass.rate_mhz).astype(np.float32),
            self._aperture,
            self._reach,
            band_pass.last,
            band_pass.run,
        )
        return (first, last + 1) if first <= last else None


@kernel
def _fill(
    table: Delays,
    inward: Floats,
    down: Floats,
    across: Floats,
    aperture: Floats,
    reach: Indices,
    end: int,
    run: int,
) -> tuple[int, int]:
    """A delay, in rows of the analytic signal, is `inward[row, offset] + down[row] + across[offset]`.

    Returns the least and greatest of those that lie before `end`, rounded down.
    """
    starts, weights = table.starts, table.weights.reshape(len(down), -1)
    first, last = np.int32(end), np.int32(-1)
    for row in range(len(down)):
        left = np.uintp(table.middle + 1 - reach[row])
        for step in range(np.uintp(max(2 * reach[row] - 1, 0))):
            offset = left + step
            sample = inward[row, offset] + down[row] + across[offset]
            recorded = (sample >= 0) & (sample < np.float32(end))
            earlier = np.int32(sample if recorded else np.float32(0))
            weight = aperture[row, offset] * np.float32(recorded)
            later_weight = weight * (sample - np.float32(earlier))
            starts[row, offset] = earlier * np.int32(2 * run) + np.int32(LANES)
            weights[row, offset + offset] = weight - later_weight
            weights[row, offset + offset + np.uintp(1)] = later_weight
            first = min(first, earlier if recorded else np.int32(end))
            last = max(last, earlier if recorded else np.int32(-1))
    return int(first), int(last)
