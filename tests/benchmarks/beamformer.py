"""Time frames of many sizes against the sparse baseline, in one run: python -m benchmarks.beamformer"""

import math
import time
from types import SimpleNamespace

import numpy as np
from support import reference

from lesionscope.app.imaging.beamforming.beamformer import Beamformer
from lesionscope.app.imaging.beamforming.focusing import Focusing
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.simulation.stages import median_ms
from lesionscope.drivers.probe import L7_4, Probe, Sampling

MAX_BASELINE_TERMS = 50e6  # pixels times elements: past this, its matrix takes a gigabyte
USUAL = Sampling(62.5, 2048)
CASES = {
    "The paper's": (L7_4, USUAL, Grid()),
    "32 elements, 64 x 64 pixels": (Probe(32, 0.3, (4, 7)), Sampling(40, 512), Grid(64, 64, 0.15)),
    "Coarse pixels, 0.3 mm": (L7_4, USUAL, Grid(84, 128, 0.3)),
    "Ten times the pixels": (L7_4, USUAL, Grid(1072, 1619, 0.0234)),
    "Ten times the samples, 625 MS/s": (L7_4, Sampling(625, 20480), Grid()),
    "Ten times the record": (L7_4, Sampling(62.5, 20480), Grid()),
    "20.8 MS/s": (L7_4, Sampling(20.832, 683), Grid()),
    "64 elements, 2.5 MHz": (Probe(64, 0.32, (1.5, 3.5)), Sampling(40, 3072), Grid(500, 400, 0.15)),
    "256 elements, 18 MHz": (Probe(256, 0.1, (14, 22)), Sampling(125, 2048), Grid(700, 1200, 0.021)),
}


def compare(name, probe, sampling, grid, focusing):
    corners = (0.95 * grid.x_mm[0], 1), (0.95 * grid.x_mm[-1], grid.z_mm[-1])
    points, centre_mhz = np.random.default_rng(0).uniform(*corners, (40, 2)), np.mean(probe.band_mhz)
    tones = reference.point_sources(
        points, probe, sampling, centre_mhz=centre_mhz, sigma_us=1.375 / centre_mhz
    )
    frame, start_s = (500 * tones).astype(np.int16), time.perf_counter()
    ours = Beamformer(probe, sampling, grid, focusing)
    set_up_ms = 1000 * (time.perf_counter() - start_s)
    x_mm, z_mm = grid.x_mm[::3], grid.z_mm[::3]  # enough to find the error
    some = SimpleNamespace(x_mm=x_mm, z_mm=z_mm, shape=(len(z_mm), len(x_mm)))
    oversampling = math.ceil(11 * centre_mhz / sampling.rate_mhz)
    exact = reference.envelope(frame, probe, sampling, some, focusing, oversampling=oversampling)
    error, baseline_ms = reference.relative_rms(ours(frame)[::3, ::3], exact), math.nan
    if math.prod(grid.shape) * probe.elements < MAX_BASELINE_TERMS:
        baseline_ms = median_ms(reference.sparse_baseline(probe, sampling, grid, focusing), frame)
    ours_ms = median_ms(ours, frame)
    print(
        f"{name:32}{focusing.f_number:3g}{ours_ms:9.2f}{median_ms(ours.band_pass, frame):11.2f}"
        f"{baseline_ms:10.2f}{baseline_ms / ours_ms:7.1f}{error:7.1%}"
        f"{set_up_ms:8.0f}{ours.table_bytes / 1e6:11.1f}",
        flush=True,
    )


if __name__ == "__main__":
    print(f"{'Times in ms':32} f/     ours  band-pass  baseline  ratio  error  set-up  tables/MB")
    for name, case in CASES.items():
        for f_number in 0, 1:
            compare(name, *case, Focusing(f_number=f_number))
