"""Editing one acquisition's labels. Points are (x, z) in mm."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from ...models.catalogue import LIVE_RANGE_NM
from ...models.runtime import Network
from ...models.segmenter import Segmenter
from ..common.durable import write_durably
from ..imaging.drawing import Drawing
from ..imaging.lesion_model import pixel_probability
from .masks import ABLATED, NOT_ABLATED, UNLABELLED, Labels, encode_mask
from .reference import NoReference, observe_acquisition
from .store import Acquisition, Study
from .takes import latest

SURE = 0.9  # a proposal leaves unlabelled whatever its model is less sure of


class Sheet(Drawing):
    """Each finished edit is on disk when its call returns. Earlier labels stay as an older take."""

    def __init__(self, acquisition: Acquisition) -> None:
        self.acquisition = acquisition
        self._grid = grid = acquisition.grid
        self._take: Path | None = None
        labels = acquisition.labels()
        if labels is None:
            labels = np.full(grid.shape, UNLABELLED, np.int8)
        origin_mm = (grid.x_mm[0], grid.z_mm[0])
        super().__init__(labels, origin_mm, (grid.pixel_mm, grid.pixel_mm), self._store)

    def fill_around(self, margin_mm: float) -> None:
        """Mark as not ablated all that is unlabelled and further than this from any ablated pixel."""
        far = np.ones(self._grid.shape, bool)
        if (self.labels == ABLATED).any():
            distance = scipy.ndimage.distance_transform_edt(self.labels != ABLATED, self._grid.pixel_mm)
            far = np.asarray(distance) > margin_mm
        self.replace(np.where(far & (self.labels == UNLABELLED), np.int8(NOT_ABLATED), self.labels))

    def _store(self, labels: Labels) -> None:
        if self._take and self._take == latest(self.acquisition.folder, "labels"):
            write_durably(self._take, encode_mask(labels))
        else:
            self._take = self.acquisition.add_labels(labels)


def previous_labels(study: Study, acquisition: Acquisition) -> Labels:
    """Those of the nearest earlier acquisition of the block that has any, moved with the stage."""
    block = study.acquisitions(acquisition.block)
    for earlier in reversed(block[: [each.name for each in block].index(acquisition.name)]):
        if (labels := earlier.labels()) is not None:
            columns = round((earlier.stage_mm - acquisition.stage_mm) / study.grid.pixel_mm)
            return scipy.ndimage.shift(labels, (0, columns), order=0, cval=UNLABELLED).astype(np.int8)
    raise ValueError(f"no earlier acquisition of {acquisition.block} has labels")


class Proposal(NamedTuple):
    labels: Labels
    problem: NoReference | None  # why a model that can use a reference had none


def comparable_nm(acquisition: Acquisition) -> tuple[float, ...]:
    """The wavelengths that it shares with its block's reference or, if there are none, all its own."""
    own_nm = acquisition.wavelengths_nm
    before_nm = acquisition.before.wavelengths_nm
    return tuple(nm for nm in own_nm if nm in before_nm) or own_nm


def propose(acquisition: Acquisition, model: Path) -> Proposal:
    """Labels for the pixels that a model is sure of."""
    grid = acquisition.grid
    wavelengths_nm = Network(model).card.wavelengths_nm
    if not wavelengths_nm:
        low_nm, high_nm = LIVE_RANGE_NM
        offered_nm = comparable_nm(acquisition)
        wavelengths_nm = tuple(nm for nm in offered_nm if low_nm <= nm <= high_nm) or offered_nm
    segmenter = Segmenter(model, wavelengths_nm, grid.shape, grid.pixel_mm)
    observation = observe_acquisition(acquisition, wavelengths_nm)
    probability = pixel_probability(segmenter, acquisition.images(wavelengths_nm), observation.scene)
    if probability is None:
        raise ValueError(f"the model {segmenter.card.name} did not return a probability for each pixel")
    sure = [probability >= SURE, probability <= 1 - SURE]
    labels = np.select(sure, [ABLATED, NOT_ABLATED], UNLABELLED).astype(np.int8)
    wanted_reference = segmenter.on_cells and acquisition != acquisition.before
    return Proposal(labels, observation.problem if wanted_reference else None)
