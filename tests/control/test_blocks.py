"""New blocks, the numbers of sonications, and the controller's side of recording."""

import pytest
from support import operator
from support.virtual_lab import VirtualLab

from lesionscope.app.control.messages import Arm, Disarm, NewBlock, Start, StartRecording, StopRecording
from lesionscope.app.control.plan import Plan


def targets(*places_mm):
    return Plan(sonication=tuple(operator.plan(1, x_mm).sonication[0] for x_mm in places_mm))


def carry_out(lab, plan, seconds=4):
    lab.send(Arm(plan))
    lab.send(Start())
    lab.run(seconds)


def logged(lab, kind, key):
    return [event.details[key] for event in lab.events if event.kind == kind]


def test_a_sonication_keeps_its_number_across_interruptions_and_plans():
    lab = VirtualLab().image()
    carry_out(lab, targets(0, 1), 3.3)
    assert lab.machine.status().progress.number == 2
    lab.send(Disarm())
    carry_out(lab, targets(0, 1))
    carry_out(lab, targets(2))
    assert (
        logged(lab, "sonication_began", "number") == logged(lab, "sonication_ended", "number") == [1, 2, 2, 3]
    )
    assert lab.machine.status().block.sonications == 3


def test_a_new_block_has_its_own_reference_numbers_and_doses():
    lab = VirtualLab().image()
    carry_out(lab, targets(0), 0.8)
    lab.send(Disarm())
    lab.freeze("processor", 0.15)  # so maps of the old block are still to come
    lab.run(0.1)
    old_shots = len(lab.shots)
    lab.send(NewBlock("heart 2", "AB", "thawed", folder="second"))
    lab.run(0.06)
    status = lab.machine.status()
    assert not status.burnt and not status.reference.held_at_mm
    assert (status.block.sample, status.recording, status.recording_folder) == ("heart 2", True, "second")
    lab.run(1.5)
    assert logged(lab, "reference_taken", "number") == [1, 2]
    assert [shot.block for shot in lab.shots] == [0] * old_shots + [1] * (len(lab.shots) - old_shots)
    carry_out(lab, targets(0))
    assert logged(lab, "sonication_began", "number") == [1, 1]
    assert logged(lab, "sonication_began", "max_time_s") == [1, 1]


@pytest.mark.parametrize("command", [NewBlock(), StartRecording("other"), StopRecording()])
def test_blocks_and_recordings_do_not_change_under_a_plan(command):
    lab = VirtualLab().image()
    for step in (Arm(targets(0)), Start()):
        lab.send(step)
        with pytest.raises(ValueError, match="disarm it first"):
            lab.send(command)


def test_a_recording_of_an_unburnt_block_gets_its_own_reference_and_a_plan_without_one_is_warned_of():
    lab = VirtualLab().image()
    lab.send(StartRecording("first"))
    lab.run(1)
    assert logged(lab, "reference_taken", "number") == [1, 2]
    with pytest.raises(ValueError, match="recorded already"):
        lab.send(StartRecording("second"))
    lab.send(StopRecording())
    lab.send(Arm(targets(0)))
    assert not lab.machine.status().recording and "is not recorded" in lab.events[-1].text


def test_a_label_that_would_swamp_every_status_is_refused():
    with pytest.raises(ValueError, match="notes may have 4000 characters"):
        VirtualLab().send(NewBlock(notes="x" * 4001))
