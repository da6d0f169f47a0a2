"""The processor at 100 Hz: python -m benchmarks.processor"""

import time

import numpy as np
from msgspec.structs import replace

from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.simulation import stages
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


if __name__ == "__main__":
    world = World(0)
    world.advance(10, 35)
    for wavelengths_nm in (740.0, 760.0), stages.FIVE_NM:
        imaging = Imaging(wavelengths_nm=wavelengths_nm)
        setup, shots = stages.record(world, imaging)
        setup = replace(setup, rate_hz=100.0, averages=imaging.averages_at(100, setup.apertures))
        for model in "live", None:
            for threads in 1, 2:
                wall_ms, cpu_ms = per_shot_ms(Processor(replace(setup, model=model), threads), shots)
                print(
                    f"{len(wavelengths_nm)} wavelengths, model {model}, {threads} threads: "
                    f"{wall_ms:.2f} ms a shot, {cpu_ms:.2f} ms of CPU time"
                )
