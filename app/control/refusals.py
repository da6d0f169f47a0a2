"""Why a command may not be carried out now."""

from .messages import State
from .plan import Plan, check_plan
from .rig import Rig
from .watch import Watch


def refusals(
    state: State, fault: str | None, rig: Rig, watch: Watch, blind: str | None, stopping: bool
) -> dict[str, str]:
    """By the name of the command's class. `blind` is why there is no image to go by."""
    absent = next((role for role, health in watch.health.items() if not health.identity), None)
    if not absent and rig.stage and watch.homed is None:
        absent = "stage"
    trouble = absent and (watch.health[absent].problem or f"the {absent} is not connected yet")
    busy = {State.FAULT: f"reset the fault first ({fault})", State.SONICATING: "a plan is running"}.get(state)
    reasons = {
        "Image": busy or trouble,
        "Move": busy or trouble or (not rig.stage and "this rig has no stage"),
        "Arm": busy
        or (not rig.hifu and "this rig has no HIFU source")
        or ("start imaging first" if state is State.SAFE else blind),
        "Start": busy or (state is not State.ARMED and "arm a plan first"),
        "Disarm": state not in (State.ARMED, State.SONICATING) and "nothing is armed",
        "Reset": (state is not State.FAULT and "there is no fault")
        or trouble
        or (stopping and "not every instrument has confirmed that it stopped"),
    }
    return {name: reason for name, reason in reasons.items() if isinstance(reason, str)}


def check_arming(plan: Plan, rig: Rig, watch: Watch, scans: bool) -> str | None:
    """Raise a ValueError unless the plan can be kept to from here. Returns a warning, if one is due."""
    check_plan(plan, rig, watch.stage_mm)
    if plan.has_positions and rig.stage and not watch.homed:
        raise ValueError(
            "the stage is not homed, so positions mean nothing yet: move it once, then check them"
        )
    if why := rig.why_maps_cannot_stop(scans):
        if plan.keep_out:
            raise ValueError(f"keep_out zones cannot be watched: {why}")
        if any(each.target_depth_mm or each.target_width_mm for each in plan.sonication):
            return f"each sonication will run to its cap, not its target: {why}"
    return None
