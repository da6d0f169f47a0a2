"""When the controller asks for a reference, in virtual time."""

import pytest
from support import operator
from support.virtual_lab import VirtualLab

from lesionscope.app.control.messages import Arm, Image, Move, Reset, Start, State, TakeReference
from lesionscope.app.control.plan import KeepOut, Plan, Sonication
from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.records import Problem


def taken_at_mm(lab):
    return [event.details["stage_mm"] for event in lab.events if event.kind == "reference_taken"]


def carry_out(lab, *places_mm):
    steps = (Sonication(x_mm=x_mm, power_w=2, max_time_s=0.5, cooling_s=0) for x_mm in places_mm)
    lab.send(Arm(Plan(sonication=tuple(steps))))
    lab.send(Start())
    while lab.machine.state is State.SONICATING:
        lab.run(0.1)
    return lab


def test_imaging_takes_one_by_itself_and_another_beyond_its_reach():
    lab = VirtualLab().image()
    for stage_mm in (5, 10):
        lab.send(Move(stage_mm))
        lab.run(1.5)
    assert taken_at_mm(lab) == [0, 10]
    assert {shot.reference for shot in lab.shots} == {0, 1, 2} and not lab.shots[-1].reference
    reference = lab.machine.status().reference
    assert (reference.gathering, reference.held_at_mm, reference.reaches_here) == (False, (0, 10), True)


def test_long_averages_take_none_unless_asked():
    lab = carry_out(VirtualLab(operator.rig(imaging={"averages": 20})).image(), 0)
    assert not taken_at_mm(lab) and lab.bursts
    lab.send(TakeReference())
    lab.run(1)
    assert taken_at_mm(lab) == [0]


def test_every_position_has_one_before_the_first_burst():
    lab = VirtualLab()
    lab.references.shots = 60
    carry_out(lab.image(), -10, -2.98, -2, 10)  # the second is ten pitches from the first reference
    assert taken_at_mm(lab) == [0, -10, -2, 10]
    assert max(shot.time_s for shot in lab.shots if shot.reference) < lab.bursts[0][0]
    assert [event.details["x_mm"] for event in lab.events if event.kind == "sonication_began"] == [
        -10,
        -2.98,
        -2,
        10,
    ]


def test_a_burnt_block_makes_do_with_one_that_is_out_of_step():
    assert taken_at_mm(carry_out(carry_out(VirtualLab().image(), 0), 2)) == [0]


def test_nothing_is_fired_beside_a_keep_out_zone_that_the_reference_does_not_show():
    """The first reference ends at x = 18.9 mm, and is in step with the stage at 8.94 mm."""
    lab = VirtualLab(operator.rig(calibration=operator.CALIBRATION | {"focus_mm": (8, 9)})).image()
    target = Sonication(x_mm=16.94, power_w=2, max_time_s=0.5, cooling_s=0)
    plan = Plan(sonication=(target,), keep_out=(KeepOut(x_mm=(19.5, 22), z_mm=(7, 12)),))

    def attempt():
        lab.send(Arm(plan))
        lab.send(Start())
        lab.run(6)
        return next(event.text for event in reversed(lab.events) if event.kind == "plan_finished")

    assert "the reference does not show it" in attempt() and not lab.bursts
    lab.send(TakeReference())
    lab.run(1)
    assert attempt() == "The plan is finished" and lab.bursts


def test_a_plan_renews_an_old_one_only_on_an_unburnt_block():
    lab = VirtualLab().image()
    for _ in range(2):
        lab.run(61)
        assert taken_at_mm(carry_out(lab, 3)) == [0, 0]


def test_shots_are_marked_while_heating():
    lab = carry_out(VirtualLab().image(), 0)
    lab.run(0.5)
    heated_s = [shot.time_s for shot in lab.shots if shot.heating]
    assert (heated_s[0], heated_s[-1]) == pytest.approx((lab.bursts[0][0], lab.bursts[-1][1]), abs=0.11)


@pytest.mark.parametrize("problem", [Problem.UNREGISTERED, Problem.IMPLAUSIBLE])
def test_a_mismatch_is_mended_before_ablation_and_is_a_fault_during_it(problem):
    lab = VirtualLab().image()
    lab.mismatch = problem
    lab.sonicate()
    assert taken_at_mm(lab) == [0, 0]
    with pytest.raises(ValueError, match="a plan is running"):
        lab.send(TakeReference())
    lab.mismatch, lost_s = problem, lab.now_s
    lab.run(2)
    assert lab.bursts[-1][1] - lost_s < 0.3 and "take a new reference" in lab.machine.status().fault
    lab.send(Reset())
    with pytest.raises(ValueError, match="take a new reference"):
        lab.image().send(Arm(operator.plan()))
    lab.send(TakeReference())
    lab.run(1)
    lab.send(Arm(operator.plan()))
    assert taken_at_mm(lab) == [0, 0, 0]


def test_other_settings_on_a_burnt_block_take_none_by_themselves():
    lab = carry_out(VirtualLab().image(), 0)
    lab.send(Image(Imaging(model="live", averages=2)))
    lab.references = operator.References()
    lab.run(2)
    assert taken_at_mm(lab) == [0] and not lab.machine.status().reference.reaches_here


def test_one_that_never_comes_is_a_fault_and_nothing_is_fired():
    lab = VirtualLab()
    lab.references.shots = 10**6
    carry_out(lab.image(), 0)
    assert "no reference could be taken" in lab.machine.status().fault and not lab.bursts


def test_those_of_a_burnt_block_serve_again_when_their_settings_return():
    lab = carry_out(VirtualLab().image(), 0)
    kept, before = lab.references, lab.machine.status().reference
    lab.send(Image(Imaging(wavelengths_nm=(720.0, 850.0))))
    lab.references = operator.References()
    lab.run(2)
    assert lab.machine.status().reference.taken_s is None
    lab.send(Image(Imaging(model="live")))
    lab.references = kept
    lab.run(2)
    assert lab.machine.status().reference == before
    assert taken_at_mm(carry_out(lab, 3)) == [0]
