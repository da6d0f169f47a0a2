"""Registration, views and evidence, against what the simulator or plain arithmetic says."""

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.change.cells import CELL_MM, Canvas, Cells, blur
from lesionscope.app.imaging.change.evidence import Evidence
from lesionscope.app.imaging.change.reference import Reference
from lesionscope.app.imaging.change.registration import Speckle
from lesionscope.app.imaging.change.scene import observe
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.imaging.measure import find_lesions
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.imaging.records import Problem, Sight
from lesionscope.app.imaging.references import References
from lesionscope.app.simulation.virtual import VirtualRig
from lesionscope.models.metrics import dice
from lesionscope.sim.head import L11_5V, L22_14V
from lesionscope.sim.world import World

GRID = Grid(200, 300)
offsets_mm = st.floats(-40, 40)


def speckle(seed):
    rng = np.random.default_rng(seed)
    field = rng.standard_normal((2, *GRID.shape))
    return np.hypot(*scipy.ndimage.gaussian_filter(field, (0, 2, 1.5))).astype(np.float32)


def referenced(seed=5, model="live", wavelengths_nm=(740.0, 760.0), **world):
    rig = VirtualRig(World(seed, **world), Imaging(wavelengths_nm=wavelengths_nm, model=model))
    processor = Processor(rig.setup, threads=1)
    for shot in rig.reference_shots():
        processor.add(shot)
    return rig, processor


def run(rig, processor, seconds, power_w=0.0, every=4):
    maps = []
    for count in range(round(seconds * rig.setup.rate_hz)):
        processor.add(rig.shot(power_w))
        if count % every == every - 1:
            maps.append(processor.map())
    return maps


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.floats(0.02, 0.12), offsets_mm, offsets_mm)
def test_cells_lie_where_their_grid_says_and_are_fixed_in_the_tissue(pixel_mm, x_mm, z_mm):
    grid = Grid(90, 120, pixel_mm, centre_x_mm=1.0, top_mm=2.0)
    cells = Cells(grid, (x_mm, z_mm))
    ramp = grid.x_mm + 2 * grid.z_mm[:, None]
    expected = cells.grid.x_mm + 2 * cells.grid.z_mm[:, None]
    inner = np.s_[1:-2, 1:-2]
    np.testing.assert_allclose(cells.mean(ramp)[inner], expected[inner], atol=1.6 * pixel_mm)
    np.testing.assert_allclose(
        cells.to_pixels(expected.astype("f4"))[16:-16, 16:-16], ramp[16:-16, 16:-16], atol=1e-3
    )
    assert (cells.grid.x_mm[0] + x_mm) / CELL_MM % 1 == pytest.approx(0.5)


def test_blur_is_a_box_filter():
    values = speckle(0)
    np.testing.assert_allclose(
        blur(values, 1, 3), scipy.ndimage.uniform_filter(values, (3, 7), mode="nearest"), 1e-4
    )


def test_a_canvas_keeps_each_cell_across_moves_and_grows_no_further_than_the_travel():
    canvas, here, there = Canvas(), Cells(GRID), Cells(GRID, (-6.0, 0.3))
    canvas.under(here)[10, 10] = 1
    for _ in range(3):
        assert np.argwhere(canvas.under(there)).tolist() == [[9, 30]]
        assert canvas.under(here).base.shape == (here.grid.rows + 1, here.grid.columns + 20)


@pytest.mark.parametrize(("slip_mm", "moved_mm"), [((0.0, 0.0), 0), ((0.31, -0.17), 0), ((-1.2, 0.9), 4.0)])
def test_a_slip_is_found_to_a_fraction_of_a_pixel(slip_mm, moved_mm):
    before = speckle(1)
    shift = np.array([slip_mm[1], slip_mm[0] - moved_mm]) / GRID.pixel_mm
    after = 3 * scipy.ndimage.shift(before, shift, mode="wrap")
    found = Speckle(after, GRID).trace_back(Speckle(before, GRID), moved_mm)
    assert found.slip_mm == pytest.approx((moved_mm - slip_mm[0], -slip_mm[1]), abs=0.03)


def test_shrinkage_is_followed():
    before = speckle(2)
    rows, columns = np.indices(GRID.shape) - np.array([100, 150])[:, None, None]
    pull = 0.12 * np.exp(-(rows**2 + columns**2) / 50**2)
    after = scipy.ndimage.map_coordinates(before, [100 + rows * (1 + pull), 150 + columns * (1 + pull)])
    warped = Speckle(after, GRID).trace_back(Speckle(before, GRID)).warp(before[None], GRID)[0]
    middle = np.s_[60:140, 110:190]
    assert np.corrcoef(before[middle].flat, after[middle].flat)[0, 1] < 0.6
    assert np.corrcoef(warped[middle].flat, after[middle].flat)[0, 1] > 0.9


