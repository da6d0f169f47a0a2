"""Lines: how they are judged from maps, and how the controller makes them in a toy tissue."""

from collections import Counter
from contextlib import nullcontext

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support import operator
from support.virtual_lab import VirtualLab

from lesionscope.app.control.endings import EndReason
from lesionscope.app.control.line import LineResult, assess_line, fill_the_gaps
from lesionscope.app.control.line_advice import advice_before
from lesionscope.app.control.messages import Arm, Disarm, PlanFinished, Start, State
from lesionscope.app.control.plan import (
    KeepOut,
    Line,
    PitchSteps,
    Plan,
    Sonication,
    check_plan,
    laid_out,
    load_plan,
)
from lesionscope.app.control.sight_checks import check_target
from lesionscope.app.imaging.records import Lesion, Sight, Summary
from lesionscope.app.recording.lines import block_lines

LINE = Line(x_mm=(-2, 2), depth_mm=4, power_w=4, max_time_s=4, cooling_s=0.3)
X_MM = np.arange(-10, 10, 0.1) + 0.05
BURST_J = 4 * 0.03
SECOND_J = 20 * BURST_J


def lesions_of(depth_mm, surface_mm=7.0, scale=1.0):
    """One for each run of X_MM with some depth."""
    surface_mm = np.broadcast_to(surface_mm, X_MM.shape)
    lesions = []
    for start, stop in np.flatnonzero(np.diff(depth_mm > 0, prepend=False, append=False)).reshape(-1, 2):
        floor_mm = surface_mm[start:stop] + depth_mm[start:stop] / scale
        lesions.append(
            Lesion(
                left_mm=float(X_MM[start] - 0.05),
                right_mm=float(X_MM[stop - 1] + 0.05),
                top_mm=float(surface_mm[start]),
                bottom_mm=float(floor_mm.max()),
                depth_mm=float(scale * (floor_mm.max() - surface_mm[start:stop].mean())),
                area_mm2=float(0.1 * depth_mm[start:stop].sum()),
                floor_mm=tuple(floor_mm.tolist()),
            )
        )
    return tuple(lesions)


def map_of(depth_mm, time_s=0.0, surface_mm=7.0, sees_mm=10.0, scale=1.0):
    """`sees_mm` is how deep it sees at each x, and NaN beside the block."""
    lesions = lesions_of(depth_mm, surface_mm, scale)
    limit_mm = surface_mm + sees_mm + 0 * X_MM
    strips = [tuple(None if np.isnan(z) else z for z in each) for each in (limit_mm - sees_mm, limit_mm)]
    sight = Sight(left_mm=-10, strip_mm=0.1, surface_mm=strips[0], limit_mm=strips[1])
    times = dict.fromkeys(("time_s", "received_s", "oldest_s"), time_s)
    return Summary(shot=0, stage_mm=0, lesions=lesions, sight=sight, **times)


def between(low_mm, high_mm):
    return (low_mm < X_MM) & (high_mm > X_MM)


def stretches(found):
    return [(round(each.left_mm, 1), round(each.right_mm, 1)) for each in found]


def test_a_missing_or_shallow_stretch_is_a_gap():
    depth_mm = np.select([between(-1, -0.5), between(1, 1.3), between(0, 0.5)], [0, 3, 4.4], 4.0)
    result = assess_line(LINE, [map_of(depth_mm)])
    assert stretches(result.gaps) == [(-1, -0.5), (1, 1.3)] and not result.unseen
    assert [gap.least_depth_mm for gap in result.gaps] == pytest.approx([0, 3])
    assert (result.length_mm, result.least_depth_mm, result.greatest_depth_mm) == pytest.approx((3.2, 0, 4.4))
    assert str(result).startswith("3.2 of 4.0 mm made, no lesion in places and 4.4 mm at its deepest, a gap")
    assert "made, 3.0 to 4.4 mm deep, a gap at x = 1.0 to 1.3 mm" in str(
        assess_line(replace(LINE, x_mm=(0, 2)), [map_of(depth_mm)])
    )
    assert "made, no lesion, a gap at x = -2.0 to 2.0 mm" in str(assess_line(LINE, [map_of(0 * X_MM)]))
    assert msgspec.json.decode(msgspec.json.encode(result), type=LineResult) == result


def test_depth_is_from_the_surface_above_and_at_the_tissues_sound_speed():
    made = map_of(4.0 * between(-8, 8), surface_mm=7 + 0.1 * X_MM, scale=1.06)
    result = assess_line(replace(LINE, x_mm=(7, -7)), [made])
    assert (result.least_depth_mm, result.greatest_depth_mm) == pytest.approx((4, 4), abs=0.03)


