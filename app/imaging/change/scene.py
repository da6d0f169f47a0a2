"""One set of images beside their reference: what the model and the views are both made from."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.ndimage

from .cells import CELL_MM, Cells, Flags, Floats, blur
from .reference import Aligned
from .signal import BRIGHT_SNR, Signal, measure, spared

SEEN_SNR = 2.0  # as much signal as noise
SIDE_LOBES = 0.015  # of the brightest tissue's power, or 18 dB down
FAINTEST_CHANGE = 0.5  # of the present noise's power: the least that the reference must have had
DIM_END_SHARE = 0.1  # of an image's width, where the aperture and the light run out
GREAT_CHANGE = math.log(2)  # of amplitude
MOST_CHANGED_SHARE = 0.6  # of the lit tissue
ABOVE_LOBES_SHARE = 0.35  # of the lit tissue beside a lesion: the brightest
WARM_MARGIN_MM = 1.5  # beside a lesion


@dataclass(frozen=True)
class Change:
    """Since the reference, by cell. What all the tissue has in common is left out, as a gain would be."""

    covered: Flags  # (x,): where the reference reaches
    before: Signal
    scale: float  # takes the reference's powers to the present ones
    level: Floats  # (z, x): the logarithm of the amplitude's ratio
    contrast: Floats  # (wavelength, z, x)
    mismatch: Floats  # (z, x): 0 where the speckle is as it was
    implausible: bool  # more has changed than ablation can explain

    @cached_property
    def comparable(self) -> Flags:
        """(x,): where it reaches, less the ends of either image if the stage has moved, as those are dim."""
        if self.covered.all():
            return self.covered
        first, last = np.flatnonzero(self.covered)[[0, -1]]
        margin = round(DIM_END_SHARE * len(self.covered))
        columns = np.arange(len(self.covered))
        return (columns >= first + margin) & (columns <= last - margin)


@dataclass(frozen=True)
class Scene:
    cells: Cells
    now: Signal
    change: Change | None  # None without a reference
    seen: Flags  # (z, x): where there is signal above the noise
    clear: Flags  # (z, x): where it is also above the side lobes of brighter tissue, and can be judged


def observe(
    images: Floats, cells: Cells, aligned: Aligned | None = None, ablated: Flags | None = None
) -> Scene:
    """Of (wavelength, z, x) envelopes. With a reference, `cells` must be those that it was aligned on.

    `ablated` is the (z, x) cells that are already thought to be, if any are known.
    """
    treated = _columns_near(ablated) if ablated is not None and ablated.any() else None
    now = measure(np.ascontiguousarray(images, np.float32), cells, treated=treated)
    seen = now.snr > SEEN_SNR
    clear = seen & (now.snr * now.noise > SIDE_LOBES)
    if aligned is None:
        return Scene(cells, now, None, seen, clear)
    change = _compare(now, aligned, treated)
    # Tissue that was lit and has gone dark can be judged too.
    before = change.before
    snr = before.snr
    was_seen = (snr > SEEN_SNR) & ((snr - 1) * before.noise * change.scale > FAINTEST_CHANGE * now.noise)
    was_seen &= change.covered
    was_clear = was_seen & (snr * before.noise > SIDE_LOBES)
    return Scene(cells, now, change, seen | was_seen, clear | was_clear)


def _columns_near(ablated: Flags) -> Flags:
    width = 2 * round(WARM_MARGIN_MM / CELL_MM) + 1
    return scipy.ndimage.maximum_filter1d(ablated.any(axis=0), width).astype(bool)


def _compare(now: Signal, aligned: Aligned, treated: Flags | None) -> Change:
    before = aligned.signal
    covered = np.zeros(aligned.cells.grid.columns, bool)
    covered[aligned.columns] = True
    snr = np.minimum(now.snr, before.snr) * covered
    lit = snr >= min(BRIGHT_SNR, 0.5 * snr.max())
    now_excess, before_excess = now.excess, before.excess
    native = spared(lit, treated)
    if treated is not None:
        # A bright lesion throws grating lobes down to each side, which swamp the dimmer tissue there.
        powers = np.sort(before.power[native])  # `np.quantile` takes several times as long
        native = native & (before.power >= powers[math.ceil((1 - ABOVE_LOBES_SHARE) * (len(powers) - 1))])
    ratios = np.log((blur(now_excess, 1, 1) + 1e-9) / (blur(before_excess, 1, 1) + 1e-9))
    log_scale = _commonest(ratios[native])
    scale = math.exp(log_scale)
    noise = now.noise + scale * before.noise
    level = np.log((now_excess + noise) / (scale * before_excess + noise)) / 2

    # Noise fades a contrast, so the reference's is faded as far as the present one before they are compared.
    signal_share = now_excess / now.power
    fading = signal_share / np.maximum(before_excess / before.power, 0.3)
    contrast = now.contrast - fading * before.contrast
    offsets = np.array([_commonest(each[native]) for each in contrast], np.float32)
    contrast -= offsets[:, None, None] * signal_share

    both = aligned.cells.mean_product(now.envelope, before.envelope)
    each = now.envelope_power * before.envelope_power
    mismatch = np.sqrt(np.maximum(1 - both * both / (each + np.float32(1e-30)), 0))
    changed = abs(ratios - log_scale) > 2 * GREAT_CHANGE
    changed_share = min(changed[lit].mean(), changed[native].mean())
    return Change(covered, before, scale, level, contrast, mismatch, bool(changed_share > MOST_CHANGED_SHARE))


def _commonest(values: Floats) -> float:
    """The middle of the narrowest range that holds a third of the values. A large lesion leaves it be."""
    ordered = np.sort(values)
    count = len(ordered) // 3
    start = int((ordered[count:] - ordered[: len(ordered) - count]).argmin())
    return float(ordered[start : start + count + 1].sum()) / (count + 1)
