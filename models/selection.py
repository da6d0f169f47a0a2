"""Choose wavelengths by how well QDA does with them. Spectra are (pixel, wavelength)."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .pixels import FLOOR, Flags, class_moments

TEST_SHARE = 0.1
DARK_SHARE = 0.1


def hold_out(pixels: int, rng: np.random.Generator) -> Flags:
    """Which pixels to test on. Wu et al. shuffle them and take a tenth."""
    return rng.permutation(pixels) < TEST_SHARE * pixels


def forward_search(spectra: NDArray, ablated: Flags, test: Flags) -> Iterator[tuple[int, float]]:
    """Yield each wavelength's index as it is added, with QDA's error rate on the `test` pixels.

    A Gaussian factors into each variable given those before it. So one residual for each candidate, kept
    conditioned on the wavelengths already chosen, prices every candidate at once and nothing is refitted.
    """
    means, covariances, log_priors = class_moments(spectra[~test], ablated[~test])
    residuals = spectra[test].T - means[..., None]  # (class, candidate, pixel)
    odds = np.full(np.count_nonzero(test), log_priors[1] - log_priors[0])
    candidates = list(range(spectra.shape[1]))
    while candidates:
        variances = covariances.diagonal(axis1=1, axis2=2)[..., None]
        costs = np.square(residuals) / variances + np.log(variances)
        trials = odds + (costs[0] - costs[1]) / 2
        errors = ((trials > 0) != ablated[test]).mean(axis=1)
        best = int(errors.argmin())
        yield candidates.pop(best), float(errors[best])
        odds = trials[best]
        # Condition the other candidates on the chosen one, and drop it.
        slopes = covariances[:, :, best, None] / variances[:, best, None]
        residuals = np.delete(residuals - slopes * residuals[:, None, best], best, axis=1)
        covariances = covariances - slopes * covariances[:, None, best]
        covariances = np.delete(np.delete(covariances, best, axis=1), best, axis=2)


def pair_errors(cells: NDArray, ablated: Flags) -> dict[tuple[int, int], float]:
    """Every pair's worth to the live network: QDA's mean error over the classes, on cells' log ratio.

    The paper's search suits a classifier of lone pixels, which gains most by telling signal from noise. A
    network sees that from the level, so cells darker than nearly all ablated ones are left out here.
    """
    logs = np.log(cells + FLOOR)
    level = logs.mean(axis=1)
    bright = level >= np.quantile(level[ablated], DARK_SHARE)
    logs = logs[bright]
    ablated = ablated[bright]
    means, covariances, _ = class_moments(logs, ablated)
    by_class = [np.ascontiguousarray(each.T) for each in (logs[~ablated], logs[ablated])]
    errors = {}
    for first, second in itertools.combinations(range(cells.shape[1]), 2):
        # The (class, 1) mean and variance of the pair's log ratio.
        mean = means[:, [first]] - means[:, [second]]
        variance = covariances[:, first, [first]] + covariances[:, second, [second]]
        variance -= 2 * covariances[:, first, [second]]
        wrong_shares = []
        for true_class, class_logs in enumerate(by_class):
            ratios = class_logs[first] - class_logs[second]
            costs = (ratios - mean) ** 2 / variance + np.log(variance)
            wrong_shares.append(np.mean(costs[true_class] >= costs[1 - true_class]))
        errors[first, second] = float(np.mean(wrong_shares))
    return errors
