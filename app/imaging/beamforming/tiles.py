"""The general beamformer's inner loops.

They take the image a *tile* of LANES pixels at a time, and the elements in mirrored pairs (`mirror.py`).
A *visit* is one pair's delays and weights for one tile. One load then fetches an *octet*: two successive
complex samples of both elements, between which the values of a pixel and of its mirror image lie.

Lengths and times are all in samples of the analytic signal, and x is from the image's middle.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....models.jit import kernel
from .lanes import (
    LANES,
    OCTET,
    PAIR,
    QUAD,
    Floats,
    at_least,
    claim,
    floor,
    gather_octets,
    load,
    load_octet_weights,
    load_repeated,
    sqrt,
    store,
    store_alternating,
    store_starts,
    where_within,
    zeros,
)

TILE_ROWS, TILE_COLUMNS = 8, 4
GROUP = 12  # pairs that are summed at a time, so that neighbouring tiles find their samples in the cache
CLAIMED_STRIPS = 2  # that a thread takes at a time
TAPER_TERMS = 6
ROUNDING = 1e-6  # of a delay's terms, at most
single = np.float32  # in a kernel, a plain number would turn the arithmetic to double precision
# A tile's columns, and each lane's row, in pixels from the tile's centre.
_ACROSS = (np.arange(TILE_COLUMNS) - (TILE_COLUMNS - 1) / 2).astype(single)
_DOWN = (np.arange(LANES) // TILE_COLUMNS - (TILE_ROWS - 1) / 2).astype(single)

# The first element of a pair. The margins say how far a tile's pixels can lie from its centre, along this
# element's normal and to the side of it.
RECEIVER = np.dtype(
    [
        (name, single)
        for name in ("x", "y", "z", "normal_x", "normal_y", "normal_z", "ahead_margin", "aside_margin")
    ]
)
# The tiles of a strip that a pair visits, and among them a run of *plain* ones, where every pixel is within
# the record and has the full weight.
SPAN = np.dtype([(name, np.int32) for name in ("first", "stop", "first_plain", "stop_plain")])


class Scene(NamedTuple):
    """Where the tiles are, when one wave or the light reaches them, and the cone that an element hears."""

    left: np.float32  # the centre of the first tile
    top: np.float32
    pixel: np.float32
    lit: np.float32  # the wave comes at lit + x * lit_by_x + z * lit_by_z
    lit_by_x: np.float32
    lit_by_z: np.float32
    spread: np.float32  # the most by which a pixel's delay differs from that of its tile's centre
    end: np.float32  # of the record
    slope: np.float32  # the cone's radius for each step ahead; 0 for no cone, as an element hears all round
    least: np.float32  # its radius at the element
    flat: np.float32  # the share of the radius that has the full weight
    strips: int  # rows of tiles
    tiles: int  # in a strip
    trace: int  # how many values a pair's analytic signal holds


class Totals(NamedTuple):
    """What (z, x) pixels gather from wave to wave. Those that are not wanted are empty."""

    field: NDArray[np.complex64]
    power: Floats
    weight: Floats


@kernel
def survey(receivers: NDArray, scene: Scene, spans: NDArray) -> tuple[float, float]:
    """Fill (strip, pair) `spans`, which start as zeros. Returns bounds on the delays that have any weight."""
    earliest, latest = np.inf, -np.inf
    for strip in range(scene.strips):
        for pair in range(len(receivers)):
            element, span = receivers[pair], spans[strip, pair]
            for tile in range(scene.tiles):
                x, z, lit = _centre(scene, strip, tile)
                across, down = x - element.x, z - element.z
                squared = across * across + element.y * element.y + down * down
                touched, covered = _cone_cover(element, scene, across, down, squared)
                distance = np.sqrt(squared)
                spread = scene.spread + ROUNDING * (distance + abs(scene.lit) + abs(x) + abs(z))
                early, late = lit + distance - spread, lit + distance + spread
                if not (touched and late >= 0 and early < scene.end):
                    continue
                earliest, latest = min(earliest, early), max(latest, late)
                if not span.stop:
                    span.first = tile
                span.stop = tile + 1
                if covered and early >= 0 and late < scene.end:
                    if span.stop_plain != tile:
                        span.first_plain = tile
                    span.stop_plain = tile + 1
    return earliest, latest


@kernel
def sum_tiles(
    analytic: Floats,
    receivers: NDArray,
    taper: Floats,
    scene: Scene,
    spans: NDArray,
    live: NDArray[np.bool_],
    totals: Totals,
    image: Floats,
    claimed: NDArray,
) -> None:
    """Add a wave to `totals`, and make `image` the modulus of the sum so far. `live` is (pair, side)."""
    starts = np.empty((GROUP, LANES), np.uint32)  # (visit, lane): of each octet, in the flat analytic signal
    weights = np.empty((GROUP, PAIR), single)  # for the earlier and the later sample, in alternating quads
    sums = np.empty((CLAIMED_STRIPS, scene.tiles * LANES * OCTET), single)
    while True:
        # The deepest rows have the widest aperture, so they go first and the threads end together.
        bottom = scene.strips - claim(claimed) * len(sums)
        if bottom <= 0:
            return
        top = max(bottom - len(sums), 0)
        for at in range(0, sums.size, LANES):
            store(sums, at, zeros())
        for group in range(0, len(receivers), GROUP):
            for strip in range(top, bottom):
                for tile in range(scene.tiles):
                    visits = _plan(receivers, taper, scene, spans, strip, group, tile, starts, weights)
                    if not visits:
                        continue
                    _gather(analytic, starts, weights, visits, sums, (strip - top) * scene.tiles + tile)
                    if totals.power.size:
                        _add_power(analytic, starts[:visits], weights[:visits], live, strip, tile, totals)
        for strip in range(top, bottom):
            _finish(sums[strip - top], strip, totals.field, image)


@kernel
def _gather(
    analytic: Floats, starts: NDArray[np.uint32], weights: Floats, visits: int, sums: Floats, tile: int
) -> None:
    """Add the visits' weighted octets to a tile of `sums`, two rows of pixels at a time."""
    for lane in range(0, LANES, 2 * QUAD):
        at = (tile * LANES + lane) * OCTET
        upper, lower = load(sums, at), load(sums, at + LANES)
        for visit in range(visits):
            pixel = visit * LANES + lane
            upper += load_octet_weights(weights, 2 * pixel) * gather_octets(analytic, starts, pixel)
            pixel += QUAD
            lower += load_octet_weights(weights, 2 * pixel) * gather_octets(analytic, starts, pixel)
        store(sums, at, upper)
        store(sums, at + LANES, lower)


