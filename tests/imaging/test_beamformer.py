import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from support import reference

from lesionscope.app.imaging.beamforming.band_pass import BandPass
from lesionscope.app.imaging.beamforming.beamformer import Beamformer
from lesionscope.app.imaging.beamforming.choice import quicker_beamformer
from lesionscope.app.imaging.beamforming.focusing import Focusing
from lesionscope.app.imaging.beamforming.general import Elements, GeneralBeamformer
from lesionscope.app.imaging.beamforming.lanes import LANES
from lesionscope.app.imaging.beamforming.mirror import find_mirror
from lesionscope.app.imaging.beamforming.travel import PlaneWave
from lesionscope.app.imaging.grid import Grid
from lesionscope.drivers.probe import L7_4, Probe, Sampling

SAMPLING = Sampling(62.5, 2048)


@pytest.mark.parametrize(("f_number", "echo"), [(0, False), (1, False), (0, True), (1, True)])
def test_the_papers_frame_matches_the_float64_reference(f_number, echo):
    points = np.random.default_rng(1).uniform((-18, 1), (18, 22), (60, 2))
    sampling, focusing = Sampling(62.5, 2560 if echo else 2048), Focusing(f_number=f_number)
    frame = np.rint(900 * reference.point_sources(points, L7_4, sampling, echo=echo)).astype(np.int16)
    beamformer = Beamformer(L7_4, sampling, Grid(), focusing, echo=echo)
    expected = reference.envelope(frame, L7_4, sampling, Grid(), focusing, echo)
    assert reference.relative_rms(beamformer(frame), expected) < 0.02
    assert beamformer.table_bytes < 20e6


