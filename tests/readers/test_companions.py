"""What a file says beside its array is used, and what does not belong together is kept apart."""

import numpy as np
import pytest
from readers.test_verasonics import workspace
from support.files import brightest, line, record, write_mat

POINT = pytest.approx((2, 7), abs=0.08)
GEOMETRY = ("--rate-mhz", 40, "--pitch-mm", 0.3)
LATE = record()[:, 100:].T  # it starts 2.5 us after the light
PARAM = {"fs": 40e6, "pitch": 3e-4, "t0": 2.5e-6}
WRONG = PARAM | {"t0": 0.0}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.mat"


@pytest.mark.parametrize("version", ["v6", "v7", "v7.3"])
@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"RF": LATE, "Settings": {"Fs": 40e6, "Pitch": 3e-4, "T0": 2.5e-6, "name": "L7-4"}}, ()),
        ({"scan": {"RF": LATE, "positions": np.ones((32, 5))} | PARAM}, ()),
        ({"scan": {"raw": {"RF": LATE}, "param": PARAM}, "hifu": {"fc": 1e6, "radius": 0.06}}, ()),
        ({"RF": LATE, "probe": {"pitch": 3e-4}, "timing": {"fs": 40e6, "t0": 2.5e-6}}, ()),
        ({"RF1": LATE, "param1": WRONG, "RF2": LATE, "param2": PARAM}, ("--variable", "RF2")),
        ({"runs": [{"RF": LATE} | WRONG, {"RF": LATE} | PARAM]}, ("--variable", "runs(2).RF")),
        ({"RF": LATE, "old": WRONG, "new": PARAM}, ("--geometry", "new")),
    ],
)
def test_the_array_and_its_geometry_are_found_wherever_they_are(
    imaged, out, path, version, variables, options
):
    imaged(write_mat(path, variables, version), *options)
    assert brightest(out) == POINT


def test_two_geometries_are_asked_about(refused, path):
    assert "which of old, new" in refused(write_mat(path, {"RF": LATE, "old": WRONG, "new": PARAM}))


def test_a_struct_in_other_units_is_left_unread_and_named(imaged, out, path):
    variables = {"RF": record().T, "setup": {"fs": 40, "pitch": 0.3, "fc": 5, "t0": 3}}
    assert "setup is not read" in imaged(write_mat(path, variables), *GEOMETRY)["said"]
    assert brightest(out) == POINT


@pytest.mark.parametrize("name", ["ElementNum", "num_elements", "nChannels"])
def test_a_count_of_elements_joins_banks(imaged, out, path, tmp_path, name):
    banks = record(positions_mm=line(64)).reshape(4, 16, -1).transpose(1, 2, 0)
    np.savez(tmp_path / "data.npz", rf=banks, **{name: 64})
    for file in (write_mat(path, {"rf": banks, name: 64, "FrameNum": 1}), tmp_path / "data.npz"):
        assert imaged(file, *GEOMETRY)["frames_averaged"] == 1
        assert brightest(out) == POINT


@pytest.mark.parametrize(("shape", "axes"), [((4, 16, -1), "bank,element,time"), ((16, 4, -1), None)])
def test_axes_can_name_banks(imaged, out, tmp_path, shape, axes):
    banks = record(positions_mm=line(64)).reshape(shape)
    np.save(
        tmp_path / "a.npy", np.stack([banks] * 2, -1) if axes else np.stack([banks.swapaxes(0, 1)] * 2, -1)
    )
    result = imaged(tmp_path / "a.npy", *GEOMETRY, "--axes", f"{axes or 'element,bank,time'},frame")
    assert result["frames_averaged"] == 2
    assert brightest(out) == POINT


def test_a_count_of_frames_tells_them_from_the_elements(imaged, out, path):
    rf = np.stack([record().astype(np.int16)] * 64)
    assert imaged(write_mat(path, {"rf": rf, "nFrames": 64}), *GEOMETRY)["frames_averaged"] == 64
    assert brightest(out) == POINT


@pytest.mark.parametrize("counts", [{"Nelements": 100}, {"FrameNum": 1}])
def test_counts_that_do_not_fit_are_asked_about(imaged, refused, path, counts):
    write_mat(path, {"rf": np.stack([record()] * 4)} | counts)
    assert "--axes" in refused(path, *GEOMETRY)
    assert imaged(path, *GEOMETRY, "--axes", "frame,element,time")["frames_averaged"] == 4


def test_elements_that_were_not_acquired_are_not_called_dead(imaged, path, tmp_path):
    variables = workspace()
    for receive in variables["Receive"]:
        receive["Apod"][[0, 1, 2, 30, 31]] = 0
    result = imaged(write_mat(path, variables))
    assert "elements 0-2 and 30-31 were not acquired" in result["said"]
    assert "dead" not in result["said"] and not result["masked_channels"].size
    np.save(tmp_path / "a.npy", record() * (np.arange(32) > 9)[:, None] * (np.arange(32) != 20)[:, None])
    said = imaged(tmp_path / "a.npy", *GEOMETRY)["said"]
    assert "elements 0-9 were not acquired" in said and "channels 20 (from 0) are dead" in said


def test_a_signed_image_becomes_its_envelope(cli, imaged, refused, tmp_path):
    z, x = np.mgrid[-40:40, -30:30]
    envelope = np.exp(-(z**2 + x**2) / 100)
    np.save(path := tmp_path / "a.npy", signed := envelope * np.cos(1.2 * z))
    assert "--signed envelope" in refused(path, "--pixel-mm", 0.1)
    assert "--signed envelope" in cli("info", path, "--pixel-mm", 0.1)[1].split("Missing:")[1]
    for choice, expected in (("envelope", envelope), ("clip", signed.clip(0))):
        assert imaged(path, "--pixel-mm", 0.1, "--signed", choice)["image"][0] == pytest.approx(
            expected, abs=0.01
        )


def test_info_finds_a_bad_value_unless_it_is_told_to_read_no_data(cli, tmp_path):
    np.save(path := tmp_path / "a.npy", np.stack([record() * np.nan, record()]))
    assert "NaN" in cli("info", path, *GEOMETRY)[1].split("Missing:")[1]
    assert "NaN" not in cli("info", path, *GEOMETRY, "--quick")[1]
