"""The temperature view against the truth, up to 50 C: python -m benchmarks.temperature [BLOCKS]"""

import sys

import numpy as np

from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.simulation.virtual import VirtualRig
from lesionscope.sim.world import World

POWER_W, SECONDS = 1.2, 8


def errors_c(seed, stage_mm):
    """Each second of a gentle sonication, in every cell that is 3 C warmer or more, and under 50 C."""
    rig = VirtualRig(World(seed), Imaging())
    processor = Processor(rig.setup, threads=1)
    for shot in rig.reference_shots():
        processor.add(shot)
    rig.world.stage_mm = stage_mm
    for _ in range(SECONDS):
        for _ in range(round(rig.setup.rate_hz)):
            processor.add(rig.shot(POWER_W))
        views = processor.map().views
        true_c = rig.world.temperature_rise_k(views.grid.x_mm, views.grid.z_mm)
        warm = (true_c > 3) & (true_c < rig.setup.thermometry.most_rise_c)
        yield from (views.temperature_rise_c - true_c)[warm]


if __name__ == "__main__":
    blocks = int(sys.argv[1]) if sys.argv[1:] else 10
    for stage_mm in (0.0, 5.0):
        errors = np.array([error for seed in range(blocks) for error in errors_c(500 + seed, stage_mm)])
        shown = abs(errors[np.isfinite(errors)])
        print(
            f"{stage_mm:g} mm from the reference: mean error {shown.mean():.1f} C, "
            f"{np.mean(shown <= 3):.0%} within 3 C, {len(shown) / len(errors):.0%} of the warm cells shown"
        )
