"""Where the operator is on the way through a procedure, and what to do next."""

from collections.abc import Mapping
from typing import NamedTuple

from ...control.line import NO_GAP
from ...control.messages import State, Status
from .commands import Commands
from .draft import Draft
from .panels import cure

Refusals = Mapping[str, str | None]  # why each button is disabled, if it is


class Guidance(NamedTuple):
    step: str  # one of the banner's STEPS, or empty to stay at the present one
    button: str  # to press next, or empty
    advice: str


def guide(status: Status, draft: Draft, commands: Commands, refusals: Refusals) -> Guidance:
    return _while_busy(status, refusals) or _while_idle(status, draft, commands, refusals)


def _while_busy(status: Status, refusals: Refusals) -> Guidance | None:
    """For the states that leave the operator one thing to do, whatever the plan."""
    if status.state is State.FAULT:
        why = cure(status) or refusals["Reset"]
        advice = f"Reset must wait: {why}" if why else "remove the cause, then press Reset"
        return Guidance("Check", "Reset", advice)
    if status.operator_tasks:
        return Guidance("", "Confirm", f"{status.operator_tasks[0]}, then press Confirm")
    if status.state is State.SONICATING:
        stopped = "HIFU" if status.laser_off_switch else "everything"
        advice = f"Stop or Esc turns {stopped} off. Disarm ends the plan and goes on imaging."
        return Guidance("Sonicate", "", advice)
    if status.state is State.ARMED:
        return Guidance(
            "Sonicate", "Start", "press Start to sonicate. Editing the plan or moving the stage disarms."
        )
    if status.state is State.SAFE and (why := refusals["Image"]):
        return Guidance("Connect", "", cure(status) or why)
    if status.homing:
        return Guidance("Home", "", "the stage is homing, and imaging waits until it has finished")
    if status.unhomed:
        return Guidance("Home", "Home", "home the stage first: clear its whole travel, then press Home")
    return None


def _while_idle(status: Status, draft: Draft, commands: Commands, refusals: Refusals) -> Guidance:
    if commands.starting:
        return Guidance("Image", "", "the demo images the block, then arms and starts its plan")
    if draft.items and not draft.remaining:
        return Guidance("Review", "", _review(status, draft, is_demo=commands.guided))
    if status.state is State.SAFE and commands.guided:
        return Guidance("Check", "Start", "press Start to go on with the plan")
    if status.state is State.SAFE:
        return Guidance("Check", "Image", "check the beam path and the water, then press Image")
    if "Arm" in status.refusals:
        return Guidance("Image", "", f"Arm must wait: {status.refusals['Arm']}")
    if not draft.items:
        return Guidance(
            "Plan", "", "choose Target and click on the lesion map, or choose Line and drag along it"
        )
    if refusals["Arm"]:
        return Guidance("Plan", "", f"cannot arm: {refusals['Arm']}")
    button = "Start" if commands.guided else "Arm"
    return Guidance("Arm", button, f"check the plan, then press {button}")


def _review(status: Status, draft: Draft, *, is_demo: bool) -> str:
    if any(each.gaps for each in status.block.lines):
        return "a line has gaps: press Fill the gaps in the Results tab"
    if short := sum(each.outcome.fell_short for each in draft.items):
        return f"{short} of {len(draft.items)} targets fell short: see the Plan tab"
    if draft.lines:
        return f"every target is done, with {NO_GAP}: see Results"
    if is_demo:
        return "every target is done. Next, try Demo > Plan a line on a fresh block."
    return "every target is done: see Results. Add more, or press New block."
