"""The running average of one wavelength and one half of the array."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from ...models.jit import kernel, read_only
from .records import Shot


class Average:
    """Whole-number sums cannot drift."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shots: deque[Shot] = deque()
        self._sum = np.zeros(shape, np.int32)

    def add(self, shot: Shot, count: int, span_s: float) -> None:
        self.shots.append(shot)
        self._sum += shot.samples
        while len(self.shots) > count or shot.time_s - self.shots[0].time_s > span_s:
            self._sum -= self.shots.popleft().samples

    def per_mj(self, out: NDArray[np.float32], newest_weight: float | None = None) -> None:
        """Given a weight, the newest and oldest shots share one, which slides the average in time."""
        oldest, newest = self.shots[0], self.shots[-1]
        less = (0.0, 0.0) if newest_weight is None else (newest_weight, 1 - newest_weight)
        energy_mj = (
            sum(shot.energy_mj for shot in self.shots)
            - less[0] * oldest.energy_mj
            - less[1] * newest.energy_mj
        )
        weighted(
            self._sum,
            oldest.samples,
            newest.samples,
            (1 / energy_mj, -less[0] / energy_mj, -less[1] / energy_mj),
            out,
        )


def weighted(
    total: NDArray, oldest: NDArray, newest: NDArray, weights: tuple[float, ...], out: NDArray
) -> None:
    _weighted(total, read_only(oldest), read_only(newest), np.array(weights, np.float32), out)


@kernel
def _weighted(total: NDArray, oldest: NDArray, newest: NDArray, weights: NDArray, out: NDArray) -> None:
    f, (a, b, c) = np.float32, weights
    for row in range(out.shape[0]):
        for i in range(out.shape[1]):
            out[row, i] = a * f(total[row, i]) + b * f(oldest[row, i]) + c * f(newest[row, i])
