import numpy as np
import pytest
from msgspec.structs import replace

from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.beamforming.beamformer import Beamformer
from lesionscope.app.imaging.beamforming.focusing import BathFocusing
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.imaging.hot_spot import locate_focus, relative_change
from lesionscope.app.imaging.measure import find_lesions, find_surface
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.imaging.records import Problem
from lesionscope.app.simulation.virtual import VirtualRig
from lesionscope.drivers.probe import L7_4
from lesionscope.models.catalogue import STARTING_PAIR_NM, find_model
from lesionscope.models.metrics import dice
from lesionscope.sim.head import PAPER
from lesionscope.sim.tissue import X_MM
from lesionscope.sim.world import World

GRID = Grid()


def feed(processor, rig, count, power_w=0):
    for _ in range(count):
        processor.add(rig.shot(power_w))
    return processor.map()


@pytest.fixture
def rig():
    return VirtualRig(World(5))


def test_halves_are_joined_averaged_and_divided_by_energy():
    rig = VirtualRig(World(5), Imaging(averages=11))  # too long to be centred in time
    processor, shots = Processor(rig.setup), [rig.shot() for _ in range(50)]
    for shot in shots:
        processor.add(shot)
        made = processor.map()
        assert (made.summary.problem is Problem.REFILLING) == (shot.number < 3)
    beamformer = Beamformer(rig.setup.probe, rig.setup.sampling, GRID, rig.setup.focusing)
    for image, nm in zip(made.images, (780, 775), strict=True):
        halves = [[s for s in shots if (s.wavelength_nm, s.aperture) == (nm, half)][-11:] for half in (0, 1)]
        means = [
            sum(s.samples.astype(float) for s in last) / sum(s.energy_mj for s in last) for last in halves
        ]
        np.testing.assert_allclose(image, beamformer(np.vstack(means)), atol=1e-4 * image.max())
    assert made.summary.oldest_s == shots[-44].time_s
    assert made.probability is made.summary.lesions is None


@pytest.mark.parametrize("skipped", [(), (9, 10, 11, 12, 13, 14, 20, 25)])
def test_kept_fields_give_the_slid_average_however_maps_are_skipped(skipped):
    rig = VirtualRig(World(5), Imaging(averages=3))
    processor, kept = Processor(rig.setup), [[] for _ in range(4)]
    beamformer = Beamformer(rig.setup.probe, rig.setup.sampling, GRID, rig.setup.focusing)
    for number in range(28):
        shot = rig.shot()
        kept[number % 4].append(shot)
        processor.add(shot)
        if number < 7 or number in skipped:
            continue
        means = []
        for *older, newest in (shots[-3:] for shots in kept):
            share = (number - newest.number + 0.5) / 4
            terms = list(zip([*[1 - share, 1][: len(older)], share], [*older, newest], strict=True))
            means.append(sum(w * s.samples for w, s in terms) / sum(w * s.energy_mj for w, s in terms))
        expected = np.stack([beamformer(np.vstack(means[:2])), beamformer(np.vstack(means[2:]))])
        np.testing.assert_allclose(processor.map().images, expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize(("averages", "live"), [(9, True), (10, False)])
def test_a_map_of_exactly_two_seconds_is_not_live(averages, live):
    assert VirtualRig(World(5), Imaging(averages=averages)).setup.live is live


def test_a_rising_signal_is_not_taken_for_a_spectrum():
    rig = VirtualRig(World(5), Imaging())
    processor, halves = Processor(rig.setup), [rig.shot() for _ in range(2)]
    for number in range(44):
        shot = replace(rig.shot(), energy_mj=10.0)
        rising = np.rint(halves[shot.aperture].samples * (1 + number / 30)).astype(np.int16)
        processor.add(replace(shot, samples=rising))
        if number >= 40:
            first, second = processor.map().images
            assert first.sum() == pytest.approx(second.sum(), rel=1e-3)  # it rises 3% between them


def test_the_live_model_follows_a_lesion_on_an_unseen_block():
    rig = VirtualRig(World(5), Imaging(wavelengths_nm=STARTING_PAIR_NM, model="live"))
    processor = Processor(rig.setup)
    for shot in rig.reference_shots():
        processor.add(shot)
    assert processor.map().summary.lesions == ()
    rig.world.stage_mm = 4.0
    rig.world.advance(10, 36)
    made = feed(processor, rig, 36, 6)
    truth = rig.world.lesion(GRID.x_mm, GRID.z_mm)
    assert dice(made.probability > 0.5, truth) > 0.8
    (lesion,) = made.summary.lesions
    surface_mm = np.interp(GRID.x_mm + 4, X_MM, rig.world.block.surface_mm)
    assert lesion.x_mm == pytest.approx(4, abs=0.3)
    error_mm = abs(made.surface_mm - surface_mm)[100:-100]
    assert np.median(error_mm) < 0.15
    assert error_mm.max() < 0.4  # the length of the pulse
    assert made.summary.time_s - made.summary.oldest_s < 2
    (cooled,) = [feed(processor, rig, 8) for _ in range(15)][-1].summary.lesions
    assert cooled.depth_mm == pytest.approx(GRID.z_mm[truth.any(axis=1)][-1] - surface_mm[256], abs=0.8)


def test_a_blocked_beam_is_no_signal_and_not_no_lesion(rig):
    processor = Processor(rig.setup)
    assert feed(processor, rig, 8).summary.lesions is not None
    for half in (0, 1) * 10:
        processor.add(replace(rig.shot(), samples=rig.world.shot(780, 0, half)))
        made = processor.map()
        assert made.summary.problem is Problem.NO_SIGNAL
        assert made.summary.lesions is made.probability is None
    assert feed(processor, rig, 1).summary.problem is Problem.REFILLING


def test_doubtful_and_swamped_shots_leave_no_trace(rig):
    clean, troubled = Processor(rig.setup), Processor(rig.setup)
    for number in range(12):
        shot = rig.shot()
        if number == 5:
            troubled.add(replace(shot, samples=rig.world.shot(780, 12, 1, hifu=True)))
            assert troubled.map().summary.problem is Problem.HIFU
        elif number == 6:
            troubled.add(replace(shot, problem=Problem.WAVELENGTH))
        else:
            clean.add(shot)
            troubled.add(shot)
    expected, found = clean.map(), troubled.map()
    assert np.array_equal(expected.images, found.images)
    assert (found.summary.maps_withheld, found.summary.shots_lost, expected.summary.shots_lost) == (2, 0, 2)


def test_a_move_empties_the_averages(rig):
    processor = Processor(rig.setup)
    feed(processor, rig, 8)
    rig.world.stage_mm = 1.0
    assert feed(processor, rig, 3).summary.problem is Problem.REFILLING
    assert feed(processor, rig, 1).summary.oldest_s == 8 / 20


@pytest.mark.parametrize("value", [np.nan, 1.01, -0.01])
def test_a_model_that_gives_no_probability_withholds_the_map(rig, value):
    processor = Processor(rig.setup)
    processor.segmenter.run = lambda maps: np.full(maps.shape[1:], value, np.float32)
    assert feed(processor, rig, 4).summary.problem is Problem.MODEL


def test_a_sigmoid_that_rounds_past_one_is_still_a_probability(rig):
    processor = Processor(replace(rig.setup, model="paper"))
    processor.segmenter.run = lambda maps: np.full(maps.shape[1:], 1.0000001, np.float32)
    assert feed(processor, rig, 4).probability.max() == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"wavelengths_nm": (775.0, 780.0)}, "in that order"), ({"grid": Grid(pixel_mm=0.1)}, "pixels of")],
)
def test_a_model_that_does_not_match_is_refused(rig, change, cause):
    with pytest.raises(ValueError, match=cause):
        Processor(replace(rig.setup, model=str(find_model("paper", (780, 775))), **change))


