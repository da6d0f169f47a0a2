import json

import numpy as np
import pytest
from msgspec.structs import replace

from lesionscope.app.control.endings import EndReason
from lesionscope.app.control.lesion_guard import LesionGuard
from lesionscope.app.control.plan import KeepOut, Sonication
from lesionscope.app.control.stopping import AFTER_STOP_MM, StoppingRule
from lesionscope.app.imaging.records import Lesion, Sight, Summary

SURFACE_MM, FOCUS_MM = 7.5, (2.0, 9.0)


def reach_mm(seconds):
    """How far the edge is from the focus: a plain conduction law, unlike the rule's own."""
    return 0.8 * max(seconds, 0) ** 0.5


def mapped(seconds, neighbour=False):
    mm = reach_mm(seconds - 0.75)  # an average over 1.5 s
    floor_mm, left_mm = (9 + mm,), 2 - mm / 2
    if neighbour:
        floor_mm, left_mm = (15.0,) * 5 + (9 + mm,) * 5, -2.0
    sizes = {"top_mm": 8, "bottom_mm": max(floor_mm), "depth_mm": max(floor_mm) - SURFACE_MM, "area_mm2": 1}
    lesions = (
        (Lesion(left_mm=left_mm, right_mm=2 + mm / 2, floor_mm=floor_mm, **sizes),) if mm or neighbour else ()
    )
    return Summary(
        shot=0, time_s=seconds, received_s=seconds, oldest_s=seconds - 1.5, stage_mm=2, lesions=lesions
    )


def stop(keep_out=(), neighbour=False, **target):
    rule = StoppingRule(Sonication(power_w=1, max_time_s=60, **target), FOCUS_MM, mapped(0, neighbour))
    guard = LesionGuard(keep_out)
    guard.begin(FOCUS_MM, mapped(0, neighbour))
    for shot in range(1, 1200):
        summary = mapped(shot / 20, neighbour)
        if reason := rule.reason(summary, shot / 20) or guard.reason(summary, shot / 20, rule.forecast):
            return shot / 20, reason
    return 60, None


@pytest.mark.parametrize("neighbour", [False, True])
@pytest.mark.parametrize("depth_mm", [3, 4.5, 6])
def test_the_lag_is_allowed_for_and_a_deeper_neighbour_ignored(depth_mm, neighbour):
    seconds, reason = stop(target_depth_mm=depth_mm, neighbour=neighbour)
    assert "depth" in reason
    assert 9 + reach_mm(seconds) + AFTER_STOP_MM - SURFACE_MM == pytest.approx(depth_mm, abs=0.15)


@pytest.mark.parametrize("exponent", [0.25, 0.5, 0.75, 1.0])
@pytest.mark.parametrize("speed", [0.4, 1.5])
def test_the_rule_holds_whatever_the_law_of_growth(exponent, speed):
    def depth_mm(seconds):
        return 1.5 + speed * max(seconds, 0) ** exponent

    target_mm = 1.5 + 2 * speed
    rule = StoppingRule(Sonication(power_w=1, max_time_s=60, target_depth_mm=target_mm), FOCUS_MM, mapped(0))
    for seconds in np.arange(0.05, 60, 0.05):
        shown_mm = depth_mm(seconds - 0.3)
        sizes = {"top_mm": 8, "bottom_mm": SURFACE_MM + shown_mm, "depth_mm": shown_mm, "area_mm2": 1}
        summary = replace(
            mapped(seconds), oldest_s=seconds - 0.6, lesions=(Lesion(left_mm=1, right_mm=3, **sizes),)
        )
        if rule.reason(summary, seconds):
            break
    assert depth_mm(seconds) + AFTER_STOP_MM == pytest.approx(
        target_mm, abs=0.7 * speed * abs(exponent - 0.5) + 0.1
    )


@pytest.mark.parametrize(
    ("limit_mm", "expected"), [(11.0, EndReason.OUT_OF_SIGHT), (20.0, EndReason.TARGET_DEPTH)]
)
def test_a_floor_that_goes_out_of_sight_under_the_focus_ends_the_sonication(limit_mm, expected):
    rule = StoppingRule(Sonication(power_w=1, max_time_s=60, target_depth_mm=6), FOCUS_MM, mapped(0))
    sight = Sight(left_mm=-10, strip_mm=20, surface_mm=(SURFACE_MM,), limit_mm=(limit_mm,))
    for seconds in np.arange(1, 60, 0.05):
        summary = mapped(seconds)
        summary = replace(summary, sight=sight, lesions=(replace(summary.lesions[0], at_least=True),))
        if reason := rule.reason(summary, seconds):
            break
    assert reason is expected


@pytest.mark.parametrize("blip_s", [0.8, 6.0])
def test_a_lesion_that_looks_deep_for_a_moment_meets_no_target(blip_s):
    rule = StoppingRule(Sonication(power_w=1, max_time_s=60, target_depth_mm=6), FOCUS_MM, mapped(0))
    for seconds in np.arange(0.05, 10, 0.05):
        summary = mapped(seconds)
        if blip_s <= seconds < blip_s + 0.2:
            summary = replace(summary, lesions=mapped(60).lesions)
        assert rule.reason(summary, seconds) is None


def test_a_target_width():
    seconds, reason = stop(target_width_mm=3)
    assert "width" in reason
    assert reach_mm(seconds) + 2 * AFTER_STOP_MM == pytest.approx(3, abs=0.15)


def test_output_ends_as_the_lesion_reaches_a_keep_out_zone():
    seconds, reason = stop((KeepOut(x_mm=(-5, 5), z_mm=(11.5, 20)),))
    assert reason == EndReason.KEEP_OUT
    assert 9 + reach_mm(seconds) + AFTER_STOP_MM == pytest.approx(11.5, abs=0.1)


def test_no_target_no_stop():
    assert stop() == (60, None)


def test_the_benchmark_ablates_to_depth(cli):
    status, output, _ = cli("bench", "closed-loop", "--blocks", 1, "--seed", 5, "--json")
    assert status == 0
    figures = json.loads(output)
    assert figures["depth_error_mm"] < 0.6
    assert figures["max_overshoot_mm"] < 1.5
    assert figures["fixed_time_depth_error_mm"] < 0.05  # with hindsight, one block can be timed exactly