@kernel
def _centre(scene: Scene, strip: int, tile: int) -> tuple[np.float32, np.float32, np.float32]:
    """A tile's x and z, and when the wave reaches it."""
    x = scene.left + single(tile * TILE_COLUMNS) * scene.pixel
    z = scene.top + single(strip * TILE_ROWS) * scene.pixel
    return x, z, scene.lit + x * scene.lit_by_x + z * scene.lit_by_z


@kernel
def _cone_cover(
    element: Any, scene: Scene, across: np.float32, down: np.float32, squared: np.float32
) -> tuple[bool, bool]:
    """Whether an element's cone may touch a tile, and whether its flat part surely covers all of it."""
    if not scene.slope:
        return True, True
    ahead = abs(across * element.normal_x + down * element.normal_z - element.y * element.normal_y)
    aside_squared = squared - ahead * ahead
    outer = max((ahead + element.ahead_margin) * scene.slope, scene.least) + element.aside_margin
    inner = scene.flat * max((ahead - element.ahead_margin) * scene.slope, scene.least) - element.aside_margin
    return aside_squared <= outer * outer, inner > 0 and aside_squared < inner * inner


@kernel
def _plan(
    receivers: NDArray,
    taper: Floats,
    scene: Scene,
    spans: NDArray,
    strip: int,
    group: int,
    tile: int,
    starts: NDArray[np.uint32],
    weights: Floats,
) -> int:
    """Write a group's visits to a tile, and return how many there are.

    `taper` is a polynomial, highest power first, in the square of the share of the way to the cone's edge.
    """
    centre_x, centre_z, _ = _centre(scene, strip, tile)
    x = centre_x + scene.pixel * load_repeated(_ACROSS, 0)
    z = centre_z + scene.pixel * load(_DOWN, 0)
    lit = scene.lit + x * scene.lit_by_x + z * scene.lit_by_z
    visit = 0
    for pair in range(np.uintp(group), np.uintp(min(group + GROUP, len(receivers)))):
        element, span = receivers[pair], spans[np.uintp(strip), pair]
        if not span.first <= tile < span.stop:
            continue
        across, down = x - element.x, z - element.z
        squared = down * down + (across * across + element.y * element.y)
        delay = lit + sqrt(squared)
        if span.first_plain <= tile < span.stop_plain:
            earlier = floor(delay)
            late = delay - earlier
            early = 1 - late
        else:
            weight = zeros() + 1
            if scene.slope:
                ahead = down * element.normal_z + (across * element.normal_x - element.y * element.normal_y)
                radius_squared = at_least(ahead * ahead * scene.slope**2, scene.least**2)
                edge = at_least((squared - ahead * ahead) / radius_squared, min(scene.flat**2, single(0.999)))
                weight = taper[0] * edge + taper[1]
                for term in range(2, TAPER_TERMS):
                    weight = weight * edge + taper[term]
                weight = where_within(edge, 1, weight)
            weight = where_within(delay, scene.end, weight)
            delay = where_within(delay, scene.end, delay)
            earlier = floor(delay)
            late = weight * (delay - earlier)
            early = weight - late
        store_starts(starts, visit * LANES, earlier * QUAD, np.intp(pair) * scene.trace)
        store_alternating(weights, visit * PAIR, early, late)
        visit += 1
    return visit