def test_an_ellipse_measures_as_geometry_says():
    mask = ((GRID.x_mm + 6) / 1.5) ** 2 + ((GRID.z_mm[:, None] - 10) / 2.5) ** 2 < 1
    mask[300, 300] = True
    (lesion,) = find_lesions(mask, np.full(512, 7.0), GRID, stage_mm=2)
    expected = {
        "left_mm": -5.5,
        "right_mm": -2.5,
        "top_mm": 7.5,
        "bottom_mm": 12.5,
        "depth_mm": 5.5,
        "area_mm2": np.pi * 3.75,
    }
    assert {name: getattr(lesion, name) for name in expected} == pytest.approx(expected, abs=0.07)
    assert lesion.bottom_near(-3.1, 0) == pytest.approx(12.0, abs=0.25)
    assert lesion.bottom_near(0, 0.4) is None


@pytest.mark.parametrize(("seed", "focus_mm"), [(1, (2.0, 9.0)), (2, (-3.0, 11.0))])
def test_a_test_lesion_shows_where_the_focus_is(seed, focus_mm):
    rig = VirtualRig(World(seed, focus_mm=focus_mm), Imaging())
    processor = Processor(rig.setup)
    before, unheated, after = (feed(processor, rig, 40, power_w).images for power_w in (0, 0, 3))
    assert locate_focus(relative_change(before, after, GRID), GRID) == pytest.approx(focus_mm, abs=0.5)
    with pytest.raises(ValueError, match="no hot spot"):
        locate_focus(relative_change(before, unheated, GRID), GRID)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("stage_mm", [6.0, 14.0])
def test_the_surface_does_not_dive_at_the_blocks_edge(seed, stage_mm):
    world = World(seed)
    world.stage_mm = stage_mm
    bmode = Beamformer(L7_4, PAPER.echo_sampling, GRID, BathFocusing(), echo=True)(world.echo())
    inside = np.interp(GRID.x_mm + stage_mm, X_MM, world.block.inside[-1]) > 0.5
    true_mm = np.interp(GRID.x_mm + stage_mm, X_MM, world.block.surface_mm)[inside]
    found_mm = find_surface(bmode, GRID).z_mm
    assert abs(found_mm[inside] - true_mm).max() < 0.5 and found_mm.max() < true_mm.max() + 0.5


def test_a_dark_shot_that_got_no_map_is_counted(rig):
    processor, dark = Processor(rig.setup), rig.shot()
    processor.add(replace(dark, samples=np.zeros_like(dark.samples)))
    assert feed(processor, rig, 1).summary.maps_skipped == 1
