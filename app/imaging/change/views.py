"""Pictures of an ablation that need no model: temperature, change of spectrum, and echo brightening."""

import numpy as np
from numpy.typing import NDArray

from ..records import Sight, Thermometry, Views
from .cells import CELL_MM, Floats, blur
from .scene import Change, Scene
from .signal import Signal

MEASURED_SNR = 6.0  # a view needs more signal than a model does
GHOST_SHARE = 0.1  # of the greatest change in power, which its grating lobes stay under
HALO_CELLS = 10
FAINT_RISE_C = 3.0
FAINT_PERCENT = 3.0
CHANCE_SPREAD = 0.55  # of a spectrum over 5 x 5 cells, by noise alone, where signal and noise are equal
STRIP_CELLS = 2
SKIN_MM = 0.6  # the surface's own line says nothing of what lies under it
ECHO_FLOOR = 0.01  # of the mean power, so that noise in the water does not count as brightening


def depth_mm(scene: Scene, surface_mm: Floats) -> NDArray:
    """Each cell's (z, x) depth under a surface that is given for each column of pixels."""
    cells = scene.cells
    return cells.grid.z_mm[:, None] - np.interp(cells.grid.x_mm, cells.image_grid.x_mm, surface_mm)


def out_of_sight(scene: Scene, surface_mm: Floats) -> NDArray[np.bool_]:
    """(z, x) cells at and below the first under the surface that has too little signal to judge."""
    dark = ~scene.clear & (depth_mm(scene, surface_mm) > SKIN_MM)
    return np.logical_or.accumulate(dark, axis=0)


def sight(scene: Scene, blind: NDArray, surface_mm: Floats, on_block: NDArray, stage_mm: float) -> Sight:
    """`surface_mm` and `on_block` are given for each column of pixels."""
    grid, pixels_mm = scene.cells.grid, scene.cells.image_grid.x_mm
    limit_mm = grid.top_mm + (np.count_nonzero(~blind, axis=0) - 0.5) * CELL_MM
    limit_mm = np.minimum(limit_mm, scene.cells.image_grid.extent_mm[2])
    strips = grid.columns // STRIP_CELLS
    limit_mm = limit_mm[: strips * STRIP_CELLS].reshape(strips, STRIP_CELLS).mean(axis=1)
    left_mm = grid.extent_mm[0]
    centres_mm = left_mm + (np.arange(strips) + 0.5) * STRIP_CELLS * CELL_MM
    top_mm = np.interp(centres_mm, pixels_mm, surface_mm)
    found = (np.interp(centres_mm, pixels_mm, on_block) > 0.5).tolist()

    def where_found(values: NDArray) -> tuple[float | None, ...]:
        return tuple(mm if there else None for mm, there in zip(values.round(2).tolist(), found, strict=True))

    return Sight(
        left_mm=float(left_mm + stage_mm),
        strip_mm=STRIP_CELLS * CELL_MM,
        surface_mm=where_found(top_mm),
        limit_mm=where_found(limit_mm),
    )


def echo_brightening_db(now_power: Floats, before_power: Floats) -> Floats:
    """Of two (z, x) B-mode powers by cell."""
    # One frame is noisier than a reference. What a whole row has gained is that noise, and no brightening.
    gained = np.sort(now_power - before_power, axis=1)[:, [now_power.shape[1] // 2]]
    noise = blur(np.maximum(gained, 0), 3, 0)
    floor = ECHO_FLOOR * before_power.mean() + noise + np.float32(1e-30)
    return 10 * np.log10((blur(now_power, 1, 1) + floor) / (blur(before_power, 1, 1) + noise + floor))


def views(
    scene: Scene, blind: NDArray, surface_mm: Floats, thermometry: Thermometry, echo_db: Floats | None = None
) -> Views:
    now, change = scene.now, scene.change
    if change is None:
        return Views(grid=scene.cells.grid, blind=blind)
    before = change.before
    in_tissue = (depth_mm(scene, surface_mm) > -CELL_MM / 2) & change.comparable
    # Judged by the reference alone: tissue that shows only once it is hot has nothing to be compared with.
    above_present_noise = (before.snr - 1) * before.noise * change.scale > 2 * now.noise
    measured = in_tissue & (before.snr > MEASURED_SNR) & above_present_noise & ~blind
    percent = _spectral_change_percent(now, change) if len(change.contrast) > 1 else None
    return Views(
        grid=scene.cells.grid,
        blind=blind,
        temperature_rise_c=_only(measured, _temperature_rise_c(now, change, thermometry)),
        spectral_change_percent=None if percent is None else _only(measured, percent),
        echo_brightening_db=None if echo_db is None else _only(in_tissue, echo_db),
    )


def _temperature_rise_c(now: Signal, change: Change, thermometry: Thermometry) -> Floats:
    """Below coagulation the amplitude follows the Grueneisen parameter, which is linear in temperature."""
    before = change.before
    # Seen from another place, the side lobes make other speckle, which takes more smoothing.
    reach = 1 if change.covered.all() else 2
    # Heat brightens all wavelengths alike, as a wrong pulse energy might, so here the energies are trusted.
    gain = np.float32(np.exp(np.log(now.gains / before.gains).mean()))
    now_power = gain * np.maximum(blur(now.power, 2, reach) - now.noise, 0)
    before_power = np.maximum(blur(before.power, 2, reach) - before.noise, before.noise)
    rise_c = (np.sqrt(now_power / before_power) - 1) / np.float32(thermometry.gain_per_c)
    return _without_ghosts(rise_c, now_power - before_power, FAINT_RISE_C)


def _spectral_change_percent(now: Signal, change: Change) -> Floats:
    """How far apart the wavelengths have drifted in amplitude, beyond what noise would explain."""
    # A contrast has been faded by its cell's share of signal, which these weights undo.
    weight = np.sqrt(now.power)
    total = np.maximum(blur(now.excess / weight, 2, 2), np.float32(1e-9))
    contrast = np.stack([blur(each * weight, 2, 2) for each in change.contrast]) / total
    noise_share = 1 / np.maximum(now.snr - 1, 0.1) + 1 / np.maximum(change.before.snr - 1, 0.1)
    percent = 100 * np.sqrt(np.maximum(np.ptp(contrast, axis=0) ** 2 - CHANCE_SPREAD**2 * noise_share, 0))
    return _without_ghosts(percent, percent * now.snr * now.noise * (now.snr > MEASURED_SNR), FAINT_PERCENT)


def _without_ghosts(view: Floats, strength: Floats, faint: float) -> Floats:
    """A changed spot's grating lobes change dark tissue far to each side, and that is left blank.

    `strength` is the change in each cell's power, and up to `faint` the view is kept everywhere.
    """
    sources = (strength > GHOST_SHARE * strength.max()).astype(np.float32)
    near_a_source = blur(sources, HALO_CELLS, HALO_CELLS) > 0
    return _only(near_a_source | (view < faint), view)


def _only(where: NDArray[np.bool_], values: Floats) -> Floats:
    return np.where(where, values, np.float32("nan"))