@kernel
def _add_power(
    analytic: Floats,
    starts: NDArray[np.uint32],
    weights: Floats,
    live: NDArray[np.bool_],
    strip: int,
    tile: int,
    totals: Totals,
) -> None:
    """Add these visits' weighted power, and their weight, to a tile's pixels and their mirror images."""
    values, trace = analytic.reshape(-1), np.uint32(analytic.shape[1] * QUAD)
    rows, columns = totals.power.shape
    for lane in range(LANES):
        row, column = strip * TILE_ROWS + lane // TILE_COLUMNS, tile * TILE_COLUMNS + lane % TILE_COLUMNS
        if row >= rows or column >= columns:
            continue
        share = np.uintp(lane // QUAD * OCTET + lane % QUAD)
        for side in range(2):
            power, weight = single(0), single(0)
            for visit in range(len(starts)):
                start = starts[visit, lane]
                early, late = weights[visit, share], weights[visit, share + np.uintp(QUAD)]
                if early + late > 0 and live[start // trace, side]:
                    at = np.intp(start) + side
                    real = early * values[at] + late * values[at + QUAD]
                    imaginary = early * values[at + 2] + late * values[at + QUAD + 2]
                    power += (real * real + imaginary * imaginary) / (early + late)
                    weight += early + late
            totals.power[row, columns - 1 - column if side else column] += power
            totals.weight[row, columns - 1 - column if side else column] += weight


@kernel
def _finish(sums: Floats, strip: int, field: NDArray[np.complex64], image: Floats) -> None:
    """Add up a strip's octets: each pixel has the first side of its own, and the second of its mirror's."""
    rows, columns = image.shape
    octets = sums.reshape(-1, TILE_ROWS, TILE_COLUMNS, OCTET)
    width = np.uintp(TILE_COLUMNS)
    for within in range(np.uintp(min(TILE_ROWS, rows - strip * TILE_ROWS))):
        row = np.uintp(strip * TILE_ROWS) + within
        for column in range(np.uintp(columns)):
            opposite = np.uintp(columns - 1) - column
            own = octets[column // width, within, column % width]
            mirrored = octets[opposite // width, within, opposite % width]
            real = own[0] + own[QUAD] + mirrored[1] + mirrored[QUAD + 1]
            imaginary = own[2] + own[QUAD + 2] + mirrored[3] + mirrored[QUAD + 3]
            if field.size:
                field[row, column] += complex(real, imaginary)
                real, imaginary = field[row, column].real, field[row, column].imag
            image[row, column] = np.sqrt(real * real + imaginary * imaginary)
