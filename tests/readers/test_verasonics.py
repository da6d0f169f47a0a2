"""Workspaces laid out as the scanner's are. None of them came from a scanner."""

import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
import scipy.io
from support.files import SPEED, brightest, bursts, line, write_mat

from lesionscope.app.formats.readers import open_file

MHZ = 62.5 / 12
WAVE_MM = SPEED / MHZ
LENS_MM, START_WAVES, PEAK_WAVES = 0.887, 4, 1.5
POINT = pytest.approx((2, 9), abs=0.08)
# Mode: decimSampleRate, quadDecim, and which of the decimated samples are stored.
MODES = {
    "NS200BW": (4 * MHZ, 1, np.arange(384)),
    "custom": (62.5, 1, np.arange(1024)),
    "BS67BW": (4 * MHZ / 3, 1, np.arange(128)),
    "BS100BW": (4 * MHZ, 2, np.flatnonzero(np.arange(512) % 4 < 2)),
    "BS50BW": (4 * MHZ, 4, np.flatnonzero(np.arange(512) % 8 < 2)),
}


def workspace(mode="NS200BW", units="mm", gains=((1, 1),), echo=False):
    """A frame is two halves, scaled by `gains`, of a point at (2, 9); with `echo`, also two of (-1, 6)."""
    rng = np.random.default_rng(0)
    rate, quad, kept = MODES[mode]
    times_us, rows = 2 * START_WAVES / MHZ + kept / rate, len(kept)
    pulse = {"mhz": MHZ, "sigma_us": 0.4}
    light = bursts(line(), (2, 0, 9), times_us, delay_us=LENS_MM / SPEED, **pulse)
    sound = bursts(
        line(), (-1, 0, 6), times_us, delay_us=(6 + 2 * LENS_MM) / SPEED + PEAK_WAVES / MHZ, **pulse
    )
    connector = rng.permutation(32)
    data = rng.integers(-8000, 8000, (4 * rows + 50, 32, len(gains)), np.int16)  # what is unused is not zero
    receives, events = [], []
    for frame, halves in enumerate(gains):
        for number in range(4 if echo else 2):
            heard, top = np.arange(32) // 16 == number % 2, number * rows
            channels = light * halves[number] if number < 2 else sound
            data[top : top + rows, connector[heard], frame] = channels[heard].T
            data[top : top + 2, 0, frame] = 30000  # a time tag
            receives.append(
                {"Apod": heard * 1.0, "bufnum": 1, "framenum": frame + 1, "acqNum": number + 1, "mode": 0}
                | {"startDepth": START_WAVES, "startSample": top + 1, "endSample": top + rows}
                | {"sampleMode": mode, "decimSampleRate": rate, "quadDecim": quad}
            )
            events += [{"tx": 0, "rcv": 0}, {"tx": 1 + number // 2, "rcv": len(receives)}]
    unit = 1 if units == "mm" else WAVE_MM
    return {
        "Trans": {"name": "L7-4", "units": units, "frequency": MHZ, "Bandwidth": np.array([4, 7], np.uint8)}
        | {"ElementPos": np.c_[line() / unit, np.zeros((32, 2))], "lensCorrection": LENS_MM / unit}
        | {"Connector": (connector + 1).astype(np.uint8)},
        "Resource": {"Parameters": {"speedOfSound": 1540}, "RcvBuffer": {"lastFrame": len(gains)}},
        "Receive": receives,
        "Event": events,
        "TX": [
            {"Apod": np.full(32, on), "Steer": np.zeros(2), "focus": 0, "waveform": 1} for on in (0.0, 1.0)
        ],
        "TW": {"peak": PEAK_WAVES},
        "RcvData": (data if len(gains) > 1 else data[..., 0],),
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "workspace.mat"


@pytest.mark.parametrize("version", ["v6", "v7", "v7.3"])
@pytest.mark.parametrize("units", ["mm", "wavelengths"])
def test_halves_connector_start_depth_and_lens(imaged, out, path, version, units):
    variables = workspace(units=units, echo=True)
    result = imaged(write_mat(path, variables, version))
    assert brightest(out) == POINT
    assert "echo in buffer 1" in result["said"]
    imaged(path, "--mode", "echo")
    assert brightest(out) == pytest.approx((-1, 6), abs=0.08)


@pytest.mark.parametrize("mode", MODES)
def test_every_sample_mode_gives_the_same_image(imaged, out, path, mode):
    options = ("--band-mhz", "4,6.4", "--depth-mm", 12)
    expected = imaged(write_mat(path, workspace("custom")), *options)["image"]
    image = imaged(write_mat(path, workspace(mode)), *options)["image"]
    assert abs(image - expected).max() < 0.05 * expected.max()
    imaged(path)
    assert brightest(out) == POINT


def test_a_bare_array_and_a_second_buffer(imaged, out, path):
    variables = workspace()
    (data,) = variables["RcvData"]
    imaged(write_mat(path, variables | {"RcvData": data}))
    assert brightest(out) == POINT
    for receive in variables["Receive"]:
        receive["bufnum"] = 2
    for version in ("v7", "v7.3"):
        imaged(write_mat(path, variables | {"RcvData": (np.ones((5, 5), np.int16), data)}, version))
        assert brightest(out) == POINT


def test_wavelengths_and_each_shots_energy_come_from_a_table(imaged, path, tmp_path):
    unit = imaged(write_mat(path, workspace()))["image"][0]
    variables = workspace(gains=[(2, 3), (4, 1), (5, 2), (1, 3)])
    variables["Resource"]["RcvBuffer"]["lastFrame"] = 1  # so the log starts at frame 2
    table = tmp_path / "shots.csv"
    table.write_text("wavelength_nm,energy_mJ\n775,8\n775,2\n780,5\n780,2\n775,2\n775,6\n780,2\n780,3\n")
    result = imaged(write_mat(path, variables), "--energies", table)
    assert result["wavelengths_nm"].tolist() == [775, 780]
    assert abs(result["image"] - [unit / 2, unit]).max() < 0.005 * unit.max()


def test_frames_that_the_ring_never_reached_are_left_out(imaged, path):
    variables = workspace(gains=[(1, 1), (2, 2), (0, 0), (0, 0), (0, 0)])
    variables["RcvData"][0][..., 2:] = 0
    variables["Resource"]["RcvBuffer"]["lastFrame"] = 2
    first, second = imaged(write_mat(path, variables), "--wavelengths", "780,775")["image"]
    assert second.max() == pytest.approx(2 * first.max(), rel=0.01)


def test_spare_rows_are_never_held_in_memory(path):
    variables = workspace()
    padded = np.zeros((2**20, 32), np.int16, order="F")
    padded[:768] = variables["RcvData"][0][:768]
    write_mat(path, variables | {"RcvData": (padded,)})
    tracemalloc.start()
    with open_file(path) as source:
        assert source.read(source.frames[0]).max() > 900
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < padded.nbytes / 2


@pytest.mark.parametrize(
    ("owner", "field", "value", "cause"),
    [
        ("Trans", "units", "inches", "Trans.units"),
        ("Trans", "Connector", np.arange(32), "Trans.Connector"),
        ("Trans", "Connector", np.ones(32), "same column"),
        ("Receive", "sampleMode", "NS200BWI", "NS200BWI"),
        ("Receive", "endSample", 10**6, "rows"),
        ("Receive", "startSample", np.empty(0), "after VSX has run"),
        ("Receive", "Apod", np.ones(16), "Apod"),
        ("TX", "Apod", np.ones(32), None),
    ],
)
def test_what_cannot_be_read_is_named(refused, path, owner, field, value, cause):
    variables = workspace()
    for struct in variables[owner] if owner != "Trans" else [variables[owner]]:
        struct[field] = value
    variables["TX"][0]["focus"] = 100
    assert (cause or "focused") in refused(write_mat(path, variables))


def test_half_a_workspace(refused, imaged, path):
    variables = workspace()
    assert "--pitch-mm" in refused(write_mat(path, {"RcvData": variables["RcvData"]}, "v7.3"))
    assert "no RcvData" in refused(write_mat(path, {k: variables[k] for k in ("Trans", "Receive")}))
    said = imaged(write_mat(path, {k: variables[k] for k in ("Trans", "Receive", "RcvData")}))["said"]
    assert "photoacoustic data, not pulse-echo" in said
    assert "sound speed 1540" in said


def test_measured_band_pass_samples_as_a_bs67bw_workspace(imaged, path, shared_data):
    public = shared_data / "echo" / "PWI_disk.mat"
    variables = workspace()
    variables["Trans"] = {"units": "mm", "frequency": 5, "ElementPos": np.c_[line(128, 0.298), np.zeros(128)]}
    variables["Resource"]["Parameters"]["speedOfSound"] = 1480
    receive = {
        "Apod": np.ones(128),
        "framenum": 1,
        "startDepth": 9.95 * 5 / 2,
        "startSample": 1,
        "endSample": 334,
    }
    variables["Receive"] = [receive | {"sampleMode": "BS67BW", "decimSampleRate": 20 / 3}]
    variables |= {
        "Event": {"tx": 2, "rcv": 1},
        "TW": {"peak": 0},
        "RcvData": (scipy.io.loadmat(public)["RF"],),
    }
    expected, image = imaged(public, "--frames", "1,1")["image"], imaged(write_mat(path, variables))["image"]
    assert abs(image - expected)[:, 60:].max() < 0.01 * expected.max()


@pytest.mark.skipif(not shutil.which("octave"), reason="GNU Octave is not installed")
def test_an_asymmetric_scene_written_in_matlab_order_is_not_mirrored(imaged, out, path):
    """Octave works out the arrival times, with its own indexing, and writes the file."""
    script = """
        x = ((1:32) - 16.5) * 0.3;  t = (0:511)' / 40;
        lag = t - hypot(x - 3, 8) / 1.54;
        RF = int16(1000 * exp(-(lag / 0.2) .^ 2) .* cos(2 * pi * 5 * lag));
        Trans = struct('units', 'mm', 'frequency', 5, 'ElementPos', [x', zeros(32, 4)]);
        Trans.Connector = (32:-1:1)';
        Receive = struct('Apod', {double(x < 0), double(x > 0)}, 'framenum', 1, ...
            'startSample', {1, 513}, 'endSample', {512, 1024}, 'startDepth', 0, 'sampleMode', 'custom', ...
            'decimSampleRate', 40);
        RcvData = {zeros(1024, 32, 'int16')};
        RcvData{1}(1:512, Trans.Connector(1:16)) = RF(:, 1:16);
        RcvData{1}(513:1024, Trans.Connector(17:32)) = RF(:, 17:32);
        save('-v7', 'workspace.mat', 'Trans', 'Receive', 'RcvData', 'RF');
    """
    subprocess.run(["octave", "--norc", "--eval", script], cwd=path.parent, check=True, capture_output=True)
    for options in ((), ("--variable", "RF", "--rate-mhz", 40, "--pitch-mm", 0.3)):
        imaged(path, *options)
        assert brightest(out) == pytest.approx((3, 8), abs=0.08)
