"""Small studies with a known answer: ablation raises 720 nm and lowers 790 nm."""

import numpy as np
import scipy.ndimage

from lesionscope.app.imaging.grid import Grid
from lesionscope.app.study.store import Design, Study

WAVELENGTHS_NM = (720.0, 790.0, 850.0)
GRID = Grid(rows=40, columns=48, pixel_mm=0.2)


def toy_study(path, blocks=4, labelled=True, grid=GRID, wavelengths_nm=WAVELENGTHS_NM):
    design = Design(blocks=blocks, lesions=1, wavelengths_nm=wavelengths_nm, fewer_averages=(4,), grid=grid)
    study, rng = Study.create(path, design), np.random.default_rng(0)
    for block in range(blocks):
        for lesions in (0, 1):
            acquisition, truth = study.acquisition(f"b{block}", lesions), np.zeros(grid.shape, bool)
            truth[8:32, 8 + 4 * block : 28 + 4 * block] = lesions
            for nm, levels in zip(wavelengths_nm, ((1.3, 1), (0.7, 1), (1.4, 1.4)), strict=False):
                noisy = {n: abs(rng.normal(np.where(truth, *levels), 0.5 / n**0.5)) for n in (4, 100)}
                acquisition.add_images(nm, noisy)
            if labelled:
                acquisition.add_labels(truth)
    return study


SPECKLED_GRID = Grid(rows=150, columns=180, pixel_mm=0.11, top_mm=2.0)


def speckled_study(path, blocks=3, wavelengths_nm=WAVELENGTHS_NM[:2], moved_pixels=0):
    """Lit speckle between water and the dark, which can be registered. The lesion also doubles the echo."""
    grid = SPECKLED_GRID
    design = Design(blocks=blocks, lesions=1, wavelengths_nm=wavelengths_nm, fewer_averages=(), grid=grid)
    study = Study.create(path, design)
    rng = np.random.default_rng(0)
    depth_mm = grid.z_mm[:, None] - 6
    light = np.where(depth_mm > 0, np.exp(-depth_mm / 2), 0)
    lesion = (depth_mm > 0) & (np.hypot(grid.x_mm - 2, depth_mm) < 3)

    def speckle():
        parts = scipy.ndimage.gaussian_filter(rng.normal(size=(2, *grid.shape)), (0, 1, 1))
        return parts[0] + 1j * parts[1]

    for block in range(blocks):
        absorbers, scatterers = speckle() * light, speckle() * (depth_mm > 0)
        for lesions in (0, 1):
            acquisition = study.acquisition(f"b{block}", lesions)
            truth = lesion & bool(lesions)
            shift = -moved_pixels * lesions
            for nm, gain in zip(wavelengths_nm, (1.6, 1.2), strict=False):
                image = np.roll(absorbers * np.where(truth, gain, 1), shift, axis=1) + 0.02 * speckle()
                acquisition.add_images(nm, {100: abs(image)}, stage_mm=-shift * grid.pixel_mm)
            acquisition.add_bmode(abs(np.roll(scatterers * (1 + truth), shift, axis=1) + 0.02 * speckle()))
            acquisition.add_labels(np.roll(truth, shift, axis=1))
    return study
