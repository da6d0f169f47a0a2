import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesionscope.app.control.box import Box
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.imaging.records import Lesion, LesionMap, Problem, Summary, Thermometry, Views
from lesionscope.app.recording.curves import View, focus_region, recorded_curves, region_curves, region_mean
from lesionscope.app.recording.final import Burn, Estimate, final_measurements, measure
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.remarks import remarks

GRID = Grid()


def lesion(left_mm, right_mm, *depths_mm, at_least=False):
    """Under a surface at z = 5 mm."""
    return Lesion(
        left_mm=left_mm,
        right_mm=right_mm,
        top_mm=5,
        bottom_mm=5 + max(depths_mm),
        depth_mm=max(depths_mm),
        area_mm2=(right_mm - left_mm) * np.mean(depths_mm),
        floor_mm=tuple(5 + each for each in depths_mm),
        at_least=at_least,
    )


def summary(time_s, lesions=None, stage_mm=0.0, **fields):
    times = {"time_s": time_s, "received_s": time_s, "oldest_s": time_s - 1}
    return Summary(shot=round(20 * time_s), stage_mm=stage_mm, lesions=lesions, **times, **fields)


def finals(lesions_at, burns, until_s, stage_at=lambda _: 0.0):
    maps = [summary(time_s, lesions_at(time_s), stage_at(time_s)) for time_s in np.arange(0, until_s, 0.05)]
    return final_measurements(lambda a, b: [each for each in maps if a <= each.time_s <= b], burns, GRID)


def test_it_waits_for_the_tissue_to_settle_and_outvotes_a_lost_lesion():
    rng = np.random.default_rng(0)

    def lesions_at(time_s):
        if 10.5 < time_s < 10.6:
            return ()
        return (lesion(-1, 1, (6 if time_s < 7.5 else 4) + rng.normal(0, 0.2)),)

    (final,) = finals(lesions_at, [Burn(1, 0, 0, 5)], 60)
    assert final.settled and 8 <= final.summary.time_s <= 11.1 and final.maps >= 60
    assert final.depth_mm.value == pytest.approx(4, abs=0.1) and 0.27 < final.depth_mm.uncertainty < 0.37
    assert final.depth_mm.value == pytest.approx(final.summary.lesions[0].depth_mm, abs=0.005)


def test_a_line_is_measured_at_its_end_as_merged_with_each_own_depth():
    def lesions_at(time_s):
        if time_s < 7:
            return (lesion(-2, 2, 2.5),)
        return lesion(-2, 6, 3, 3, 3, 3, 5, 5, 5, 5), lesion(9, 11, 2)

    burns = [Burn(1, 0, 0, 5), Burn(2, 4, 7, 12), Burn(3, 10, 14, 19)]
    found = finals(lesions_at, burns, 30)
    assert [each.merged_with for each in found] == [(2,), (1,), ()]
    assert [(each.depth_mm.value, each.width_mm.value) for each in found] == [(3, 8), (5, 8), (2, 2)]
    assert all(each.settled and each.summary.time_s > 22 for each in found)


def test_a_lesion_that_was_measured_alone_keeps_its_size_and_says_what_joined_it():
    def lesions_at(time_s):
        return (lesion(-1, 1 if time_s < 20 else 3, 3),)

    first, second = finals(lesions_at, [Burn(1, 0, 0, 5), Burn(2, 2, 20, 25)], 35)
    assert (first.width_mm.value, *remarks(first)) == (2, "later merged with 2")
    assert (second.width_mm.value, *remarks(second)) == (4, "merged with 1")


def test_a_lesion_far_from_the_next_settles_while_that_one_is_made():
    def lesions_at(time_s):
        return (lesion(-1, 1, 3), lesion(7, 9, 2))[: 1 + (time_s > 7)]

    first, second = finals(lesions_at, [Burn(1, 0, 0, 5), Burn(2, 8, 7, 12)], 14)
    assert (first.settled, second.settled) == (True, False) and first.summary.time_s > 12


def test_a_lesion_that_the_stage_left_behind_keeps_its_last_look_and_is_not_called_settled():
    def lesions_at(time_s):
        return (lesion(-1, 1, 3),) if time_s < 6.5 else (lesion(39, 41, 4),)

    first, second = finals(
        lesions_at, [Burn(1, 0, 0, 5), Burn(2, 40, 6.5, 12)], 30, lambda s: 40 * (s >= 6.5)
    )
    assert (first.depth_mm.value, first.settled, second.depth_mm.value, second.settled) == (3, False, 4, True)


