"""How much a candidate looks like a lesion: a weighted sum of its features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

# From `lesionscope breast-benchmark --fit-ranking`. Shadows lose by a weak rim and by touching the edge.
WEIGHTS = {
    "size": 0.34,
    "size squared": -0.32,
    "depth": 1.95,
    "depth squared": -2.86,
    "off centre": -3.56,
    "elongation": 0.39,
    "elongation squared": -1.01,
    "fills its ellipse": 1.71,
    "raggedness": -0.27,
    "touches the edge": -0.42,
    "in the gland": 1.93,
    "brightness": -1.14,
    "mottle": 0.95,
    "rim above": 0.31,
    "rim below": -0.03,
    "rim at the sides": 2.69,
    "weakest rim": 0.67,
    "edge contrast": 0.34,
    "sharp share": 1.19,
}
LEAST_SCORE = 6.0  # rejects plain speckle, but dark fat in a normal image scores like a lesion
DICE_SHARPNESS = 12.0


def score(features: NDArray) -> float:
    """Of one candidate, from its features in the order of WEIGHTS."""
    return float(features @ list(WEIGHTS.values()))


def fit_weights(images: Sequence[tuple[NDArray, NDArray]]) -> dict[str, float]:
    """Softmax regression towards the best candidates, from each image's features and their Dice scores."""
    spread = np.vstack([features for features, _ in images]).std(0).clip(min=1e-6)
    pairs = [(f / spread, special.softmax(DICE_SHARPNESS * dice) * dice.max()) for f, dice in images]

    def cost(weights: NDArray) -> tuple[float, NDArray]:
        value = weights @ weights
        gradient = 2 * weights
        for features, wanted in pairs:
            log_chance = special.log_softmax(features @ weights)
            value -= wanted @ log_chance
            gradient += (np.exp(log_chance) * wanted.sum() - wanted) @ features
        return float(value), gradient

    best = optimize.minimize(cost, np.zeros(len(WEIGHTS)), jac=True, method="L-BFGS-B").x / spread
    return {name: round(float(weight), 2) for name, weight in zip(WEIGHTS, best, strict=True)}
