"""A small study with a known answer: ablation raises 720 nm and lowers 790 nm."""

import numpy as np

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
