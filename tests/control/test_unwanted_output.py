"""The checks that stand between any client and the tissue, in virtual time."""

import itertools
import re

import pytest
from msgspec.structs import replace
from support import operator
from support.virtual_lab import VirtualLab

from lesionscope.app.control.endings import EndReason
from lesionscope.app.control.messages import Arm, Image, Move, PlanFinished, Reset, Start, State, Stop
from lesionscope.app.control.plan import KeepOut, Plan, Sonication
from lesionscope.app.imaging.records import Lesion

BURST_J = 4 * 0.03


def lesion(x_mm, side_mm=2.0, z_mm=9.0):
    half = side_mm / 2
    edges = {"left_mm": x_mm - half, "right_mm": x_mm + half, "top_mm": z_mm - half, "bottom_mm": z_mm + half}
    return Lesion(**edges, depth_mm=z_mm + half - 7, area_mm2=side_mm**2)


def line(*places_mm, seconds=2, keep_out=(), cooling_s=0):
    steps = (Sonication(x_mm=x, power_w=4, max_time_s=seconds, cooling_s=cooling_s) for x in places_mm)
    return Plan(sonication=tuple(steps), keep_out=keep_out)


def sight(surface_mm=7.0, limit_mm=22.0, edge_mm=40):
    """Of a block that ends at x = `edge_mm`."""
    columns = {"surface_mm": surface_mm, "limit_mm": limit_mm}
    strips = {name: tuple(z if x < edge_mm else None for x in range(-40, 40)) for name, z in columns.items()}
    return replace(operator.SIGHT, **strips)


def endings(lab):
    return [EndReason.of(event.details) for event in lab.events if event.kind == "sonication_ended"]


def finish(lab):
    return PlanFinished.of(next(event for event in lab.events if event.kind == "plan_finished"))


ZONE = (KeepOut(x_mm=(2.5, 8), z_mm=(5, 15)),)


@pytest.mark.parametrize(
    ("keep_out", "made", "reason"),
    [
        (ZONE, lesion(3.5), EndReason.KEEP_OUT),
        (ZONE, lesion(3.5, 0.7), EndReason.KEEP_OUT),
        ((), lesion(3.5), EndReason.STRAY_LESION),
        ((), lesion(0, z_mm=15), EndReason.STRAY_LESION),
    ],
)
def test_a_lesion_that_forms_away_from_the_focus_ends_the_plan(keep_out, made, reason):
    lab = VirtualLab().sonicate(line(0, -5, seconds=9, keep_out=keep_out))
    lab.lesions, shown_s = (made,), lab.now_s
    lab.run(3)
    assert endings(lab) == [reason] and reason in finish(lab).early
    assert lab.bursts[-1][1] - shown_s < 0.4


@pytest.mark.parametrize(("x_mm", "ends"), [(-17, False), (11.5, False), (-14, True), (9, True)])
def test_a_stray_lesion_counts_only_clear_of_the_edges_of_the_image_and_its_reference(x_mm, ends):
    lab = VirtualLab().sonicate(line(-5.066, seconds=2))  # in step with the reference from 0 mm
    lab.run(0.5)
    lab.lesions = (lesion(x_mm),)
    lab.run(3)
    assert endings(lab) == [EndReason.STRAY_LESION if ends else EndReason.TIME_CAP]


def test_a_lesion_that_reaches_a_zone_while_cooling_ends_the_plan():
    lab = VirtualLab().sonicate(line(0, -5, seconds=1, keep_out=ZONE, cooling_s=2))
    lab.run(1)
    lab.lesions = (lesion(1, 4),)
    lab.run(5)
    assert len(endings(lab)) == 1 and EndReason.KEEP_OUT in finish(lab).early


@pytest.mark.parametrize("plan", [line(0, seconds=9, keep_out=ZONE), operator.plan(9, target_depth_mm=4)])
@pytest.mark.parametrize("old_for_s", [1, 4])
def test_no_burst_is_fired_while_maps_are_too_old_to_end_it(plan, old_for_s):
    lab = VirtualLab().sonicate(plan)
    lab.map_age_s, aged_s = 2.5, lab.now_s
    lab.run(old_for_s)
    assert lab.bursts[-1][1] - aged_s < 0.3
    lab.map_age_s = 1.5
    lab.run(0.5)
    if old_for_s == 1:
        assert lab.now_s - lab.bursts[-1][1] < 0.1
    else:
        assert "over 2 s old" in lab.machine.fault_reason


def test_a_plan_that_relies_on_no_map_goes_on_with_old_ones():
    lab = VirtualLab().sonicate(line(0, seconds=5))
    lab.map_age_s = 2.5
    lab.run(6)
    assert finish(lab).as_planned


def test_specks_flickers_and_old_lesions_end_no_plan():
    lab, old = VirtualLab(), (lesion(-6), lesion(6))
    lab.lesions = old
    lab.sonicate(line(0, seconds=4, keep_out=ZONE))
    for step in range(40):
        flicker = (lesion(3.2, 1.2),) if step % 2 else ()
        lab.lesions = (lesion(-6, 2.2), lesion(6, 2.2), lesion(3, 0.4, 12), lesion(-3, 0.9), *flicker)
        lab.run(0.1)
    assert finish(lab).as_planned


