"""Drivers that ask the operator, and believe only what is confirmed."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.instruments import make_driver

from lesionscope.drivers import roles
from lesionscope.drivers.by_hand import ManualStage
from lesionscope.drivers.roles import MoveStage, OperatorNeededError, SetWavelength, StageStatus


def opened(role, driver, **keys):
    instrument = make_driver(role, {"driver": driver, **keys})
    instrument.open()
    return instrument


def asked(call, *arguments):
    with pytest.raises(OperatorNeededError) as needed:
        call(*arguments)
    return needed.value.task


def test_a_wavelength_is_asked_for_once_and_outlasts_a_stop_but_not_a_reopening():
    tuner = opened("tuner", "manual")
    assert isinstance(tuner, roles.HandOperated)
    task = asked(tuner.tune, 800)
    assert (task, str(task)) == (SetWavelength(800), "Set the laser to 800 nm")
    assert asked(tuner.tune, 800) == task  # asking twice is no confirmation
    tuner.confirm(msgspec.json.decode(msgspec.json.encode(task), type=roles.OperatorTask))
    tuner.stop()
    tuner.tune(800)
    tuner.open()
    assert asked(tuner.tune, 800) == task


def test_a_stage_is_moving_until_confirmed_and_lost_if_stopped_half_way():
    stage = opened("stage", "manual", min_mm=5, max_mm=25)
    stage.confirm(asked(stage.home))
    assert stage.status() == StageStatus(5, moving=False, homed=True)
    task = asked(stage.move_to, 12.5)
    assert stage.status().moving
    stage.stop()
    with pytest.raises(ValueError, match=r"not waiting for this: Move the stage to 12\.5 mm"):
        stage.confirm(task)
    assert stage.status() == StageStatus(5, moving=False, homed=False)
    assert asked(stage.move_to, 5) == MoveStage(5)


@given(st.lists(st.tuples(st.sampled_from(["move", "wander", "confirm", "stop"]), st.integers(0, 2))))
def test_a_homed_stage_is_where_the_operator_last_put_it(steps):
    stage = ManualStage(ManualStage.Settings(min_mm=0, max_mm=2))
    stage.open()
    true_mm, task = None, None
    for step, position_mm in steps:
        if step == "move":
            try:
                stage.move_to(position_mm)
                assert true_mm == position_mm
            except OperatorNeededError as needed:
                task = needed.task
        elif step == "stop":
            stage.stop()
            task = None
        elif step == "wander" and task:
            true_mm = position_mm + 0.5
        elif step == "confirm" and task:
            stage.confirm(task)
            true_mm, task = task.position_mm, None
        assert not stage.status().homed or stage.status().position_mm == true_mm


def test_a_fixed_wavelength_refuses_any_other():
    with pytest.raises(ValueError, match="fixed at 1064"):
        opened("tuner", "fixed", wavelength_nm=1064).tune(780)


def test_only_a_free_running_laser_says_that_stop_leaves_the_light_on():
    laser = opened("laser", "free_running", off_switch="the red key")
    assert isinstance(laser, roles.FreeRunningLaser)
    assert laser.off_switch == "the red key"
    pump = make_driver("laser", {"driver": "quantel", "address": "unused"})
    assert not isinstance(pump, roles.FreeRunningLaser)
