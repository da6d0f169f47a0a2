"""Training images as another scanner, operator and patient might have made them."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch.nn.functional import affine_grid, grid_sample, interpolate

from ..breast.frame import Grey, Mask, resize
from ..breast.marks import draw_marks
from ..breast.network import SHAPE, standardise

Random = np.random.Generator


def warp(image: Grey, mask: Mask, random: Random) -> NDArray[np.float32]:
    """Zoom, flip, tilt and bend both to (2, z, x) of the network's shape. The skin stays at the top."""
    view = np.exp(random.uniform(-0.5, 0.3) + random.uniform(-0.15, 0.15, 2))
    tilt, shear = random.normal(0, 0.1, 2)
    left = random.uniform(-1, 1) * (abs(1 - view[0]) + 0.1)
    down = view[1] - 1 + random.uniform(-0.15, 0.1 + max(0, 1 - view[1]))
    matrix = [[view[0] * random.choice((-1, 1)), shear, left], [tilt, view[1], down]]
    grid = affine_grid(torch.tensor([matrix], dtype=torch.float32), [1, 2, *SHAPE], align_corners=False)
    bends = torch.from_numpy(random.normal(0, 0.025, (1, 2, 6, 6)).astype(np.float32))
    grid += interpolate(bends, SHAPE, mode="bilinear").permute(0, 2, 3, 1)
    pair = torch.from_numpy(np.stack([image, mask], dtype=np.float32))[None]
    padding = "reflection" if random.random() < 0.75 else "zeros"
    return grid_sample(pair, grid, padding_mode=padding, align_corners=False)[0].numpy()


def rescan(image: NDArray, mask: NDArray, random: Random) -> NDArray:
    """Change the lesion's echo and shadow, the gain, the grey map, the sharpness and the noise."""

    def field(shape: tuple[int, int], spread: float) -> NDArray[np.float32]:
        return np.exp(resize(random.normal(0, spread, shape).astype(np.float32), SHAPE))

    image = image / 255
    if mask.any() and random.random() < 0.4:
        soft = ndimage.gaussian_filter(mask, 1.5)
        haze = random.uniform(0, 0.3) * image.mean() * field((96, 64), 0.4)
        image += soft * (haze + random.uniform(-0.4, 0.1) * image)
        behind = ndimage.gaussian_filter(np.maximum.accumulate(mask, axis=0) - mask, 4)
        image *= 1 + random.uniform(-0.5, 0.3) * behind
    if random.random() < 0.3:
        image *= np.minimum(field((2, 14), 0.4), 1)  # streaks of shadow
    image *= field((4, 1), 0.2) * field((4, 4), 0.1) * random.uniform(0.8, 1.25)
    image = image.clip(0, 1) ** float(np.exp(random.uniform(-0.5, 0.4)))
    if random.random() < 0.5:
        image += random.uniform(-1, 1) * (image - ndimage.gaussian_filter(image, random.uniform(0.5, 1.3, 2)))
    if random.random() < 0.4:
        image *= field((int(random.integers(96, 192)), int(random.integers(64, 192))), random.uniform(0, 0.2))
    return 255 * image.clip(0, 1)


def augment(image: Grey, mask: Mask, random: Random) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """(1, z, x) features and their (z, x) target."""
    if random.random() < 0.5:
        image = draw_marks(image, mask, random)
    warped, target = warp(image, mask, random)
    return standardise(rescan(warped, target, random)), target