def test_what_no_map_can_see_is_neither_lesion_nor_gap():
    sees_mm = np.select([between(-1, 0), between(1.5, 9)], [3, np.nan], 10)
    result = assess_line(LINE, [map_of(4.0 * between(0, 9), sees_mm=sees_mm)])
    assert stretches(result.gaps) == [(-2, -1)] and stretches(result.unseen) == [(-1, 0), (1.5, 2)]
    assert not result.is_unbroken and not assess_line(LINE, []).is_unbroken
    assert str(assess_line(LINE, [])) == "no map shows it"


def test_each_place_is_judged_by_the_newest_maps_that_see_it_and_one_bad_map_is_outvoted():
    whole, none = 4.0 + 0 * X_MM, 0 * X_MM
    left, right = np.where(X_MM < 0, 10, np.nan), np.where(X_MM > 0, 10, np.nan)
    maps = [map_of(none, time_s) for time_s in np.arange(0, 5, 0.2)]
    maps += [map_of(whole, time_s, sees_mm=left) for time_s in (10, 10.5, 11)]
    maps += [map_of(depth, 20 + index / 2, sees_mm=right) for index, depth in enumerate((whole, whole, none))]
    assert assess_line(LINE, maps).is_unbroken


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from([0.0, 3.0, 3.8, 4.5]), min_size=40, max_size=40))
def test_the_draft_for_the_gaps_covers_them_from_whole_pitches_and_keeps_to_the_line(steps_mm):
    depth_mm = np.pad(steps_mm, 80)
    draft = fill_the_gaps([assess_line(LINE, [map_of(depth_mm)])])
    is_gap = between(-2, 2) & (depth_mm < 3.5)
    drafted = np.zeros(len(X_MM), bool)
    for line in draft.line if draft else ():
        drafted |= between(*line.x_mm)
        assert line.left_mm >= -2 and line.right_mm <= 2 and is_gap[between(*line.x_mm)].any()
        assert is_gap[between(*line.x_mm)].all() or line.length_mm == pytest.approx(0.45)
    assert drafted[is_gap].all()
    for position in laid_out(draft, PitchSteps(0, 0.298)).sonication if draft else ():
        assert position.x_mm / 0.298 == pytest.approx(round(position.x_mm / 0.298), abs=0.01)


