"""An ultrasound image as it was read: its pixels, and the panes of it that show tissue."""

import math
from typing import NamedTuple

from ...models.breast.frame import Box, Grey

Spacing = tuple[float, float]  # (z, x) in mm
LEAST_PIXEL_MM, MOST_PIXEL_MM = 0.001, 5.0
MOST_ASPECT = 50.0  # of a pixel's longer side to its shorter
NO_PIXEL_SIZE = "no pixel size is given"


def whole(shape: tuple[int, ...]) -> Box:
    return slice(0, shape[0]), slice(0, shape[1])


def is_plausible_aspect(aspect: float) -> bool:
    return 1 / MOST_ASPECT <= aspect <= MOST_ASPECT


class Pane(NamedTuple):
    """A part of the image with one scale. A dual view has two."""

    box: Box
    spacing_mm: Spacing | None = None
    aspect: float | None = 1.0  # a pixel's height over its width; None if even that is in doubt
    why_no_size: str = NO_PIXEL_SIZE  # empty where there is a spacing

    @property
    def area_px(self) -> int:
        return self.shared_px(self)

    def shared_px(self, other: "Pane") -> int:
        """The area that the two overlap."""
        return math.prod(
            max(min(own.stop, theirs.stop) - max(own.start, theirs.start), 0)
            for own, theirs in zip(self.box, other.box, strict=True)
        )

    def has_scale_of(self, other: "Pane") -> bool:
        if self.spacing_mm is None or other.spacing_mm is None:
            return self.spacing_mm == other.spacing_mm
        pairs = zip(self.spacing_mm, other.spacing_mm, strict=True)
        return all(math.isclose(own, theirs, rel_tol=1e-3) for own, theirs in pairs)


class Scan(NamedTuple):
    image: Grey
    panes: tuple[Pane, ...]  # largest first; where two overlap, the later lies on top
    frames: int = 1  # in the file; `image` is the first
    notes: tuple[str, ...] = ()  # what the user should be told

    @classmethod
    def plain(cls, image: Grey, frames: int = 1) -> "Scan":
        """One pane of unknown scale."""
        return cls(image, (Pane(whole(image.shape)),), frames)

    @property
    def spacing_mm(self) -> Spacing | None:
        """The spacing, if all panes have the same."""
        if self.panes and all(pane.has_scale_of(self.panes[0]) for pane in self.panes):
            return self.panes[0].spacing_mm
        return None

    @property
    def shown_aspect(self) -> float:
        """A pixel's height over its width, for drawing the image."""
        return (self.panes[0].aspect or 1.0) if self.panes else 1.0

    def with_pixel_width(self, width_mm: float, aspect: float | None = None) -> "Scan":
        """With this scale in place of the file's. Without an `aspect`, the pixels keep their shape."""
        panes = []
        for pane in self.panes:
            own_aspect = aspect or pane.aspect or 1.0
            panes.append(Pane(pane.box, (own_aspect * width_mm, width_mm), own_aspect, ""))
        return self._replace(panes=tuple(panes))

    def without_size(self, reason: str) -> "Scan":
        panes = (pane._replace(spacing_mm=None, why_no_size=reason) for pane in self.panes)
        return self._replace(panes=tuple(panes))
