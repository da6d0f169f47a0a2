"""Time `info`, `reconstruct` and `segment` on each format: python -m benchmarks.files [FRAMES ...]

Figures are CPU seconds, of the whole command and of its Python function in a process that is warm.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from msgspec.structs import replace
from support import files, processes, recordings

from lesionscope.app import api
from lesionscope.app.cli.file_options import hints_from
from lesionscope.app.cli.main import build_parser
from lesionscope.drivers.probe import L7_4, Sampling

ELEMENTS, SAMPLES, POSITIONS_MM = 128, 2048, files.line(128, L7_4.pitch_mm)
SPECTRUM = ("--wavelengths", "740,760")


def workspace(data):
    """From (frame, element, time), each frame as two halves."""
    halves = [
        {
            "Apod": (np.arange(ELEMENTS) // 64 == half) * 1.0,
            "bufnum": 1,
            "framenum": frame + 1,
            "startDepth": 0,
        }
        | {"startSample": half * SAMPLES + 1, "endSample": (half + 1) * SAMPLES, "decimSampleRate": 40.0}
        for frame in range(len(data))
        for half in (0, 1)
    ]
    trans = {"units": "mm", "frequency": 5.2, "ElementPos": np.c_[POSITIONS_MM, np.zeros((ELEMENTS, 2))]}
    return {"Trans": trans, "Receive": halves, "RcvData": (np.tile(data.T, (2, 1, 1)),)}


def inputs(folder, frames):
    """Yields each file, with its options."""
    rng, point = np.random.default_rng(0), files.record((2, 0, 9), POSITIONS_MM, SAMPLES).astype(np.int16)
    data = point + rng.integers(-30, 30, (frames, ELEMENTS, SAMPLES), np.int16)
    swept = data.reshape(-1, 2, ELEMENTS, SAMPLES).transpose(2, 3, 1, 0)
    yield (
        files.write_ipasc(folder / "ipasc.hdf5", swept, POSITIONS_MM, acquisition_wavelengths=[740, 760]),
        (),
    )
    for version in ("v7", "v7.3"):
        yield files.write_mat(folder / f"verasonics-{version}.mat", workspace(data), version), SPECTRUM
    geometry = ("--rate-mhz", "40", "--pitch-mm", "0.298", "--axes", "frame,element,time", *SPECTRUM)
    for name, write in (("array.npy", np.save), ("array.npz", np.savez_compressed)):
        write(folder / name, data)
        yield folder / name, geometry
    yield files.write_mat(folder / "array.mat", {"rf": data}), geometry
    tifffile.imwrite(folder / "images.tif", rng.random((frames, 339, 512), np.float32))
    yield folder / "images.tif", ("--pixel-mm", "0.07392", "--axes", "frame,z,x", *SPECTRUM)
    setup = replace(
        recordings.TINY, probe=L7_4, sampling=Sampling(62.5, SAMPLES), wavelengths_nm=(740.0, 760.0)
    )
    yield recordings.record(folder / "recording", recordings.made_up_run(range(2 * frames), setup)), ()


def cpu_s(function):
    began = os.times()
    function()
    return sum(os.times()[:4]) - sum(began[:4])


def measure(path, options):
    hints = hints_from(build_parser().parse_args(["info", str(path), *options]))

    def call(function):
        with api.open_file(path, hints) as source:
            return list(function(source))

    for arguments, function in (
        (["info", "--quick"], lambda _: ()),
        (["reconstruct", "--overwrite", "-o", path.with_name("out")], api.beamform),
        (
            ["segment", "--overwrite", "-o", path.with_name("out"), "--model", "live"],
            lambda source: api.segment(source, "live"),
        ),
    ):
        whole_s = cpu_s(lambda a=arguments: processes.run(*a, path, *options, check=True))
        yield f"{whole_s:.2f} ({cpu_s(lambda f=function: call(f)):.2f})"


if __name__ == "__main__":
    print(f"--help: {cpu_s(lambda: processes.run('--help')):.2f} s. Below, seconds: command (function)")
    print(f"{'':28}{'info':>14}{'reconstruct':>14}{'segment':>14}")
    with tempfile.TemporaryDirectory() as folder:
        list(measure(*next(inputs(Path(folder), 2))))  # compiles and loads
    for frames in map(int, sys.argv[1:] or (2, 100, 1000)):
        with tempfile.TemporaryDirectory() as folder:
            for path, options in inputs(Path(folder), frames):
                print(
                    f"{frames:5} {path.name:22}",
                    *(f"{each:>13}" for each in measure(path, options)),
                    flush=True,
                )
