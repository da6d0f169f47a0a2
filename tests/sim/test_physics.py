import dataclasses

import h5py
import msgspec
import numpy as np
import pytest
from scipy.signal import hilbert

from lesionscope.drivers.probe import L7_4
from lesionscope.sim import heat, light, sound
from lesionscope.sim.head import PAPER
from lesionscope.sim.tissue import CELL_MM, X_MM, Z_MM, Family, Scatterers
from lesionscope.sim.world import World

KWAVE_POINTS_MM = [(-11.99, 6.03), (-4.02, 11.03), (0, 19.97), (7.00, 7.97), (12.96, 16.02)]


def traces(points_mm, tissue_share=1.0, attenuation=0.0, head=PAPER, **options):
    x, z = np.array(points_mm, np.float32).T
    ones = np.ones_like(x)
    points = Scatterers(x, z, None, None, ones, ones, tissue_share * z)
    impulses = sound.Arrivals(head, points, L7_4.element_x_mm, 1540, attenuation, **options).update(ones)
    return sound.receive(head, impulses, 0, np.random.default_rng(0))


def test_arrivals_agree_with_k_wave(shared_data):
    with h5py.File(shared_data / "photoacoustic/kwave_points.hdf5") as file:
        theirs = abs(hilbert(file["binary_time_series_data"][:, :, 0, 0].astype(float)))
    no_lens = dataclasses.replace(PAPER, probe=msgspec.structs.replace(L7_4, lens_delay_us=0))
    ours = np.array([abs(hilbert(traces([point], head=no_lens))) for point in KWAVE_POINTS_MM])
    arrivals, errors = ours.argmax(axis=2), []
    for point, (x_mm, z_mm) in enumerate(KWAVE_POINTS_MM):
        alone = np.sort(abs(arrivals - arrivals[point]), axis=0)[1] > 60
        for element in np.flatnonzero(alone & (abs(L7_4.element_x_mm - x_mm) < 0.6 * z_mm)):
            at = arrivals[point, element]
            errors.append(theirs[element, at - 25 : at + 26].argmax() - 25)
    assert len(errors) > 100
    assert abs(np.mean(errors)) < 1  # sample, of 16 ns
    assert np.percentile(np.abs(errors), 95) <= 3


def test_water_lens_and_round_trip_delay_an_echo():
    envelope = abs(hilbert(traces([(L7_4.element_x_mm[40], 12)], tissue_share=0.25, echo=True)[40]))
    assert envelope.argmax() / 62.5 == pytest.approx(2 * (9 / 1.482 + 3 / 1.54 + 0.576), abs=0.02)


def test_attenuation_band_and_directivity():
    point = [(L7_4.element_x_mm[64], 10)]
    free, lossy = traces(point), traces(point, attenuation=36)
    assert 20 * np.log10(free[64].std() / lossy[64].std()) == pytest.approx(3.13, abs=0.02)
    spectrum, mhz = abs(np.fft.rfft(free[64])), np.fft.rfftfreq(2048, 1 / 62.5)
    assert mhz[spectrum > spectrum.max() / 2][[0, -1]] == pytest.approx([4, 7], abs=0.15)
    angle = np.arctan(30 * 0.298 / 10)
    expected = np.sinc(0.25 / 0.28 * np.sin(angle)) * np.cos(angle) ** 1.5
    assert free[94].std() / free[64].std() == pytest.approx(expected, rel=0.05)


def test_the_focus_has_the_papers_width():
    r, z = np.linspace(0, 1, 1001), np.linspace(-2, 2, 2001)
    across, along = (
        heat.focal_intensity(PAPER.bowl, r, np.zeros(1))[0],
        heat.focal_intensity(PAPER.bowl, np.zeros(1), z)[:, 0],
    )
    assert 2 * r[across > across[0] / 2][-1] == pytest.approx(0.25, abs=0.01)
    assert np.ptp(z[along > along.max() / 2]) == pytest.approx(1.25, abs=0.05)


def plain_muscle():
    fixed = {"focus_under_surface_mm": 5, "attenuation_np_per_m": 36, "ablated_attenuation_factor": 1}
    world = World(0, family=Family(**{name: (value, value) for name, value in fixed.items()}))
    world.block.damage_offset_k[:] = 0
    return world


def test_heat_is_conserved():
    world = plain_muscle()
    world.advance(0.2, 0.2)
    ring_mm3 = np.pi * abs(X_MM) * CELL_MM**2
    stored_j = (world.heat.rise_k * ring_mm3).sum() * 1090 * 3421e-9
    assert stored_j == pytest.approx(0.2 * (1 - np.exp(-2 * 0.036 * (Z_MM[-1] - 4))), rel=0.12)


def test_a_lesion_has_the_size_that_another_model_gives():
    # An independent axisymmetric calculation gave 96 C and 1.1 x 2.7 mm for 2 W over 10 s.
    world = plain_muscle()
    world.advance(10, 20)
    assert heat.BATH_C + world.heat.rise_k.max() == pytest.approx(96, abs=12)
    world.advance(10)
    lesion = world.lesion(X_MM, Z_MM)
    size_mm = [lesion.any(axis=axis).sum() * CELL_MM for axis in (0, 1)]
    assert size_mm == pytest.approx([1.1, 2.7], abs=0.35)


def test_warm_tissue_is_louder_but_alive():
    world = plain_muscle()
    cold = light.Light(world.block, world.heat).pressure(780, 0)
    world.advance(3, 1.5)
    gain = light.Light(world.block, world.heat).pressure(780, 0) / cold
    assert not world.lesion(X_MM, Z_MM).any()
    assert 1.3 < gain.max() < 1 + 0.044 * world.heat.rise_k.max() + 0.05


def test_published_figures():
    assert light.absorption_per_cm(800) == pytest.approx([4.37, 4.08, 8.70, 0.0225, 0.0040], rel=0.01)
    assert [light.pulse_energy_mj(nm) for nm in (715, 950)] == [14.74, 7.93]


def test_shots_are_seeded_noisy_and_clipped():
    first, again, other = (World(seed).shot(780, 12, 0) for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    world = World(3)
    assert world.shot(780, 0, 1).std() == pytest.approx(PAPER.noise_counts, rel=0.03)
    assert world.shot(780, 0, 1, averages=100).std() == pytest.approx(PAPER.noise_counts / 10, rel=0.03)
    loud = world.shot(780, 5000, 1)
    assert (loud.shape, loud.dtype, loud.min(), loud.max()) == ((64, 2048), np.int16, -8192, 8191)


def test_sending_only_the_changes_equals_starting_afresh():
    watched, unwatched = World(6), World(6)
    for _ in range(30):
        for world in (watched, unwatched):
            world.advance(0.2, 0.7)
        watched.shot(780, 12, 0)
    a, b = (world.shot(780, 12, 0, averages=10**8).astype(float) for world in (watched, unwatched))
    assert (a - b).std() < 0.02 * b.std()
