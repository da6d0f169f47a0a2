"""One of our own recordings, as it stood just before each move of the stage and at its end."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...recording.reader import Recording
from ...recording.sweeps import Sweep, sweeps
from .describe import channel_layout
from .geometry import place
from .labels import label
from .source import EnergyOrigin, Hints, Notes, Source, SourceFrame


def read_recording(path: Path, stack: ExitStack, hints: Hints) -> Source:
    recording = stack.enter_context(Recording(path))
    if not (periods := recording.imaged_periods()):
        raise ValueError("the recording holds no shots")
    setup, notes = periods[-1].setup, Notes({"format": f"a recording by {recording.software}"})
    probe, sampling, focusing = setup.probe, setup.sampling, setup.focusing
    if len(periods) > 1:
        notes.assume(f"only the shots under the last of its {len(periods)} imaging settings are wanted")
    # Tissue changes under HIFU, so a whole stay's mean would show a lesion that never was.
    stays = itertools.groupby(sweeps(recording, periods[-1], -math.inf, math.inf), lambda sweep: sweep.stay)
    frames = _frames(recording, (deque(stay, setup.averages) for _, stay in stays), setup.channels)
    # A later reference holds the lesions too, and would hide them.
    heated_s = recording.first_heating_s()
    references = (
        list(sweeps(recording, period, *span))
        for period in recording.periods_like(periods[-1])
        for span in recording.reference_spans(period)
        if span[1] < heated_s
    )
    before = _frames(recording, references, setup.channels)
    if not frames:
        raise ValueError("the recording holds no complete sweep of the wavelengths")
    notes.found_energies(EnergyOrigin.RECORDING)
    frames, wavelengths_nm = label(frames, setup.wavelengths_nm, hints, notes)
    found: dict[str, float | None] = {
        "rate_mhz": sampling.rate_mhz,
        "first_sample_us": sampling.first_sample_us,
        "sound_speed_m_per_s": focusing.sound_speed_m_per_s,
        "lens_delay_us": probe.lens_delay_us,
    }
    shape, array = (probe.elements, sampling.samples), place(np.outer(probe.element_x_mm, (1.0, 0, 0)))
    layout = channel_layout(shape, found, hints, notes, array=array, band_mhz=probe.band_mhz, echo=False)
    layout = replace(layout, focusing=focusing)
    source = Source(
        path,
        layout,
        frames,
        wavelengths_nm,
        notes,
        simulated=recording.simulated,
        staged=True,
        live_averages=setup.averages,
        live_grid=setup.grid,
        depth_scale=setup.depth_scale,
    )
    if not before:
        return source
    notes.understood["reference"] = "recorded before the ablation"
    reference = replace(source, frames=before, notes=Notes(), live_averages=setup.reference_averages)
    return replace(source, reference=reference)


def _frames(recording: Recording, scenes: Iterable[Sequence[Sweep]], channels: int) -> list[SourceFrame]:
    """The frames of each of several runs of sweeps, at the place where that run ended."""
    frames = []
    for number, scene in enumerate(scenes):
        for sweep in scene:
            pose = (round(scene[-1].stage_mm, 3), 0.0, 0.0)
            for index, shots in enumerate(sweep.frames):
                read = partial(shots.samples, recording)
                frames.append(SourceFrame(read, index, shots.energies_mj(channels), pose, number))
    return frames
