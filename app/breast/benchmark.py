"""Measure the breast methods, their baselines and the swarm on labelled images."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ...models.breast import epso, ranking
from ...models.breast.clustering import exact, histogram, k_means, swarm
from ...models.breast.frame import Grey, Mask, resize
from ...models.breast.marks import draw_marks
from ...models.metrics import dice
from .dataset import Case, Score
from .outlining import Method, Outliner

SWARM_SEEDS = range(5)
SWARMS = {
    "EPSO": {},
    **{f"PSO, {rounds} rounds": {"eliminated": 0, "rounds": rounds} for rounds in (10, 9, 8, 7, 6)},
    "PSO, 42 particles": {"eliminated": 0, "particles": 42},
    "PSO without k-means": {"eliminated": 0, "k_means_steps": 0},
}


def _baselines(image: Grey) -> dict[str, Mask]:
    """Simpler methods' masks, then EPSO's after each of our steps."""
    counts = histogram(image)
    paper = epso.Stages(image, crop=False)
    ours = epso.Stages(image)
    in_gland = k_means(histogram(paper.smooth[paper.gland]), epso.PAPER_CLUSTERS)
    return {
        "Otsu": image <= min(exact(counts, 2).limits, default=-1),
        "k-means, darkest cluster": image <= k_means(counts, epso.PAPER_CLUSTERS).limits[0],
        "the paper's steps with k-means": paper.full_size(paper.darkest(in_gland)),
        "the paper's steps": paper.full_size(paper.darkest_cluster),
        "+ frame cropped": ours.full_size(ours.darkest_cluster),
        "+ candidates ranked": ours.full_size(ours.chosen),
        "+ outline refined": ours.result(),
    }


def compare_methods(cases: Sequence[Case], outliner: Outliner) -> Iterator[str]:
    """A line on each method's score, with and without calipers on normal tissue, and on its time."""
    scores: dict[str, Score] = defaultdict(Score)
    seconds: dict[str, list[tuple[float, float]]] = defaultdict(list)
    random = np.random.default_rng(0)
    for case in cases:
        scan, truth = case.read()
        for name, mask in _baselines(scan.image).items():
            scores[name].add(mask, truth)
        marked = scan._replace(image=draw_marks(scan.image, np.zeros_like(truth), random))
        for method in (Method.EPSO, Method.NETWORK):
            wall_s = time.perf_counter()
            processor_s = time.process_time()
            mask = outliner.outline(scan, method).mask
            seconds[method].append((time.perf_counter() - wall_s, time.process_time() - processor_s))
            scores[method].add(mask, truth)
            scores[f"{method}, decoy calipers"].add(outliner.outline(marked, method).mask, truth)
    yield from (f"{name:32}{score}" for name, score in scores.items())
    for name, times in seconds.items():
        wall_ms, processor_ms = 1e3 * np.median(times, axis=0)
        yield f"{name:32}median {wall_ms:.0f} ms an image ({processor_ms:.0f} ms of processor time)"


def compare_swarms(cases: Sequence[Case]) -> Iterator[str]:
    """Each search's error above the exact optimum, and its cost, on the glands' histograms."""
    stages = (epso.Stages(case.read()[0].image) for case in cases)
    histograms = [histogram(each.smooth[each.gland]) for each in stages]
    for clusters in (epso.PAPER_CLUSTERS, epso.CLUSTERS):
        runs = defaultdict(list)
        for counts in histograms:
            least = max(exact(counts, clusters).error, 1e-9)
            for seed in SWARM_SEEDS:
                for name, settings in (*SWARMS.items(), ("k-means", None)):
                    search = k_means if settings is None else swarm
                    start = time.process_time()
                    found = search(counts, clusters, seed=seed, **settings or {})
                    spent_s = time.process_time() - start
                    excess = max(found.error / least - 1, 0)
                    runs[name].append((excess, found.evaluations, spent_s))
        for name, values in runs.items():
            excess, evaluations, _ = np.mean(values, axis=0)
            yield (
                f"{clusters} clusters, {name:22}{excess:8.3%} above the optimum, "
                f"{evaluations:3.0f} evaluations, {1e3 * np.median(values, axis=0)[2]:.2f} ms"
            )


def fit_ranking(cases: Sequence[Case]) -> dict[str, float]:
    """The weights with which EPSO would best rank these images' candidates."""
    images = []
    for case in cases:
        scan, truth = case.read()
        stages = epso.Stages(scan.image)
        small = resize(truth[stages.box].astype(np.float32), stages.scan.shape) > 0.5
        if small.any() and stages.candidates:
            overlaps = [dice(candidate.mask, small) for candidate in stages.candidates]
            images.append((np.array([c.features for c in stages.candidates]), np.array(overlaps)))
    if not images:
        raise ValueError("the ranking cannot be fitted without images that hold a lesion")
    return ranking.fit_weights(images)
