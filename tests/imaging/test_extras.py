"""The general beamformer, calibration, channel masking, coherence weighting and unmixing."""

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from support import reference
from support.files import line, loaded, record, write_ipasc

from lesionscope.app.formats.readers import Beamforming, open_file, reconstruct
from lesionscope.app.imaging.beamforming.calibration import faulty_channels
from lesionscope.app.imaging.beamforming.focusing import Focusing
from lesionscope.app.imaging.beamforming.general import Elements, GeneralBeamformer
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.imaging.unmixing import unmix
from lesionscope.drivers.absorption import absorption_per_cm
from lesionscope.drivers.probe import Probe, Sampling

PROBE, SAMPLING, GRID = (
    Probe(40, 0.3, (3.0, 8.0), 0.4),
    Sampling(40, 800, 1.0),
    Grid(120, 100, 0.0937, 0.513, 1.0),
)
WIDE = line(96)


def noisy(channels, level=50):
    return channels + np.random.default_rng(1).normal(0, level, channels.shape)


@pytest.fixture
def image_of(tmp_path):
    def run(channels, **choices):
        with open_file(write_ipasc(tmp_path / "scan.hdf5", channels)) as source:
            return next(reconstruct(source, Beamforming(**choices)))

    return run


@pytest.mark.parametrize(("f_number", "apodisation"), [(0, "none"), (1, "tukey"), (1.5, "hann"), (1, "none")])
@pytest.mark.parametrize("echo", [False, True])
def test_the_general_path_matches_the_reference(f_number, apodisation, echo):
    focusing = Focusing(f_number=f_number, apodisation=apodisation, time_zero_us=0.2)
    channels = reference.point_sources([(2, 8), (-3, 4)], PROBE, SAMPLING, echo=echo)
    image = GeneralBeamformer(Elements(line(40)), PROBE, SAMPLING, GRID, focusing, echo=echo)(channels)
    expected = reference.envelope(channels, PROBE, SAMPLING, GRID, focusing, echo, oversampling=8)
    assert reference.relative_rms(image, expected) < 0.02


@pytest.mark.parametrize("tilt", [0.6, 1.5])
def test_a_tilted_element_hears_all_of_its_own_cone_and_no_more(tilt):
    elements = Elements(np.array([[0.5, 0, 6]]), np.array([[np.sin(tilt), 0, np.cos(tilt)]]))
    tone = np.cos(2 * np.pi * 5.5 * np.arange(800) / 40)[None]
    focusing = Focusing(f_number=1.5, apodisation="none", time_zero_us=3)
    image = GeneralBeamformer(elements, PROBE, SAMPLING, GRID, focusing)(tone)
    turned = (GRID.z_mm[:, None] - 6 + 1j * (GRID.x_mm - 0.5)) * np.exp(-1j * tilt)
    edge = abs(turned.imag) / np.maximum(abs(turned.real) / 3, 0.6)
    assert image[edge < 0.99].min() > 0.9
    assert not image[edge > 1.01].any()


def test_coherence_keeps_a_point_and_divides_noise_by_the_element_count(image_of):
    point, noise = record(), noisy(np.zeros((32, 400)))
    plain, weighted = (image_of(point, f_number=0, coherence=on).image for on in (False, True))
    assert weighted.max() == pytest.approx(plain.max(), rel=0.03)
    plain, weighted = (image_of(noise, f_number=0, coherence=on).image[0, 20:100] for on in (False, True))
    assert (weighted / plain).mean() == pytest.approx(1 / 32, rel=0.2)


@pytest.mark.parametrize("speed", [1437, 1612])
def test_autofocus_recovers_a_sound_speed_that_the_file_gets_wrong(image_of, speed):
    channels = sum(record(point, WIDE, 700, speed=speed / 1000) for point in [(2, 0, 9), (-5, 0, 14)])
    images = image_of(noisy(channels, 200), autofocus=True)
    assert images.focusing.sound_speed_m_per_s == pytest.approx(speed, abs=2)


