"""A rectangle in tissue coordinates."""

from typing import NamedTuple

from ..imaging.records import Lesion


class Box(NamedTuple):
    left_mm: float
    right_mm: float
    top_mm: float
    bottom_mm: float

    @classmethod
    def around(cls, lesion: Lesion) -> "Box":
        return cls(lesion.left_mm, lesion.right_mm, lesion.top_mm, lesion.bottom_mm)

    @classmethod
    def at(cls, x_mm: float, z_mm: float) -> "Box":
        """A single point."""
        return cls(x_mm, x_mm, z_mm, z_mm)

    def widened(self, x_mm: float, z_mm: float) -> "Box":
        """This box with a margin on every side."""
        return Box(self.left_mm - x_mm, self.right_mm + x_mm, self.top_mm - z_mm, self.bottom_mm + z_mm)

    def touches(self, other: "Box") -> bool:
        return min(self._overlap_mm(other)) >= 0

    def shared_mm2(self, other: "Box") -> float:
        """The area that lies in both boxes."""
        width_mm, height_mm = self._overlap_mm(other)
        return max(width_mm, 0) * max(height_mm, 0)

    def nearest_to(self, x_mm: float, z_mm: float) -> tuple[float, float]:
        """The (x, z) in this box that is closest to a point."""
        return min(max(x_mm, self.left_mm), self.right_mm), min(max(z_mm, self.top_mm), self.bottom_mm)

    def _overlap_mm(self, other: "Box") -> tuple[float, float]:
        """Along x and along z. A negative overlap is a gap."""
        width_mm = min(self.right_mm, other.right_mm) - max(self.left_mm, other.left_mm)
        height_mm = min(self.bottom_mm, other.bottom_mm) - max(self.top_mm, other.top_mm)
        return width_mm, height_mm
