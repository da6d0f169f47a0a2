import math
import re
from pathlib import Path

import h5py
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support.files import loaded
from support.recordings import START_S, TINY, made_up_run, made_up_shot, record, status_at

from lesionscope.app.imaging.beamforming.focusing import Focusing
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.imaging.records import Problem
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.sweeps import sweeps

pacfish = pytest.importorskip("pacfish")
POOLED = Path(__file__).parents[1] / "models" / "pooled-780-775.onnx"


def exported(cli, folder, out, *options):
    assert cli("export", folder, "--format", "ipasc", "-o", out, *options)[0] == 0
    return pacfish.load_data(str(out))


def test_pacfish_reads_joined_halves_per_mj_with_their_poses(ablation, cli, tmp_path):
    data = exported(cli, ablation.folder, tmp_path / "x.hdf5")
    series, poses_m = data.binary_time_series_data, data.get_measurement_spatial_poses()
    assert series.shape[:3] == (128, 2048 - 36, 2) and list(data.get_sizes()) == list(series.shape)
    assert data.get_acquisition_wavelengths() == pytest.approx([780e-9, 775e-9])
    assert data.get_sampling_rate() == 62.5e6 and data.get_pulse_energy() == 0
    assert data.get_detector_position()[:, 0] == pytest.approx((np.arange(128) - 63.5) * 0.298e-3)
    assert poses_m[:, 0].tolist() == [0] * (len(poses_m) - 7) + [0.005] * 7 and len(poses_m) >= 30
    assert data.meta_data_acquisition["simulated"] == 1 and "SIMULATION" in data.get_scanning_method()
    for number in (0, 1, 2, 3):  # the lens's 0.576 us is 36 samples
        shot = ablation.shots[number]
        found = series[64 * shot.aperture : 64 * shot.aperture + 64, :, number // 2, 0] * shot.energy_mj
        assert abs(found - shot.samples[:, 36:]).max() < 0.05
    checker = pacfish.ConsistencyChecker()
    assert checker.check_acquisition_meta_data(data.meta_data_acquisition)
    assert checker.check_device_meta_data(data.meta_data_device)


@pytest.mark.parametrize(("lens_us", "time_zero_us", "first_us"), [(0.3, 0.111, 0.0), (0.05, 0.0, 0.9)])
def test_a_pulse_lands_at_its_time_of_flight(cli, tmp_path, lens_us, time_zero_us, first_us):
    def pulse(time_us):
        return 5000 * np.exp(-(((time_us - 2) / 0.2) ** 2)) * np.cos(2 * np.pi * 5 * (time_us - 2))

    setup = replace(
        TINY,
        probe=replace(TINY.probe, lens_delay_us=lens_us),
        sampling=replace(TINY.sampling, first_sample_us=first_us),
        focusing=replace(TINY.focusing, time_zero_us=time_zero_us),
    )
    heard = (
        np.tile(pulse(first_us + np.arange(256) / 62.5 - lens_us - time_zero_us), (2, 1))
        .round()
        .astype(np.int16)
    )
    shots = [made_up_shot(number, samples=heard, energy_mj=1.0) for number in range(4)]
    record(tmp_path, [status_at(START_S, setup), *shots], simulated=False)
    data = exported(cli, tmp_path, tmp_path / "x.hdf5")
    found = data.binary_time_series_data[3, :, 1, 0]
    assert (
        abs(found - pulse(np.arange(len(found)) / 62.5)).max() < 2
        and not data.meta_data_acquisition["simulated"]
    )


def live_map(ablation, shot):
    """With a model that gathers no evidence over time, so that the same shots must give the same map."""
    processor = Processor(replace(ablation.setup, model=str(POOLED)))
    for number in range(shot - 20, shot + 1):
        processor.add(ablation.shots[number])
    return processor.map()


def test_reconstructing_an_export_gives_the_live_image_at_each_pose(ablation, cli, tmp_path):
    exported(cli, ablation.folder, tmp_path / "x.hdf5", "--start", 4.19, "--end", 5.99)
    assert cli("segment", tmp_path / "x.hdf5", "--model", "paper", "-o", tmp_path / "s")[0] == 0
    for name, shot, stage_mm in (("s", 99, 0), ("s-pose2", 119, 5)):
        with np.load(tmp_path / f"{name}.npz") as result:
            assert result["simulated"] and result["pose"][0] == stage_mm
            assert np.corrcoef(result["image"].ravel(), live_map(ablation, shot).images.ravel())[0, 1] > 0.99


def test_segment_takes_a_recording_and_finds_what_the_live_map_found(ablation, cli, tmp_path):
    assert cli("segment", ablation.folder, "--model", POOLED, "-o", tmp_path / "s")[0] == 0
    for name, shot in (("s", 99), ("s-pose2", 131)):
        with np.load(tmp_path / f"{name}.npz") as result:
            live = live_map(ablation, shot).probability > 0.5
            assert live.any() and (result["mask"] != live).sum() < 0.1 * live.sum()


def test_a_measured_recording_has_no_default_model(cli, tmp_path):
    status, _, error = cli(
        "segment", record(tmp_path, made_up_run(range(8)), simulated=False), "-o", tmp_path / "s"
    )
    assert status == 1 and "no default model" in error


def test_each_set_of_wavelengths_gets_a_file(cli, tmp_path):
    record(
        tmp_path, [*made_up_run(range(8)), *made_up_run(range(8, 14), replace(TINY, wavelengths_nm=(700.0,)))]
    )
    assert exported(cli, tmp_path, tmp_path / "x.hdf5").binary_time_series_data.shape == (4, 256, 2, 2)
    assert pacfish.load_data(str(tmp_path / "x-2.hdf5")).binary_time_series_data.shape == (4, 256, 1, 3)


@given(
    dwell=st.sampled_from([2, 6]),
    spoilt=st.dictionaries(st.integers(0, 47), st.booleans(), max_size=6),
    moved_at=st.integers(0, 48),
)
def test_sweeps_use_each_good_shot_at_most_once_and_never_span_a_move(
    tmp_path_factory, dwell, spoilt, moved_at
):
    shots = {
        number: made_up_shot(
            number,
            wavelength_nm=TINY.wavelengths_nm[number // dwell % 2],
            stage_mm=float(number >= moved_at),
            problem=Problem.ENERGY if number in spoilt else None,
        )
        for number in range(48)
        if spoilt.get(number, True)
    }
    with Recording(
        record(tmp_path_factory.mktemp("run"), [status_at(START_S), *shots.values()])
    ) as recording:
        found = list(sweeps(recording, recording.periods[1], 0, math.inf))
    used = [[shots[tags.shot] for frame in sweep.frames for tags in frame.shots] for sweep in found]
    numbers = [shot.number for sweep in used for shot in sweep]
    assert len(numbers) == len(set(numbers) - set(spoilt)) >= 48 - 4 * len(spoilt) - 2 * dwell
    for sweep in used:
        assert [(shot.wavelength_nm, shot.aperture) for shot in sweep] == [
            (780, 0),
            (780, 1),
            (775, 0),
            (775, 1),
        ]
        assert len({shot.stage_mm for shot in sweep}) == 1


def test_a_recording_is_reconstructed_with_the_focusing_that_it_had_live(cli, tmp_path):
    focusing = Focusing(f_number=2.0, band_mhz=(2.0, 9.0), time_zero_us=0.25)
    folder = record(tmp_path / "run", made_up_run(range(8), msgspec.structs.replace(TINY, focusing=focusing)))
    for options, time_zero_us in (((), 0.25), (("--time-zero", 0.5), 0.5)):
        assert cli("reconstruct", folder, "-o", tmp_path / "r", "--overwrite", *options)[0] == 0
        with np.load(tmp_path / "r.npz") as result:
            assert (result["f_number"], *result["band_mhz"], result["time_zero_us"]) == (
                2,
                2,
                9,
                time_zero_us,
            )


def test_an_export_has_the_fields_as_pacfish_defines_them(ablation, cli, tmp_path):
    data = exported(cli, ablation.folder, tmp_path / "x.hdf5", "--start", 5.3)
    assert not data.get_measurement_spatial_poses().any()
    assert data.get_illuminator_position().shape == (1, 3)
    hertz, gain = data.get_frequency_response()[0]
    assert np.interp(np.multiply(ablation.setup.probe.band_mhz, 1e6), hertz, gain) == pytest.approx(0.5)
    assert cli("reconstruct", tmp_path / "x.hdf5", "-o", tmp_path / "r")[0] == 0
    result = loaded(tmp_path / "r.npz")
    assert result["pose"][0] == result["stage_mm"] == 5 and result["x_mm"].mean() == pytest.approx(5)


def test_segment_on_a_whole_exported_run_gives_the_lesion_as_it_ended(ablation, cli, tmp_path):
    exported(cli, ablation.folder, tmp_path / "x.hdf5", "--end", 4.99)
    status, said, _ = cli("segment", tmp_path / "x.hdf5", "-o", tmp_path / "s")
    assert status == 0 and "the last 4 sweeps" in said
    live_mm2 = sum(lesion.area_mm2 for lesion in ablation.maps[99].summary.lesions)
    assert loaded(tmp_path / "s.npz")["area_mm2"] == pytest.approx(live_mm2, rel=0.1)
    with h5py.File(tmp_path / "x.hdf5", "r+") as file:  # as another program would have written it
        del file["meta_data/live_averages"]
    assert "the frames change" in cli("segment", tmp_path / "x.hdf5", "-o", tmp_path / "t")[1]
    assert loaded(tmp_path / "t.npz")["area_mm2"] == pytest.approx(live_mm2, rel=0.1)


def test_segment_places_a_lesion_in_the_tissue_as_the_live_map_does(ablation, cli, tmp_path):
    said = cli("segment", ablation.folder, "-o", tmp_path / "s")[1]
    x_mm = float(re.search(r"Pose 2.*\n  at x (\S+) mm", said)[1])
    assert x_mm == pytest.approx(ablation.maps[131].summary.lesions[0].x_mm, abs=0.3)


def test_a_scanner_that_hears_the_whole_array_gives_a_frame_for_each_shot(cli, tmp_path):
    setup = replace(TINY, apertures=1)
    samples = np.random.default_rng(0).integers(-999, 999, (6, 4, 256), np.int16)
    shots = [
        made_up_shot(n, aperture=0, wavelength_nm=setup.wavelengths_nm[n % 2], samples=samples[n])
        for n in range(6)
    ]
    record(tmp_path, [status_at(START_S, setup), *shots])
    series = exported(cli, tmp_path, tmp_path / "x.hdf5").binary_time_series_data
    assert series.shape == (4, 256, 2, 3)
    assert series[:, :, 1, 2] * shots[5].energy_mj == pytest.approx(samples[5], abs=0.01)
