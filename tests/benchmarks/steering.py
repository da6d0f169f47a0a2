"""Check and time steered compounding against PyMUST, on echoes that PyMUST simulates.

Install it as tests/benchmarks/peers.py says, then: python -m benchmarks.steering

The echoes are saved as MUST saves them and read back by our reader. PyMUST's matrices, one for each angle,
are built beforehand and are not timed. They need about 2 GB.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pymust
import scipy.io
from benchmarks.beamformer import times_ms
from support import reference

from lesionscope.app.formats.readers import Beamforming, open_file, reconstruct
from lesionscope.app.imaging.beamforming.choice import quicker_beamformer
from lesionscope.app.imaging.beamforming.focusing import Focusing
from lesionscope.app.imaging.grid import Grid
from lesionscope.drivers.probe import Probe

ANGLES = np.radians([-12, -6, 0, 6, 12])
GRID = Grid(256, 320, 0.07392, top_mm=6)  # every wave reaches all of it
LEAST_CORRELATION = 0.98


def probe_settings():
    """Afresh each time, as PyMUST writes into them."""
    param = pymust.getparam("L11-5v")
    param.c, param.fs = 1540.0, 4 * param.fc
    return param


def simulate():
    """(time, element, angle) echoes of scattered points, and the (angle, element) delays in seconds."""
    x_m, z_m = np.random.default_rng(0).uniform((-0.011, 0.007), (0.011, 0.024), (40, 2)).T
    delays_s = np.vstack([pymust.txdelay(probe_settings(), angle) for angle in ANGLES])
    records = [pymust.simus(x_m, z_m, np.ones(40), row[None], probe_settings())[0] for row in delays_s]
    samples = max(map(len, records))
    padded = [np.pad(record, ((0, samples - len(record)), (0, 0))) for record in records]
    return np.stack(padded, axis=-1).astype(np.float32), delays_s


def with_pymust(rf, delays_s, f_number):
    param = probe_settings()
    param.fnumber = f_number
    pixels_m = np.meshgrid(GRID.x_mm / 1000, GRID.z_mm / 1000)
    matrices = [pymust.dasmtx(1j * np.array(rf.shape[:2]), *pixels_m, row[None], param) for row in delays_s]

    def image():
        signals = (pymust.rf2iq(rf[..., wave], param).ravel(order="F") for wave in range(len(matrices)))
        summed = sum(matrix @ signal for matrix, signal in zip(matrices, signals, strict=True))
        return abs(summed.reshape(GRID.shape, order="F"))

    return image


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def compare(folder, rf, delays_s, f_number):
    """Returns the least correlation of our images with PyMUST's."""
    param, theirs = probe_settings(), with_pymust(rf, delays_s, f_number)
    expected, correlations = theirs(), []
    for field, values in (("TXdelay", delays_s), ("TXangle", ANGLES)):
        fields = {"fs": param.fs, "fc": param.fc, "pitch": param.pitch, "c": param.c, field: values}
        scipy.io.savemat(path := folder / "echo.mat", {"RF": rf, "param": fields})
        with open_file(path) as source:
            (images,) = reconstruct(source, Beamforming(grid=GRID, f_number=f_number))
            layout, channels = source.layout, source.read(source.frames[0])
        correlations.append(correlation(images.image, expected))
        print(f"  read by {field}, default taper: correlation {correlations[-1]:.4f}")

    probe = Probe(param.Nelements, 1000 * param.pitch, layout.band_mhz)
    focusing = Focusing(f_number=f_number, apodisation="none")  # PyMUST has no taper
    ours = quicker_beamformer(probe, layout.sampling, GRID, focusing, waves=layout.waves, threads=1)
    image = ours(channels)
    difference = reference.relative_rms(image * expected.max() / image.max(), expected)
    print(f"  untapered: correlation {correlation(image, expected):.4f}, RMS difference {difference:.1%}")
    # PyMUST uses one core, so ours is held to one.
    ours_ms, theirs_ms = times_ms(time.thread_time, lambda: ours(channels), theirs)
    print(f"  ours {ours_ms:.1f} ms, PyMUST {theirs_ms:.1f} ms: {theirs_ms / ours_ms:.1f} times", flush=True)
    return min(*correlations, correlation(image, expected))


def main():
    echoes, least = simulate(), 1.0
    with tempfile.TemporaryDirectory() as name:
        for f_number in (1.0, 0.0):
            print(f"{len(ANGLES)} angles, {'f/1' if f_number else 'full aperture'}")
            least = min(least, compare(Path(name), *echoes, f_number))
    if least < LEAST_CORRELATION:
        sys.exit("our image disagrees with PyMUST's")


if __name__ == "__main__":
    main()
