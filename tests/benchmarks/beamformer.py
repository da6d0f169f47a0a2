"""Time frames of many kinds against the sparse baseline, in one run: python -m benchmarks.beamformer

Name some words to time only the frames with one of them in their name. With --peers, in the environment that
peers.py describes, it goes on to steering.py and peers.py.

The baseline uses one core. Ours is timed on one, by processor time, and then on all, by the clock. Only the
first means anything on a busy computer. The error is the RMS one, against a float64 analytic-signal sum.
"""

import argparse
import importlib
import math
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import scipy.signal
from support import reference

from lesionscope.app.formats.readers import Beamforming, open_file
from lesionscope.app.formats.readers.planning import plan
from lesionscope.app.imaging.beamforming.choice import quicker_beamformer
from lesionscope.app.imaging.beamforming.focusing import Focusing
from lesionscope.app.imaging.beamforming.general import Elements, GeneralBeamformer
from lesionscope.app.imaging.grid import Grid
from lesionscope.drivers.probe import L7_4, Probe, Sampling

MAX_BASELINE_TERMS = 50e6  # pixels times elements: past this, its matrix takes a gigabyte
TURNS, TURN_S = 5, 0.02
MOUSE = Path(__file__).parents[3] / "shared/data/photoacoustic/measured_mouse.hdf5"
USUAL = Sampling(62.5, 2048)
LINES = {
    "The paper's": (L7_4, USUAL, Grid()),
    "32 elements, 64 x 64 pixels": (Probe(32, 0.3, (4, 7)), Sampling(40, 512), Grid(64, 64, 0.15)),
    "Coarse pixels, 0.3 mm": (L7_4, USUAL, Grid(84, 128, 0.3)),
    "Coarse, 192 elements, 0.2 mm": (Probe(192, 0.2, (6, 11)), Sampling(50, 2304), Grid(201, 190, 0.2)),
    "Ten times the pixels": (L7_4, USUAL, Grid(1072, 1619, 0.0234)),
    "Ten times the samples, 625 MS/s": (L7_4, Sampling(625, 20480), Grid()),
    "Ten times the record": (L7_4, Sampling(62.5, 20480), Grid()),
    "20.8 MS/s": (L7_4, Sampling(20.832, 683), Grid()),
    "64 elements, 2.5 MHz": (Probe(64, 0.32, (1.5, 3.5)), Sampling(40, 3072), Grid(500, 400, 0.15)),
    "256 elements, 18 MHz": (Probe(256, 0.1, (14, 22)), Sampling(125, 2048), Grid(700, 1200, 0.021)),
}


def arc(count, radius_mm, degrees, centre_z_mm):
    """Positions and normals, symmetric about x = 0."""
    angles = np.radians(degrees) * (np.arange(count) - (count - 1) / 2) / count
    normals = np.stack([np.sin(angles), np.zeros(count), np.cos(angles)], axis=1)
    return radius_mm * normals + (0, 0, centre_z_mm), normals


def frames():
    """Each frame's name, probe, sampling, grid and focusing, and any elements for the general path."""
    for focusing in Focusing(f_number=0), Focusing(f_number=1):
        for name, line in LINES.items():
            yield name, *line, focusing, None
        yield "General: the paper's", *LINES["The paper's"], focusing, reference.line_of(L7_4)
        convex = (Probe(128, 0.5, (2, 5)), Sampling(20, 1600), Grid(350, 400, 0.2, top_mm=2))
        yield "General: convex, 128 elements", *convex, focusing, arc(128, 50, 73, -50)
    ring = (
        Probe(512, 0.61, (3, 7)),
        Sampling(40, 2000),
        Grid(200, 200, 0.1, top_mm=-10),
        Focusing(f_number=0),
    )
    positions_mm, normals = arc(512, 50, 360, 0)
    yield "General: ring, 512 elements", *ring, (positions_mm, normals)
    measured_mm = positions_mm + np.random.default_rng(0).normal(0, 0.05, positions_mm.shape)
    yield "General: ring with no symmetry", *ring, (measured_mm, normals)
    if MOUSE.exists():
        with open_file(MOUSE) as source:
            array, sampling = source.layout.array, source.layout.sampling
            grid, focusing = plan(source.layout, Beamforming(), source.notes)
        probe = Probe(len(array.positions_mm), array.pitch_mm, focusing.band_mhz)
        yield (
            "General: the mouse's scanner",
            probe,
            sampling,
            grid,
            focusing,
            (array.positions_mm, array.normals),
        )


