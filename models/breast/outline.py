"""Refine a region's outline: the closed path around its centre that best follows dark-to-bright edges."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from ..jit import kernel
from .frame import Mask

RAYS = 64
RADII = np.linspace(0.5, 2.0, 46)  # in units of the region's own ellipse
BEND_COST = 0.02
STRAY_COST = 0.5
EDGE_SIGMA = 3.0
GROW_PIXELS = 1.5  # people draw just outside the steepest edge


@kernel
def _best_path(gain: NDArray, bend_cost: float) -> NDArray:
    """The radius on each ray, for the most (ray, radius) `gain` less the cost of each change."""
    rays, radii = gain.shape
    total = gain.copy()
    came_from = np.zeros((rays, radii), np.int64)
    for ray in range(1, rays):
        for radius in range(radii):
            best = -1e30
            for before in range(max(radius - 3, 0), min(radius + 4, radii)):
                value = total[ray - 1, before] - bend_cost * (radius - before) ** 2
                if value > best:
                    best = value
                    came_from[ray, radius] = before
            total[ray, radius] += best
    path = np.full(rays, total[-1].argmax())
    for ray in range(rays - 1, 0, -1):
        path[ray - 1] = came_from[ray, path[ray]]
    return path


def refine(region: Mask, tone: NDArray) -> Mask:
    """Move a region's outline, along rays from its centre, to where the (z, x) `tone` rises most."""
    points = np.argwhere(region)
    centre = points.mean(0)
    variances, axes = np.linalg.eigh(np.cov(points.T, bias=True) + np.eye(2) / 12)
    angles = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)
    rays = axes @ (2 * np.sqrt(variances)[:, None] * [np.cos(angles), np.sin(angles)])
    profiles = ndimage.map_coordinates(
        tone, centre[:, None, None] + rays[..., None] * RADII, order=1, mode="nearest"
    )
    rise = ndimage.gaussian_filter1d(profiles, EDGE_SIGMA, axis=1, order=1, mode="nearest")
    gain = rise / max(rise.max(1).mean(), 1e-6) - STRAY_COST * (RADII - 1.1) ** 2
    # The middle one of three laps has forgotten its start, and so closes on itself.
    path = _best_path(np.tile(gain, (3, 1)), BEND_COST)[RAYS : 2 * RAYS]
    corners = centre[:, None] + rays * (RADII[path] + GROW_PIXELS / np.hypot(*rays))
    canvas = Image.new("1", region.shape[::-1])
    ImageDraw.Draw(canvas).polygon(np.rint(corners[::-1].T).ravel().tolist(), fill=1)
    return np.array(canvas)
