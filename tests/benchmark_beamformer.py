"""Time one frame against the sparse baseline, in one run: python tests/benchmark_beamformer.py"""

import time

import numpy as np
from support import reference

from lesionscope.app.imaging.beamformer import Beamformer
from lesionscope.app.imaging.focusing import Focusing
from lesionscope.app.imaging.grid import Grid
from lesionscope.drivers.probe import L7_4, Sampling


def median_ms(function, *arguments, repeats=60):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return 1000 * np.median(times)


if __name__ == "__main__":
    sampling, grid, rng = Sampling(62.5, 2048), Grid(), np.random.default_rng(0)
    points = rng.uniform((-18, 1), (18, 25), (300, 2))
    frame = (500 * reference.point_sources(points, L7_4, sampling)).astype(np.int16)
    for name, f_number in ("full aperture", 0), ("f/1", 1):
        focusing = Focusing(f_number=f_number)
        ours = Beamformer(L7_4, sampling, grid, focusing)
        error = reference.relative_rms(ours(frame), reference.envelope(frame, L7_4, sampling, grid, focusing))
        baseline_ms = median_ms(reference.sparse_baseline(L7_4, sampling, grid, focusing), frame)
        whole_ms, band_pass_ms = median_ms(ours, frame, repeats=300), median_ms(ours.band_pass, frame)
        print(
            f"{name}: {whole_ms:.2f} ms, of which conversion and band-pass {band_pass_ms:.2f} ms; "
            f"baseline {baseline_ms:.1f} ms, {baseline_ms / whole_ms:.1f}x; "
            f"RMS error {error:.2%}; tables {ours.table_bytes / 1e6:.1f} MB"
        )
