"""The size and shape of what a mask outlines."""

import numpy as np

from ...models.breast.frame import Mask, bounds, label
from .images import Spacing

LENGTHS = ("major_axis", "minor_axis", "width", "depth")
COLUMNS = (
    "lesions",
    "depth_to_width",
    *(
        column
        for length, area in (("px", "px"), ("mm", "mm2"))
        for column in (f"total_area_{area}", f"area_{area}", *(f"{name}_{length}" for name in LENGTHS))
    ),
)


def measure(mask: Mask, spacing_mm: Spacing | None = None) -> dict[str, float]:
    """The count and total area of all lesions, and the rest of COLUMNS for the largest."""
    mask = mask[bounds(mask)]
    labels, count = label(mask, diagonal=True)
    points = np.argwhere(labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax())
    values: dict[str, float] = {"lesions": count}
    for spacing, length, area in (((1, 1), "px", "px"), (spacing_mm, "mm", "mm2")):
        if spacing is None:
            continue
        values[f"total_area_{area}"] = int(mask.sum()) * spacing[0] * spacing[1]
        values[f"area_{area}"] = len(points) * spacing[0] * spacing[1]
        if count:
            # The ellipse with the same second moments; a pixel's own is 1/12.
            moments = (np.cov(points.T, bias=True) + np.eye(2) / 12) * np.outer(spacing, spacing)
            minor, major = 4 * np.sqrt(np.linalg.eigvalsh(moments))
            depth, width = (np.ptp(points, axis=0) + 1) * spacing
            sizes = zip(LENGTHS, (major, minor, width, depth), strict=True)
            values |= {f"{name}_{length}": float(size) for name, size in sizes}
            values["depth_to_width"] = float(depth / width)
    return values
