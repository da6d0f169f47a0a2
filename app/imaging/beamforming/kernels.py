"""The beamformer's inner loops. A field is (block of columns, summed row, real or imaginary, lane)."""

import numpy as np
from numpy.typing import NDArray

from ....models.jit import kernel
from .lanes import LANES, PAIR, Floats, claim, load, sqrt, store, zeros
from .tables import Columns, Delays, Indices, Resampling

STRIP_ROWS = 16  # that a thread claims at a time
GROUP = 8  # elements


@kernel
def delay_and_sum(
    analytic: Floats,
    delays: Delays,
    columns: Columns,
    across: Resampling,
    to_baseband: Floats,
    field: Floats,
    claimed: NDArray,
) -> None:
    """Sum the analytic signal onto `columns`, then interpolate across to the grid's columns in `field`.

    `to_baseband` is (summed row, cosine or sine), and takes out the carrier along depth.
    """
    starts, weights, spans, middle = delays
    phases, first_column, blocks = columns
    sources, mix = across
    run, rows = analytic.shape[2], len(starts)
    width = blocks * phases * PAIR
    sums = np.empty((STRIP_ROWS, width), np.float32)  # (row, block, phase, real or imaginary, lane)
    # The deepest rows have the widest aperture, so they go first and the threads end together.
    while True:
        bottom = rows - claim(claimed) * STRIP_ROWS
        if bottom <= 0:
            return
        top = max(bottom - STRIP_ROWS, 0)
        for at in range(0, sums.size, LANES):
            store(sums, at, zeros())
        for block in range(blocks):
            origin = first_column + block * phases * LANES
            lowest, highest = spans[block, top, 0], spans[block, top, 1]
            for z in range(top, bottom):
                lowest, highest = min(lowest, spans[block, z, 0]), max(highest, spans[block, z, 1])
            # A few elements at a time, so that successive rows find their samples in the level 1 cache.
            for low in range(lowest, highest, GROUP):
                for row in range(bottom - top):
                    z = np.uintp(top + row)
                    start, stop = max(low, spans[block, z, 0]), min(low + GROUP, spans[block, z, 1])
                    for phase in range(phases):
                        total = row * width + (block * phases + phase) * PAIR
                        real, imaginary = load(sums, total), load(sums, total + LANES)
                        for element in range(start, stop):
                            # Pixels a pitch apart see successive elements with one delay: a row, read whole.
                            offset = np.uintp(abs(element * phases - origin - phase + middle))
                            at = starts[z, offset] + element
                            early, late = weights[z, offset, 0], weights[z, offset, 1]
                            real += early * load(analytic, at)
                            imaginary += early * load(analytic, at + run)
                            real += late * load(analytic, at + 2 * run)
                            imaginary += late * load(analytic, at + 3 * run)
                        store(sums, total, real)
                        store(sums, total + LANES, imaginary)
        for block in range(len(sources)):
            for row in range(bottom - top):
                real, imaginary = zeros(), zeros()
                for tap in range(sources.shape[1]):
                    shares, at = load(mix, (block * sources.shape[1] + tap) * LANES), sources[block, tap]
                    real += sums[row, np.uintp(at)] * shares
                    imaginary += sums[row, np.uintp(at + LANES)] * shares
                cos, sin = to_baseband[top + row, 0], to_baseband[top + row, 1]
                at = (block * rows + top + row) * PAIR
                store(field, at, cos * real - sin * imaginary)
                store(field, at + LANES, sin * real + cos * imaginary)


@kernel
def mix_to_envelope(
    fields: Floats,
    chosen: Indices,
    weights: Floats,
    down: Resampling,
    image: Floats,
    claimed: NDArray,
) -> None:
    """Add up the `chosen` fields by weight, interpolate down to the grid's rows, and take the modulus."""
    sources, mix = down
    rows, columns = image.shape
    blocks, size = fields.shape[1], fields.shape[2] * PAIR
    mixed, spare = np.empty(size, np.float32), np.empty(LANES, np.float32)
    while True:
        block = claim(claimed)
        if block >= blocks:
            return
        for at in range(0, size, LANES):
            total = zeros()
            for term in range(len(chosen)):
                total += weights[term] * load(fields, (chosen[term] * blocks + block) * size + at)
            store(mixed, at, total)
        left = block * LANES
        for row in range(rows):
            real, imaginary = zeros(), zeros()
            for tap in range(1 if mix[row, 0] == 1 else mix.shape[1]):
                at = sources[row, tap] * PAIR
                real += mix[row, tap] * load(mixed, at)
                imaginary += mix[row, tap] * load(mixed, at + LANES)
            modulus = sqrt(real * real + imaginary * imaginary)
            if left + LANES <= columns:
                store(image, row * columns + left, modulus)
            else:
                store(spare, 0, modulus)
                for lane in range(columns - left):
                    image[row, left + lane] = spare[lane]
