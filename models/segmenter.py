"""Ablation models: checking that one suits the data, and applying it."""

import math
from collections.abc import Sequence
from pathlib import Path

from .catalogue import listed
from .preprocessing import PREPROCESSING, Floats
from .runtime import Network


class Segmenter:
    """Refuses data other than what its model was trained for."""

    def __init__(
        self,
        path: Path,
        wavelengths_nm: Sequence[float],
        shape: tuple[int, int],
        pixel_mm: float,
        threads: int | None = None,
    ) -> None:
        self._network = Network(path, threads)
        self.card = card = self._network.card
        if card.task != "ablation":
            raise ValueError(f"{path.name} is a {card.task} model, not one for ablation")
        if card.preprocessing not in PREPROCESSING:
            raise ValueError(f"{path.name} needs the unknown preprocessing {card.preprocessing!r}")
        if card.wavelengths_nm != tuple(wavelengths_nm):
            raise ValueError(
                f"{path.name} takes {listed(card.wavelengths_nm)} nm, in that order, not {listed(wavelengths_nm)}"
            )
        if card.shape != shape or not math.isclose(card.pixel_mm or 0, pixel_mm, rel_tol=1e-3):
            raise ValueError(
                f"{path.name} takes {card.shape[1]} x {card.shape[0]} pixels of {card.pixel_mm} mm, "
                f"not {shape[1]} x {shape[0]} of {pixel_mm:g} mm"
            )

    def __call__(self, images: Floats) -> Floats:
        """(wavelength, z, x) envelopes per unit of pulse energy to a (z, x) lesion probability."""
        return self._network(PREPROCESSING[self.card.preprocessing](images))
