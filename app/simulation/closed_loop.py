"""How near its target depth the stopping rule leaves a lesion, against fixed times. Simulated."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from numpy.typing import NDArray

from ...models.metrics import dice
from ...sim.tissue import Z_MM, Family
from ...sim.world import World
from ..control.plan import Sonication
from ..control.rig import Imaging
from ..control.stopping import StoppingRule, lesion_at
from ..imaging.processor import Processor
from ..imaging.records import THRESHOLD, LesionMap
from .blocks import block_seeds, for_each_block
from .virtual import VirtualRig

POWERS_W = (2.0, 10.0)
FOCUS_DEPTHS_MM = (1.0, 5.0)
POWER_ERROR = 0.25  # the true power is within this share of the calibrated one
BEYOND_FOCUS_MM = (1.0, 1.5, 2.5, 3.5)  # the targets, where the lesion can get there within the time cap
MAX_TIME_S = 40.0
COOLING_S = 6.0  # by then the lesion has stopped growing
SAMPLED_EVERY_S = 0.5
LAG_STEP_MM = 0.2
LEAST_SCORED_MM2 = 1.0


class Exposure(NamedTuple):
    """What the operator knows of a sonication beforehand."""

    power_w: float
    focus_depth_mm: float


@dataclass
class Outcome:
    """Of one block. The stopping rule never alters the tissue, so one sonication serves every target."""

    exposure: Exposure
    errors_mm: dict[float, float] = field(default_factory=dict)  # final depth less target, by BEYOND_FOCUS_MM
    curve: list[tuple[float, float]] = field(default_factory=list)  # (seconds, final depth had it ended then)
    history: list[tuple[float, float, float]] = field(
        default_factory=list
    )  # (seconds, true and mapped depth)
    dices: list[float] = field(default_factory=list)


def true_depth_mm(world: World) -> float:
    """Of the lesion under the focus, from the surface."""
    x_mm = world.focus_mm[0] + np.linspace(-0.4, 0.4, 9)
    z_mm = world.head.standoff_mm + np.arange(0, float(Z_MM[-1]), 0.02)
    rows = world.lesion(x_mm, z_mm).any(axis=1)
    return float(z_mm[rows][-1] - world.surface_mm(x_mm).mean()) if rows.any() else 0.0


def final_depth_mm(world: World) -> float:
    """The true depth once the tissue has cooled. The world itself is left hot."""
    cooled = copy.copy(world)
    cooled.heat = copy.deepcopy(world.heat, {id(world.block): world.block})
    cooled.advance(COOLING_S)
    return true_depth_mm(cooled)


def draw_block(seed: int) -> tuple[World, Exposure, float]:
    """A block, how it is to be sonicated, and the power that truly goes in."""
    rng = np.random.default_rng([seed, 4])
    exposure = Exposure(rng.uniform(*POWERS_W), rng.uniform(*FOCUS_DEPTHS_MM))
    depth_mm = exposure.focus_depth_mm
    world = World(seed, family=Family(focus_under_surface_mm=(depth_mm, depth_mm)))
    return world, exposure, exposure.power_w * rng.uniform(1 - POWER_ERROR, 1 + POWER_ERROR)


def sonicate(rig: VirtualRig, power_w: float) -> Iterator[tuple[float, LesionMap]]:
    """The map after the reference, and then each of one long sonication, with the time since its start."""
    processor, rate_hz = Processor(rig.setup, threads=1), rig.setup.rate_hz
    for shot in rig.reference_shots():
        processor.add(shot)
    yield 0.0, processor.map()
    for count in range(1, round(MAX_TIME_S * rate_hz) + 1):
        processor.add(rig.shot(power_w))
        yield count / rate_hz, processor.map()


def run_block(imaging: Imaging, seed: int) -> Outcome:
    world, exposure, true_power_w = draw_block(seed)
    rig = VirtualRig(world, imaging, seed)
    maps = sonicate(rig, true_power_w)
    _, before = next(maps)
    rules = {}
    for beyond_mm in BEYOND_FOCUS_MM:
        target_mm = exposure.focus_depth_mm + beyond_mm
        sonication = Sonication(power_w=exposure.power_w, max_time_s=MAX_TIME_S, target_depth_mm=target_mm)
        rules[beyond_mm] = StoppingRule(sonication, world.focus_mm, before.summary)

    outcome = Outcome(exposure, curve=[(0.0, exposure.focus_depth_mm)])
    for seconds, lesion_map in maps:
        summary = lesion_map.summary
        lesion = lesion_at(summary, world.focus_mm[0])
        mapped_mm = lesion and lesion.depth_near(world.focus_mm[0])
        outcome.history.append((seconds, true_depth_mm(world), mapped_mm or 0.0))
        for beyond_mm, rule in rules.items():
            if beyond_mm not in outcome.errors_mm and rule.reason(summary, summary.time_s):
                outcome.errors_mm[beyond_mm] = final_depth_mm(world) - exposure.focus_depth_mm - beyond_mm
        if seconds - outcome.curve[-1][0] >= max(SAMPLED_EVERY_S, seconds / 6):
            outcome.curve.append((seconds, final_depth_mm(world)))
            _score_outline(outcome, rig, lesion_map)
            past_all = outcome.curve[-1][1] > exposure.focus_depth_mm + max(BEYOND_FOCUS_MM)
            if past_all and len(outcome.errors_mm) == len(rules):
                return outcome

    # A target that the rule missed counts at the time cap. One that no rule could have met does not count.
    reached_mm = final_depth_mm(world) - exposure.focus_depth_mm
    for beyond_mm in BEYOND_FOCUS_MM:
        if beyond_mm <= reached_mm:
            outcome.errors_mm.setdefault(beyond_mm, reached_mm - beyond_mm)
    return outcome


def _score_outline(outcome: Outcome, rig: VirtualRig, lesion_map: LesionMap) -> None:
    grid = rig.setup.grid
    truth = rig.world.lesion(grid.x_mm, grid.z_mm)
    if np.count_nonzero(truth) * grid.pixel_mm**2 > LEAST_SCORED_MM2:
        probability = lesion_map.probability
        outcome.dices.append(0.0 if probability is None else dice(probability > THRESHOLD, truth))


def _lags_s(outcome: Outcome) -> list[float]:
    """For each of a ladder of depths, how long after the true edge the map's first passed it."""
    seconds, true_mm, mapped_mm = np.array(outcome.history).T
    depths_mm = np.arange(outcome.exposure.focus_depth_mm + min(BEYOND_FOCUS_MM), true_mm.max(), LAG_STEP_MM)
    passed = (np.searchsorted(np.maximum.accumulate(each), depths_mm) for each in (true_mm, mapped_mm))
    true_s, mapped_s = (np.append(seconds, math.inf)[rows] for rows in passed)
    return (mapped_s - true_s).tolist()


