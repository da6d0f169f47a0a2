"""Where a motor is during a move."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Trajectory:
    """Ramp up, cruise, ramp down. Before it begins it is at `start`; after it ends, at `end`.

    Positions are in any one unit, and the speed and acceleration in that unit and seconds.
    """

    start: float
    end: float
    begins_s: float = -math.inf
    speed: float = 1.0
    acceleration: float = 1.0

    @classmethod
    def rest(cls, position: float) -> "Trajectory":
        """A motor that stands still."""
        return cls(position, position)

    @property
    def ends_s(self) -> float:
        distance = abs(self.end - self.start)
        if not distance:
            return self.begins_s
        return self.begins_s + distance / self._peak_speed + self._peak_speed / self.acceleration

    @property
    def _peak_speed(self) -> float:
        """A short move ramps down before it has reached `speed`."""
        return min(self.speed, math.sqrt(abs(self.end - self.start) * self.acceleration))

    def is_active(self, time_s: float) -> bool:
        return time_s < self.ends_s

    def position(self, time_s: float) -> float:
        if not self.is_active(time_s):
            return self.end
        elapsed_s = max(time_s - self.begins_s, 0)
        left_s = self.ends_s - time_s
        ramp_s = self._peak_speed / self.acceleration
        if left_s < ramp_s:
            covered = abs(self.end - self.start) - self.acceleration * left_s**2 / 2
        elif elapsed_s < ramp_s:
            covered = self.acceleration * elapsed_s**2 / 2
        else:
            covered = self._peak_speed * (elapsed_s - ramp_s / 2)
        return self.start + math.copysign(covered, self.end - self.start)
