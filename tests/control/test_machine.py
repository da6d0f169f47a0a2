"""The safety rules, in virtual time. docs/explanations/safety.md says which test answers which hazard."""

import itertools
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from support import operator
from support.virtual_lab import VirtualLab

from lesionscope.app.control.messages import Alive, Arm, Disarm, Image, Move, Reset, Start, State, Stop
from lesionscope.app.control.plan import KeepOut, Plan, Sonication
from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.records import Lesion, Problem

LINKS = ["laser", "tuner", "scanner", "hifu", "stage", "meter"]
BIG = (Lesion(left_mm=-2, right_mm=2, top_mm=7, bottom_mm=14, depth_mm=7, area_mm2=20),)


def ending(lab):
    return next(event.details["reason"] for event in lab.events if event.kind == "sonication_ended")


def test_bursts_fit_between_shots_and_end_at_the_cap_with_a_blind_model():
    lab = VirtualLab().sonicate(operator.plan(3, target_depth_mm=3))
    lab.run(5)
    assert 58 <= len(lab.bursts) <= 60
    assert not any(start < light + 0.002 and light < end for start, end in lab.bursts for light in lab.lights)
    assert lab.bursts[-1][1] - lab.bursts[0][0] <= 3
    assert "cap" in ending(lab)
    assert (lab.machine.state, lab.on["hifu"]) == (State.IMAGING, False)
    assert not any(shot.problem or operator.mis_tagged(shot, 1e-6) for shot in lab.shots)


FAST = {"rate_hz": 100, "transfer_ms": 1, "meter_ms": 2, "burst_ms": 2}


def fast_lab(seed=0, **timing):
    return VirtualLab(operator.rig(timing=FAST | timing), seed=seed, transfer_s=0.001)


def test_at_100_hz_each_gap_has_one_burst_and_the_caps_hold():
    lab = fast_lab().sonicate(operator.plan(2))
    lab.run(2)
    assert 190 <= len(lab.bursts) <= 200
    assert not any(start < light + 0.002 and light < end for start, end in lab.bursts for light in lab.lights)
    assert min(b[0] - a[1] for a, b in itertools.pairwise(lab.bursts)) > 0.005
    assert not any(shot.problem or operator.mis_tagged(shot, 1e-6) for shot in lab.shots)


@pytest.mark.parametrize("who", [*LINKS, "processor", "operator"])
def test_at_100_hz_a_freeze_silences_hifu_as_soon(who):
    lab = fast_lab().sonicate()
    frozen_s = lab.now_s
    lab.freeze(who, 2)
    lab.run(1.9)
    assert lab.bursts[-1][1] - frozen_s < 0.3
    assert lab.machine.state is State.FAULT


@pytest.mark.parametrize(("timing", "advice"), [({"burst_ms": 8}, "is 2.5"), ({"rate_hz": 150}, "none does")])
def test_a_burst_that_cannot_fit_is_refused_and_imaging_is_not(timing, advice):
    lab = fast_lab(**timing).image()
    assert not lab.shots[-1].problem
    with pytest.raises(ValueError, match=advice):
        lab.send(Arm(operator.plan()))


@pytest.mark.parametrize("late_s", [0.003 * step for step in range(17)])
def test_the_first_burst_waits_for_a_whole_gap(late_s):
    lab = VirtualLab().image()
    lab.run(late_s)
    lab.send(Arm(operator.plan()))
    lab.send(Start())
    lab.run(0.2)
    assert 0.002 < (lab.bursts[0][0] - lab.lights[0]) % 0.05 < 0.01


def test_a_plan_visits_its_positions_and_is_silent_while_moving():
    steps = tuple(Sonication(x_mm=x, power_w=2, max_time_s=1, cooling_s=0.2) for x in (-3, 4))
    lab = VirtualLab(operator.rig(calibration=operator.CALIBRATION | {"focus_mm": (1, 9)}))
    lab.sonicate(Plan(sonication=steps)).run(5)
    moves = [call.arguments for call in lab.calls if call.method == "move_to"]
    assert moves == [(-4,), (-4,), (3,)]  # first for a reference; 3 mm is in step with the one from 0 mm
    moving = [shot.time_s for shot in lab.shots if shot.problem is Problem.MOVING]
    assert len(moving) >= 12
    assert not any(abs(start - time_s) < 0.02 for start, _ in lab.bursts for time_s in moving)
    assert [event.details["x_mm"] for event in lab.events if event.kind == "sonication_began"] == [-3, 4]


