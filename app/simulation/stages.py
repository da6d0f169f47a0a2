"""How long each stage takes on this computer."""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...models.catalogue import find_model
from ...models.segmenter import Segmenter
from ...models.threads import THREADS
from ...sim.world import World
from ..control.rig import Imaging
from ..imaging.beamforming.beamformer import Beamformer
from ..imaging.beamforming.focusing import Focusing
from ..imaging.findings import Findings, map_still, still_scene
from ..imaging.lesion_model import cell_probability
from ..imaging.processor import Processor
from ..imaging.records import LesionMap, Setup, Shot
from .virtual import VirtualRig

LABELS = {
    "frame_ms_full_aperture": "128 x 2048 samples to a 512 x 339 envelope, full aperture, with the band-pass",
    "frame_ms_f1": "the same at f/1, as the live view uses",
    "band_pass_ms": "of which conversion and band-pass, at full aperture",
    "bmode_ms": "plane-wave B-mode frame",
    "segment_ms": "live model, two wavelengths",
    "segment_ms_paper_cnn": "the paper's CNN, two wavelengths",
    "shot_to_map_ms": "every stage together, from one shot to its map",
    "shot_to_map_ms_5_wavelengths": "the same at five wavelengths",
    "spectrum_to_map_ms": "53 averaged frames to 53 images, and the live model's map from them all",
}
FIVE_NM = (780.0, 775.0, 785.0, 790.0, 720.0)
SPECTRUM_NM = tuple(np.linspace(690, 950, 53).tolist())
BUDGET_S = 0.5  # for each stage
SPARE_SHARE = 0.5  # of the time between shots, left for the controller and the window


def median_ms(function: Callable[..., object], *arguments: object) -> float:
    """The wall time of a warm call."""
    function(*arguments)
    times_s: list[float] = []
    while len(times_s) < 5 or sum(times_s) < BUDGET_S:
        start_s = time.perf_counter()
        function(*arguments)
        times_s.append(time.perf_counter() - start_s)
    return round(1000 * statistics.median(times_s), 3)


def record(world: World, imaging: Imaging | None = None) -> tuple[Setup, list[Shot]]:
    """Two sweeps, which also hold a whole number of B-mode frames."""
    rig = VirtualRig(world, imaging)
    return rig.setup, [rig.shot() for _ in range(4 * len(rig.setup.wavelengths_nm))]


def looped(processor: Processor, shots: list[Shot]) -> Callable[[], LesionMap]:
    """Each call feeds the shots again, as if they were the next ones, and makes a map after every one.

    They are first taken as the reference, so that every stage has its work to do.
    """
    numbers = itertools.count()

    def add(shot: Shot, reference: int = 0) -> None:
        number = next(numbers)
        time_s = number / processor.setup.rate_hz
        processor.add(msgspec.structs.replace(shot, number=number, time_s=time_s, reference=reference))

    def feed() -> LesionMap:
        maps = []
        for shot in shots:
            add(shot)
            maps.append(processor.map())
        return maps[-1]

    for shot in shots * processor.setup.reference_averages:
        add(shot, reference=1)
    return feed


def spectrum(setup: Setup, shots: list[Shot]) -> NDArray[np.float32]:
    """(frame, element, time) data per mJ. Values do not affect the time, so the recorded frames repeat."""
    per_mj = np.array([shot.samples / shot.energy_mj for shot in shots], np.float32)
    return np.resize(per_mj, (len(SPECTRUM_NM), setup.probe.elements, setup.sampling.samples))


def spectrum_to_lesions(beamformer: Beamformer, model: Segmenter, frames: NDArray) -> Findings:
    return map_still(np.stack([beamformer(frame) for frame in frames]), beamformer.grid, model)


def time_stages() -> dict[str, Any]:
    world = World(0)
    world.advance(10, 35)
    setup, shots = record(world)
    five, five_shots = record(world, Imaging(wavelengths_nm=FIVE_NM, model="live"))
    frame, grid = np.concatenate([shot.samples for shot in shots[:2]]), setup.grid
    full, f1 = (Beamformer(setup.probe, setup.sampling, grid, Focusing(f_number=f)) for f in (0, 1))
    live, paper, live_spectrum = (
        Segmenter(find_model(kind, nm), nm, grid.shape, grid.pixel_mm)
        for kind, nm in (
            ("live", setup.wavelengths_nm),
            ("paper", setup.wavelengths_nm),
            ("live", SPECTRUM_NM),
        )
    )
    feed, feed_five = looped(Processor(setup), shots), looped(Processor(five), five_shots)
    images = feed().images
    assert images is not None
    figures = {
        "frame_ms_full_aperture": median_ms(full, frame),
        "frame_ms_f1": median_ms(f1, frame),
        "band_pass_ms": median_ms(full.band_pass, frame),
        "bmode_ms": median_ms(Beamformer(setup.probe, setup.echo_sampling, grid, echo=True), world.echo()),
        "segment_ms": median_ms(lambda: cell_probability(live, still_scene(images, grid))),
        "segment_ms_paper_cnn": median_ms(paper, images),
        "shot_to_map_ms": round(median_ms(feed) / len(shots), 3),
        "shot_to_map_ms_5_wavelengths": round(median_ms(feed_five) / len(five_shots), 3),
        "spectrum_to_map_ms": median_ms(spectrum_to_lesions, f1, live_spectrum, spectrum(five, five_shots)),
    }
    rate_hz = 1000 / figures["shot_to_map_ms"]
    keeps_up = rate_hz * (1 - SPARE_SHARE) >= setup.rate_hz
    return figures | {"max_maps_per_s": round(rate_hz), "keeps_up": keeps_up, "threads": THREADS}
