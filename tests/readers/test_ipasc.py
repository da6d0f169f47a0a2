import h5py
import numpy as np
import pytest
from support.files import brightest, line, loaded, record, write_ipasc

from lesionscope.app.formats.readers import Hints, open_file, reconstruct, stored

ONE = record()[..., None, None]
POINT = pytest.approx((2, 7), abs=0.08)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.hdf5"


def heights(result):
    return result["image"].max(axis=(1, 2))


@pytest.mark.parametrize(
    ("data", "fields"),
    [
        (ONE, {"name": "detection_element_{}"}),
        (ONE, {"acquisition_wavelengths": None, "acquisition_optical_wavelengths": np.int32([780])}),
        (ONE, {"acquisition_wavelengths": 780e-9, "speed_of_sound": "None", "pulse_energy": [0]}),
        (ONE[..., 0, 0], {"sizes": ONE.shape}),
        (ONE[..., 0], {"sizes": None}),
        (ONE[..., 0].repeat(3, axis=2), {}),
        (ONE.astype(">i2"), {"ad_sampling_rate": 40_000_000, "measurement_spatial_poses": np.empty((0, 6))}),
        (ONE.T, {"sizes": ONE.shape, "positions_mm": line()}),
        (ONE[::-1], {"positions_mm": line()[::-1]}),
        (ONE, {"positions_mm": line()[:, [1, 2, 0]] + (3, -40, 0)}),
        (ONE, {"speed_of_sound": np.full((2, 2, 2), 1540.0)}),
    ],
)
def test_files_as_they_are_really_written(imaged, out, path, data, fields):
    result = imaged(write_ipasc(path, data, **fields))
    assert brightest(out) == POINT
    assert result["wavelengths_nm"].tolist() == [780]


def test_x_is_in_the_files_own_coordinates(imaged, out, path):
    imaged(write_ipasc(path, ONE, line() + np.array([30, 0, 5])))
    assert brightest(out) == pytest.approx((32, 7), abs=0.08)


def test_the_sound_speed_option_wins_over_the_file(imaged, out, path):
    imaged(write_ipasc(path, record(speed=1.4)[..., None, None]), "--sound-speed", 1400)
    assert brightest(out) == POINT


def ring(elements, degrees, radius_mm=12):
    angles = np.radians(np.arange(elements) / elements * degrees - degrees / 2)
    return radius_mm * np.c_[np.sin(angles), 0 * angles, -np.cos(angles)]


@pytest.mark.parametrize(
    ("positions", "point", "view_mm"),
    [
        (ring(64, 360), (2, 0, -3), [-6, 6, 0, 0, -6, 6]),
        (ring(64, 180), (2, 0, -3), None),
        (ring(64, 270)[:, [0, 2, 1]], (2, -3, 0), [-6, 6, -6, 6, -9, 9]),
        (line() + np.random.default_rng(0).uniform(-0.1, 0.1, (32, 3)), (2, 0, 7), [-5, 5, 0, 0, 0, 12]),
        (np.delete(line(40), [3, 4, 17, 30], axis=0), (2, 0, 7), None),
    ],
)
def test_curved_and_irregular_arrays(imaged, out, path, positions, point, view_mm):
    imaged(write_ipasc(path, record(point, positions, 600), positions, view_mm=view_mm))
    assert brightest(out) == pytest.approx((2, sum(point[1:])), abs=0.1)


@pytest.mark.parametrize(
    "joules",
    [
        np.array([0.01, 0.02, 0.04]),
        np.array([0.01, 0.02]),
        np.array([[0.01, 0.02, 0.04], [0.03, 0.01, 0.02]]),
        np.linspace(0.01, 0.03, 96).reshape(32, 3),
    ],
)
def test_pulse_energies_are_divided_out(imaged, path, joules):
    unit = heights(imaged(write_ipasc(path, ONE)))[0]
    shape = {(3,): (1, 1, 1, 3), (2,): (1, 1, 2, 1), (2, 3): (1, 1, 2, 3), (32, 3): (32, 1, 1, 3)}[
        joules.shape
    ]
    data = ONE * np.ones((2, 3)) * [[1], [0.5]] * 1000 * joules.reshape(shape)
    write_ipasc(path, data, acquisition_wavelengths=[780e-9, 775e-9], pulse_energy=joules)
    assert heights(imaged(path)) == pytest.approx([unit, unit / 2], rel=1e-4)


