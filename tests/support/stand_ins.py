"""Small stand-ins for the files that the manual supposes its reader to have."""

import shutil
from pathlib import Path

import numpy as np
import tifffile
from msgspec.structs import replace

from lesionscope.app.control.plan import Plan, Sonication
from lesionscope.app.imaging.grid import Grid
from lesionscope.models.catalogue import WEIGHTS

from . import breast, files, recordings
from .toy_study import toy_study

GRID = Grid()
PLAN = Plan(sonication=tuple(Sonication(x_mm=x, power_w=2, max_time_s=0.3, cooling_s=0) for x in (-1, 0, 1)))


def _noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def _scan(path):
    data = np.stack([files.record()] * 2, axis=-1)[..., None]
    files.write_ipasc(path, data, acquisition_wavelengths=[740e-9, 760e-9])


def _echo(path):
    """A Verasonics workspace of one plane wave."""
    receive = {"Apod": np.ones(32), "bufnum": 1, "framenum": 1, "acqNum": 1, "mode": 0, "startDepth": 0}
    receive |= {
        "startSample": 1,
        "endSample": 400,
        "sampleMode": "custom",
        "decimSampleRate": 40,
        "quadDecim": 1,
    }
    workspace = {
        "Trans": {
            "units": "mm",
            "frequency": 5,
            "ElementPos": np.c_[files.line(), np.zeros((32, 2))],
            "lensCorrection": 0,
        },
        "Receive": [receive],
        "Event": [{"tx": 1, "rcv": 1}],
        "TX": [{"Apod": np.ones(32), "Steer": np.zeros(2), "focus": 0, "waveform": 1}],
        "TW": {"peak": 1},
        "RcvData": (files.record().T.astype(np.int16),),
    }
    files.write_mat(path, workspace)


def _recording(path):
    """Half a minute, with pauses."""
    setup = replace(recordings.TINY, grid=GRID, wavelengths_nm=(740.0, 760.0))
    recordings.record(path, recordings.made_up_run([0, *range(228, 244), *range(588, 604)], setup), False)


def _mask(path):
    breast.save(path, 255 * breast.ellipse(shape=GRID.shape).astype(np.uint8))


MAKERS = {
    "plan.toml": PLAN.save,
    "scan.hdf5": _scan,
    "rf.npy": lambda path: np.save(path, files.record()[None]),
    "cube.npy": lambda path: np.save(path, _noise(2, *GRID.shape)),
    "echo.mat": _echo,
    "stack.tif": lambda path: tifffile.imwrite(path, _noise(3, 40, 50), photometric="minisblack"),
    "mask.png": _mask,
    "mask3.png": _mask,
    "cut.jpg": lambda path: breast.save(path, breast.scan()),
    "RECORDING": _recording,
    "STUDY": lambda path: toy_study(path, 5, grid=GRID, wavelengths_nm=(740.0, 760.0, 780.0)),
    "processor.key": lambda path: shutil.copy("keys" / path, path),
    "viewer.key": lambda path: shutil.copy("keys" / path, path),
    "scans": lambda path: breast.save(path / "a.png", breast.scan(breast.ellipse())),
    "masks": lambda path: breast.save(path / "a.png", breast.ellipse()),
    "ours": lambda path: breast.save_set(path, 12),
}


def write_rig(path, emulators):
    """To the product it is a real rig."""
    path.write_text(emulators.rig.read_text().replace("simulated = true", "simulated = false"))


def supply(words, emulators):
    """Make, in the working folder, what this command reads and no earlier one wrote."""
    model = WEIGHTS / ("breast.onnx" if words[0] == "breast" else "live.onnx")
    makers = MAKERS | {
        "rig.toml": lambda path: write_rig(path, emulators),
        "ours.onnx": lambda path: shutil.copy(model, path),
    }
    for before, path in zip(words, map(Path, words[1:]), strict=False):
        if before not in ("init", "-o") and str(path) in makers and not path.exists():
            makers[str(path)](path)