def _timed_error_mm(outcome: Outcome, beyond_mm: float, seconds: NDArray | float) -> NDArray:
    """Had the sonication lasted this long. Depth goes nearly as the root of time, past the curve too."""
    times_s, depths_mm = np.array(outcome.curve).T
    roots, wanted = np.sqrt(times_s), np.sqrt(np.minimum(seconds, MAX_TIME_S))
    slope = (depths_mm[-1] - depths_mm[-3]) / (roots[-1] - roots[-3])
    depth_mm = np.interp(wanted, roots, depths_mm) + slope * np.maximum(wanted - roots[-1], 0)
    return abs(depth_mm - outcome.exposure.focus_depth_mm - beyond_mm)


def _fixed_time_error_mm(trials: list[tuple[Outcome, float]]) -> float:
    """With one time for each distance beyond the focus, chosen with hindsight on these same blocks."""
    seconds = np.arange(0.05, MAX_TIME_S, 0.05)
    total_mm = 0.0
    for beyond_mm in {mm for _, mm in trials}:
        errors_mm = [_timed_error_mm(outcome, mm, seconds) for outcome, mm in trials if mm == beyond_mm]
        total_mm += np.sum(errors_mm, axis=0).min()
    return total_mm / len(trials)


def _scheduled_time_error_mm(trials: list[tuple[Outcome, float]]) -> float:
    """With a time that is a power law in target, calibrated power and focus depth, fitted with hindsight."""
    terms = np.log([(math.e, mm, *outcome.exposure) for outcome, mm in trials])

    def mean_error_mm(exponents: NDArray) -> float:
        seconds = np.exp(np.minimum(terms @ exponents, 10))
        return float(
            np.mean([_timed_error_mm(*trial, each) for trial, each in zip(trials, seconds, strict=True)])
        )

    return float(scipy.optimize.minimize(mean_error_mm, [3.0, 2.0, -1.5, 0.0], method="Nelder-Mead").fun)


def closed_loop(
    blocks: int, seed: int, wavelengths_nm: tuple[float, ...], model: str = "live"
) -> dict[str, Any]:
    imaging = Imaging(wavelengths_nm=wavelengths_nm, model=model)
    seeds = block_seeds(blocks, seed)
    outcomes = for_each_block(partial(run_block, imaging), seeds, "Ablating")
    trials = [(outcome, beyond_mm) for outcome in outcomes for beyond_mm in outcome.errors_mm]
    if not trials:
        raise ValueError("no lesion reached a target within the time cap: try more --blocks")
    errors_mm = np.array([outcome.errors_mm[beyond_mm] for outcome, beyond_mm in trials])
    lag_s = float(np.median([lag_s for outcome in outcomes for lag_s in _lags_s(outcome)] or [math.inf]))
    dices = [np.mean(outcome.dices) for outcome in outcomes if outcome.dices]
    return {
        "simulated": True,
        "blocks": blocks,
        "targets": len(trials),
        "depth_error_mm": round(float(abs(errors_mm).mean()), 3),
        "fixed_time_depth_error_mm": round(_fixed_time_error_mm(trials), 3),
        "scheduled_time_depth_error_mm": round(_scheduled_time_error_mm(trials), 3),
        "max_overshoot_mm": round(max(float(errors_mm.max()), 0.0), 3),
        "lag_s": round(lag_s, 2) if math.isfinite(lag_s) else None,
        "dice_while_heating": round(float(np.mean(dices)), 3) if dices else None,
    }
