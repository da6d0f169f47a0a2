"""How long each stage takes on this computer."""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from ...models.catalogue import find_model
from ...models.segmenter import Segmenter
from ...sim.world import World
from ..demo.virtual import VirtualRig
from ..imaging.beamformer import THREADS, Beamformer
from ..imaging.focusing import Focusing
from ..imaging.processor import Processor

LABELS = {
    "frame_ms_full_aperture": "128 x 2048 samples to a 512 x 339 envelope, full aperture, with the band-pass",
    "frame_ms_f1": "the same at f/1, as the live view uses",
    "band_pass_ms": "of which conversion and band-pass, at full aperture",
    "bmode_ms": "plane-wave B-mode frame",
    "segment_ms": "live model, two wavelengths",
    "segment_ms_paper_cnn": "the paper's CNN, two wavelengths",
    "shot_to_map_ms": "every stage together, from one shot to its map",
}
BUDGET_S = 0.5  # for each stage
SPARE_SHARE = 0.5  # of the time between shots, left for the controller and the window


def _median_ms(function: Callable[..., object], *arguments: object) -> float:
    function(*arguments)
    times_s: list[float] = []
    while len(times_s) < 5 or sum(times_s) < BUDGET_S:
        start_s = time.perf_counter()
        function(*arguments)
        times_s.append(time.perf_counter() - start_s)
    return round(1000 * statistics.median(times_s), 3)


def time_stages() -> dict[str, Any]:
    rig = VirtualRig(World(0))
    rig.world.advance(10, 35)
    setup, shots = rig.setup, [rig.shot() for _ in range(4)]
    frame, grid = np.concatenate([shot.samples for shot in shots[:2]]), setup.grid
    full, f1 = (Beamformer(setup.probe, setup.sampling, grid, Focusing(f_number=f)) for f in (0, 1))
    processor, numbers = Processor(setup), itertools.count()

    def step() -> Any:
        number = next(numbers)
        processor.add(
            msgspec.structs.replace(shots[number % 4], number=number, time_s=number / setup.rate_hz)
        )
        return processor.map()

    images = [step() for _ in shots][-1].images
    live, paper = (
        Segmenter(find_model(kind, setup.wavelengths_nm), setup.wavelengths_nm, grid.shape, grid.pixel_mm)
        for kind in ("live", "paper")
    )
    figures = {
        "frame_ms_full_aperture": _median_ms(full, frame),
        "frame_ms_f1": _median_ms(f1, frame),
        "band_pass_ms": _median_ms(full.band_pass, frame),
        "bmode_ms": _median_ms(Beamformer(setup.probe, setup.echo_sampling, echo=True), rig.world.echo()),
        "segment_ms": _median_ms(live, images),
        "segment_ms_paper_cnn": _median_ms(paper, images),
        "shot_to_map_ms": round(_median_ms(lambda: [step() for _ in shots]) / len(shots), 3),
    }
    rate_hz = 1000 / figures["shot_to_map_ms"]
    keeps_up = rate_hz * (1 - SPARE_SHARE) >= setup.rate_hz
    return figures | {"max_maps_per_s": round(rate_hz), "keeps_up": keeps_up, "threads": THREADS}