def test_the_lasers_energy_profile_stands_in_for_pulse_energies(imaged, path):
    write_ipasc(path, ONE * [[12], [8]], acquisition_wavelengths=[750e-9, 850e-9])
    with h5py.File(path, "a") as file:
        file["meta_data_device/illuminators/0/beam_energy_profile"] = [[700e-9, 900e-9], [0.014, 0.006]]
    result = imaged(path)
    assert heights(result)[0] == pytest.approx(heights(result)[1], rel=1e-4)
    assert "beam_energy_profile" in result["said"]


@pytest.mark.parametrize("response", [[5.5e6, 3e6], [[2.5e6, 5.5e6, 8.5e6], [0, 1, 0]], [[4e6, 1], [7e6, 1]]])
def test_a_stated_band_is_used(imaged, path, response):
    result = imaged(write_ipasc(path, ONE, detector={"frequency_response": response}))
    assert result["band_mhz"] == pytest.approx((3, 8.05), abs=0.02)
    assert "pass band" not in result["said"]


def test_the_default_band_stays_inside_nyquist(imaged, path):
    assert imaged(write_ipasc(path, ONE, ad_sampling_rate=10e6))["band_mhz"][1] < 5


def test_measurements_are_averaged_within_a_pose_and_never_across(imaged, out, path):
    here, there = record((2, 0, 7)), record((-3, 0, 9))
    poses = np.zeros((3, 6))
    poses[1, 1] = 0.005
    alone = heights(imaged(write_ipasc(path, ONE)))
    data = np.stack([here, there, 3 * here], axis=-1)[:, :, None]
    assert heights(imaged(write_ipasc(path, data, measurement_spatial_poses=poses))) == pytest.approx(
        2 * alone
    )
    assert brightest(out) == POINT
    second = out.with_name("out-pose2.npz")
    assert brightest(second) == pytest.approx((-3, 9), abs=0.08)
    assert loaded(second)["pose"].tolist() == [0, 5, 0, 0, 0, 0]
    assert imaged(write_ipasc(path, data, dimensionality="space"))["poses"] == 3
    assert heights(imaged(write_ipasc(path, data), "--frames", "3,3")) == pytest.approx(3 * alone)


def test_a_fault_at_a_later_pose_leaves_no_output(refused, path):
    data = ONE * [1, np.nan]
    assert "NaN" in refused(write_ipasc(path, data, measurement_spatial_poses=np.eye(2, 6)))


