"""On a first run the processor compiles code, and then has a long queue of statuses to read."""

from support import operator
from support.virtual_lab import VirtualLab

from lesionscope.app.control.messages import Image, State


def lab_with_a_processor_behind_for(seconds):
    lab = VirtualLab()
    lab.freeze("processor", seconds)
    lab.machine.report(operator.warmed_up(lab.machine, lab.now_s - 30))
    lab.send(Image())
    return lab


def test_light_waits_for_a_processor_that_is_catching_up():
    lab = lab_with_a_processor_behind_for(2)
    lab.run(1.9)
    assert not lab.lights
    lab.run(2)
    assert lab.lights
    assert lab.machine.state is State.IMAGING


def test_one_that_never_does_is_a_fault():
    lab = lab_with_a_processor_behind_for(1e9)
    lab.run(8)
    assert "behind" in lab.machine.status().fault