def test_no_model_or_no_map_since_gives_no_measurement_and_no_lesion_gives_zero():
    assert finals(lambda _: None, [Burn(1, 0, 0, 5)], 20) == [None]
    assert finals(lambda _: (), [Burn(1, 0, 0, math.inf)], 20) == [None]
    assert finals(lambda _: (), [Burn(1, 0, 0, 5)], 20)[0].area_mm2 == (0, 0, False)


@pytest.mark.parametrize(("shown", "depth"), [(4, "none"), (6, "3.0 ± 0.2")])
def test_a_lesion_that_comes_and_goes_is_called_so_and_swells_no_uncertainty(shown, depth):
    found = measure([summary(index, (lesion(-1, 1, 3),) * (index < shown)) for index in range(10)], 0, GRID)
    assert str(found.depth_mm) == depth and f"a lesion showed in {shown}0% of the maps" in remarks(found)


def test_a_size_that_is_lost_in_its_uncertainty_is_a_bound():
    assert [Estimate(value, 1.7).text("mm") for value in (0.04, 1.8)] == ["up to 1.7 mm", "1.8 ± 1.7 mm"]


def test_what_leaves_the_light_or_the_image_is_at_least_so_large():
    deep = measure([summary(0, (lesion(-1, 1, 7, at_least=True),))], 0, GRID)
    assert (str(deep.depth_mm), str(deep.width_mm)) == ("at least 7.0", "2.0 ± 0.2")
    wide = measure([summary(0, (lesion(GRID.extent_mm[0], 1, 3),))], 0, GRID)
    assert wide.width_mm.at_least and wide.area_mm2.at_least and not wide.depth_mm.at_least


@given(st.lists(st.floats(0.5, 9), min_size=1, max_size=20))
def test_the_depth_is_the_median_maps_and_its_uncertainty_covers_the_scatter(depths_mm):
    found = measure([summary(index, (lesion(-1, 1, mm),)) for index, mm in enumerate(depths_mm)], 0, GRID)
    middle = sorted(depths_mm)[(len(depths_mm) - 1) // 2 : len(depths_mm) // 2 + 1]
    assert min(middle) - 0.0051 <= found.depth_mm.value <= max(middle) + 0.0051
    assert found.depth_mm.uncertainty >= np.std(depths_mm) - 0.005


def test_a_region_stays_on_its_tissue_as_the_stage_moves():
    grid = Grid(10, 21, 0.5)

    def map_at(time_s, stage_mm, rise_c):
        values = np.where(abs(grid.x_mm + stage_mm - 2) <= 1, rise_c, 0.0) * np.ones((10, 1))
        values[5:] = np.nan
        views = Views(grid=grid, blind=np.isnan(values), temperature_rise_c=values)
        return LesionMap(summary=summary(time_s, stage_mm=stage_mm), views=views)

    withheld = LesionMap(summary=summary(1, problem=Problem.MOVING))
    maps = [map_at(0, 0, 10), withheld, map_at(2, 3, 40), map_at(3, 3, 5), map_at(4, 30, 5)]
    curves = region_curves(maps, focus_region(2, 2))
    assert np.array_equal(curves.values[View.TEMPERATURE], [10, np.nan, 40, 5, np.nan], equal_nan=True)
    assert curves.past_thermometry(Thermometry()).tolist() == [False, False, True, True, True]
    assert np.isnan(curves.values[View.ECHO]).all()
    assert region_mean(maps[0], View.TEMPERATURE, Box.at(2.1, 1.1)) == 10


def test_the_recorded_focus_warms_during_a_sonication_and_cools_after(watched):
    with Recording(watched.folder) as recording:
        curves = recorded_curves(recording, focus_region(*recording.rig.focus_mm))
    before, hottest, after = np.interp([503.4, 506, 510.4], curves.times_s, curves.values[View.TEMPERATURE])
    assert abs(before) < 3 and hottest > 15 and after < hottest


def test_a_resumed_sonication_is_not_merged_with_itself():
    found = finals(lambda _: (lesion(-1, 1, 3),), [Burn(1, 0, 0, 2), Burn(1, 0, 3, 9)], 11)
    assert [(each.merged_with, each.settled) for each in found] == [((), False)] * 2