@pytest.mark.parametrize("seed", range(10, 20))
def test_other_speckle_under_the_same_surface_does_not_register(seed):
    layer = (1 + 9 * (abs(GRID.z_mm - 5) < 0.2))[:, None].astype(np.float32)
    assert Speckle(layer * speckle(seed), GRID).trace_back(Speckle(layer * speckle(1), GRID)) is None


def test_evidence_follows_growth_holds_at_rest_and_notices_a_surprise():
    evidence, cells = Evidence(), Cells(GRID)
    times_s = iter(np.arange(0, 200, 0.05))
    everywhere = np.ones(cells.grid.columns, bool)

    def after(seconds, probability, heating=False):
        shown = np.full(cells.grid.shape, probability, np.float32)
        return [
            evidence.add(cells, shown, next(times_s), everywhere & heating, everywhere)[0, 0]
            for _ in range(round(20 * seconds))
        ][-1]

    assert after(20, 0) == 0
    assert after(0.15, 1) < 0.5 < after(3, 1)
    assert after(60, 0) < 0.5 < after(0.15, 1, heating=True)
    assert after(10, 1) > after(1, 0) > 0.5
    assert min(after(5, 0, heating=True), after(20, 0)) > 0.5


def test_a_cooled_lesion_outlasts_the_heating_of_its_neighbour_even_if_the_model_then_misses_it():
    evidence, cells = Evidence(), Cells(GRID)
    everywhere = np.ones(cells.grid.columns, bool)
    spells = [(1, True)] * 60 + [(1, False)] * 70 + [(0, True)] * 160 + [(0, False)] * 200
    for count, (probability, heating) in enumerate(spells):
        found = np.full(cells.grid.shape, probability, np.float32)
        shown = evidence.add(cells, found, count / 20, everywhere & heating, everywhere)
    assert shown.min() > 0.5


def test_a_flicker_counts_only_near_the_focus_and_nothing_counts_where_it_cannot_be_judged():
    evidence, cells = Evidence(), Cells(GRID)
    columns = np.arange(cells.grid.columns)
    shown = [
        evidence.add(cells, np.ones(cells.grid.shape, "f4"), n / 20, columns < 10, columns < 20)
        for n in range(80)
    ]
    assert (shown[10][0, [5, 15, 25]] > 0.5).tolist() == [True, False, False]
    assert (shown[-1][0, [5, 15, 25]] > 0.5).tolist() == [True, True, False]


def test_a_lesion_is_at_least_so_deep_only_where_it_reaches_the_limit_of_sight():
    mask = ((abs(GRID.x_mm) - 5) ** 2 + (GRID.z_mm[:, None] - 8) ** 2) < 4
    sight = Sight(left_mm=-12, strip_mm=12, surface_mm=(5, 5), limit_mm=(10.1, 12))
    assert [each.at_least for each in find_lesions(mask, np.full(300, 5.0), GRID, 0, sight)] == [True, False]


def test_the_map_is_steady_at_rest_and_keeps_its_lesion_through_a_move_and_a_new_reference():
    rig, processor = referenced()
    assert not any(each.summary.lesions for each in run(rig, processor, 1))
    run(rig, processor, 6, 6)
    run(rig, processor, 4)
    areas_mm2 = [each.summary.lesions[0].area_mm2 for each in run(rig, processor, 4)]
    assert np.ptp(areas_mm2) < 0.1 * np.mean(areas_mm2)  # within 5% each way
    rig.world.stage_mm = 5.0
    for shot in rig.reference_shots():
        processor.add(shot)
    summary = run(rig, processor, 2)[-1].summary
    assert (summary.reference, summary.references_at_mm) == (2, (0.0, 5.0))
    (lesion,) = summary.lesions
    assert lesion.x_mm == pytest.approx(0, abs=0.3) and lesion.area_mm2 == pytest.approx(
        areas_mm2[-1], rel=0.2
    )


def test_a_reference_in_step_is_kept_and_preferred_until_the_block_is_burnt():
    references = References(VirtualRig(World(0)).setup)
    images = speckle(1)[None]

    def add(stage_mm, **options):
        moved = scipy.ndimage.shift(images, (0, 0, -stage_mm / GRID.pixel_mm), mode="wrap")
        assert references.add(Reference(moved, GRID, None, stage_mm), **options) or not stage_mm
        return references.positions_mm

    assert [add(0), add(1), add(1.298)] == [(0,), (0, 1), (0, 1.298)]
    assert [references.serving(mm).stage_mm for mm in (2.98, 0.106, 2.94, 14)] == [0, 1.298, 0, 1.298]
    assert references.serving(25) is None and add(2, block_is_burnt=True) == (2,)


