"""Score `segment` on phantoms that were made without this project: python -m benchmarks.phantoms FOLDER

The folder holds NAME-before.hdf5, NAME-after.hdf5 and NAME-truth.npz, whose `mask` is on `z_mm` by `x_mm`.
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.interpolate
import scipy.ndimage

from lesionscope.app import api
from lesionscope.app.imaging.change.reference import Reference
from lesionscope.app.imaging.findings import map_still
from lesionscope.models.catalogue import find_model
from lesionscope.models.segmenter import Segmenter

SETS_NM = (
    (740, 760),
    (780, 775),
    (760, 780),
    (740, 775),
    (760, 775),
    (740, 780),
    (740, 760, 775, 780),
    (760,),
)
FOUND_SHARE = 0.3  # of a true lesion, that the map must cover


def mask_on_truth(folder, name, wavelengths_nm, referenced, model):
    """The map's mask and the true one, on the truth's grid, and that grid's z and pixel area."""
    truth = np.load(folder / f"{name}-truth.npz")
    with (
        api.open_file(folder / f"{name}-after.hdf5") as after,
        api.open_file(folder / f"{name}-before.hdf5") as before,
    ):
        (found,) = api.segment(
            after, model, reference=before if referenced else None, wavelengths_nm=wavelengths_nm
        )
    grid = found.images.grid
    at = scipy.interpolate.RegularGridInterpolator(
        (grid.z_mm, grid.x_mm), found.probability, bounds_error=False, fill_value=0
    )
    mask = at(tuple(np.meshgrid(truth["z_mm"], truth["x_mm"], indexing="ij"))) > 0.5
    pixel_mm2 = np.diff(truth["z_mm"])[0] * np.diff(truth["x_mm"])[0]
    return mask, truth["mask"].astype(bool), truth["z_mm"], pixel_mm2


def score(folder, wavelengths_nm, referenced, model="live"):
    dices, found, depth_errors_mm, false_mm2 = [], [], [], []
    for path in sorted(folder.glob("*-truth.npz")):
        name = path.name.removesuffix("-truth.npz")
        mask, truth, z_mm, pixel_mm2 = mask_on_truth(folder, name, wavelengths_nm, referenced, model)
        if not truth.any():
            false_mm2.append(mask.sum() * pixel_mm2)
            continue
        dices.append(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))
        true_regions, count = scipy.ndimage.label(truth)
        mapped_regions, _ = scipy.ndimage.label(mask)
        for number in range(1, count + 1):
            lesion = true_regions == number
            found.append(mask[lesion].mean() >= FOUND_SHARE)
            if found[-1]:
                mapped = np.isin(mapped_regions, mapped_regions[lesion & mask]) & lesion.any(axis=0)
                depth_errors_mm.append(z_mm[mapped.any(axis=1)][-1] - z_mm[lesion.any(axis=1)][-1])
    return {
        "dice": float(np.mean(dices)),
        "least_dice": float(np.min(dices)),
        "found": f"{sum(found)}/{len(found)}",
        "depth_error_mm": float(np.mean(np.abs(depth_errors_mm))) if depth_errors_mm else None,
        "false_mm2": float(np.max(false_mm2, initial=0)),
    }


def false_area_mm2(path, seed, wavelengths_nm=(740, 760), model="live"):
    """Of a measured image against itself, with wrong energies, a slip and fresh noise 30 dB down."""
    rng = np.random.default_rng(seed)
    with api.open_file(path) as source:
        images = next(api.beamform(source))
    grid, image = images.grid, images.image[0]

    def retaken(image):
        noise = scipy.ndimage.gaussian_filter(rng.standard_normal((2, 2, *grid.shape)), (0, 0, 1.5, 1.5))
        noise *= np.quantile(image, 0.999) * 10 ** (-30 / 20) / noise.std()
        return (np.hypot(image + noise[0], noise[1]) * rng.uniform(0.8, 1.2, (2, 1, 1))).astype(np.float32)

    slipped = scipy.ndimage.shift(image, rng.uniform(-0.3, 0.3, 2) / grid.pixel_mm, order=1, mode="nearest")
    segmenter = Segmenter(find_model(model, wavelengths_nm), wavelengths_nm, grid.shape, grid.pixel_mm)
    found = map_still(retaken(slipped), grid, segmenter, Reference(retaken(image), grid))
    return sum(lesion.area_mm2 for lesion in found.lesions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="live")
    parser.add_argument("--sets", type=int, default=len(SETS_NM), help="score only the first so many")
    args = parser.parse_args()
    for referenced in (True, False):
        for wavelengths_nm in SETS_NM[: args.sets]:
            if referenced or len(wavelengths_nm) > 1:
                figures = score(args.folder, wavelengths_nm, referenced, args.model)
                shown = ", ".join(
                    f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"
                    for key, value in figures.items()
                )
                print(f"{'reference' if referenced else 'alone':9} {wavelengths_nm!s:22} {shown}", flush=True)
