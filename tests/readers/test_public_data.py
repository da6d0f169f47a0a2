"""Every right answer that comes with the third-party files."""

import itertools

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

KWAVE = [(-11.99, 6.03), (-4.02, 11.03), (0, 19.97), (7.00, 7.97), (12.96, 16.02)]
PHANTOM = [(5.5, 14.0), (-12.9, 16.5)]
GRID = list(itertools.product((-7.5, -2.5, 2.5, 7.5), (5.15, 9.95, 14.6, 19.9)))


def worst_miss_mm(result, points):
    """The image's strongest peaks, as many as there are points, must be those points."""
    image = result["image"][0]
    rows, columns = np.nonzero(image == ndimage.maximum_filter(image, 41))
    strongest = np.argsort(-image[rows, columns])[: len(points)]
    peaks = np.c_[result["x_mm"][columns[strongest]], result["z_mm"][rows[strongest]]]
    return max(np.linalg.norm(peaks - point, axis=1).min() for point in points)


@pytest.mark.parametrize(
    ("name", "nm", "points", "within_mm"),
    [
        ("kwave_points", 780, KWAVE, 0.08),
        ("measured_phantom", 750, PHANTOM, 0.3),
        ("consortium_grid", 850, GRID, 0.3),
    ],
)
def test_sources_are_where_they_are_known_to_be(imaged, out, shared_data, name, nm, points, within_mm):
    result = imaged(shared_data / "photoacoustic" / f"{name}.hdf5")
    assert worst_miss_mm(result, points) <= within_mm
    assert result["image"].shape == (1, len(result["z_mm"]), len(result["x_mm"]))
    assert result["wavelengths_nm"].tolist() == [nm]
    assert result["z_mm"][-1] >= 25
    assert result["x_mm"][0] < -18.9 < 18.9 < result["x_mm"][-1]
    assert result["format_version"] == 1
    assert not result["masked_channels"].size
    assert "a pass band of 1" in result["said"]
    assert ("sound speed 1540" in result["said"]) == (name == "consortium_grid")
    with Image.open(out.with_suffix(".png")) as figure:
        assert figure.width > 900


def test_the_dummy_file_is_refused(refused, shared_data):
    assert "sizes field says 4 x 200" in refused(shared_data / "photoacoustic" / "consortium_dummy.hdf5")


def test_band_pass_sampled_echoes_show_the_disc(imaged, shared_data):
    result = imaged(shared_data / "echo" / "PWI_disk.mat")
    smooth = ndimage.gaussian_filter(np.log(result["image"][0] + 1), 8)
    x, z = np.meshgrid(result["x_mm"], result["z_mm"])
    radius = np.hypot(x + 0.8, z - 22.6)
    regions, _ = ndimage.label(smooth > (np.median(smooth[radius < 8]) + np.median(smooth[radius > 12])) / 2)
    disc = regions == regions.flat[radius.argmin()]
    assert (x[disc].mean(), z[disc].mean()) == pytest.approx((-0.8, 22.6), abs=0.5)
    assert 2 * np.sqrt(disc.sum() / np.pi) * (x[0, 1] - x[0, 0]) == pytest.approx(20, abs=1.5)


def test_autofocus_finds_the_speed_that_k_wave_used(imaged, shared_data):
    result = imaged(shared_data / "photoacoustic" / "kwave_points.hdf5", "--sound-speed", "auto")
    assert result["sound_speed_m_per_s"] == pytest.approx(1540, abs=5)