@settings(max_examples=25)
@given(
    elements=st.integers(8, 150),
    pitch_mm=st.floats(0.1, 0.5),
    rate_mhz=st.floats(20, 100),
    speed=st.floats(1400, 1650),
    pixel_mm=st.floats(0.03, 0.4),
    shape=st.tuples(st.integers(3, 70), st.integers(3, 70)),
    centre_mm=st.floats(-20, 20),
    f_number=st.sampled_from([0, 0.7, 1.5]),
    first_us=st.floats(-1, 2),
    echo=st.booleans(),
    threads=st.integers(1, 3),
)
def test_any_array_rate_speed_and_grid(
    elements, pitch_mm, rate_mhz, speed, pixel_mm, shape, centre_mm, f_number, first_us, echo, threads
):
    probe = Probe(elements, pitch_mm, (4, 7), lens_delay_us=0.3, centre_x_mm=centre_mm)
    sampling = Sampling(rate_mhz, int(70 * rate_mhz), first_us)
    grid = Grid(*shape, pixel_mm, centre_mm + 0.13, top_mm=8)
    focusing = Focusing(sound_speed_m_per_s=speed, f_number=f_number, apodisation="hann")
    point = (grid.x_mm[shape[1] // 2], grid.z_mm[shape[0] // 3])
    channels = reference.point_sources([point], probe, sampling, speed, echo)
    image = Beamformer(probe, sampling, grid, focusing, echo=echo, threads=threads)(channels)
    expected = reference.envelope(channels, probe, sampling, grid, focusing, echo, oversampling=6)
    # Linear interpolation at the least oversampling loses 3% at this frequency.
    assert reference.relative_rms(image, expected) < 0.045


@pytest.mark.parametrize("f_number", [0, 1])
@pytest.mark.parametrize("pixel_mm", [0.02, 0.07392])
def test_interpolated_rows_match_summed_ones_on_noise_that_fills_the_band(f_number, pixel_mm):
    noise, focusing = np.random.default_rng(0).normal(size=(128, 2048)), Focusing(f_number=f_number)
    beamformer = Beamformer(L7_4, SAMPLING, Grid(200, 100, pixel_mm, top_mm=4), focusing)
    assert beamformer.field_shape[1] < 120
    rows = [0, 37, 99, 100, 153, 199]
    alone = [Beamformer(L7_4, SAMPLING, Grid(1, 100, pixel_mm, 0, 4 + r * pixel_mm), focusing) for r in rows]
    assert reference.relative_rms(beamformer(noise)[rows], np.vstack([each(noise) for each in alone])) < 0.015


@given(rate_mhz=st.floats(20, 500), tone_mhz=st.floats(4.6, 6.4), elements=st.integers(1, 40))
def test_the_band_pass_turns_a_tone_into_its_phasor(rate_mhz, tone_mhz, elements):
    samples, phase = int(10 * rate_mhz), np.arange(elements)[:, None]
    band_pass = BandPass(elements, Sampling(rate_mhz, samples), (3.0, 8.0))
    band_pass(np.cos(2 * np.pi * tone_mhz * np.arange(samples) / rate_mhz + phase), 0, band_pass.last, 2)
    rows = np.arange(band_pass.last // 4, 3 * band_pass.last // 4)
    real, imaginary = band_pass.analytic[rows, :, LANES : LANES + elements].transpose(1, 2, 0)
    expected = np.exp(1j * (2 * np.pi * tone_mhz * rows / band_pass.rate_mhz + phase))
    assert abs(real + 1j * imaginary - expected).max() < 0.015


@given(rate_mhz=st.floats(20, 300), first=st.floats(0, 1), share=st.floats(0, 1))
def test_filtering_part_of_a_record_gives_the_same_rows_as_all_of_it(rate_mhz, first, share):
    noise = np.random.default_rng(0).normal(size=(3, 900))
    whole, part = (BandPass(3, Sampling(rate_mhz, 900), (3.0, 8.0)) for _ in range(2))
    first = int(first * whole.last)
    last = first + int(share * (whole.last - first))
    whole(noise, 0, whole.last, 1)
    part(noise, first, last, 1)
    assert np.array_equal(part.analytic[first : last + 1], whole.analytic[first : last + 1])


@settings(max_examples=15)
@given(
    elements=st.integers(8, 100),
    rate_mhz=st.floats(20, 70),
    angles_deg=st.lists(st.floats(-25, 25), min_size=1, max_size=3),
    centre_mm=st.floats(-5, 5),
    pixel_mm=st.floats(0.03, 0.3),
    f_number=st.sampled_from([0, 1]),
)
def test_steered_waves_are_compounded_as_a_plain_sum_compounds_them(
    elements, rate_mhz, angles_deg, centre_mm, pixel_mm, f_number
):
    probe = Probe(elements, 0.3, (4, 7), lens_delay_us=0.3, centre_x_mm=centre_mm)
    sampling, grid = Sampling(rate_mhz, int(45 * rate_mhz), 1.0), Grid(40, 50, pixel_mm, centre_mm, 8)
    focusing, x_mm = Focusing(f_number=f_number), probe.element_x_mm
    points = [(grid.x_mm[20], grid.z_mm[10]), (grid.x_mm[33], grid.z_mm[30])]
    angles = np.radians(angles_deg)
    channels = reference.steered_echoes(points, probe, sampling, angles)
    expected = reference.compounded(channels, probe, sampling, grid, focusing, angles)
    waves = [PlaneWave(slope, -(slope * x_mm).min()) for slope in np.sin(angles) / 1.54]
    tuned = Beamformer(probe, sampling, grid, focusing, waves=waves)
    general = GeneralBeamformer(Elements.of(probe), probe, sampling, grid, focusing, waves=waves)
    assert reference.relative_rms(tuned(channels), expected) < 0.045
    assert reference.relative_rms(general(channels), expected) < 0.045


@settings(max_examples=40)
@given(
    count=st.integers(2, 45),
    radius_mm=st.sampled_from([9, 30]),  # elements within the image, and around it
    nudged=st.sampled_from(["nothing", "a position", "a normal", "the grid"]),
    shape=st.tuples(st.integers(1, 45), st.integers(1, 45)),
    first_us=st.floats(-1, 4),
    f_number=st.sampled_from([0, 0.8]),
    apodisation=st.sampled_from(["tukey", "hann"]),
    coherence=st.booleans(),
    threads=st.integers(1, 2),
)
def test_an_arc_is_summed_as_a_plain_sum_sums_it_whether_or_not_it_is_symmetric(
    count, radius_mm, nudged, shape, first_us, f_number, apodisation, coherence, threads
):
    rng = np.random.default_rng(count)
    angles = rng.permutation(np.linspace(-2.2, 2.2, count))
    normals = np.stack([np.sin(angles), np.zeros(count), np.cos(angles)], axis=1)
    positions_mm = radius_mm * normals + (3, 0.2, 0)
    positions_mm[0, 2] += 0.01 * (nudged == "a position")
    if nudged == "a normal":
        normals[0] = 0.96 * normals[0] + (0, 0.28, 0)
    live = np.arange(count) != 1
    grid = Grid(*shape, 0.4, 3.1 if nudged == "the grid" else 3, top_mm=-0.2 * shape[0])
    sampling = Sampling(40, int(40 * (radius_mm / 1.54 + 2 - first_us)), first_us)  # it ends mid-image
    focusing = Focusing(f_number=f_number, apodisation=apodisation)
    channels = rng.normal(size=(count, sampling.samples))
    beamformer = GeneralBeamformer(
        Elements(positions_mm, normals, live),
        L7_4,
        sampling,
        grid,
        focusing,
        coherence=coherence,
        threads=threads,
    )
    image = beamformer(channels)
    heard = (beamformer.analytic(channels), beamformer.rate_mhz, positions_mm[live], normals[live])
    expected = reference.anywhere(*heard, L7_4, sampling, grid, focusing, coherence)
    # A delay that rounds to either side of the record's end may change a pixel.
    assert np.percentile(abs(image - expected), 99) <= 0.003 * max(expected.max(), 1)


def test_only_mirror_images_share_their_delays():
    positions_mm = np.outer([4, 0, 2, 1, 3, 7], (1, 0, 0))
    left, right = PlaneWave(-0.1, 0.4), PlaneWave(0.1, 0.0)
    pairs, opposite = find_mirror(positions_mm, None, [left, PlaneWave(), right], 2)
    assert (pairs.tolist(), opposite) == ([[0, 1], [2, -1], [3, 4], [5, -1]], [2, 1, 0])
    pairs, _ = find_mirror(positions_mm, None, [left, PlaneWave(0.1, 0.05)], 2)
    assert pairs.tolist() == [[channel, -1] for channel in range(6)]


@pytest.mark.parametrize(("pixel_mm", "kind"), [(0.05, Beamformer), (0.37, GeneralBeamformer)])
@pytest.mark.parametrize("angles_deg", [(-9, 0, 9), (-9, 4)])
def test_coarse_pixels_are_summed_directly_and_give_the_same_image(pixel_mm, kind, angles_deg):
    probe, sampling, angles = Probe(47, 0.3, (4, 7)), Sampling(40, 1200), np.radians(angles_deg)
    grid, focusing = Grid(30, round(14 / pixel_mm), pixel_mm, top_mm=6), Focusing(f_number=0)
    channels = reference.steered_echoes([(0.4, 7), (-3, 12)], probe, sampling, angles)
    waves = [PlaneWave(slope, -(slope * probe.element_x_mm).min()) for slope in np.sin(angles) / 1.54]
    beamformer = quicker_beamformer(probe, sampling, grid, focusing, waves=waves)
    assert isinstance(beamformer, kind)
    expected = reference.compounded(channels, probe, sampling, grid, focusing, angles)
    assert reference.relative_rms(beamformer(channels), expected) < 0.02


def test_band_pass_sampled_steered_waves_add_in_phase():
    probe, angles, grid = Probe(64, 0.3, (4.4, 5.6)), np.radians([-12, 0, 12]), Grid(40, 40, 0.1, 2, 10)
    waves = [PlaneWave(slope, -(slope * probe.element_x_mm).min()) for slope in np.sin(angles) / 1.54]

    def image(rate_mhz):
        sampling = Sampling(rate_mhz, int(30 * rate_mhz))
        channels = reference.steered_echoes([(2, 12)], probe, sampling, angles, centre_mhz=5, sigma_us=0.6)
        return Beamformer(probe, sampling, grid, Focusing(band_mhz=(4, 6)), waves=waves)(channels)

    assert reference.relative_rms(image(20 / 3), image(40)) < 0.045  # their interpolation losses differ


def test_time_zero_and_lens_delay_put_a_source_in_its_place():
    late = Sampling(62.5, 2048, first_sample_us=-0.8)  # the light comes 0.8 us after the record's zero
    channels = reference.point_sources([(-7.3, 11.1)], L7_4, late)
    grid = Grid()
    image = Beamformer(L7_4, SAMPLING, grid, Focusing(time_zero_us=0.8))(channels)
    found, _ = reference.peak_near(image, grid.x_mm, grid.z_mm, (0, 0), 99)
    assert found == pytest.approx((-7.3, 11.1), abs=0.05)


def test_offset_and_out_of_band_tones_vanish():
    beamformer, time_us = Beamformer(L7_4, SAMPLING, Grid()), np.arange(2048) / 62.5

    def level(mhz):
        return beamformer(np.tile(1000 * np.cos(2 * np.pi * mhz * time_us), (128, 1)))[30:].max()

    assert max(level(0), level(0.8), level(12)) < level(5.5) / 50


def test_band_pass_sampled_echoes_show_the_measured_disc(shared_data):
    frame = scipy.io.loadmat(shared_data / "echo/PWI_disk.mat")["RF"][:, :, 0].T
    grid, sampling = Grid(150, 150, 0.2, top_mm=8), Sampling(20 / 3, 334, 9.95)
    focusing = Focusing(sound_speed_m_per_s=1480, band_mhz=(4, 6))
    image = Beamformer(Probe(128, 0.298, (4, 6)), sampling, grid, focusing, echo=True)(frame)
    radius_mm = np.hypot(grid.x_mm + 0.8, grid.z_mm[:, None] - 22.6)
    assert np.median(image[radius_mm < 9]) > 4 * np.median(image[(radius_mm > 11) & (radius_mm < 13)])


def test_what_cannot_be_imaged_is_refused():
    with pytest.raises(ValueError, match="shape"):
        Beamformer(L7_4, SAMPLING, Grid())(np.zeros((64, 2048), np.int16))
    with pytest.raises(ValueError, match="no sound"):
        Beamformer(L7_4, Sampling(62.5, 100, 500), Grid())
    with pytest.raises(ValueError, match="no sound"):
        GeneralBeamformer(Elements.of(L7_4), L7_4, Sampling(62.5, 100, 500), Grid(), Focusing())
    with pytest.raises(ValueError, match="cannot be filtered"):
        Beamformer(L7_4, Sampling(10, 500), Grid())
    with pytest.raises(ValueError, match="MB of tables"):
        Beamformer(L7_4, SAMPLING, Grid(rows=10**6))


def test_threads_can_share_a_beamformer():
    beamformer = Beamformer(L7_4, SAMPLING, Grid())
    frames = np.random.default_rng(0).integers(-99, 99, (6, 128, 2048), np.int16)
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(beamformer, frames))
    assert all(np.array_equal(a, beamformer(frame)) for a, frame in zip(together, frames, strict=True))


@pytest.mark.parametrize("terminal", [True, False])
def test_compiling_is_announced_once_and_only_at_a_terminal(capsys, monkeypatch, terminal):
    def _double(value):
        return 2 * value

    _double.__module__ = "lesionscope.models.jit"
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    double = numba.njit(_double)
    assert (double(1), double(2)) == (2, 4)
    assert capsys.readouterr().err == terminal * "First run only: compiling jit.double...\n"


def test_kernels_run_where_nothing_can_be_cached():
    code = (
        "import numpy as np; from lesionscope.app.imaging.quality import judge;"
        "print(judge(np.full((2, 64), 8191, np.int16))[1])"
    )
    # This locator serves only notebooks, so Numba finds no folder, as with a read-only package and home.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == b"True"
