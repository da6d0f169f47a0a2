"""Ablation models: checking that one suits the data, and applying it."""

import math
import timeit
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .catalogue import listed
from .preprocessing import PREPROCESSING, Floats
from .runtime import Network

ROUNDING = 1e-5  # ONNX Runtime's sigmoid can pass 1 in its last digit
SHARE_OF_A_SHOT = 0.8  # beamforming and measuring need the rest


def as_probability(output: Floats, shape: tuple[int, int]) -> Floats | None:
    """A model's output, or None unless it is a probability for each pixel."""
    low, high = output.min(), output.max()
    if not (output.shape == shape and low >= -ROUNDING and high <= 1 + ROUNDING):
        return None
    return output if low >= 0 and high <= 1 else output.clip(0, 1)


class Segmenter:
    """Refuses data other than what its model was trained for."""

    def __init__(
        self,
        path: Path,
        wavelengths_nm: Sequence[float],
        shape: tuple[int, int],
        pixel_mm: float,
        threads: int | None = None,
        provider: str | None = None,
    ) -> None:
        self._network = Network(path, threads, provider)
        self.provider = self._network.provider
        self.card = card = self._network.card
        if card.task != "ablation":
            raise ValueError(f"{path.name} is a {card.task} model, not one for ablation")
        if card.preprocessing not in PREPROCESSING:
            raise ValueError(f"{path.name} needs the unknown preprocessing {card.preprocessing!r}")
        if card.wavelengths_nm != tuple(wavelengths_nm):
            raise ValueError(
                f"{path.name} takes {listed(card.wavelengths_nm)} nm, in that order, "
                f"not {listed(wavelengths_nm)}"
            )
        if card.shape != shape or not math.isclose(card.pixel_mm or 0, pixel_mm, rel_tol=1e-3):
            raise ValueError(
                f"{path.name} takes {card.shape[1]} x {card.shape[0]} pixels of {card.pixel_mm} mm, "
                f"not {shape[1]} x {shape[0]} of {pixel_mm:g} mm"
            )

    def __call__(self, images: Floats) -> Floats:
        """(wavelength, z, x) envelopes per unit of pulse energy to a (z, x) lesion probability."""
        return self._network(PREPROCESSING[self.card.preprocessing](images))

    def time_ms(self, repeats: int = 3) -> float:
        """The least time for one map, preprocessing included."""
        shape = (len(self.card.wavelengths_nm), *self.card.shape)
        images = np.random.default_rng(0).random(shape, np.float32)
        return 1000 * min(timeit.repeat(lambda: self(images), number=1, repeat=repeats))

    def pace_warning(self, rate_hz: float) -> str | None:
        """What to tell the operator if this model cannot give a map for every shot on this computer."""
        if (needed_ms := self.time_ms()) <= 1000 * SHARE_OF_A_SHOT / rate_hz:
            return None
        return (
            f"the model {self.card.name} cannot keep up: it takes {needed_ms:.0f} ms a map here and shots "
            f"come every {1000 / rate_hz:.0f} ms, so maps will be skipped and HIFU may pause for fresh ones"
        )