@pytest.mark.parametrize("delay_us", [-0.8, 0.0, 2.37])
@pytest.mark.parametrize("point", [(3, 0, 10), (-11, 0, 5), (0, 0, 22)])
def test_time_zero_from_a_point_target(image_of, delay_us, point):
    channels = noisy(record(point, WIDE, 900, delay_us=delay_us))
    images = image_of(channels, time_zero_us="auto")
    assert images.focusing.time_zero_us == pytest.approx(delay_us, abs=0.03)
    found, _ = reference.peak_near(images.image[0], images.grid.x_mm, images.grid.z_mm, point[::2], 50)
    assert found == pytest.approx(point[::2], abs=0.1)
    known = image_of(channels, time_zero_us="auto", target_depth_mm=point[2])
    assert known.focusing.time_zero_us == pytest.approx(delay_us, abs=0.005)


@pytest.mark.parametrize(
    ("choice", "cause"), [({"autofocus": True}, "no focus"), ({"time_zero_us": "auto"}, "point")]
)
def test_calibration_refuses_noise(image_of, choice, cause):
    with pytest.raises(ValueError, match=cause):
        image_of(noisy(np.zeros((96, 700))), **choice)


@given(st.sets(st.integers(0, 95), max_size=6), st.sampled_from(["zero", "stuck", "faint", "loud"]))
def test_exactly_the_faulty_channels_are_found(faulty, fault):
    channels = noisy(record((2, 0, 3), WIDE) / np.hypot(WIDE[:, :1] - 2, 3) * 3, 10)
    hiss = np.random.default_rng(2).normal(size=(len(faulty), 400))
    channels[sorted(faulty)] = {"zero": 0, "stuck": 8191, "faint": 40 + hiss / 2, "loud": 4000 * hiss}[fault]
    assert set(np.flatnonzero(faulty_channels(channels[None].astype(np.float32)))) == faulty


def test_masking_removes_a_noisy_channel_from_the_image(image_of):
    channels = noisy(record(), 5)
    expected = image_of(channels, masked=(20,)).image
    channels[20] = noisy(np.zeros(400), 30000)
    images = image_of(channels)
    assert images.masked == (20,)
    assert np.array_equal(images.image, expected)
    assert reference.relative_rms(image_of(channels, masked=()).image, expected) > 1


@given(st.integers(0, 2**32))
def test_unmixing_is_non_negative_least_squares(seed):
    wavelengths = (690, 720, 760, 800, 850, 930)
    spectra = np.array([absorption_per_cm(nm)[:3] for nm in wavelengths])
    images = np.random.default_rng(seed).uniform(0, 1, (6, 2, 3)).astype(np.float32)
    expected = np.apply_along_axis(lambda pixel: scipy.optimize.nnls(spectra, pixel)[0], 0, images)
    assert np.stack(list(unmix(images, wavelengths).values())) == pytest.approx(expected, abs=1e-4)


def test_unmixing_as_a_view_puts_each_absorber_in_its_own_map(cli, tmp_path):
    wavelengths, places = np.array([700, 760, 850, 930]), {"HbO2": (-3, 6), "Hb": (0, 8), "metHb": (3, 10)}
    spectra = np.array([absorption_per_cm(nm)[:3] for nm in wavelengths])
    data = np.stack([record((x, 0, z)) for x, z in places.values()], axis=-1) @ spectra.T
    path = write_ipasc(tmp_path / "scan.hdf5", data, acquisition_wavelengths=wavelengths / 1e9)
    assert cli("reconstruct", path, "-o", tmp_path / "out", "--unmix")[0] == 0
    result = loaded(tmp_path / "out.npz")
    for name, amount in zip(result["chromophores"], result["unmixed"], strict=True):
        found, _ = reference.peak_near(amount, result["x_mm"], result["z_mm"], (0, 8), 50)
        assert found == pytest.approx(places[name], abs=0.1)


@pytest.mark.parametrize("wavelengths", [(780,), (780, 1064), (780, np.nan), (780, 780.2), (775, 777, 780)])
def test_unmixing_refuses_wavelengths_that_cannot_separate_the_absorbers(wavelengths):
    with pytest.raises(ValueError, match="wavelengths"):
        unmix(np.ones((len(wavelengths), 2, 2), np.float32), wavelengths)