@pytest.mark.parametrize("who", [*LINKS, "processor", "operator"])
@pytest.mark.parametrize("seed", range(3))
def test_anything_freezing_silences_hifu_and_latches(who, seed):
    lab = VirtualLab(seed=seed).sonicate()
    frozen_s = lab.now_s
    lab.freeze(who, 2)
    lab.run(1.9)
    assert lab.bursts[-1][1] - frozen_s < 0.3
    assert lab.machine.state is State.FAULT
    lab.run(2)
    count = len(lab.bursts)
    with pytest.raises(ValueError, match="reset the fault"):
        lab.send(Start())
    lab.send(Reset())
    lab.image().run(1)
    assert (len(lab.bursts), lab.machine.state) == (count, State.IMAGING)


@pytest.mark.parametrize("hung", LINKS)
def test_stop_reaches_every_other_instrument_when_one_hangs(hung):
    lab = VirtualLab().sonicate()
    lab.freeze(hung)
    lab.send(Stop())
    lab.run(0.01)
    assert not any(on for role, on in lab.on.items() if role != hung)
    lab.run(3)
    assert lab.machine.status().unconfirmed == (() if hung in ("tuner", "meter") else (hung,))
    with pytest.raises(ValueError, match="timed out"):
        lab.send(Reset())


def test_stop_is_sent_even_when_all_is_thought_to_be_off():
    lab = VirtualLab()
    lab.on["hifu"] = True
    lab.send(Stop())
    lab.run(0.01)
    assert not lab.on["hifu"]


def arm_with_a_refused_plan(lab):
    with pytest.raises(ValueError, match="max_sonication_s"):
        lab.send(Arm(operator.plan(599)))


@pytest.mark.parametrize(
    "change",
    [
        lambda lab: lab.send(Move(1)),
        lambda lab: setattr(lab, "position_mm", 0.5),
        lambda lab: lab.send(Image(Imaging(model="live"))),
        lambda lab: lab.send(Disarm()),
        lambda lab: lab.run(61),
        arm_with_a_refused_plan,
    ],
)
def test_arming_is_void_after_any_change(change):
    lab = VirtualLab().image()
    lab.send(Arm(operator.plan()))
    change(lab)
    lab.run(2)
    with pytest.raises(ValueError, match="arm a plan first"):
        lab.send(Start())
    assert not lab.bursts
    assert any(event.kind == "disarmed" for event in lab.events)


ZONE = (KeepOut(x_mm=(2, 5), z_mm=(0, 20)),)


@pytest.mark.parametrize(
    ("imaging", "changes", "cause"),
    [
        ({"model": "live"}, {"homed": False}, "not homed"),
        ({"model": "live"}, {"position_mm": 3}, "focus is in a keep_out"),
        ({}, {}, "no model"),
        ({"model": "live", "averages": 20}, {}, "2 s old"),
    ],
)
def test_a_plan_that_cannot_be_kept_to_is_refused(imaging, changes, cause):
    lab = VirtualLab(operator.rig(imaging=imaging))
    vars(lab).update(changes)
    with pytest.raises(ValueError, match=cause):
        lab.image().send(Arm(Plan(sonication=operator.plan().sonication, keep_out=ZONE)))


def test_maps_go_on_after_disarming_with_a_trigger_in_flight():
    lab = VirtualLab().sonicate()
    while lab.calls[-1].method != "burst" or "hifu" not in lab._busy:
        lab.run(0.0002)
    lab.send(Disarm())
    lab.run(1)
    assert not any(shot.problem for shot in lab.shots[-10:])


def test_settings_that_the_processor_refuses_are_taken_back():
    lab = VirtualLab().image()
    lab.send(Image(Imaging(model="unfit.onnx")))
    complaint = Alive(name="processor", seen_s=0, setup=lab.machine.monitor.setup, problem="unfit")
    lab.machine.report(complaint)
    lab.run(0.2)
    lab.send(Reset())
    lab.machine.report(complaint)
    assert (lab.machine.state, lab.machine.monitor.setup.model) == (State.SAFE, "live")


def test_a_new_processor_must_warm_up_before_there_is_light():
    lab = VirtualLab().image()
    lab.freeze("processor")
    lab.machine.report(Alive(name="processor", seen_s=0, problem="its process ended"))
    lab.run(9)
    lab.send(Reset())
    lights = len(lab.lights)
    lab.image()
    assert (len(lab.lights), lab.machine.state) == (lights, State.IMAGING)
    lab.freeze("processor", 0)
    lab.run(1)
    assert len(lab.lights) > lights


