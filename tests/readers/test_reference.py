import dataclasses

import numpy as np
import pytest
from benchmarks import phantoms
from support.files import line, write_ipasc

from lesionscope.app import api
from lesionscope.drivers.probe import L7_4
from lesionscope.models.metrics import dice
from lesionscope.sim.head import PAPER
from lesionscope.sim.world import World

WAVELENGTHS_NM = (760, 850, 740)


def acquire(world, averages=50):
    """(element, time, wavelength, 1), without the lens's delay, which IPASC cannot tell of."""
    frames = [
        np.concatenate([world.shot(nm, 10, aperture, averages=averages) for aperture in (0, 1)])
        for nm in WAVELENGTHS_NM
    ]
    return np.stack(frames, axis=-1)[:, round(L7_4.lens_delay_us * PAPER.sampling.rate_mhz) :, :, None]


def write(path, data, pitch_mm=L7_4.pitch_mm, wavelengths_nm=WAVELENGTHS_NM):
    fields = {"ad_sampling_rate": 62.5e6, "speed_of_sound": 1500.0}
    fields["acquisition_wavelengths"] = np.divide(wavelengths_nm, 1e9)
    return write_ipasc(path, data, line(128, pitch_mm), **fields)


@pytest.fixture(scope="module")
def block():
    """Before and after one lesion, with a slip and shrinkage between."""
    world = World(8, focus_mm=(3.0, 9.0))
    before = acquire(world)
    world.advance(10, 30)
    world.advance(8)
    world.heat.advance(120, 0, 0)
    world.displace((0.25, -0.2), shrinkage=0.1)
    return world, before, acquire(world)


@pytest.fixture
def files(block, tmp_path):
    _, before, after = block
    return write(tmp_path / "before.hdf5", before), write(tmp_path / "after.hdf5", after)


@pytest.mark.parametrize("options", [(), ("--wavelengths", "740,760")])
def test_a_lesion_is_found_against_its_reference(imaged, block, files, options):
    result = imaged(files[1], "--reference", files[0], "--model", "live", *options, command="segment")
    assert len(result["wavelengths_nm"]) == (2 if options else 3)
    assert dice(result["mask"], block[0].lesion(result["x_mm"], result["z_mm"])) > 0.75
    assert result["blind"][-1].all() and not result["blind"][result["mask"]].any()
    assert "1 lesion(s) since the reference" in result["said"]


def test_measured_data_with_no_model_gets_the_views(imaged, block, files):
    result = imaged(files[1], "--reference", files[0], command="segment")
    assert "mask" not in result and "No model" in result["said"]
    change, truth = result["spectral_change_percent"], block[0].lesion(result["x_mm"], result["z_mm"])
    assert np.nanmedian(change[truth]) > 3 * np.nanmedian(change[~truth])


def test_neither_the_order_of_wavelengths_nor_their_energies_matter(block, files, tmp_path):
    wrong = write(tmp_path / "wrong.hdf5", block[2] * np.array([[1.2], [0.8], [1.0]]))
    with api.open_file(files[0]) as before, api.open_file(files[1]) as right, api.open_file(wrong) as other:
        (expected,) = api.segment(right, "live", reference=before)
        (found,) = api.segment(other, "live", reference=before, wavelengths_nm=WAVELENGTHS_NM[::-1])
    assert abs(found.probability - expected.probability).max() < 0.02


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pitch_mm": 0.3}, "another probe"),
        ({"wavelengths_nm": (760, 850, 800)}, "760,850,800 nm"),
        ({}, "another block"),
    ],
)
def test_a_reference_that_does_not_match_is_refused(refused, files, tmp_path, change, cause):
    other = write(tmp_path / "other.hdf5", acquire(World(9, focus_mm=(3.0, 9.0))), **change)
    assert cause in refused(files[1], "--reference", other, "--model", "live", command="segment")


def test_one_wavelength_needs_a_reference(refused, files):
    assert "only against a reference" in refused(
        files[1], "--model", "live", "--wavelengths", 760, command="segment"
    )


@pytest.mark.parametrize("ratio", [1.0, 1.1, 1.2])
def test_images_that_differ_only_by_a_gain_hold_no_lesion(imaged, files, tmp_path, ratio):
    image = imaged(files[1])["image"][0]
    np.save(stack := tmp_path / "stack.npy", [image, ratio * image])
    options = ("--model", "live", "--pixel-mm", 0.0745, "--wavelengths", "740,760", "--overwrite")
    assert imaged(stack, *options, command="segment")["area_mm2"] <= 0.5


@pytest.mark.parametrize("name", ["measured_phantom", "measured_mouse"])
def test_measured_data_against_itself_shows_no_lesion(shared_data, name):
    assert phantoms.false_area_mm2(shared_data / "photoacoustic" / f"{name}.hdf5", seed=0) <= 0.3


@pytest.mark.parametrize(
    ("pixel_mm", "gains", "cause"),
    [
        (7.45, (1, 1), "past the limit of 300 mm"),
        (0.55, (1, 1), "0.5 mm or less"),
        (0.0745, (1, 0), "blank at 760 nm"),
        (0.0745, (1e-25, 1e-25), "blank at 740,760 nm"),
    ],
)
def test_images_that_would_give_a_false_map_are_refused(refused, tmp_path, pixel_mm, gains, cause):
    np.save(
        stack := tmp_path / "stack.npy", np.multiply.outer(gains, np.random.default_rng(0).random((90, 99)))
    )
    options = ("--model", "live", "--pixel-mm", pixel_mm, "--wavelengths", "740,760")
    assert cause in refused(stack, *options, command="segment")


def test_a_wavelength_at_which_the_laser_did_not_fire_is_refused(refused, block, files, tmp_path):
    data = block[2].copy()
    data[:, :, 1] = np.random.default_rng(0).normal(0, 5, data[:, :, 1].shape)
    dark = write(tmp_path / "dark.hdf5", data)
    for after, before in ((dark, files[0]), (files[1], dark)):
        said = refused(after, "--reference", before, "--model", "live", command="segment")
        assert "dark.hdf5 shows only noise at 850 nm" in said


def test_noise_is_not_passed_off_as_whole_tissue(imaged, tmp_path):
    np.save(stack := tmp_path / "stack.npy", np.random.default_rng(0).rayleigh(1, (2, 200, 300)))
    options = ("--model", "live", "--pixel-mm", 0.1, "--wavelengths", "740,760")
    assert "too little signal to judge" in imaged(stack, *options, command="segment")["said"]


def test_each_angle_of_a_turning_scan_meets_its_own_reference(block, tmp_path):
    data = np.concatenate([block[1], block[1][::-1]], axis=3)
    fields = {"ad_sampling_rate": 62.5e6, "speed_of_sound": 1500.0}
    fields["acquisition_wavelengths"] = np.divide(WAVELENGTHS_NM, 1e9)
    fields["measurement_spatial_poses"] = np.array([[0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, np.pi]])
    path = write_ipasc(tmp_path / "turned.hdf5", data, line(128, L7_4.pitch_mm), **fields)
    with api.open_file(path) as after, api.open_file(path) as before:
        assert [each.area_mm2 for each in api.segment(after, "live", reference=before)] == [0, 0]


def test_a_position_that_a_recordings_own_references_miss_is_mapped_without_one(files, tmp_path):
    elsewhere = write(tmp_path / "elsewhere.hdf5", acquire(World(9, focus_mm=(3.0, 9.0))))
    with api.open_file(files[1]) as after, api.open_file(elsewhere) as before:
        (found,) = api.segment(dataclasses.replace(after, reference=before), "live")
    assert found.lesions and not found.referenced