def times_ms(clock, *functions):
    """Each function's median time when warm. They take turns, so that all meet the same conditions."""
    times_s = [[] for _ in functions]
    for _ in range(TURNS):
        for function, taken_s in zip(functions, times_s, strict=True):
            function()
            calls, start_s = 0, clock()
            while (elapsed_s := clock() - start_s) < TURN_S:
                function()
                calls += 1
            taken_s.append(elapsed_s / calls)
    return [1000 * np.median(taken_s) for taken_s in times_s]


def point_frame(probe, sampling, grid, focusing, positions_mm):
    """int16 samples of scattered points, and their centre frequency in MHz."""
    corners = (0.95 * grid.x_mm[0], grid.top_mm + 1), (0.95 * grid.x_mm[-1], grid.z_mm[-1])
    points, centre_mhz = np.random.default_rng(0).uniform(*corners, (40, 2)), np.mean(probe.band_mhz)
    tone = {"centre_mhz": centre_mhz, "sigma_us": 1.375 / centre_mhz, "positions_mm": positions_mm}
    tones = reference.point_sources(points, probe, sampling, focusing.sound_speed_m_per_s, **tone)
    return (500 * tones).astype(np.int16), centre_mhz


def error_of(image, frame, centre_mhz, elements, probe, sampling, grid, focusing):
    every = math.ceil(math.sqrt(image.size / 20_000))  # enough pixels to find it
    x_mm, z_mm = grid.x_mm[::every], grid.z_mm[::every]
    some = SimpleNamespace(x_mm=x_mm, z_mm=z_mm, shape=(len(z_mm), len(x_mm)))
    oversampling = math.ceil(11 * centre_mhz / sampling.rate_mhz)
    analytic = scipy.signal.resample(scipy.signal.hilbert(frame), oversampling * sampling.samples, axis=1)
    exact = reference.anywhere(
        analytic, oversampling * sampling.rate_mhz, *elements, probe, sampling, some, focusing
    )
    return reference.relative_rms(image[::every, ::every], exact)


def compare(name, probe, sampling, grid, focusing, elements):
    setting = (probe, sampling, grid, focusing)
    build = partial(GeneralBeamformer, Elements(*elements)) if elements else quicker_beamformer
    elements = elements or reference.line_of(probe)
    frame, centre_mhz = point_frame(*setting, elements[0])
    alone = build(*setting, threads=1)
    error = error_of(alone(frame), frame, centre_mhz, elements, *setting)
    start_s = time.thread_time()
    shared = build(*setting)
    set_up_ms = 1000 * (time.thread_time() - start_s)

    baseline_ms = math.nan
    if math.prod(grid.shape) * probe.elements < MAX_BASELINE_TERMS:
        baseline = reference.sparse_baseline(*setting, elements)
        alone_ms, baseline_ms = times_ms(time.thread_time, partial(alone, frame), partial(baseline, frame))
    else:
        (alone_ms,) = times_ms(time.thread_time, partial(alone, frame))
    (shared_ms,) = times_ms(time.perf_counter, partial(shared, frame))
    path = "general" if isinstance(alone, GeneralBeamformer) else "tuned"
    print(
        f"{name:32}{focusing.f_number:3g}{path:>9}{baseline_ms:10.2f}"
        f"{alone_ms:10.2f}{baseline_ms / alone_ms:7.1f}{shared_ms:11.2f}{baseline_ms / shared_ms:7.1f}"
        f"{error:7.1%}{set_up_ms:8.0f}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    print(f"{'Times in ms':32} f/     path  baseline  one core  ratio  all cores  ratio  error  set-up")
    for name, *frame in frames():
        if any(word in name for word in options.words or [""]):
            compare(name, *frame)
    if options.peers:
        importlib.import_module("benchmarks.steering").main()
        importlib.import_module("benchmarks.peers").main()