def test_an_earlier_targets_lesion_may_show_late():
    lab = VirtualLab().sonicate(line(-4, 4, seconds=1))
    while len(lab.bursts) < 25:
        lab.run(0.05)
    lab.lesions = (lesion(-4),)
    lab.run(2)
    assert finish(lab).as_planned


@pytest.mark.parametrize(
    ("seen", "plan", "cause"),
    [
        (sight(surface_mm=10.5), operator.plan(), "1.5 mm above its surface"),
        (sight(edge_mm=3), operator.plan(x_mm=4), "off the block"),
        (None, operator.plan(), "off the block"),
        (sight(edge_mm=-1), replace(operator.plan(2), test_lesion=True), "off the block"),
        (sight(), operator.plan(target_depth_mm=1), "shallower than the focus"),
        (sight(limit_mm=12), operator.plan(target_depth_mm=6), "too little signal below 5.3 mm"),
        (sight(limit_mm=8), operator.plan(target_width_mm=2), "could not be seen"),
        (sight(limit_mm=12), line(0, keep_out=(KeepOut(x_mm=(-5, 5), z_mm=(14, 20)),)), "cannot be seen"),
        (sight(), line(0, keep_out=(KeepOut(x_mm=(50, 60), z_mm=(5, 20)),)), "cannot be seen"),
    ],
)
def test_what_the_image_shows_to_be_unfit_is_refused(seen, plan, cause):
    lab = VirtualLab()
    lab.sight = seen
    with pytest.raises(ValueError, match=cause):
        lab.image().send(Arm(plan))


def test_a_target_that_was_too_far_to_judge_is_checked_on_arrival():
    lab = VirtualLab()
    lab.sight = sight(edge_mm=9)
    lab.image().send(Arm(line(0, 10, seconds=1)))
    lab.send(Start())
    lab.run(9)
    assert len(endings(lab)) == 1 and "off the block, before sonication 2" in finish(lab).early
    assert len(lab.bursts) <= 20 and not lab.on["hifu"]


@pytest.mark.parametrize("imaging", [{}, {"model": "live", "averages": 20}])
def test_a_size_target_that_no_map_could_end_is_refused(imaging):
    with pytest.raises(ValueError, match="target depth or width cannot be watched"):
        VirtualLab(operator.rig(imaging=imaging)).image().send(Arm(operator.plan(target_depth_mm=4)))


@pytest.mark.parametrize(
    ("lesions", "target_mm", "gives_up"), [((), 6, True), ((lesion(0),), 6, False), ((), None, False)]
)
def test_a_sonication_ends_if_the_model_sees_nothing_long_after_it_should(lesions, target_mm, gives_up):
    lab = VirtualLab().sonicate(operator.plan(16, target_depth_mm=target_mm))
    lab.lesions = lesions
    lab.run(17)
    assert (endings(lab) == [EndReason.NO_LESION]) == gives_up != finish(lab).as_planned
    assert len(lab.bursts) * BURST_J == pytest.approx(30 if gives_up else 38.4, abs=0.4)


def interrupted(plan, after_s):
    lab = VirtualLab().sonicate(plan)
    lab.run(after_s)
    lab.machine.fault("on purpose")
    lab.run(0.2)
    lab.send(Reset())
    return lab.image()


@pytest.mark.parametrize("places_mm", [(None,), (0, 3, 6), (0, 0, 0)])
@pytest.mark.parametrize("after_s", [1, 4])
def test_arming_again_after_a_fault_gives_only_the_rest(places_mm, after_s):
    plan = line(*places_mm, seconds=9 / len(places_mm))
    lab = interrupted(plan, after_s)
    lab.send(Arm(plan))
    lab.send(Start())
    lab.run(12)
    assert 170 <= len(lab.bursts) <= 180 and finish(lab).as_planned
    lab.send(Arm(plan))  # it has run to its end, so this is meant
    assert lab.machine.status().plan == plan


def test_a_dose_that_a_fault_held_back_is_flagged_when_it_has_been_resumed():
    plan = line(0, seconds=3)
    lab = VirtualLab().sonicate(plan)
    lab.run(1)
    lab.freeze("operator", 1)
    lab.run(1.5)
    lab.send(Reset())
    lab.sonicate(plan).run(3)
    assert len(lab.bursts) < 0.9 * 60
    assert f"only {len(lab.bursts) * BURST_J:.1f} of 7." in finish(lab).shortfalls[0]


def test_a_whole_dose_is_repeated_on_request_or_elsewhere():
    lab = interrupted(plan := operator.plan(5), 2)
    lab.send(Arm(plan, repeat=(0,)))
    assert lab.machine.status().plan == plan
    lab.send(Arm(plan))
    assert lab.machine.status().plan.sonication[0].max_time_s == pytest.approx(2.5, abs=0.11)
    lab.send(Arm(elsewhere := operator.plan(5, x_mm=3)))
    assert lab.machine.status().plan == elsewhere


