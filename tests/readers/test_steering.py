"""Steered plane waves, as the MUST toolbox and Verasonics scripts save them."""

import numpy as np
import pytest
from support.files import SPEED, brightest, bursts, line, write_mat

ANGLES = np.radians([-14, 0, 9])
POINT_MM = (2, 8)
POINT = pytest.approx(POINT_MM, abs=0.08)
X_MM = line()[:, 0]
PARAM = {"fs": 40e6, "pitch": 3e-4, "c": 1540.0, "fc": 5e6}


def firing_us(angle, first_us=0.0):
    return first_us + (X_MM * np.sin(angle) - (X_MM * np.sin(angle)).min()) / SPEED


def echo(fired_us, samples=640):
    """(element, time). The wave reaches the point as soon as any element's own wavelet does."""
    outward_us = (fired_us + np.hypot(X_MM - POINT_MM[0], POINT_MM[1]) / SPEED).min()
    return bursts(line(), (POINT_MM[0], 0, POINT_MM[1]), np.arange(samples) / 40, delay_us=outward_us)


DELAYS_US = np.array([firing_us(angle) for angle in ANGLES])
RF = np.array([echo(each) for each in DELAYS_US]).T  # (time, element, angle), as in MATLAB


def workspace(frames=1, with_delays=True):
    """Each angle is heard by one half of the array and then by the other."""
    data, receives, events = np.zeros((6 * 640, 32, frames), np.int16), [], []
    for frame, wave, half in np.ndindex(frames, 3, 2):
        top, heard = (2 * wave + half) * 640, np.arange(32) // 16 == half
        data[top : top + 640, heard, frame] = RF[:, heard, wave]
        receives.append(
            {"Apod": heard * 1.0, "framenum": frame + 1, "startSample": top + 1, "endSample": top + 640}
            | {"startDepth": 0, "sampleMode": "custom", "decimSampleRate": 40}
        )
        events.append({"tx": wave + 1, "rcv": len(receives)})
    return {
        "Trans": {"units": "mm", "frequency": 5, "ElementPos": np.c_[line(), np.zeros(32)]},
        "Receive": receives,
        "Event": events,
        "TX": [
            {"Apod": np.ones(32), "Steer": np.array([angle, 0])} | ({"Delay": 5 * us} if with_delays else {})
            for angle, us in zip(ANGLES, DELAYS_US, strict=True)
        ],
        "RcvData": (data,),
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "echo.mat"


@pytest.fixture
def in_phase(imaged, out, path):
    """Checks that a file's waves add up to the height that an unsteered wave gives alone."""
    alone = imaged(write_mat(path.with_stem("alone"), {"RF": RF[..., 1], "param": PARAM}), "--mode", "echo")

    def check(*arguments):
        result = imaged(*arguments)
        assert brightest(out) == POINT
        assert result["image"].max() == pytest.approx(alone["image"].max(), rel=0.04)
        return result

    return check


@pytest.mark.parametrize("version", ["v7", "v7.3"])
@pytest.mark.parametrize(
    "fields", [{"TXangle": ANGLES}, {"TXdelay": DELAYS_US / 1e6}, {"txdelay": DELAYS_US.T / 1e6}]
)
def test_angles_or_delays(in_phase, path, version, fields):
    assert in_phase(write_mat(path, {"RF": RF, "param": PARAM | fields}, version))["frames_averaged"] == 1


def test_one_steered_wave_that_fires_late_from_part_of_the_array(in_phase, path):
    fired_us = firing_us(ANGLES[2], first_us=1.3)
    delays = np.where(np.arange(32) < 4, np.nan, fired_us / 1e6)
    in_phase(write_mat(path, {"RF": echo(fired_us).T, "param": PARAM | {"TXdelay": delays}}))


@pytest.mark.parametrize(
    ("rf", "listed"),
    [(np.tile(RF, 2), 1), (np.tile(RF, 2), 2), (np.stack([RF, RF], 3), 1), (np.stack([RF, RF], 2), 1)],
)
def test_repeats_of_the_angles_are_frames(in_phase, path, rf, listed):
    param = PARAM | {"TXangle": np.tile(ANGLES, listed)}
    assert in_phase(write_mat(path, {"RF": rf, "param": param}))["frames_averaged"] == 2


def test_the_angles_of_a_bare_array_are_given_in_degrees(in_phase, tmp_path):
    np.save(tmp_path / "rf.npy", RF.T)
    options = ("--rate-mhz", 40, "--pitch-mm", 0.3, "--centre-mhz", 5, "--angles-deg=-14,0,9")
    in_phase(tmp_path / "rf.npy", *options)
    in_phase(tmp_path / "rf.npy", *options, "--coherence", "--axes", "angle,element,time")


@pytest.mark.parametrize(("frames", "with_delays"), [(1, False), (2, True)])
def test_a_verasonics_workspace(cli, in_phase, path, frames, with_delays):
    assert in_phase(write_mat(path, workspace(frames, with_delays)))["frames_averaged"] == frames
    assert "3 plane waves from -14.0 to 9.0 degrees" in cli("info", path)[1]


def test_time_zero_is_found_on_steered_echoes(imaged, path):
    param = PARAM | {"TXangle": ANGLES[0], "t0": 0.4e-6}
    options = ("--time-zero", "auto", "--target-depth-mm", POINT_MM[1])
    result = imaged(write_mat(path, {"RF": RF[..., 0], "param": param}), *options)
    assert result["time_zero_us"] == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"TXangle": np.degrees(ANGLES)}, "degrees"),
        ({"TXangle": ANGLES[:2]}, "2 transmits are listed"),
        ({"TXdelay": np.hypot(X_MM, 10) / SPEED / 1e6}, "focused or diverging"),
        ({"TXdelay": np.where(X_MM[9] == X_MM, 0, np.nan)}, "focused or diverging"),
        ({"TXdelay": DELAYS_US[0]}, "steer no wave"),
        ({"angles": ANGLES}, "--angles-deg"),
        ({"tilt": ANGLES[0]}, "param.tilt"),
        ({"txdel": DELAYS_US / 1e6}, "param.txdel"),
        ({"TXdelay": tuple(DELAYS_US / 1e6)}, "param.TXdelay"),
        ({"TXdelay": DELAYS_US[-1] / 1e6, "theta": ANGLES}, "param.theta"),
        ({"TXangle": ANGLES, "t0": np.array([0, 1e-6, 2e-6])}, "t0 has several values"),
        ({"TXangle": 0, "radius": 0.05}, "curved array"),
    ],
)
def test_what_is_no_plane_wave_is_refused_and_info_says_so(cli, refused, path, fields, cause):
    write_mat(path, {"RF": RF, "param": PARAM | fields})
    assert cause in refused(path, "--mode", "echo")
    assert cause in "".join(cli("info", path, "--mode", "echo")[1:])


