"""The beamformer's inner loops. Each call does one thread's `part` out of `parts`."""

import numpy as np
from numpy.typing import NDArray

from ...models.jit import kernel
from .lanes import LANES, add_scaled, load, store, zeros

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
CHUNK_SAMPLES = 128
GROUP = 8


@kernel
def filter_channels(
    channels: NDArray, taps: Floats, analytic: Floats, first: int, last: int, part: int, parts: int
) -> None:
    """Band-pass samples `first` to `last` of (element, time) data into their analytic signal.

    `taps` is (sub-sample, tap, real or imaginary). `analytic` is (time, real or imaginary, element), with
    LANES zeros before each run of elements.
    """
    elements = len(channels)
    upsampling, length, _ = taps.shape
    run = analytic.shape[2]
    chunk = np.zeros((CHUNK_SAMPLES + length, LANES), np.float32)
    for start in range(first + part * CHUNK_SAMPLES, last, parts * CHUNK_SAMPLES):
        count = min(CHUNK_SAMPLES, last - start)
        for block in range(0, elements, LANES):
            _transpose(channels[block : block + LANES], start - length // 2, chunk[: count + length - 1])
            for sample in range(count):
                for sub in range(upsampling):
                    real, imaginary = zeros(), zeros()
                    for tap in range(length):
                        values = load(chunk, (sample + tap) * LANES)
                        real = add_scaled(real, taps[sub, tap, 0], values)
                        imaginary = add_scaled(imaginary, taps[sub, tap, 1], values)
                    at = ((start + sample) * upsampling + sub) * 2 * run + LANES + block
                    store(analytic, at, real)
                    store(analytic, at + run, imaginary)


@kernel
def _transpose(channels: NDArray, origin: int, chunk: Floats) -> None:
    elements, samples = channels.shape
    before, inside = max(-origin, 0), min(len(chunk), samples - origin)
    for element in range(elements):
        for row in range(before, inside):
            chunk[np.uintp(row), element] = channels[element, np.uintp(origin + row)]
        # Holding the end samples keeps a converter's offset from ringing the filter.
        chunk[:before, element] = channels[element, 0]
        chunk[inside:, element] = channels[element, samples - 1]
    chunk[:, elements:] = 0


@kernel
def sum_to_envelope(
    analytic: Floats,
    elements: int,
    starts: Indices,
    weights: Floats,
    reach: Indices,
    phases: int,
    first_column: int,
    columns: int,
    sources: Indices,
    mix: Floats,
    image: Floats,
    part: int,
    parts: int,
) -> None:
    """Delay and sum onto columns that lie `phases` to a pitch, then resample across and take the modulus.

    Aligned column c is c / phases pitches from element 0. `starts`, into flat `analytic`, and `weights` are
    indexed by depth and by the distance in columns between pixel and element; weights vanish from `reach`
    on. Image column x is the sum of `mix[x]` times the aligned columns from `sources[x]` on.
    """
    run = analytic.shape[2]
    aligned = np.zeros((columns, 2, LANES), np.float32)
    sums = np.empty((LANES, phases, 2, LANES), np.float32)
    for top in range(part * LANES, image.shape[0], parts * LANES):
        depths = min(LANES, image.shape[0] - top)
        for block in range(0, columns, LANES * phases):
            sums[:] = 0
            # A few elements at a time, so that successive depths find their samples in the level 1 cache.
            widest, origin = reach[top : top + depths].max(), first_column + block
            lowest = max(1 - LANES, (origin - widest) // phases + 1)
            highest = min(elements, (origin + widest) // phases + 2)
            for low in range(lowest, highest, GROUP):
                for depth in range(depths):
                    z = np.uintp(top + depth)
                    for phase in range(phases):
                        total = (depth * phases + phase) * 2 * LANES
                        real, imaginary = load(sums, total), load(sums, total + LANES)
                        for element in range(low, min(low + GROUP, highest)):
                            # Pixels a pitch apart see successive elements with one delay: a row, read whole.
                            distance = np.uintp(abs(element * phases - origin - phase))
                            at = starts[z, distance] + element
                            early, late = weights[z, distance, 0], weights[z, distance, 1]
                            real = add_scaled(real, early, load(analytic, at))
                            imaginary = add_scaled(imaginary, early, load(analytic, at + run))
                            real = add_scaled(real, late, load(analytic, at + 2 * run))
                            imaginary = add_scaled(imaginary, late, load(analytic, at + 3 * run))
                        store(sums, total, real)
                        store(sums, total + LANES, imaginary)
            for lane in range(LANES):
                for phase in range(phases):
                    column = np.uintp(block + lane * phases + phase)
                    for depth in range(depths):
                        aligned[column, 0, depth] = sums[depth, phase, 0, lane]
                        aligned[column, 1, depth] = sums[depth, phase, 1, lane]
        _resample(aligned, sources, mix, image[top : top + depths])


@kernel
def _resample(aligned: Floats, sources: Indices, mix: Floats, strip: Floats) -> None:
    depths, columns = strip.shape
    real_parts = np.empty(LANES * LANES, np.float32)
    imaginary_parts = np.empty(LANES * LANES, np.float32)
    for left in range(0, columns, LANES):
        count = min(LANES, columns - left)
        for x in range(count):
            real, imaginary = zeros(), zeros()
            weights = mix[left + x]
            for tap in range(len(weights)):
                at = (sources[left + x] + tap) * 2 * LANES
                real = add_scaled(real, weights[tap], load(aligned, at))
                imaginary = add_scaled(imaginary, weights[tap], load(aligned, at + LANES))
            store(real_parts, x * LANES, real)
            store(imaginary_parts, x * LANES, imaginary)
        for i in range(count * LANES):
            real_parts[i] = np.sqrt(real_parts[i] * real_parts[i] + imaginary_parts[i] * imaginary_parts[i])
        for depth in range(depths):
            source, target = real_parts[depth::LANES], strip[depth, left:]
            for x in range(count):
                target[x] = source[x]
