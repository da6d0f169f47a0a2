"""Final sizes and their ± against the simulator's truth: python -m benchmarks.final_size [BLOCKS] [SEED]"""

import sys

import numpy as np

from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.recording.final import SETTLE_S, SPAN_S, measure
from lesionscope.app.simulation.closed_loop import draw_block
from lesionscope.app.simulation.virtual import VirtualRig

HEATING_S = (2.0, 7.0)
STEP_MM = 0.02


def true_sizes(world):
    """The depth under the surface, the width and the area."""
    x_mm = world.focus_mm[0] + np.arange(-8, 8, STEP_MM)
    z_mm = world.head.standoff_mm + np.arange(0, 16, STEP_MM)
    lesion = world.lesion(x_mm, z_mm)
    if not lesion.any():
        return 0.0, 0.0, 0.0
    spanned_mm = x_mm[lesion.any(axis=0)]
    depth_mm = z_mm[lesion.any(axis=1)][-1] - world.surface_mm(spanned_mm).mean()
    return depth_mm, np.ptp(spanned_mm) + STEP_MM, lesion.sum() * STEP_MM**2


def burn(seed):
    """The maps of a final measurement, the place and grid to measure them with, and the truth."""
    world, _, power_w = draw_block(seed)
    rig = VirtualRig(world, Imaging(model="live"), seed)
    processor = Processor(rig.setup, threads=1)

    def summaries(seconds, power_w=0.0):
        for _ in range(round(seconds * rig.setup.rate_hz)):
            processor.add(rig.shot(power_w))
            yield processor.map().summary

    for shot in rig.reference_shots():
        processor.add(shot)
    list(summaries(np.random.default_rng(seed).uniform(*HEATING_S), power_w))
    list(summaries(SETTLE_S))
    return list(summaries(SPAN_S)), world.focus_mm[0], rig.setup.grid, true_sizes(world)


def report(burns):
    """A size that is only "at least" so large claims no ±, and is not scored."""
    pairs = {"depth": [], "width": [], "area": []}
    for maps, x_mm, grid, truth in burns:
        sizes = list(zip(measure(maps, x_mm, grid).sizes.items(), truth, strict=True))
        print(", ".join(f"{name} {size} (truly {true:.1f})" for (name, size), true in sizes), flush=True)
        for (name, size), true in sizes:
            if size.value and not size.at_least:
                pairs[name].append((size.value - true, size.uncertainty))
    for name, found in pairs.items():
        errors, uncertainties = np.array(found).T
        print(
            f"{name}: mean error {errors.mean():+.2f}, RMS {np.sqrt(np.mean(errors**2)):.2f}, "
            f"mean ± {uncertainties.mean():.2f}; of {len(found)}, {np.sum(abs(errors) <= uncertainties)} "
            f"are within the ± and {np.sum(abs(errors) <= 2 * uncertainties)} within twice it"
        )


if __name__ == "__main__":
    blocks = int(sys.argv[1]) if sys.argv[1:] else 12
    seed = int(sys.argv[2]) if sys.argv[2:] else 0
    report(map(burn, np.random.default_rng(seed).integers(2**32, size=blocks).tolist()))