def test_nothing_begins_until_the_stage_has_said_whether_it_is_homed():
    lab = VirtualLab()
    lab.machine.monitor.homed = None
    with pytest.raises(ValueError, match="stage is not connected yet"):
        lab.send(Image())
    lab.run(0.1)
    assert not lab.machine.status().unhomed and lab.image().lights


def test_the_laser_is_not_left_on_with_a_frozen_operator():
    lab = VirtualLab().image()
    lab.freeze("operator")
    lab.run(10.2)
    assert not lab.on["laser"]


def test_a_command_that_was_held_up_or_predates_a_stop_is_refused():
    lab = VirtualLab().image()
    lab.send(Arm(operator.plan()))
    with pytest.raises(ValueError, match="held up"):
        lab.send(Start(), age_s=1.2)
    lab.send(Stop())
    lab.run(0.1)
    with pytest.raises(ValueError, match="before the rig last stopped"):
        lab.send(Image(), age_s=0.2)


def test_a_late_map_from_before_a_stop_allows_no_arming():
    lab = VirtualLab().image()
    late = operator.summary_of(lab.shots[-1])
    lab.send(Image(Imaging()))
    lab.machine.report(late)
    with pytest.raises(ValueError, match="no fresh image"):
        lab.send(Arm(operator.plan()))


def test_no_light_or_arming_until_the_processor_is_warm():
    lab = VirtualLab()
    lab.freeze("processor")
    lab.machine.monitor.services["processor"] = None
    lab.image()
    with pytest.raises(ValueError, match="no fresh image"):
        lab.send(Arm(operator.plan()))
    assert not lab.lights


@pytest.mark.parametrize(("age_s", "reason"), [(1.5, "target depth"), (2.5, "over 2 s old")])
def test_only_a_young_map_may_end_a_sonication(age_s, reason):
    lab = VirtualLab().sonicate(operator.plan(4, target_depth_mm=4))
    lab.lesions, lab.map_age_s = BIG, age_s
    lab.run(5)
    assert reason in ending(lab)


def test_a_keep_out_zone_ends_the_whole_plan():
    steps = (Sonication(power_w=2, max_time_s=9),) * 2
    lab = VirtualLab().sonicate(Plan(sonication=steps, keep_out=(KeepOut(x_mm=(1.5, 5), z_mm=(0, 20)),)))
    lab.lesions = BIG
    lab.run(3)
    assert "keep-out" in ending(lab)
    assert lab.machine.state is State.IMAGING


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (lambda lab: setattr(lab, "blocked", True), "no signal"),
        (lambda lab: setattr(lab, "pulse_mj", 30), "max_pulse_energy_mj"),
        (lambda lab: setattr(lab, "pulse_mj", float("inf")), "over the meter's range"),
        (lambda lab: setattr(lab, "position_mm", 1), "moved by itself"),
        (lambda lab: lab.machine.report(Alive(name="recorder", seen_s=0, problem="disk full")), "disk full"),
    ],
)
def test_faults_name_their_cause_and_stop_everything(trouble, cause):
    lab = VirtualLab().sonicate()
    began_s = lab.now_s
    trouble(lab)
    lab.run(2)
    assert cause in lab.machine.status().fault
    assert lab.bursts[-1][1] - began_s < 0.3
    assert not any(lab.on.values())


def test_the_laser_does_not_stay_on_for_ever():
    lab = VirtualLab(operator.rig(limits={"max_laser_on_s": 3})).image()
    lab.run(5)
    assert lab.lights[-1] - lab.lights[0] <= 3


def test_each_burst_is_logged_before_it_is_asked_for():
    lab, asked = VirtualLab().sonicate(), 0
    while asked < 5:
        lab.now_s += 0.001
        lab.machine.step()
        for index, item in enumerate(lab.machine.outbox):
            if getattr(item, "method", None) == "burst":
                assert lab.machine.outbox[index - 1].details["method"] == "burst"
                asked += 1
        lab._step()
        lab.run(0.003)


@pytest.mark.parametrize("role", ["scanner", "tuner", "meter"])
@pytest.mark.parametrize("seen", [0, 2])
@pytest.mark.parametrize("timer", [{}, {"timer": {"driver": "none"}}])
def test_a_slipped_count_costs_a_few_shots_and_mis_tags_none(role, seen, timer):
    lab = VirtualLab(operator.rig(**timer)).sonicate()
    lab.slips[role] = seen
    lab.run(2)
    assert not any(operator.mis_tagged(shot, 1e-6) for shot in lab.shots)
    assert sum(bool(shot.problem) for shot in lab.shots) <= 3
    assert len({(shot.wavelength_nm, shot.aperture) for shot in lab.shots[-4:] if not shot.problem}) == 4
    assert lab.machine.state is State.SONICATING


