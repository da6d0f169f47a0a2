"""Ablation models: finding one, checking that it suits the data, and applying it."""

import math
from collections.abc import Sequence
from pathlib import Path

from .preprocessing import PREPROCESSING, Floats
from .runtime import WEIGHTS, Network


def listed(wavelengths_nm: Sequence[float], separator: str = ",") -> str:
    return separator.join(f"{nm:g}" for nm in wavelengths_nm)


def find_model(name: str, wavelengths_nm: Sequence[float], folder: Path = Path()) -> Path:
    """A shipped model, by its kind ("live" or "paper"), or else a file relative to `folder`."""
    shipped = sorted(WEIGHTS.glob(f"{name}-*.onnx")) if name.isalpha() else []
    if not shipped:
        return folder / name
    if (path := WEIGHTS / f"{name}-{listed(wavelengths_nm, '-')}.onnx") not in shipped:
        sets = " and ".join(",".join(each.stem.split("-")[1:]) for each in shipped)
        raise ValueError(f"no {name} model is shipped for {listed(wavelengths_nm)} nm, only for {sets}")
    return path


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
