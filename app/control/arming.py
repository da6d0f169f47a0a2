"""From a plan that is asked for to one that is armed: laid out, checked, and less what it has delivered."""

from collections.abc import Collection
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from .block import Block, Dose
from .health_monitor import HealthMonitor
from .line_advice import advice_before
from .messages import EventKind, Log
from .plan import Plan, laid_out, line_energy_cap_j, places_mm
from .refusals import check_what_is_in_view, pitch_steps
from .rig import Rig


@dataclass(frozen=True)
class ArmedPlan:
    plan: Plan  # laid out, and with only what remains to be delivered
    doses: list[Dose]  # one for each of its sonications
    places_mm: list[float]  # of the whole plan, with the targets that were done before
    line_places_mm: list[float]  # those of them that are on lines
    line_energy_j: list[float]  # what is left of each line's energy cap


def arm(
    plan: Plan,
    repeat: Collection[int],
    block: Block,
    rig: Rig,
    monitor: HealthMonitor,
    blind: str | None,
    log: Log,
) -> ArmedPlan:
    """Arm a plan that has passed `check_arming`, or raise a ValueError. `blind` is why there is no image."""
    assert monitor.setup  # it is imaging
    plan = laid_out(plan, pitch_steps(rig, monitor))
    places = places_mm(plan, monitor.stage_mm + rig.focus_mm[0])
    all_doses = block.doses_for(plan.sonication, places, repeat)
    kept = [index for index, dose in enumerate(all_doses) if dose.is_due]
    if not kept:
        raise ValueError("every target has had its dose: ask for a repeat to give it again")
    doses = [all_doses[index] for index in kept]
    check_what_is_in_view(plan, doses, rig, monitor, blind)

    line_energy_j = []
    for index, line in enumerate(plan.line):
        spent_j = sum(dose.spent_j for dose in all_doses if dose.sonication.of_line == index)
        line_energy_j.append(max(line_energy_cap_j(line, rig) - spent_j, 0.0))
    rest = replace(plan, sonication=tuple(dose.rest for dose in doses))
    text = "Armed" if rest == plan else "Armed for only what the interrupted plan had left to deliver"
    log(EventKind.ARMED, text, plan=msgspec.to_builtins(rest), kept=kept, line_energy_j=line_energy_j)
    for index, line in enumerate(plan.line):
        if advice := advice_before(line, rig, monitor.sight, monitor.setup.depth_scale):
            log(EventKind.WARNING, f"Warning: line {index + 1} may have gaps: {advice}", line=index)
    line_places_mm = [dose.x_mm for dose in all_doses if dose.sonication.of_line is not None]
    return ArmedPlan(rest, doses, places, line_places_mm, line_energy_j)
