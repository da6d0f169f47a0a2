"""Whether the real procedure makes a line with no gap, against a fixed spacing and time. Simulated."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import scipy.interpolate
from numpy.typing import NDArray

from ...sim.tissue import Z_MM, Family
from ...sim.world import World
from ..control.approach import MAX_REFILL_S
from ..control.line import Gap, LineResult, judge, places_along
from ..control.messages import Arm, EventKind, Image, PlanFinished, Start, State
from ..control.plan import Line, Plan
from ..control.rig import Imaging, Timing
from .blocks import block_seeds, for_each_block
from .closed_loop import COOLING_S, POWER_ERROR
from .virtual_controller import VirtualController

LINE = Line(x_mm=(-7.5, 7.5), depth_mm=4.0, power_w=6.0)
LINE_PLAN = Plan(line=(LINE,))  # for the paper's rig
FOCUS_DEPTHS_MM = (1.0, 2.5)
HARMLESS_GAP_MM = 0.3  # a true gap up to this long does not count
DEPTH_TOLERANCE_MM = 0.5
FIXED_SPACINGS_MM = (1.0, 1.5)
FIXED_TIMES_S = (2.0, 4.0, 7.0)
FIXED_CHOICES = 26  # of time, from the first of those to the last
MEAN_POWER_W = LINE.power_w * Timing().duty
MOVE_S = 1.5  # what a move and a fresh image add to the cooling between two sonications


@dataclass(frozen=True)
class Outcome:
    """Of one line in one block."""

    depth_mm: NDArray[np.float64]  # the truth once it has cooled, at each of `places_along(LINE)`
    energy_j: float
    reported: LineResult | None = None  # by the controller
    ended_early: bool = False  # by a refusal, a fault or a check on the map

    @property
    def gaps(self) -> list[Gap]:
        return [gap for gap in judge(LINE, self.depth_mm).gaps if gap.length_mm > HARMLESS_GAP_MM + 1e-6]

    @property
    def error_mm(self) -> float:
        return float(abs(self.depth_mm - LINE.depth_mm).mean())

    @property
    def is_false_alarm(self) -> bool:
        """Whether a gap was reported in a line that has none, however short."""
        return bool(self.reported and self.reported.gaps) and not judge(LINE, self.depth_mm).gaps

    @property
    def unreported_gaps(self) -> int:
        """The true gaps of which no part was reported as a gap, or as unseen."""
        told = (*self.reported.gaps, *self.reported.unseen) if self.reported else ()
        return sum(
            not any(each.left_mm < gap.right_mm and gap.left_mm < each.right_mm for each in told)
            for gap in self.gaps
        )


def draw_block(seed: int) -> tuple[World, float]:
    """A block, and the true power over the calibrated one."""
    rng = np.random.default_rng([seed, 5])
    world = World(seed, family=Family(focus_under_surface_mm=FOCUS_DEPTHS_MM))
    return world, rng.uniform(1 - POWER_ERROR, 1 + POWER_ERROR)


def true_depths_mm(world: World, line: Line) -> NDArray[np.float64]:
    """The lesion's depth under the surface at each of `places_along(line)`, and 0 where there is none."""
    x_mm = places_along(line) - world.stage_mm
    z_mm = world.head.standoff_mm + np.arange(0, Z_MM[-1], 0.02)
    lesion = world.lesion(x_mm, z_mm)
    floor_mm = z_mm[::-1][lesion[::-1].argmax(axis=0)]
    return np.where(lesion.any(axis=0), floor_mm - world.surface_mm(x_mm), 0.0)


def carry_out(controller: VirtualController, plan: Plan) -> PlanFinished:
    """As an operator would: image, arm once there is an image, start, and wait for the end."""
    machine = controller.machine
    controller.send(Image())
    give_up_s = controller.now_s + MAX_REFILL_S
    controller.run_until(lambda: bool(machine.monitor.sight) or controller.now_s > give_up_s)
    controller.send(Arm(plan))
    controller.send(Start())
    controller.run_until(lambda: machine.state is not State.SONICATING)
    endings = [each for each in controller.events if each.kind == EventKind.PLAN_FINISHED]
    return PlanFinished.of(endings[-1])


