import numpy as np
import pytest
from support.files import brightest, record, write_ipasc


def series(path, points_mm, noise, gains=1.0):
    frames = np.stack([record(point) for point in points_mm], axis=-1) * gains
    frames += np.random.default_rng(0).normal(0, noise, frames.shape)
    return write_ipasc(path, frames[:, :, None])


@pytest.mark.parametrize(("before", "after"), [(2, 1), (30, 1), (30, 5), (20, 20)])
def test_only_the_frames_since_a_change_are_averaged(imaged, out, tmp_path, before, after):
    path = series(tmp_path / "scan.hdf5", [(2, 0, 7)] * before + [(-2, 0, 9)] * after, noise=50)
    result = imaged(path)
    assert "the frames change" in result["said"]
    assert after / 4 <= result["frames_averaged"] <= after
    assert brightest(out) == pytest.approx((-2, 9), abs=0.1)
    assert imaged(path, "--frames", "1,99")["frames_averaged"] == before + after


@pytest.mark.parametrize("noise", [0, 50, 5000])
def test_noise_and_an_unsteady_laser_are_no_change(imaged, tmp_path, noise):
    gains = np.random.default_rng(1).uniform(0.7, 1.3, 37)
    assert imaged(series(tmp_path / "scan.hdf5", [(2, 0, 7)] * 37, noise, gains))["frames_averaged"] == 37
