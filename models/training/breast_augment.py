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

CUT_MARGIN_SHARE = 0.04  # of the width, each side of a lesion: its rim and edge shadows go with it
WIDEST_CUT_SHARE = 0.55
SEAM_COLUMNS = 12


def cut_columns(image: NDArray, start: int, stop: int) -> NDArray:
    """Take a strip out from top to bottom, and fade what lay either side of it together."""
    left = image[:, : max(start, 0)].astype(np.float32)
    right = image[:, stop:].astype(np.float32)
    if min(left.shape[1], right.shape[1]) <= SEAM_COLUMNS:
        return left if left.shape[1] > right.shape[1] else right
    fade = np.linspace(0, 1, SEAM_COLUMNS, dtype=np.float32)
    seam = (1 - fade) * left[:, -SEAM_COLUMNS:] + fade * right[:, :SEAM_COLUMNS]
    return np.hstack([left[:, :-SEAM_COLUMNS], seam, right[:, SEAM_COLUMNS:]])


def without_lesion(image: Grey, mask: Mask) -> Grey | None:
    """The same scan with its lesion's columns cut out, or None if too little would be left.

    Most data sets have no normal images. Without these, their scanner alone would give the lesion away.
    """
    columns = np.flatnonzero(mask.any(0))
    margin = round(CUT_MARGIN_SHARE * mask.shape[1])
    start = columns[0] - margin
    stop = columns[-1] + 1 + margin
    if stop - start > WIDEST_CUT_SHARE * mask.shape[1]:
        return None
    return resize(cut_columns(image, start, stop), image.shape).astype(np.uint8)


def with_seam(image: Grey, mask: Mask, random: Random) -> tuple[Grey, Mask]:
    """Cut out a strip of normal tissue, so that a seam does not give `without_lesion` away."""
    width = round(random.uniform(0.15, 0.4) * image.shape[1])
    start = int(random.integers(image.shape[1] - width))
    if mask[:, max(start - SEAM_COLUMNS, 0) : start + width + SEAM_COLUMNS].any():
        return image, mask
    cut_image = resize(cut_columns(image, start, start + width), image.shape)
    cut_mask = resize(cut_columns(mask, start, start + width), mask.shape)
    return cut_image.astype(np.uint8), cut_mask > 0.5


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
    if random.random() < 0.3:
        image, mask = with_seam(image, mask, random)
    if random.random() < 0.5:
        image = draw_marks(image, mask, random)
    warped, target = warp(image, mask, random)
    return standardise(rescan(warped, target, random)), target
