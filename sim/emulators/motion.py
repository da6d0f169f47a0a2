"""Where a motor is during a move."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Move:
    """Ramp up, cruise, ramp down. Before it begins it is at `start`; after it ends, at `end`."""

    start: float
    end: float
    begins_s: float = -math.inf
    speed: float = 1.0
    acceleration: float = 1.0

    @classmethod
    def rest(cls, position: float) -> "Move":
        return cls(position, position)

    @property
    def ends_s(self) -> float:
        distance = abs(self.end - self.start)
        return self.begins_s + (distance / self._peak + self._peak / self.acceleration if distance else 0)

    @property
    def _peak(self) -> float:
        return min(self.speed, math.sqrt(abs(self.end - self.start) * self.acceleration))

    def is_active(self, time_s: float) -> bool:
        return time_s < self.ends_s

    def position(self, time_s: float) -> float:
        if not self.is_active(time_s):
            return self.end
        elapsed, left = max(time_s - self.begins_s, 0), self.ends_s - time_s
        ramp_s = self._peak / self.acceleration
        if left < ramp_s:
            covered = abs(self.end - self.start) - self.acceleration * left**2 / 2
        elif elapsed < ramp_s:
            covered = self.acceleration * elapsed**2 / 2
        else:
            covered = self._peak * (elapsed - ramp_s / 2)
        return self.start + math.copysign(covered, self.end - self.start)
