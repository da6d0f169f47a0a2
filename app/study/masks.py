"""Labels, and the PNG files that hold them."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from ..formats.readers.source import errors_naming

Labels = NDArray[np.int8]  # (z, x)
ABLATED, NOT_ABLATED, UNLABELLED = 1, 0, -1


def encode_mask(labels: NDArray) -> bytes:
    """White is ablated, black is not, and mid-grey is unlabelled."""
    if not np.isin(labels, (ABLATED, NOT_ABLATED, UNLABELLED)).all():
        raise ValueError("labels must be 1 (ablated), 0 (not ablated) or -1 (unlabelled)")
    buffer = io.BytesIO()
    Image.fromarray(np.array([0, 255, 128], np.uint8)[labels.astype(np.int8)]).save(buffer, "PNG")
    return buffer.getvalue()


def describe(labels: Labels, pixel_mm: float) -> str:
    """Enough to notice a mask that is inverted, or that leaves the healthy tissue unlabelled."""
    ablated, spared, rest = (
        np.count_nonzero(labels == value) * pixel_mm**2 for value in (ABLATED, NOT_ABLATED, UNLABELLED)
    )
    return f"{ablated:.1f} mm² ablated, {spared:.1f} not ablated, {rest:.1f} unlabelled"


def check_mask_size(shape: tuple[int, ...], wanted: tuple[int, int], source: object) -> None:
    if shape != wanted:
        raise ValueError(
            f"mask of the wrong size: {source} is {' x '.join(map(str, shape[::-1]))} pixels, "
            f"and the study's images are {wanted[1]} x {wanted[0]} (width x height)"
        )


def read_mask(path: Path, shape: tuple[int, int]) -> Labels:
    """White or 1 is ablated, black is not, and mid-grey or transparent is unlabelled."""
    with path.open("rb") as file:
        with errors_naming(path):
            image = PngImageFile(file)  # only its header
        check_mask_size(image.size[::-1], shape, path)
        with errors_naming(path):
            image.load()
    if image.mode.startswith("I"):
        deep = np.asarray(image)
        grey, clear = deep if deep.max() <= 255 else deep >> 8, np.zeros(shape, bool)
    elif image.mode == "L" and "transparency" not in image.info:  # our own, which a status reads by the dozen
        grey, clear = np.asarray(image), np.zeros(shape, bool)
    else:
        rgba = np.asarray(image.convert("RGBA"))
        grey, clear = rgba[..., 0], rgba[..., 3] == 0
        if np.ptp(rgba[~clear][:, :3], axis=1).any():
            raise ValueError(f"{path} is in colour: a mask is white, black and mid-grey")
    unlabelled = clear | (grey == 127) | (grey == 128)
    white = 1 if grey[~unlabelled].max(initial=0) == 1 else 255
    if (other := grey[~unlabelled & (grey != 0) & (grey != white)]).size:
        raise ValueError(
            f"{path} has grey level {other[0]}: a mask is 255 (ablated), 0 (not ablated) and 128 (unlabelled)"
        )
    return np.where(unlabelled, UNLABELLED, grey == white).astype(np.int8)