def test_a_list_of_angles_is_not_passed_over_as_photoacoustic(imaged, refused, path):
    write_mat(path, {"RF": RF, "param": PARAM, "angles": ANGLES})
    assert "--angles-deg, or --mode photoacoustic" in refused(path)
    imaged(path, "--mode", "photoacoustic")


def test_as_many_frames_as_angles_are_asked_about(in_phase, refused, path):
    write_mat(path, {"RF": np.stack([RF] * 3, 2), "param": PARAM | {"TXangle": ANGLES}})
    assert "has the 3 angles" in refused(path)
    in_phase(path, "--axes", "time,element,frame,angle")


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_cells_are_explained_and_never_dropped_in_silence(imaged, refused, path, version):
    write_mat(path, {"RF": tuple(RF.transpose(2, 0, 1)), "param": PARAM}, version)
    assert "cat(3, RF{:})" in refused(path)
    assert "first of the 3 cells" in imaged(path, "--variable", "RF")["said"]


def test_a_struct_with_only_the_first_samples_time_is_read(imaged, out, path):
    write_mat(path, {"RF": RF[80:, :, 1], "timing": {"t0": 2e-6}})
    imaged(path, "--mode", "echo", "--rate-mhz", 40, "--pitch-mm", 0.3)
    assert brightest(out) == POINT


@pytest.mark.parametrize("lost", [("Event",), ("TX",), ("TX", "Event")])
def test_acquisitions_that_cannot_be_told_apart_ask_for_tx_and_event(cli, refused, path, lost):
    write_mat(path, {name: value for name, value in workspace().items() if name not in lost})
    assert "TX and Event" in refused(path)
    assert "TX and Event" in cli("info", path)[1].split("Missing:")[1]
