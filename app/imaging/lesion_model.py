"""Apply an ablation model of either kind: the `live` kind, on cells, or one that is tied to an image grid."""

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray

from ...models.segmenter import Segmenter, as_probability
from .change.cells import Floats
from .change.features import SIZE_MULTIPLE, features, rows_in_sight
from .change.scene import Scene
from .change.signal import Signal
from .records import THRESHOLD

LEAST_CONTRAST = 0.005  # a tenth of the least that ablation is expected to give, at 780 and 775 nm
NEEDS_REFERENCE = "at a single wavelength, a lesion shows only against a reference"


def cell_probability(segmenter: Segmenter, scene: Scene, mirrored_too: bool = False) -> Floats | None:
    """The (z, x) probability in each cell, from a model of the `live` kind, or None if it gave none.

    Averaging with the answer for the mirror image takes twice as long, and is a little surer.
    """
    rows = rows_in_sight(scene)
    maps = features(scene, segmenter.wavelengths_nm, rows)
    found = _run_padded(segmenter, maps)
    if mirrored_too and found is not None:
        mirrored = _run_padded(segmenter, maps[:, :, ::-1])
        found = None if mirrored is None else (found + mirrored[:, ::-1]) / 2
    if found is None:
        return None
    probability = np.zeros(scene.cells.grid.shape, np.float32)
    probability[rows] = found
    _drop_unseen(probability, scene.clear)
    if scene.change is None:
        _drop_colourless(probability, scene.now)
    return probability


def _run_padded(segmenter: Segmenter, maps: Floats) -> Floats | None:
    height, width = maps.shape[1:]
    shape = (height + -height % SIZE_MULTIPLE, width + -width % SIZE_MULTIPLE)
    if shape != (height, width):
        maps = np.pad(maps, ((0, 0), (0, shape[0] - height), (0, shape[1] - width)))
    found = as_probability(segmenter.run(np.ascontiguousarray(maps)), shape)
    return None if found is None else found[:height, :width]


def _drop_unseen(probability: Floats, clear: NDArray[np.bool_]) -> None:
    """Erase each region that lies wholly where there is too little signal to judge."""
    ablated = probability > THRESHOLD
    if (ablated & ~clear).any():
        regions, _ = scipy.ndimage.label(ablated)  # pyright: ignore[reportGeneralTypeIssues]
        probability[ablated & ~np.isin(regions, regions[clear])] = 0


def _drop_colourless(probability: Floats, signal: Signal) -> None:
    """Erase each region whose spectrum is like the rest. With no reference, brightness proves nothing."""
    regions, count = scipy.ndimage.label(probability > THRESHOLD)  # pyright: ignore[reportGeneralTypeIssues]
    for number in range(1, count + 1):
        region = regions == number
        spectrum = np.average(signal.contrast[:, region], axis=1, weights=signal.power[region])
        if np.ptp(spectrum) < LEAST_CONTRAST:
            probability[region] = 0


def pixel_probability(segmenter: Segmenter, images: Floats, scene: Scene) -> Floats | None:
    """The (z, x) probability at each pixel of (wavelength, z, x) `images`, or None if the model gave none."""
    if not segmenter.on_cells:
        return as_probability(segmenter(images), images.shape[1:])
    if scene.change is None and len(images) == 1:
        raise ValueError(NEEDS_REFERENCE)
    probability = cell_probability(segmenter, scene, mirrored_too=True)
    return None if probability is None else scene.cells.to_pixels(probability)
