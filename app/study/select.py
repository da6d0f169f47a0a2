"""Which wavelengths a study's labels say are worth firing."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ...models.pixels import normalised
from ...models.selection import forward_search, hold_out, pair_errors
from .recipe import PAPER_ORDER_NM
from .samples import BalancedPixels

PAIRS_SHOWN = 5


class Pair(msgspec.Struct):
    """Two wavelengths, and the share of bright cells that their ratio misjudges."""

    wavelengths_nm: tuple[float, float]
    error: float


class WavelengthSelection(msgspec.Struct):
    order_nm: list[float]  # by the paper's search, most useful first
    errors: list[float]  # with the first one, the first two, ...
    kept: int  # how many the paper's rule keeps: until the error stops falling
    best_pairs: list[Pair]  # for the live network
    paper_pair: Pair | None


def select(pixels: BalancedPixels, wavelengths_nm: Sequence[float], seed: int) -> WavelengthSelection:
    """Rank the wavelengths, which name the columns of the pixels' spectra, singly and in pairs."""
    test = hold_out(len(pixels.ablated), np.random.default_rng(seed))
    order, errors = zip(*forward_search(normalised(pixels.spectra), pixels.ablated, test), strict=True)
    pairs = [
        Pair((wavelengths_nm[a], wavelengths_nm[b]), error)
        for (a, b), error in pair_errors(pixels.cells, pixels.ablated).items()
    ]
    return WavelengthSelection(
        order_nm=[wavelengths_nm[index] for index in order],
        errors=list(errors),
        kept=1 + int(np.argmax(np.diff([*errors, 1]) >= 0)),
        best_pairs=sorted(pairs, key=lambda pair: pair.error)[:PAIRS_SHOWN],
        paper_pair=next((p for p in pairs if set(p.wavelengths_nm) == set(PAPER_ORDER_NM[:2])), None),
    )
