"""How near its target depth the stopping rule leaves a lesion, against the best fixed time. Simulated."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from tqdm.contrib.concurrent import thread_map

from ...models.threads import THREADS
from ...sim.tissue import X_MM, Z_MM, Family
from ...sim.world import World
from ..control.plan import Sonication
from ..control.rig import Imaging
from ..control.stopping import StoppingRule
from ..imaging.processor import Processor
from ..imaging.records import MAX_MAP_AGE_S, Summary
from .virtual import VirtualRig

TARGETS_MM = (3.0, 4.0, 5.0, 6.0)
FAMILY = Family(focus_under_surface_mm=(1.0, 2.0))
POWER_W, MAX_TIME_S = 6.0, 60.0
COOLING_S = 6.0  # by then the lesion has stopped growing
SAMPLED_EVERY_S = 0.5


@dataclass
class Outcome:
    """Of one block. The stopping rule never alters the tissue, so one sonication serves every target."""

    depths_mm: list[float]  # final, for each target
    curve: list[tuple[float, float]]  # (seconds of sonication, final depth had it ended then)


def final_depth_mm(world: World) -> float:
    """The true depth under the surface once the tissue has cooled. The world itself is left hot."""
    cooled = copy.copy(world)
    cooled.heat = copy.deepcopy(world.heat, {id(world.block): world.block})
    cooled.advance(COOLING_S)
    z_mm = np.arange(0, Z_MM[-1], 0.02)
    lesion = cooled.lesion(X_MM, z_mm)
    if not lesion.any():
        return 0.0
    return float(z_mm[lesion.any(axis=1)][-1] - world.block.surface_mm[lesion.any(axis=0)].mean())


def sonicate(world: World, imaging: Imaging, seed: int) -> Iterator[tuple[float, Summary]]:
    """Each map of one long sonication, with the time since its start."""
    rig = VirtualRig(world, imaging, seed)
    processor, rate_hz = Processor(rig.setup, threads=1), rig.setup.rate_hz
    lead = round(MAX_MAP_AGE_S * rate_hz)
    for _ in range(lead):
        processor.add(rig.shot())
    yield 0.0, processor.map().summary
    for count in range(1, round(MAX_TIME_S * rate_hz) + 1):
        processor.add(rig.shot(POWER_W))
        yield count / rate_hz, processor.map().summary


def run_block(imaging: Imaging, seed: int) -> Outcome:
    world, depths_mm, curve = World(seed, family=FAMILY), {}, [(0.0, 0.0)]
    maps = sonicate(world, imaging, seed)
    _, before = next(maps)
    plans = (Sonication(power_w=POWER_W, max_time_s=MAX_TIME_S, target_depth_mm=mm) for mm in TARGETS_MM)
    rules = [StoppingRule(plan, world.focus_mm, before) for plan in plans]
    for seconds, summary in maps:
        for index, rule in enumerate(rules):
            if index not in depths_mm and rule.reason(summary, summary.time_s):
                depths_mm[index] = final_depth_mm(world)
        if seconds - curve[-1][0] >= max(SAMPLED_EVERY_S, seconds / 8):
            curve.append((seconds, final_depth_mm(world)))
            if len(depths_mm) == len(rules) and curve[-1][1] > max(TARGETS_MM):
                break
    return Outcome([depths_mm.get(index) or final_depth_mm(world) for index in range(len(rules))], curve)


def _depth_at(curve: list[tuple[float, float]], seconds: np.ndarray) -> np.ndarray:
    """Depth goes nearly as the root of time, which also carries the curve past its end."""
    roots, depths = np.sqrt([point[0] for point in curve]), np.array([point[1] for point in curve])
    slope = (depths[-1] - depths[-4]) / (roots[-1] - roots[-4])
    return np.interp(np.sqrt(seconds), roots, depths) + slope * np.maximum(np.sqrt(seconds) - roots[-1], 0)


def closed_loop(blocks: int, seed: int, wavelengths_nm: tuple[float, ...]) -> dict[str, Any]:
    imaging = Imaging(wavelengths_nm=wavelengths_nm, model="live")
    seeds = np.random.default_rng(seed).integers(2**32, size=blocks).tolist()
    bar = {"desc": "Ablating", "unit": "block", "disable": None}
    outcomes = thread_map(partial(run_block, imaging), seeds, max_workers=THREADS, **bar)
    errors_mm = np.array([outcome.depths_mm for outcome in outcomes]) - TARGETS_MM
    # The fixed time for each target is chosen with hindsight, on these same blocks.
    fixed_mm = np.array([_depth_at(each.curve, np.arange(0.05, MAX_TIME_S, 0.05)) for each in outcomes])
    fixed_errors_mm = [abs(fixed_mm - target_mm).mean(axis=0).min() for target_mm in TARGETS_MM]
    return {
        "simulated": True,
        "blocks": blocks,
        "depth_error_mm": round(float(abs(errors_mm).mean()), 3),
        "fixed_time_depth_error_mm": round(float(np.mean(fixed_errors_mm)), 3),
        "max_overshoot_mm": round(max(float(errors_mm.max()), 0.0), 3),
    }
