"""Linear spectral unmixing into the haemoglobins. It ignores how fluence changes with wavelength."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...drivers.absorption import absorption_per_cm, absorption_table

CHROMOPHORES = ("HbO2", "Hb", "metHb")  # the absorption table's first columns
MAX_CONDITION = 200.0


def unmix(images: NDArray[np.float32], wavelengths_nm: Sequence[float]) -> dict[str, NDArray[np.float32]]:
    """Non-negative relative amounts, as (z, x), from (wavelength, z, x). Two wavelengths leave out metHb."""
    low, high = absorption_table()[[0, -1], 0]
    if len(set(wavelengths_nm)) < 2 or not all(low <= nm <= high for nm in wavelengths_nm):
        raise ValueError(f"unmixing needs two or more known wavelengths, all from {low:g} to {high:g} nm")
    names = CHROMOPHORES[: len(set(wavelengths_nm))]
    spectra = np.array([absorption_per_cm(nm)[: len(names)] for nm in wavelengths_nm])
    if (condition := np.linalg.cond(spectra)) > MAX_CONDITION:
        raise ValueError(
            f"these wavelengths are too alike to unmix: noise would grow up to {condition:.0f}-fold"
        )
    projections = (spectra.T.astype(np.float32) @ images.reshape(len(images), -1)).astype(np.float64)
    gram = spectra.T @ spectra
    best, explained = np.zeros_like(projections), np.zeros(projections.shape[1])
    # The non-negative optimum is the plain least-squares fit of some subset, and there are only seven.
    for count in range(1, len(names) + 1):
        for subset in map(list, itertools.combinations(range(len(names)), count)):
            amounts = np.zeros_like(projections)
            amounts[subset] = np.linalg.inv(gram[np.ix_(subset, subset)]) @ projections[subset]
            energy = (amounts * projections).sum(axis=0)
            better = (amounts >= 0).all(axis=0) & (energy > explained)
            best[:, better], explained[better] = amounts[:, better], energy[better]
    return dict(zip(names, best.reshape(-1, *images.shape[1:]).astype(np.float32), strict=True))
