"""The processor at 100 Hz, and a 53-wavelength network: python -m benchmarks.processor"""

import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.beamforming.beamformer import Beamformer
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.simulation import stages
from lesionscope.models.card import Card
from lesionscope.models.preprocessing import pooled
from lesionscope.models.segmenter import Segmenter
from lesionscope.models.training.export import export
from lesionscope.models.training.networks import LiveNet, Unpooled
from lesionscope.sim.world import World


def per_shot_ms(processor, shots):
    """Mean wall and CPU time, once the averages are full."""
    feed = stages.looped(processor, shots)
    for _ in range(200 // len(shots)):
        feed()
    start = np.array([time.perf_counter(), time.process_time()])
    for _ in range(400 // len(shots)):
        feed()
    return 1000 * ([time.perf_counter(), time.process_time()] - start) / 400


def untrained_model(path, grid):
    """Its weights are random, so only its time means anything."""
    wavelengths_nm = tuple(np.linspace(690, 950, stages.SPECTRUM_FRAMES).tolist())
    card = Card(
        name="untrained",
        task="ablation",
        preprocessing="pooled",
        shape=grid.shape,
        pixel_mm=grid.pixel_mm,
        wavelengths_nm=wavelengths_nm,
        simulated=True,
        trained_on="nothing",
        command="",
    )
    features = pooled(np.ones((len(wavelengths_nm), *grid.shape), np.float32))
    export(Unpooled(LiveNet(len(wavelengths_nm)), grid.shape), features, card, path)
    return Segmenter(path, wavelengths_nm, grid.shape, grid.pixel_mm)


if __name__ == "__main__":
    world = World(0)
    world.advance(10, 35)
    for wavelengths_nm in (740.0, 760.0), stages.FIVE_NM:
        imaging = Imaging(wavelengths_nm=wavelengths_nm)
        setup, shots = stages.record(world, imaging)
        setup = replace(setup, rate_hz=100.0, averages=imaging.averages_at(100))
        for model in "live", None:
            for threads in 1, 2:
                wall_ms, cpu_ms = per_shot_ms(Processor(replace(setup, model=model), threads), shots)
                print(
                    f"{len(wavelengths_nm)} wavelengths, model {model}, {threads} threads: "
                    f"{wall_ms:.2f} ms a shot, {cpu_ms:.2f} ms of CPU time"
                )
    with tempfile.TemporaryDirectory() as folder:
        model = untrained_model(Path(folder, "untrained.onnx"), setup.grid)
    beamformer = Beamformer(setup.probe, setup.sampling, setup.grid, setup.focusing)
    total_ms = stages.median_ms(stages.spectrum_to_lesions, beamformer, model, stages.spectrum(setup, shots))
    print(f"53 wavelengths, from averaged channel data through an untrained live network: {total_ms:.0f} ms")
