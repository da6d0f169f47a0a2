"""Classifiers of one pixel's spectrum at a time, in plain NumPy. Spectra are (pixel, wavelength)."""

import numpy as np
from numpy.typing import NDArray

from .preprocessing import Floats, max_normalised

Flags = NDArray[np.bool_]
RIDGE = 1e-10  # keeps a covariance invertible when one wavelength is always the brightest
FLOOR = 1e-6  # of a normalised spectrum


def balanced(labels: NDArray, rng: np.random.Generator) -> NDArray[np.intp]:
    """Flat indices of every ablated pixel, then of as many others at random, as in Wu et al."""
    ablated = np.flatnonzero(labels == 1)
    spared = np.flatnonzero(labels == 0)
    drawn = rng.choice(spared, min(len(ablated), len(spared)), replace=False)
    return np.concatenate([ablated, drawn])


def normalised(spectra: NDArray) -> Floats:
    """Each pixel's spectrum over its own maximum."""
    return max_normalised(spectra.T).T


def class_moments(spectra: NDArray, ablated: Flags) -> tuple[NDArray, NDArray, NDArray]:
    """Each class's mean, covariance and log prior. The ablated class is the second."""
    classes = [spectra[~ablated].astype(np.float64), spectra[ablated].astype(np.float64)]
    if (fewest := min(map(len, classes))) <= spectra.shape[1]:
        raise ValueError(
            f"one class has {fewest} labelled pixels, too few for {spectra.shape[1]} wavelengths"
        )
    ridge = RIDGE * np.eye(spectra.shape[1])
    return (
        np.array([each.mean(axis=0) for each in classes]),
        np.array([np.cov(each.T, bias=True) + ridge for each in classes]),
        np.log([len(each) / len(spectra) for each in classes]),
    )


class Qda:
    """Quadratic discriminant analysis: one Gaussian for each class."""

    def __init__(self, spectra: NDArray, ablated: Flags) -> None:
        self.means, covariances, log_priors = class_moments(spectra, ablated)
        self.whiteners = np.linalg.inv(np.linalg.cholesky(covariances)).mT
        self.offset = np.diff(log_priors - np.linalg.slogdet(covariances).logabsdet / 2)[0]

    def __call__(self, spectra: NDArray) -> NDArray:
        """The log odds that each pixel is ablated."""
        distances = np.square((spectra - self.means[:, None]) @ self.whiteners).sum(axis=2)
        return (distances[0] - distances[1]) / 2 + self.offset


class Correlation:
    """Dana et al. (2014) and Gray et al. (2016): a pixel's correlation with two reference spectra.

    The references are the class means, and the threshold is fitted.
    """

    def __init__(self, spectra: NDArray, ablated: Flags) -> None:
        if spectra.shape[1] < 3:
            raise ValueError("correlation needs three or more wavelengths: with two it is always 1 or -1")
        means, _, _ = class_moments(spectra, ablated)
        native, lesion = self._shapes(means)
        scale, self.offset = _best_cut(self._shapes(spectra) @ (lesion - native), ablated)
        self.weights = scale * (lesion - native)

    def __call__(self, spectra: NDArray) -> NDArray:
        """Each pixel's score, which is positive where it is called ablated."""
        return self._shapes(spectra) @ self.weights + self.offset

    @staticmethod
    def _shapes(spectra: NDArray) -> NDArray:
        """Spectra of zero mean and unit length, whose dot products are Pearson correlations."""
        centred = spectra - spectra.mean(axis=1, keepdims=True)
        return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + FLOOR)


class Ratio:
    """Iskander-Rizk et al. (2018): a threshold on the ratio of two wavelengths, here the best two."""

    def __init__(self, spectra: NDArray, ablated: Flags) -> None:
        logs = np.log(spectra + FLOOR)
        means, covariances, _ = class_moments(logs, ablated)
        change = means[1] - means[0]
        covariance = covariances.sum(axis=0)
        # For every pair: the variance of its log ratio, and how far ablation moves that ratio.
        variance = np.add.outer(covariance.diagonal(), covariance.diagonal()) - 2 * covariance
        separation = np.subtract.outer(change, change) / np.sqrt(variance + RIDGE)
        over, under = np.unravel_index(separation.argmax(), separation.shape)
        scale, self.offset = _best_cut(logs[:, over] - logs[:, under], ablated)
        self.weights = np.zeros(len(change))
        self.weights[[over, under]] = scale, -scale

    def __call__(self, spectra: NDArray) -> NDArray:
        """Each pixel's score, which is positive where it is called ablated."""
        return np.log(spectra + FLOOR) @ self.weights + self.offset


def _best_cut(scores: NDArray, ablated: Flags) -> tuple[float, float]:
    """A scale and offset that put zero where a threshold on the scores errs least."""
    order = np.argsort(scores)
    last_spared = np.cumsum(np.where(ablated[order], -1, 1))[:-1].argmax()
    scale = 1 / (float(scores.std()) + FLOOR)
    return scale, -scale * float(scores[order[last_spared : last_spared + 2]].mean())
