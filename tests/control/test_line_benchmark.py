"""The line benchmark's scoring, and the real procedure and model in simulated tissue."""

import numpy as np
import pytest
from msgspec.structs import replace

from lesionscope.app.control.line import judge
from lesionscope.app.control.plan import Plan
from lesionscope.app.control.rig import Imaging
from lesionscope.app.simulation.line import LINE, Outcome, carry_out, draw_block, true_depths_mm
from lesionscope.app.simulation.virtual_controller import VirtualController


def test_only_a_gap_over_the_limit_counts_and_it_is_unreported_unless_the_map_told_of_it():
    true_mm, mapped_mm = np.full((2, 150), 4.0)
    true_mm[10:13] = true_mm[50:54] = true_mm[100:110] = 0
    mapped_mm[108:120] = 3
    outcome = Outcome(true_mm, 0, judge(LINE, mapped_mm))
    assert [gap.left_mm for gap in outcome.gaps] == [-2.5, 2.5] and outcome.unreported_gaps == 1
    assert outcome.error_mm == pytest.approx(4 * 17 / 150) and not outcome.is_false_alarm
    assert Outcome(np.full(150, 4.0), 0, outcome.reported).is_false_alarm


def test_a_short_line_in_simulated_tissue_is_as_deep_as_asked_and_as_reported():
    world, power_factor = draw_block(1003)
    controller = VirtualController(world, Imaging(wavelengths_nm=(740, 760), model="live"), 0, power_factor)
    line = replace(LINE, x_mm=(-0.75, 0.75))
    assert carry_out(controller, Plan(line=(line,))).as_planned
    true_mm = true_depths_mm(world, line)
    (reported,) = controller.machine.status().block.lines
    assert true_mm == pytest.approx(4, abs=0.5)
    assert reported.greatest_depth_mm == pytest.approx(true_mm.max(), abs=0.6)
    endings = [event for event in controller.events if event.kind == "sonication_ended"]
    assert controller.instruments.energy_j == pytest.approx(sum(each.details["energy_j"] for each in endings))