def test_shots_that_always_arrive_after_the_next_pulse_are_never_guessed_at():
    lab = VirtualLab(transfer_s=0.06).image()
    lab.run(3)
    assert all(shot.problem for shot in lab.shots)
    assert "do not agree" in lab.machine.status().fault


@pytest.mark.parametrize("role", ["tuner", "meter"])
@pytest.mark.parametrize("seed", range(6))
def test_a_count_read_just_before_a_pulse_does_not_vouch_for_it(role, seed):
    # Shots come sooner than the rig file says, so each pulse is later than the controller thinks.
    lab = VirtualLab(operator.rig(timing={"transfer_ms": 20, "meter_ms": 8}), seed=seed, transfer_s=0.001)
    lab.send(Image())
    lab.run(0.3)
    lab.slips[role] = 2
    lab.run(2)
    assert not any(operator.mis_tagged(shot, 1e-6) for shot in lab.shots)
    assert not lab.shots[-1].problem


def test_a_spell_of_late_shots_loses_none():
    lab = VirtualLab().sonicate()
    lab._transfer_s = 0.08
    lab.run(2)
    assert not any(shot.problem or operator.mis_tagged(shot, 1e-6) for shot in lab.shots)
    assert lab.machine.state is State.SONICATING


def test_a_rig_with_a_dwelling_tuner_and_little_else_images():
    lab = VirtualLab(operator.rig(without=("hifu", "stage", "meter")), scans=False).image()
    lab.run(4)
    good = [shot for shot in lab.shots if not shot.problem]
    assert {shot.wavelength_nm for shot in good} == {780, 775}
    assert all(shot.wavelength_nm == shot.samples[0, 0] and shot.energy_mj == 12 for shot in good)
    with pytest.raises(ValueError, match="no HIFU source"):
        lab.send(Arm(operator.plan()))


class AnythingMayHappen(RuleBasedStateMachine):
    @initialize(seed=st.integers(0, 99), timer=st.booleans(), begin=st.sampled_from(["image", "sonicate"]))
    def build(self, seed, timer, begin):
        self.lab = VirtualLab(operator.rig(**{"timer": {"driver": "none"}} if timer else {}), seed=seed)
        getattr(self.lab, begin)()
        self.allowed, self.checked, self.slipped_s = begin == "sonicate", (len(self.lab.bursts), 0), 0

    @rule(
        command=st.sampled_from(
            [
                Image(),
                Arm(operator.plan(2, x_mm=1)),
                Arm(operator.plan(1)),
                Start(),
                Disarm(),
                Stop(),
                Reset(),
                Move(2),
            ]
        ),
        age_s=st.sampled_from([0, 0, 0, 0.4, 3]),
    )
    def command(self, command, age_s):
        armed = self.lab.machine.state is State.ARMED
        with suppress(ValueError):
            self.lab.send(command, age_s)
            if isinstance(command, Start):
                assert armed
                self.allowed = True

    @rule(who=st.sampled_from([*LINKS, "processor", "operator"]), seconds=st.floats(0.01, 1.5))
    def stall(self, who, seconds):
        self.lab.freeze(who, seconds)

    @rule(role=st.sampled_from(["scanner", "tuner", "meter"]), seen=st.sampled_from([0, 2]))
    def slip(self, role, seen):
        # Opposite slips within one unread half second cancel out: see docs/explanations/timing.md.
        if self.lab.now_s - self.slipped_s > 0.6 and not self.lab.slips and self.lab.on["scanner"]:
            self.lab.slips[role], self.slipped_s = seen, self.lab.now_s

    @rule(seconds=st.floats(0.001, 1.2))
    def wait(self, seconds):
        self.lab.run(seconds)

    @invariant()
    def nothing_unsafe_or_false(self):
        lab, (bursts, shots) = self.lab, self.checked
        asked = [call for call in lab.calls if call.method == "burst"]
        assert self.allowed or not asked
        # The one trigger in flight may land after the end.
        assert len(lab.bursts) - bursts <= (10**6 if self.allowed else 1)
        assert not any(operator.mis_tagged(shot, 1e-6) for shot in lab.shots[shots:])
        self.allowed = lab.machine.state is State.SONICATING and self.allowed
        assert self.allowed or lab.machine.state is not State.SONICATING
        self.checked = (len(lab.bursts), len(lab.shots))
        lab.calls.clear()


TestAnythingMayHappen = AnythingMayHappen.TestCase
TestAnythingMayHappen.settings = settings(max_examples=120, stateful_step_count=40)
