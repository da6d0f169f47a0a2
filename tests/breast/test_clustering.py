from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.breast import ellipse, scan

from lesionscope.models.breast.clustering import exact, histogram, k_means, swarm

pixel_lists = st.lists(st.integers(0, 255), min_size=1, max_size=10).map(lambda p: np.array(p, np.uint8))
COUNTS = histogram(scan(ellipse()))


@given(pixel_lists, st.integers(1, 4))
def test_exact_equals_trying_every_partition(pixels, clusters):
    levels = np.sort(pixels).astype(float)
    least = min(
        sum(levels[a:b].var() * (b - a) for a, b in pairwise((0, *cuts, len(levels))))
        for cuts in combinations(range(1, len(levels)), min(clusters, len(levels)) - 1)
    )
    assert exact(histogram(pixels), clusters).error == pytest.approx(least / len(levels), abs=1e-6)


@given(pixel_lists, st.integers(1, 6), st.sampled_from([swarm, k_means]))
def test_a_search_reports_its_true_error_and_never_beats_the_optimum(pixels, clusters, search):
    found = search(histogram(pixels), clusters)
    assert found.error == pytest.approx(((pixels[:, None] - found.centres) ** 2).min(1).mean(), abs=1e-6)
    assert found.error >= exact(histogram(pixels), clusters).error - 1e-6


@pytest.mark.parametrize("eliminated", [5, 0])
@pytest.mark.parametrize("seed", range(3))
def test_swarms_come_within_a_percent_of_the_optimum(eliminated, seed):
    assert swarm(COUNTS, 4, eliminated=eliminated, seed=seed).error < 1.01 * exact(COUNTS, 4).error


def test_five_of_65_particles_go_each_round_but_one_always_stays():
    assert swarm(COUNTS, 4).evaluations == sum(range(65, 15, -5))
    assert swarm(COUNTS, 4, eliminated=0).evaluations == 650
    assert swarm(COUNTS, 4, rounds=15).evaluations == sum(range(65, 0, -5)) + 2


def test_the_seed_decides_the_result():
    first, again, other = (swarm(COUNTS, 8, rounds=1, seed=seed).centres.tolist() for seed in (1, 1, 2))
    assert first == again != other
