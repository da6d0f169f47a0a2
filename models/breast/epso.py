"""The EPSO method of Guo, Cheng, Tian and Zhang, and our steps after it."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from . import ranking
from .candidates import Candidate, find_candidates
from .clustering import Clusters, histogram, swarm
from .frame import Grey, Mask, find_scan, paste, resize
from .gland import find_gland
from .outline import refine
from .speckle import reduce_speckle

WORKING_PIXELS = 30_000
PAPER_CLUSTERS = 4
CLUSTERS, DARK_CLUSTERS = 8, 5
LEAST_TONE_SHARE = 0.33  # of the mean, or the faint mottle of even tissue would pass for contrast
LEAST_SPREAD_LEVELS = 5.0  # a flatter image holds nothing to outline


class Stages:
    """One image's way through the method. Each stage is on the working grid, and computed when first used."""

    def __init__(self, image: Grey, *, crop: bool = True, seed: int = 0) -> None:
        self.shape = image.shape
        self.seed = seed
        self.box = find_scan(image) if crop else (slice(None), slice(None))
        scan = image[self.box]
        scale = np.sqrt(WORKING_PIXELS / scan.size)
        self.scan: Grey = resize(scan, tuple(max(round(size * scale), 1) for size in scan.shape))

    @cached_property
    def smooth(self) -> Grey:
        """The scan with its speckle reduced."""
        return reduce_speckle(self.scan)

    @cached_property
    def gland(self) -> Mask:
        """The band between the fat and the muscle."""
        return find_gland(self.smooth)

    def darkest(self, clusters: Clusters) -> Mask:
        """The gland's pixels in the darkest of these clusters."""
        return self.gland & (self.smooth <= min(clusters.limits, default=-1))

    @cached_property
    def darkest_cluster(self) -> Mask:
        """The paper's result."""
        return self.darkest(swarm(histogram(self.smooth[self.gland]), PAPER_CLUSTERS, seed=self.seed))

    @cached_property
    def unmarked(self) -> Grey:
        """The scan without calipers and text, which are thin and bright until `smooth` smears them."""
        image = ndimage.gaussian_filter(ndimage.grey_opening(self.scan, 3).astype(np.float32), 1.0)
        return (255 * image / max(image.max(), 1)).astype(np.uint8)

    @cached_property
    def tone(self) -> NDArray[np.float64]:
        """Brightness in standard deviations from the gland's mean, which no gain setting changes."""
        levels = self.unmarked[self.gland]
        return (self.unmarked - levels.mean()) / max(levels.std(), LEAST_TONE_SHARE * levels.mean(), 1)

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The dark regions that might be the lesion."""
        if self.smooth[self.gland].std() < LEAST_SPREAD_LEVELS:
            return []
        clusters = swarm(histogram(self.unmarked[self.gland]), CLUSTERS, seed=self.seed)
        return list(find_candidates(self.unmarked, self.tone, self.gland, clusters.limits[:DARK_CLUSTERS]))

    @cached_property
    def chosen(self) -> Mask:
        """The best candidate, or nothing if even that is unlike a lesion."""
        best = max(self.candidates, key=lambda candidate: ranking.score(candidate.features), default=None)
        if best and ranking.score(best.features) >= ranking.LEAST_SCORE:
            return best.mask
        return np.zeros_like(self.gland)

    @cached_property
    def lesion(self) -> Mask:
        """The chosen candidate, with its outline refined."""
        return refine(self.chosen, self.tone) if self.chosen.any() else self.chosen

    def full_size(self, mask: Mask) -> Mask:
        """A mask on the working grid, at the image's size."""
        return paste(mask * np.uint8(255), self.box, self.shape) > 127

    def result(self) -> Mask:
        """The lesion at the image's size."""
        soft = ndimage.gaussian_filter(self.lesion * np.uint8(255), 1.0)  # hides the working grid's steps
        return paste(soft, self.box, self.shape) > 127


def segment(image: Grey) -> Mask:
    """The most lesion-like dark region. Most normal images have one too."""
    return Stages(image).result()