def run_block(imaging: Imaging, seed: int) -> Outcome:
    """A refusal or a fault leaves the line as it then is, and with nothing reported."""
    world, power_factor = draw_block(seed)
    controller = VirtualController(world, imaging, seed, power_factor)
    ended_early = True
    with suppress(ValueError):
        ended_early = bool(carry_out(controller, LINE_PLAN).early)
    world.advance(COOLING_S)
    reported = next(iter(controller.machine.status().block.lines), None)
    return Outcome(true_depths_mm(world, LINE), controller.instruments.energy_j, reported, ended_early)


def run_fixed(seed: int, spacing_mm: float, time_s: float) -> NDArray[np.float64]:
    """The true depths that evenly spaced sonications of one length leave in a block, with no imaging."""
    world, power_factor = draw_block(seed)
    count = round(LINE.length_mm / spacing_mm)
    for x_mm in LINE.left_mm + (np.arange(count) + 0.5) * LINE.length_mm / count:
        world.stage_mm = float(x_mm) - world.focus_mm[0]
        world.advance(time_s, power_factor * MEAN_POWER_W * time_s)
        world.advance(LINE.cooling_s + MOVE_S)
    world.advance(COOLING_S)
    return true_depths_mm(world, LINE)


def fixed_outcomes(seed: int) -> dict[tuple[float, float], Outcome]:
    """By spacing and time. Between the times that are run, depth goes as the root of time."""
    outcomes = {}
    for spacing_mm in FIXED_SPACINGS_MM:
        runs_mm = [run_fixed(seed, spacing_mm, time_s) for time_s in FIXED_TIMES_S]
        depths_at = scipy.interpolate.make_interp_spline(np.sqrt(FIXED_TIMES_S), runs_mm, k=1)
        for time_s in np.linspace(FIXED_TIMES_S[0], FIXED_TIMES_S[-1], FIXED_CHOICES).tolist():
            energy_j = MEAN_POWER_W * time_s * round(LINE.length_mm / spacing_mm)
            outcomes[spacing_mm, time_s] = Outcome(depths_at(math.sqrt(time_s)), energy_j)
    return outcomes


def _figures(outcomes: Sequence[Outcome]) -> dict[str, float]:
    on_target = [not each.gaps and each.error_mm <= DEPTH_TOLERANCE_MM for each in outcomes]
    return {
        "gap_free_share": round(fmean(not each.gaps for each in outcomes), 3),
        "depth_error_mm": round(fmean(each.error_mm for each in outcomes), 3),
        "on_target_share": round(fmean(on_target), 3),
        "energy_j": round(fmean(each.energy_j for each in outcomes), 1),
    }


def _best_fixed(blocks: Sequence[dict[tuple[float, float], Outcome]]) -> dict[str, float]:
    """The one spacing and time that puts most of these same blocks on target, chosen with hindsight."""
    choices = [
        {"spacing_mm": spacing_mm, "time_s": round(time_s, 2)}
        | _figures([outcomes[spacing_mm, time_s] for outcomes in blocks])
        for spacing_mm, time_s in blocks[0]
    ]
    return max(choices, key=lambda each: (each["on_target_share"], -each["depth_error_mm"]))


def line_benchmark(
    blocks: int, seed: int, wavelengths_nm: tuple[float, ...], model: str = "live"
) -> dict[str, Any]:
    """The figures that docs/results.md explains."""
    imaging = Imaging(wavelengths_nm=wavelengths_nm, model=model)
    seeds = block_seeds(blocks, seed)
    outcomes = for_each_block(partial(run_block, imaging), seeds, "Making lines")
    fixed = _best_fixed(for_each_block(fixed_outcomes, seeds, "Trying fixed times"))
    return {
        "simulated": True,
        "blocks": blocks,
        **_figures(outcomes),
        "max_overshoot_mm": round(max(float(each.depth_mm.max()) for each in outcomes) - LINE.depth_mm, 2),
        "unreported_gaps": sum(each.unreported_gaps for each in outcomes),
        "false_alarms": sum(each.is_false_alarm for each in outcomes),
        "ended_early": sum(each.ended_early for each in outcomes),
        **{f"fixed_{name}": value for name, value in fixed.items()},
    }