def test_a_line_goes_through_a_file_and_a_plan_without_one_is_saved_as_it_always_was(tmp_path):
    path = tmp_path / "plan.toml"
    plan = replace(operator.plan(), line=(LINE,))
    laid_out(plan).save(path)
    assert load_plan(path) == plan and laid_out(laid_out(plan)) == laid_out(plan)
    operator.plan().save(path)
    assert "line" not in path.read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 1", "at least one sonication or line"),
        ("[[line]]\nx_mm = [1, 1]\ndepth_mm = 4\npower_w = 4", "two different places"),
        ("[[line]]\nx_mm = [1, 2]\npower_w = 4", "depth_mm"),
        ("[[line]]\nx_mm = [1, nan]\ndepth_mm = 4\npower_w = 4", "x_mm"),
        ("[[line]]\nx_mm = [1, 12]\ndepth_mm = 4\npower_w = 4", "line 1: x_mm of .* is out of reach"),
        ("[[line]]\nx_mm = [-2000, 2000]\ndepth_mm = 4\npower_w = 4", "over 200 positions"),
        ("[[line]]\nx_mm = [-9, 9]\ndepth_mm = 4\npower_w = 9\nmax_energy_j = 2e3", "max_plan_energy_j"),
        ("test_lesion = true\n[[line]]\nx_mm = [1, 2]\ndepth_mm = 4\npower_w = 4", "test_lesion"),
        ("[[sonication]]\npower_w = 4\nmax_time_s = 1\nof_line = 0", "names no line"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "plan.toml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        check_plan(load_plan(tmp_path / "plan.toml"), operator.rig())


class Tissue(VirtualLab):
    """Each place's lesion is a parabola, which deepens from the focus as the root of its energy."""

    def __init__(self, mm_per_root_j=1.4, bend_per_mm=0.3):
        self.mm_per_root_j, self.bend_per_mm = mm_per_root_j, bend_per_mm
        self.energy_j, self.tough, self.shown, self._counted = Counter(), between(0, 0), True, 0
        super().__init__()
        self.image()

    @property
    def depth_mm(self):
        depth_mm = 0 * X_MM
        for x_mm, energy_j in self.energy_j.items():
            floor_mm = 2 + self.mm_per_root_j * energy_j**0.5 - self.bend_per_mm * (X_MM - x_mm) ** 2
            depth_mm = np.maximum(depth_mm, floor_mm * between(x_mm - 1.3, x_mm + 1.3))
        return np.where(self.tough, np.minimum(depth_mm, 2), depth_mm)

    def take_shot(self, shot):
        if fresh := len(self.bursts) - self._counted:
            self._counted += fresh
            self.energy_j[self.position_mm] += fresh * BURST_J
            self.lesions = lesions_of(self.depth_mm) if self.shown else ()
        super().take_shot(shot)

    def start(self, plan):
        self.send(Arm(plan))
        self.send(Start())
        return self

    def make(self, plan):
        self.start(plan)
        while self.machine.state is State.SONICATING:
            self.run(0.5)
        return PlanFinished.of(self.logged("plan_finished")[-1])

    def logged(self, kind):
        return [event for event in self.events if event.kind == kind]

    @property
    def warnings(self):
        return " ".join(event.text for event in self.logged("warning"))


@pytest.mark.parametrize(("bend_per_mm", "sonications"), [(0.05, (2, 3)), (0.5, (4, 5, 6)), (3, (9,))])
def test_the_spacing_follows_the_lesions_width_and_leaves_no_gap(bend_per_mm, sonications):
    lab = Tissue(bend_per_mm=bend_per_mm)
    assert lab.make(Plan(line=(replace(LINE, max_energy_j=30),))).as_planned and not lab.warnings
    true_mm = lab.depth_mm[between(-2, 2)]
    assert true_mm.min() >= 3.5 and true_mm.max() <= 4.5
    assert len(lab.energy_j) in sonications
    pitches = np.array(list(lab.energy_j)) / 0.298
    assert pitches == pytest.approx(pitches.round(), abs=0.01) and len(lab.logged("reference_taken")) == 1
    assert len(lab.energy_j) + len(lab.logged("position_skipped")) == 9
    assert [each.details["number"] for each in lab.logged("sonication_ended")] == [
        *range(1, len(lab.energy_j) + 1)
    ]
    (result,) = lab.machine.status().block.lines
    assert (result.least_depth_mm, result.greatest_depth_mm) == pytest.approx((true_mm.min(), true_mm.max()))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(-9, 9), st.floats(0.05, 9), st.floats(0.05, 1), st.floats(-1, 1))
def test_positions_stay_on_their_line_and_near_each_other(start_mm, length_mm, pitch_mm, origin_mm):
    line = replace(LINE, x_mm=(start_mm, start_mm + length_mm))
    laid = laid_out(Plan(line=(line,)), PitchSteps(origin_mm, pitch_mm)).sonication
    x_mm = np.sort([line.left_mm - 0.001, *(each.x_mm for each in laid), line.right_mm + 0.001])
    assert len(laid) == len(line.positions_mm) and np.ptp(x_mm) == pytest.approx(length_mm + 0.002)
    assert np.diff(x_mm).max() <= 0.901


def test_a_flash_of_depth_in_the_map_does_not_cut_a_position_short():
    lab = Tissue(bend_per_mm=0.5).start(Plan(line=(LINE,)))
    while len(lab.logged("sonication_began")) < 3:
        lab.run(0.05)
    lab.take_shot = lambda shot: VirtualLab.take_shot(lab, shot)
    lab.lesions = lesions_of(6.0 * between(-3, 3))
    lab.run(0.4)
    assert len(lab.logged("sonication_ended")) == 2
    lab.run(0.6)  # a map that keeps to it is believed, on less than the others had
    first, _, third = (each.details["energy_j"] for each in lab.logged("sonication_ended"))
    assert third < 0.8 * first


def test_a_blind_model_gets_no_more_than_the_lines_cap_even_across_an_interruption():
    lab, plan = Tissue(), Plan(line=(replace(LINE, max_time_s=1, max_energy_j=8),))
    lab.shown = False
    lab.start(plan).run(3)
    lab.send(Disarm())
    assert 1 < len(lab.bursts) * BURST_J < 7
    finished = lab.make(plan)
    assert 8 - SECOND_J / 2 - BURST_J < len(lab.bursts) * BURST_J <= 8
    assert "line 1 reached its energy cap" in finished.shortfalls
    assert stretches(lab.machine.status().block.lines[0].gaps) == [(-2, 2)]