@pytest.mark.parametrize("frames_in_a_block", [1, 2, 7])
def test_reading_in_pieces_changes_nothing(path, monkeypatch, frames_in_a_block):
    data = np.random.default_rng(0).normal(size=(32, 400, 3, 5))
    monkeypatch.setattr(stored, "BLOCK_BYTES", frames_in_a_block * data[..., 0, 0].nbytes)
    with open_file(write_ipasc(path, data), Hints(wavelengths_nm=(700, 800, 900))) as source:
        for number, frame in enumerate(source.frames):
            assert np.array_equal(frame.read(), data[..., number % 3, number // 3])
        (images,) = reconstruct(source, wavelengths_nm=(900, 700))
    assert images.wavelengths_nm == (900, 700)


@pytest.mark.parametrize(
    ("data", "fields", "cause"),
    [
        (ONE, {"positions_mm": line(31)}, "31 detectors"),
        (ONE, {"positions_mm": line() * 1000}, "unit"),
        (ONE, {"positions_mm": line() * 0}, "on top of one another"),
        (ONE, {"sizes": [32, 500, 1, 1]}, "sizes"),
        (ONE, {"acquisition_wavelengths": [7e-7, 8e-7]}, "2 wavelengths"),
        (ONE, {"acquisition_wavelengths": [2]}, "no optical wavelength"),
        (ONE, {"ad_sampling_rate": None}, "--rate-mhz"),
        (ONE, {"ad_sampling_rate": 0.0}, "sampling rate"),
        (ONE, {"ad_sampling_rate": "fast"}, "must hold numbers"),
        (ONE, {"speed_of_sound": 1.54}, "--sound-speed"),
        (ONE, {"pulse_energy": [0.01, 0.02]}, "pulse_energy"),
        (ONE, {"pulse_energy": [-1.0]}, "pulse_energy"),
        (ONE, {"measurement_spatial_poses": np.eye(3, 6)}, "poses"),
        (ONE * 0, {}, "all zeros"),
        (ONE * 1j, {}, "real numbers"),
        (ONE[:, :0], {}, "empty"),
    ],
)
def test_inconsistent_files_are_refused(refused, path, data, fields, cause):
    assert cause in refused(write_ipasc(path, data, **fields))


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((32, 10**9, 1, 1), "limit"), ((32, 400, 1, 10**9), "limit"), ((32, 400, 1, 1000), "never written")],
)
def test_a_declared_size_is_refused_before_it_is_read(refused, path, shape, cause):
    with h5py.File(write_ipasc(path, ONE, sizes=None), "a") as file:
        del file["binary_time_series_data"]
        file.create_dataset("binary_time_series_data", shape, "f4", chunks=(32, 400, 1, 1))
    assert cause in refused(path)


def test_foreign_files_and_impossible_options(refused, path, tmp_path):
    assert "does not exist" in refused(path)
    assert "folder" in refused(tmp_path)
    path.write_text("time,pressure\n")
    assert "it is not IPASC" in refused(path)
    h5py.File(path, "w").close()
    assert "HDF5, but not IPASC" in refused(path)
    write_ipasc(path, ONE)
    assert "outside 1000 to 2500" in refused(path, "--sound-speed", "nan")
    assert "cannot be filtered" in refused(path, "--band-mhz", "15,25")
    assert "no frames 2 to 3" in refused(path, "--frames", "2,3")
    assert "limit" in refused(path, "--output-pixel-mm", 0.001)
    assert "folder" in refused(path, "-o", tmp_path / "absent" / "out")
    path.write_bytes(path.read_bytes()[:-500])
    assert "truncated" in refused(path)


def test_info_says_what_is_understood_assumed_and_missing(cli, path):
    status, said, _ = cli("info", write_ipasc(path, ONE, ad_sampling_rate=None, speed_of_sound=None))
    understood, rest = said.split("Assumed:")
    assumed, missing = rest.split("Missing:")
    assert status == 0
    assert "32 elements, linear, pitch 0.3 mm" in understood
    assert "1540 m/s" in assumed
    assert "--rate-mhz" in missing
    assert cli("info", path, "--rate-mhz", 40)[1].endswith("Missing:\n  nothing\n")


def test_averaging_is_said_unless_the_frames_were_chosen(cli, imaged, path):
    write_ipasc(path, np.stack([record()] * 3, axis=-1)[:, :, None])
    result = imaged(path)
    assert result["frames_averaged"] == 3
    assert "3 frames that are averaged" in result["said"]
    assert "3 frames that are averaged" in cli("info", path)[1]
    assert "averaged" not in imaged(path, "--frames", "2,3")["said"]


def test_a_target_beside_the_array_is_not_cropped_in_silence(imaged, out, path):
    write_ipasc(path, record((6, 0, 12)), view_mm=(-10, 10, 0, 0, 0, 15))
    assert "--width-mm" in imaged(path)["said"]
    assert "--width-mm" not in imaged(path, "--width-mm", 20, "--f-number", 0)["said"]
    assert brightest(out) == pytest.approx((6, 12), abs=0.15)


def test_axes_that_would_be_ignored_are_refused(refused, path):
    assert "--axes" in refused(write_ipasc(path, record()), "--axes", "time,element")
