"""Why a command may not be carried out now."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..imaging.records import SAME_PLACE_MM
from .block import Dose
from .health_monitor import RECORDER, HealthMonitor
from .messages import (
    Arm,
    Disarm,
    Image,
    Move,
    NewBlock,
    Reset,
    Start,
    StartRecording,
    State,
    StopRecording,
    TakeReference,
)
from .plan import PitchSteps, Plan, check_maps_can_stop, check_plan
from .recording_state import RecordingState
from .rig import Rig
from .sight_checks import check_target, check_tissue, check_zone, check_zone_has_reference, zones_to_see

STILL_STOPPING = "not every instrument has confirmed that it stopped"
NOT_IMAGING = "start imaging first"


@dataclass(frozen=True)
class Situation:
    """What decides whether each command is accepted."""

    state: State
    fault: str | None
    blind: str | None  # why there is no image to go by
    stopping: bool  # whether an instrument has yet to confirm a stop
    recording: RecordingState


def refusals(situation: Situation, rig: Rig, monitor: HealthMonitor) -> dict[str, str]:
    """The reason for each command that would be refused, by the name of its class."""
    state = situation.state
    disconnected = _why_disconnected(rig, monitor)
    busy = None
    if state is State.FAULT:
        busy = f"reset the fault first ({situation.fault})"
    elif state is State.SONICATING:
        busy = "a plan is running"
    dark = _unless(state is not State.SAFE, NOT_IMAGING)
    stopping = _unless(not situation.stopping, STILL_STOPPING)
    planned = _unless(state not in (State.ARMED, State.SONICATING), "a plan is armed: disarm it first")
    recording = situation.recording
    recorder_is_up = RECORDER not in monitor.services or monitor.services[RECORDER]
    unready = _unless(recorder_is_up, "the recorder is still starting")
    reasons = {  # the first that applies is given
        Image: (busy, disconnected),
        Move: (busy, disconnected, _unless(rig.stage, "this rig has no stage")),
        TakeReference: (busy, dark),
        Arm: (busy, _unless(rig.hifu, "this rig has no HIFU source"), dark, situation.blind),
        Start: (busy, _unless(state is State.ARMED, "arm a plan first")),
        Disarm: (_unless(state in (State.ARMED, State.SONICATING), "nothing is armed"),),
        Reset: (_unless(state is State.FAULT, "there is no fault"), disconnected, stopping),
        NewBlock: (planned, unready),
        StartRecording: (planned, unready, _unless(not recording.is_on, "it is being recorded already")),
        StopRecording: (planned, unready, _unless(recording.folder, "nothing is being recorded")),
    }
    return {kind.__name__: next(filter(None, found)) for kind, found in reasons.items() if any(found)}


def _unless(condition: object, reason: str) -> str | None:
    return None if condition else reason


def _why_disconnected(rig: Rig, monitor: HealthMonitor) -> str | None:
    for role, health in monitor.health.items():
        if not health.identity:
            return health.problem or f"the {role} is not connected yet"
    if rig.stage and monitor.homed is None:
        return "the stage is not connected yet"
    return None


def pitch_steps(rig: Rig, monitor: HealthMonitor) -> PitchSteps | None:
    """Those to which a line's positions keep. A stage that is moved by hand cannot."""
    if not monitor.setup or monitor.by_hand.moves_stage:
        return None
    return PitchSteps(rig.focus_mm[0], monitor.setup.probe.pitch_mm)


def check_arming(plan: Plan, rig: Rig, monitor: HealthMonitor, tuner_scans: bool) -> None:
    """Raise a ValueError unless this rig, as it is set up now, could keep to the plan."""
    assert monitor.setup  # it is imaging
    check_plan(plan, rig, monitor.stage_mm, pitch_steps(rig, monitor))
    if monitor.burst_limits:
        for each in (*plan.sonication, *plan.line):
            drive_vpp = rig.calibration.drive_vpp(each.power_w)
            try:
                monitor.burst_limits.require(
                    rig.calibration.hifu_frequency_mhz, drive_vpp, rig.timing.burst_ms / 1000
                )
            except ValueError as error:
                raise ValueError(f"the generator cannot make this burst: {error}") from error
    if plan.has_positions and rig.stage and not monitor.homed:
        raise ValueError("the stage is not homed, so positions mean nothing yet: home it, then check them")
    check_maps_can_stop(plan, rig.why_maps_cannot_stop(tuner_scans, monitor.setup.apertures))


def check_what_is_in_view(
    plan: Plan, doses: Sequence[Dose], rig: Rig, monitor: HealthMonitor, blind: str | None
) -> None:
    """Raise a ValueError if the newest image shows that a target is unfit.

    A target that is too far away to judge is checked when the stage gets there, as every target is again.
    """
    here_mm = monitor.stage_mm + rig.focus_mm[0]
    if blind:  # the stage may be parked beside the block, which matters only if the plan starts here
        if abs(doses[0].x_mm - here_mm) <= SAME_PLACE_MM:
            raise ValueError(blind)
        return
    assert monitor.setup
    near_mm = monitor.setup.reference_reach_mm
    for dose in doses:
        if abs(dose.x_mm - here_mm) <= near_mm:
            check_dose_in_view(plan, dose, doses, rig, monitor)


def check_dose_in_view(
    plan: Plan, dose: Dose, doses: Sequence[Dose], rig: Rig, monitor: HealthMonitor
) -> None:
    """Raise a ValueError unless the newest image shows one of the plan's `doses` to be fit to deliver."""
    assert monitor.setup
    sight = monitor.sight
    if plan.test_lesion:  # it is made to find the focus, so only the tissue can be checked
        check_tissue(dose.x_mm, sight)
        return
    focus_mm = dose.x_mm, rig.focus_mm[1]
    check_target(dose.sonication, focus_mm, sight, monitor.setup.depth_scale)
    near_mm = monitor.setup.reference_reach_mm
    here_mm = monitor.stage_mm + rig.focus_mm[0]
    is_here = abs(dose.x_mm - here_mm) <= 2 * SAME_PLACE_MM
    for zone in zones_to_see(plan.keep_out, dose.x_mm, [each.x_mm for each in doses], near_mm):
        zone_x_mm, _ = zone.box.nearest_to(*focus_mm)
        if is_here or abs(zone_x_mm - here_mm) <= near_mm:
            check_zone(zone, focus_mm, sight)
        if is_here and monitor.summary and zone.across_mm(dose.x_mm) <= near_mm:
            check_zone_has_reference(zone, focus_mm, monitor.setup, monitor.summary)