def test_the_last_crumb_of_a_lines_energy_begins_no_position():
    lab = Tissue()
    lab.shown = False
    finished = lab.make(Plan(line=(replace(LINE, max_time_s=1, max_energy_j=SECOND_J + 3 * BURST_J),)))
    assert len(lab.energy_j) == lab.machine.status().block.sonications == 1
    assert "line 1 reached its energy cap" in finished.shortfalls


@pytest.mark.parametrize(("depth_mm", "refusal"), [(2.1, "2.2 mm deep"), (10.9, ""), (11.1, "below 11.0 mm")])
def test_a_target_is_checked_as_a_true_depth(depth_mm, refusal):
    """The image shows the focus 2 mm deep and sees to 10 mm, and sound is a tenth faster in the tissue."""
    target = Sonication(power_w=4, max_time_s=1, target_depth_mm=depth_mm)
    with pytest.raises(ValueError, match=refusal) if refusal else nullcontext():
        check_target(target, (0, 9), map_of(0 * X_MM).sight, 1.1)


def test_a_map_that_shows_the_line_made_allows_no_output():
    lab = Tissue()
    lab.lesions = lesions_of(4.0 * between(-3, 3))
    lab.run(0.2)
    assert lab.make(Plan(line=(LINE,))).as_planned and not lab.bursts


def test_a_gap_is_reported_overshoots_little_and_is_then_filled():
    lab = Tissue()
    lab.tough = between(0.1, 0.4)
    assert "line 1 is broken at x = 0.1 to 0.4 mm" in lab.make(Plan(line=(LINE,))).shortfalls
    assert lab.depth_mm.max() < 5  # where the time cap would give 6.3
    lab.tough = between(0, 0)
    assert lab.make(fill_the_gaps(lab.machine.status().block.lines)).as_planned
    (result,) = lab.machine.status().block.lines
    assert result.line == LINE and result.is_unbroken
    last = lab.logged("line_finished")[-1]
    assert block_lines(last) == (result,) and last.text == f"Line 1: {result}"


def test_a_keep_out_zone_ends_a_line_and_the_rest_is_reported_as_a_gap():
    lab = Tissue()
    finished = lab.make(Plan(line=(LINE,), keep_out=(KeepOut(x_mm=(0.6, 5), z_mm=(10, 15)),)))
    assert EndReason.KEEP_OUT in finished.early and not (lab.depth_mm[X_MM > 0.6] > 3).any()
    assert lab.machine.status().block.lines[0].gaps[-1].right_mm == 2


def test_a_position_ends_when_its_lesion_goes_out_of_sight():
    lab = Tissue().start(Plan(line=(LINE,)))
    while not lab.bursts:
        lab.run(0.05)
    lab.sight = replace(operator.SIGHT, limit_mm=(10.0,) * 80)
    lab.take_shot = lambda shot: VirtualLab.take_shot(lab, shot)
    lab.lesions = tuple(replace(each, at_least=True) for each in lesions_of(3.0 * between(-3, -1)))
    lab.run(0.5)
    assert EndReason.of(lab.logged("sonication_ended")[0].details) is EndReason.OUT_OF_SIGHT


@pytest.mark.parametrize(
    ("tissue", "changes", "advice"),
    [
        (
            {"mm_per_root_j": 0.5},
            {"max_time_s": 1},
            "first lesion is only 2.8 mm deep after 1 s. Raise the power",
        ),
        ({"bend_per_mm": 100}, {}, "too narrow to join"),
        ({"bend_per_mm": 3}, {"max_energy_j": 4}, "Raise the line's energy cap"),
    ],
)
def test_the_first_lesion_tells_what_to_change(tissue, changes, advice):
    lab = Tissue(**tissue).start(Plan(line=(replace(LINE, **changes),)))
    while not lab.warnings and len(lab.logged("sonication_began")) < 2:
        lab.run(0.2)
    assert advice in lab.warnings


def test_a_depth_too_near_the_focus_is_warned_of_and_one_above_it_refused():
    assert advice_before(LINE, operator.rig(), operator.SIGHT, 1.0) is None
    assert "up to 3.2 mm deep" in advice_before(LINE, operator.rig(), operator.SIGHT, 1.6)
    lab = Tissue()
    lab.send(Arm(Plan(line=(replace(LINE, depth_mm=2.3),))))
    assert "the focus is up to 2.1 mm deep" in lab.warnings  # 2 mm in the image
    with pytest.raises(ValueError, match="shallower than the focus"):
        lab.send(Arm(Plan(line=(replace(LINE, depth_mm=1.5),))))
