"""A laser, tuner and stage that the computer does not control: real drivers, on the emulators."""

import os
import sys

import pytest
from benchmarks import fault_sweep
from msgspec.structs import replace
from support import operator
from support.instruments import wait_until

from lesionscope.app.common.settings import to_tables
from lesionscope.app.control.messages import Arm, Confirm, Image, Move, Start, State, Stop
from lesionscope.app.control.rig import Imaging, load_rig
from lesionscope.app.control.template import rig_text
from lesionscope.app.pipeline.prompt import TerminalPrompt
from lesionscope.drivers.roles import MoveStage, SetWavelength


@pytest.fixture
def lab():
    with fault_sweep.lab(timer=False, laser="free_running", tuner="manual", stage="manual") as made:
        yield made


def oblige(lab, task):
    assert lab.run(30, lambda: task in lab.machine.status().operator_tasks), lab.machine.status()
    lab.bench.operate(task)
    lab.send(Confirm(task))


def test_a_rig_that_is_all_set_by_hand_ablates_with_true_tags(lab):
    lab.send(Move(0))
    oblige(lab, MoveStage(0))
    lab.send(Image(Imaging(wavelengths_nm=(800,))))
    oblige(lab, SetWavelength(800))
    lab.send(Arm(operator.plan(1, x_mm=3)))
    lab.send(Start())
    lab.run(1.5)
    with pytest.raises(ValueError, match="nothing is waiting"):
        lab.send(Confirm(MoveStage(2)))
    assert not lab.bursts()
    oblige(lab, MoveStage(3))
    assert lab.run(30, lambda: lab.machine.state is not State.SONICATING)
    status = lab.machine.status()
    assert (status.fault, status.stage_mm) == (None, 3) and lab.bursts()
    assert status.laser_off_switch == "the laser's own switch or shutter"
    assert not any(operator.mis_tagged(shot, 0.03) for shot in lab.shots)

    lab.send(Move(5))
    assert lab.run(30, lambda: lab.machine.status().operator_tasks)
    lab.send(Stop())
    assert not lab.machine.status().operator_tasks and lab.run(30, lambda: lab.machine.status().unhomed)


def test_what_the_drivers_cannot_do_is_refused_with_the_rig_file(lab, tmp_path):
    rig, path = lab.machine.rig, tmp_path / "rig.toml"
    wrong = {
        "takes no \\[timer\\]": replace(rig, timer={"driver": "dg645", "address": "socket://127.0.0.1:9"}),
        "hifu_frequency_mhz": replace(rig, calibration=replace(rig.calibration, hifu_frequency_mhz=50)),
    }
    for cause, each in wrong.items():
        path.write_text(rig_text(to_tables(each)))
        with pytest.raises(ValueError, match=cause):
            load_rig(path)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_only_a_terminal_can_confirm(monkeypatch, capsys):
    task = MoveStage(3)
    with pytest.raises(OSError, match="needs an operator"):
        TerminalPrompt().is_done(task)
    keyboard, terminal = (os.fdopen(each, "r+b", buffering=0) for each in os.openpty())
    with keyboard, terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        prompt = TerminalPrompt()
        assert not prompt.is_done(task) and not prompt.is_done(task)
        keyboard.write(b"\n")
        wait_until(lambda: prompt.is_done(task))
    assert capsys.readouterr().err == "Move the stage to 3 mm, then press Enter.\n"