def test_a_lesion_that_is_most_of_what_is_lit_is_not_taken_for_a_gain():
    light = 1 + 30 * (abs(GRID.z_mm[:, None] - 7) < 3)
    before = (light * np.stack([speckle(1)] * 2)).astype(np.float32)
    lesion = (abs(GRID.x_mm) < 7) & (light > 1)
    after = before * np.where(lesion, np.float32([3.3, 3.0])[:, None, None], 1)
    aligned = Reference(before, GRID).align(after, None, 0.0)
    ablated = aligned.cells.mean(lesion) > 0.5
    change = observe(after, aligned.cells, aligned, ablated).change
    assert np.exp(np.median(change.level[ablated])) == pytest.approx(3.15, rel=0.05)
    assert np.median(-np.diff(change.contrast, axis=0)[0, ablated]) == pytest.approx(np.log(1.1), abs=0.01)
    assert not change.implausible


def test_a_lesion_shows_at_a_focus_near_the_end_of_its_reference():
    rig, processor = referenced(focus_mm=(8.0, 9.0))
    rig.world.stage_mm = 9.0  # in reach, and the focus is 2 mm from the reference's edge
    run(rig, processor, 1)
    rig.world.advance(3, 30)
    assert any(each.bottom_near(17.0, 0.4) for each in run(rig, processor, 1.2, 6)[-1].summary.lesions)


def test_no_map_is_given_while_a_focus_that_the_reference_misses_is_firing():
    rig, processor = referenced(focus_mm=(12.0, 9.0))
    rig.world.stage_mm = 9.0
    assert run(rig, processor, 1)[-1].summary.problem is None
    assert run(rig, processor, 0.4, 6)[-1].summary.problem is Problem.UNREGISTERED


def test_another_block_withholds_the_map_until_it_has_a_reference_of_its_own():
    rig, processor = referenced()
    assert run(rig, processor, 3, 8)[-1].summary.lesions
    rig.world = World(6)
    assert run(rig, processor, 1.6)[-1].summary.problem is Problem.UNREGISTERED
    for shot in rig.reference_shots():
        processor.add(shot)
    assert run(rig, processor, 0.4)[-1].summary.lesions == ()


def test_a_beam_that_has_moved_withholds_the_map():
    rig, processor = referenced(model=None)
    shade = np.geomspace(8, 1 / 32, 128).reshape(2, 64, 1)
    for _ in range(36):
        shot = rig.shot()
        processor.add(replace(shot, samples=(shot.samples * shade[shot.aperture]).astype(np.int16)))
    assert processor.map().summary.problem is Problem.IMPLAUSIBLE


def test_one_wavelength_and_no_model_show_the_temperature_and_the_echoes():
    rig, processor = referenced(model=None, wavelengths_nm=(800.0,))
    views = run(rig, processor, 8, 1.2, every=20)[-1].views
    true_k = rig.world.temperature_rise_k(views.grid.x_mm, views.grid.z_mm)
    warm = (true_k > 3) & (true_k < 28) & np.isfinite(views.temperature_rise_c)
    assert warm.sum() > 50 and abs(views.temperature_rise_c - true_k)[warm].mean() < 3
    assert views.spectral_change_percent is None and np.nanmedian(views.echo_brightening_db) < 3
    focus = np.hypot(views.grid.x_mm, views.grid.z_mm[:, None] - 9) < 0.7
    warm_db = views.echo_brightening_db[focus].mean()
    boiled_db = run(rig, processor, 3, 10)[-1].views.echo_brightening_db[focus].mean()
    rig.world.advance(20)
    assert run(rig, processor, 0.4)[-1].views.echo_brightening_db[focus].mean() >= boiled_db > warm_db + 2


@pytest.mark.parametrize(("head", "power_w"), [(L11_5V, 150), (L22_14V, 5)], ids=["l11-5v", "l22-14v"])
def test_the_live_model_serves_other_probes(head, power_w):
    rig, processor = referenced(head=head)
    rig.world.advance(5, 5 * power_w * rig.timing.rate_hz * rig.timing.burst_ms / 1000)
    made, grid = run(rig, processor, 1.2, power_w)[-1], rig.setup.grid
    assert dice(made.probability > 0.5, rig.world.lesion(grid.x_mm, grid.z_mm)) > 0.7


def test_a_new_block_has_no_reference():
    rig, processor = referenced(model=None)
    processor.add(replace(rig.shot(), block=1))
    assert processor.map().summary.references_at_mm == ()