def test_a_target_that_was_ended_by_a_zone_is_not_fired_again():
    lab = VirtualLab().sonicate(plan := line(0, seconds=9, keep_out=ZONE))
    lab.lesions = (lesion(3.5),)
    lab.run(1)
    with pytest.raises(ValueError, match="ask for a repeat"):
        lab.send(Arm(plan))


@pytest.mark.parametrize("commands", [(Image(), Move(2)), (Move(2), Image())])
def test_no_light_is_fired_while_the_stage_homes(commands):
    lab = VirtualLab()
    lab.homed = False
    for command in commands:
        lab.run(1)
        lab.send(command)
    lab.run(6)
    ((start_s, end_s),) = lab.homings
    assert not any(start_s <= light_s <= end_s for light_s in lab.lights)
    assert (lab.machine.state, lab.shots[-1].stage_mm, lab.shots[-1].problem) == (State.IMAGING, 2, None)
    assert not any(operator.mis_tagged(shot, 1e-6) for shot in lab.shots)


def test_stop_during_homing_leaves_the_light_off():
    lab = VirtualLab()
    lab.homed = False
    lab.image().send(Move(2))
    lab.run(1)
    lab.send(Stop())
    lights = len(lab.lights)
    lab.run(6)
    assert (len(lab.lights), lab.machine.state) == (lights, State.SAFE)


def test_a_dose_that_fell_short_is_flagged():
    lab = VirtualLab().sonicate(operator.plan(5))
    for _ in range(5):
        lab.freeze("operator", 0.55)
        lab.run(0.8)
    assert lab.machine.status().progress.is_short
    lab.run(2)
    (shortfall,) = finish(lab).shortfalls
    delivered_j, planned_j = map(float, re.search(r"only (\S+) of (\S+) J", shortfall).groups())
    assert (delivered_j, planned_j) == pytest.approx((len(lab.bursts) * BURST_J, 12), abs=0.1001)


@pytest.mark.parametrize("seconds", [0.2, 0.5, 3])
def test_a_whole_dose_is_not_flagged_however_brief(seconds):
    lab = VirtualLab().image()
    lab.send(Arm(operator.plan(seconds)))
    lab.send(Start())
    lab.run(4)
    assert finish(lab).as_planned


@pytest.mark.parametrize("lamp_hz", [10, 19, 30])
def test_a_lamp_at_another_rate_is_named(lamp_hz):
    lab = VirtualLab(lamp_hz=lamp_hz).image()
    lab.run(2)
    assert lab.machine.status().fault == f"the lamp flashes at {lamp_hz} Hz, but timing.rate_hz is 20"


def test_a_stage_parked_off_the_block_goes_to_the_first_target():
    lab = VirtualLab()
    lab.position_mm, lab.blocked = 9, True
    with pytest.raises(ValueError, match="no signal"):
        lab.image().send(Arm(operator.plan(1)))
    lab.send(Arm(operator.plan(1, x_mm=2)))
    lab.send(Start())
    lab.run(0.2)
    assert (lab.position_mm, lab.bursts) == (2, [])
    lab.blocked = False
    lab.run(3)
    assert finish(lab).as_planned


def test_a_stage_that_is_leaving_its_place_beside_the_block_is_not_parked():
    lab = VirtualLab()
    lab.position_mm, lab.blocked = 9, True
    lab.image().send(Move(-5))
    with pytest.raises(ValueError, match="no fresh image"):
        lab.send(Arm(operator.plan(1, x_mm=2)))


def test_at_10_hz_two_counted_bursts_share_each_gap():
    lab = VirtualLab(operator.rig(timing={"rate_hz": 10, "burst_ms": 40, "bursts_per_gap": 2}))
    lab.sonicate(operator.plan(3)).run(4)
    assert 56 <= len(lab.bursts) <= 60 and finish(lab).as_planned
    assert all(one[1] <= other[0] for one, other in itertools.pairwise(lab.bursts))
    assert not any(start < light + 0.002 and light < end for start, end in lab.bursts for light in lab.lights)
    with pytest.raises(ValueError, match="does not fit 2 times"):
        VirtualLab(operator.rig(timing={"bursts_per_gap": 2})).image().send(Arm(operator.plan()))


def test_a_scanner_with_one_aperture_changes_wavelength_on_every_shot():
    lab = VirtualLab(apertures=1).sonicate()
    assert [shot.wavelength_nm for shot in lab.shots[:4]] == [*lab.machine.rig.imaging.wavelengths_nm * 4][:4]
    assert not any(shot.problem or operator.mis_tagged(shot, 1e-6) for shot in lab.shots)


@pytest.mark.parametrize(
    ("details", "reason"),
    [
        ({"reason": "the lesion reached a keep-out zone"}, EndReason.KEEP_OUT),
        ({"reason": "the energy cap was reached"}, EndReason.ENERGY_CAP),
        ({"reason": "the operator stopped it"}, EndReason.INTERRUPTED),
        ({"reason": "any words", "cause": "target_depth"}, EndReason.TARGET_DEPTH),
    ],
)
def test_reasons_are_read_from_codes_or_from_the_words_of_older_logs(details, reason):
    assert EndReason.of(details) is reason
