"""Cluster grey levels on their histogram: eliminating particle swarm, standard swarm and k-means.

All minimise the squared distance of each pixel to its nearest centre. Running sums over the histogram give
a cluster's count, mean and error in constant time.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..jit import kernel

LEVELS = 256
INERTIA, LEARNING_FACTOR = 0.72, 1.49
START_SPEED_LEVELS = 8.0


class Clusters(NamedTuple):
    centres: NDArray[np.float64]  # ascending grey levels
    error: float  # mean squared distance to the nearest centre
    evaluations: int  # of the fitness

    @property
    def limits(self) -> NDArray[np.float64]:
        """The brightest level of each cluster but the last."""
        return (self.centres[:-1] + self.centres[1:]) / 2


def histogram(pixels: NDArray[np.uint8]) -> NDArray[np.intp]:
    """The number of pixels at each of the 256 levels."""
    return np.bincount(pixels.ravel(), minlength=LEVELS)


def _running_sums(counts: NDArray) -> NDArray[np.float64]:
    """(3, levels + 1): the share of pixels below each level, and their first and second moments."""
    moments = counts / max(counts.sum(), 1) * np.arange(LEVELS) ** np.arange(3)[:, None]
    return np.pad(moments.cumsum(1), ((0, 0), (1, 0)))


@kernel
def _assign(sums: NDArray, centres: NDArray, move: bool) -> float:
    """The error of ascending `centres`. With `move`, each goes to its cluster's mean: one k-means step."""
    error = 0.0
    start = 0
    for index in range(len(centres)):
        centre = centres[index]
        stop = int((centre + centres[index + 1]) / 2) + 1 if index + 1 < len(centres) else LEVELS
        share = sums[0, stop] - sums[0, start]
        total = sums[1, stop] - sums[1, start]
        squares = sums[2, stop] - sums[2, start]
        error += squares - 2 * centre * total + centre**2 * share
        if move and share > 1e-12:
            centres[index] = min(total / share, LEVELS - 1)
        start = stop
    return error


@kernel
def _assign_each(sums: NDArray, positions: NDArray, steps: int) -> NDArray:
    """Each particle's error, after `steps` of k-means in place."""
    errors = np.empty(len(positions))
    for particle in range(len(positions)):
        for _ in range(steps):
            _assign(sums, positions[particle], True)
        errors[particle] = _assign(sums, positions[particle], False)
    return errors


def _random_centres(counts: NDArray, shape: tuple[int, int], random: np.random.Generator) -> NDArray:
    """Rows of centres, spread evenly by chance over the levels that occur."""
    levels = np.flatnonzero(counts) if counts.any() else np.zeros(1)
    return np.sort(random.choice(levels, shape)).astype(float)


def k_means(counts: NDArray, clusters: int, seed: int = 0) -> Clusters:
    """Lloyd's algorithm from one random start, until it stops moving."""
    sums = _running_sums(counts)
    centres = _random_centres(counts, (1, clusters), np.random.default_rng(seed))
    errors = [np.inf, _assign_each(sums, centres, 1)[0]]
    while errors[-1] < errors[-2]:
        errors.append(_assign_each(sums, centres, 1)[0])
    return Clusters(centres[0], float(errors[-1]), len(errors) - 1)


def swarm(
    counts: NDArray,
    clusters: int,
    *,
    particles: int = 65,
    eliminated: int = 5,
    rounds: int = 10,
    k_means_steps: int = 2,
    seed: int = 0,
) -> Clusters:
    """EPSO: each round drops the `eliminated` least fit particles. With none dropped it is standard PSO."""
    random = np.random.default_rng(seed)
    sums = _running_sums(counts)
    position = _random_centres(counts, (particles, clusters), random)
    velocity = random.uniform(-START_SPEED_LEVELS, START_SPEED_LEVELS, position.shape)
    own_best = position.copy()  # like position and velocity, (particle, centre)
    own_error = np.full(particles, np.inf)
    best = position[0]
    best_error = np.inf
    evaluations = 0
    for _ in range(rounds):
        error = _assign_each(sums, position, k_means_steps)
        evaluations += len(error)
        better = error < own_error
        own_best[better] = position[better]
        own_error[better] = error[better]
        order = np.argsort(error, kind="stable")
        if error[order[0]] < best_error:
            best = position[order[0]].copy()
            best_error = float(error[order[0]])
        alive = order[: max(len(order) - eliminated, 1)]
        position = position[alive]
        velocity = velocity[alive]
        own_best = own_best[alive]
        own_error = own_error[alive]
        pull = LEARNING_FACTOR * random.random((2, *position.shape))
        velocity = INERTIA * velocity + pull[0] * (own_best - position) + pull[1] * (best - position)
        position = np.sort((position + velocity).clip(0, LEVELS - 1))
    return Clusters(best, best_error, evaluations)


def exact(counts: NDArray, clusters: int) -> Clusters:
    """The best clustering there is, by dynamic programming. With two clusters it is Otsu's threshold."""
    share, total, squares = (row[None] - row[:, None] for row in _running_sums(counts))  # [start, stop]
    cost = np.where(share > 1e-12, squares - total**2 / share.clip(min=1e-12), 0)
    cost[np.tril_indices(LEVELS + 1, -1)] = np.inf
    least = cost[0]  # the error of the levels below each, in as many clusters as so far
    starts = []
    for _ in range(clusters - 1):
        options = least[:, None] + cost
        starts.append(options.argmin(0))
        least = options.min(0)
    edges = [LEVELS]
    for start in reversed(starts):
        edges.append(start[edges[-1]])
    spans = [*edges[1:], 0], edges
    filled = share[spans] > 1e-12
    return Clusters(np.sort(total[spans][filled] / share[spans][filled]), float(least[-1]), 0)
