"""A quick part of the fault sweep: real drivers, judged at the emulators."""

import pytest
from benchmarks import fault_sweep


@pytest.fixture(scope="module")
def lab():
    with fault_sweep.lab(timer=False) as made:
        yield made


@pytest.mark.parametrize(
    ("role", "fault"),
    [
        ("hifu", "stall"),
        ("hifu", "cut"),
        ("laser", "interlock"),
        ("laser", "blocked_beam"),
        ("scanner", "silence"),
        ("stage", "stage_fault"),
        ("meter", "garbage"),
        ("tuner", "late_reply"),
    ],
)
def test_a_fault_latches_and_recovery_resumes_nothing(lab, role, fault):
    assert fault_sweep.inject(lab, 1, role, fault)["latched"]


@pytest.mark.parametrize(("role", "fault"), [("tuner", "dropped_pulse"), ("meter", "doubled_pulse")])
def test_a_slipped_pulse_is_left_out(lab, role, fault):
    assert fault_sweep.inject(lab, 2, role, fault)["left_out"] >= 1


@pytest.mark.parametrize(
    ("rig", "role", "fault"),
    [("l11-5v", "hifu", "stall"), ("free-running", "laser", "interlock"), ("by hand", "hifu", "cut")],
)
def test_a_fault_latches_on_other_rigs_too(rig, role, fault):
    with fault_sweep.lab(**fault_sweep.RIGS[rig]) as other:
        assert fault_sweep.inject(other, 1, role, fault)["latched"]
