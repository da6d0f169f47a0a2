"""Ablation models: checking that one suits the data, and applying it."""

import math
import timeit
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .card import ON_CELLS, Card
from .catalogue import LIVE_RANGE_NM, listed
from .preprocessing import PREPROCESSING, Floats
from .runtime import Network

ROUNDING = 1e-5  # ONNX Runtime's sigmoid can pass 1 in its last digit
SHARE_OF_A_SHOT = 0.8  # beamforming and measuring need the rest


def as_probability(output: Floats, shape: tuple[int, ...]) -> Floats | None:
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
        self.wavelengths_nm = tuple(wavelengths_nm)
        self.on_cells = card.preprocessing == ON_CELLS
        self._shape = shape
        if self.on_cells:
            _check_wavelength_range(path, self.wavelengths_nm)
            if card.wavelengths_nm and set(card.wavelengths_nm) != set(wavelengths_nm):
                raise ValueError(
                    f"{path.name} knows only {listed(card.wavelengths_nm)} nm, not {listed(wavelengths_nm)}"
                )
        else:
            _check_exact_fit(path, card, self.wavelengths_nm, shape, pixel_mm)

    def __call__(self, images: Floats) -> Floats:
        """(wavelength, z, x) envelopes per unit of pulse energy to a (z, x) lesion probability.

        A model `on_cells` needs more than the images, and is given its features through `run`.
        """
        return self.run(PREPROCESSING[self.card.preprocessing](images))

    def run(self, features: Floats) -> Floats:
        """(channel, z, x) features to the network's (z, x) output."""
        return self._network(features)

    def time_ms(self, repeats: int = 3) -> float:
        """The least time for one map of a usual size."""
        if self.on_cells:
            apply, shape = self.run, (self._network.channels, *self.card.shape)
        else:
            apply, shape = self, (len(self.wavelengths_nm), *self._shape)
        values = np.random.default_rng(0).random(shape, np.float32)
        return 1000 * min(timeit.repeat(lambda: apply(values), number=1, repeat=repeats))

    def pace_warning(self, rate_hz: float) -> str | None:
        """What to tell the operator if this model cannot give a map for every shot on this computer."""
        if (needed_ms := self.time_ms()) <= 1000 * SHARE_OF_A_SHOT / rate_hz:
            return None
        return (
            f"the model {self.card.name} cannot keep up: it takes {needed_ms:.0f} ms a map here and shots "
            f"come every {1000 / rate_hz:.0f} ms, so maps will be skipped and HIFU may pause for fresh ones"
        )


def _check_wavelength_range(path: Path, wavelengths_nm: Sequence[float]) -> None:
    low_nm, high_nm = LIVE_RANGE_NM
    if outside_nm := [nm for nm in wavelengths_nm if not low_nm <= nm <= high_nm]:
        raise ValueError(f"{path.name} takes {low_nm:g} to {high_nm:g} nm, not {listed(outside_nm)}")


def _check_exact_fit(
    path: Path, card: Card, wavelengths_nm: tuple[float, ...], shape: tuple[int, int], pixel_mm: float
) -> None:
    if card.preprocessing not in PREPROCESSING:
        raise ValueError(f"{path.name} needs the unknown preprocessing {card.preprocessing!r}")
    if card.wavelengths_nm != wavelengths_nm:
        raise ValueError(
            f"{path.name} takes {listed(card.wavelengths_nm)} nm, in that order, not {listed(wavelengths_nm)}"
        )
    if card.shape != shape or not math.isclose(card.pixel_mm or 0, pixel_mm, rel_tol=1e-3):
        raise ValueError(
            f"{path.name} takes {card.shape[1]} x {card.shape[0]} pixels of {card.pixel_mm} mm, "
            f"not {shape[1]} x {shape[0]} of {pixel_mm:g} mm"
        )
