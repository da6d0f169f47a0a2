"""Read ultrasound images and masks. Of a DICOM header, only the regions and their scales are kept."""

import warnings
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ...models.breast.frame import Grey, Mask, shows_tissue
from . import dicom
from .scan import Scan

FORMATS = ("PNG", "JPEG", "BMP", "TIFF")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".dcm", ".dicom")
LEAST_SIDE, MOST_SIDE = 32, 8192
LUMA = (0.299, 0.587, 0.114)
TIFF_PHOTOMETRIC, WHITE_IS_ZERO = 262, 0
MOST_BORDER_SHARE = 0.75  # of the image's border: what covers more is a background, and no lesion


def is_image(path: Path) -> bool:
    """Whether a file in a folder is worth reading."""
    if path.name.startswith(".") or path.name == "DICOMDIR":
        return False
    try:
        return path.suffix.lower() in SUFFIXES or dicom.is_dicom(path)  # scanners often write no extension
    except OSError:
        return True  # reading it will say why not


def read_scan(path: Path) -> Scan:
    try:
        with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header values
            return _read_dicom(path) if dicom.is_dicom(path) else _read_picture(path)
    except Image.UnidentifiedImageError as error:
        raise ValueError(f"cannot read {path}: it is no PNG, JPEG, BMP, TIFF or DICOM image") from error
    except Exception as error:  # decoders raise all kinds on damaged files
        raise ValueError(f"cannot read {path}: {' '.join(str(error).split())}") from error


def read_mask(path: Path, shape: tuple[int, ...]) -> Mask:
    """A lesion is whatever is not black: 1, 255 or a colour. On a transparent layer, it may be black too."""
    levels = read_scan(path).image
    if levels.shape != shape:
        raise ValueError(f"{path} is {_size(levels.shape)}, but its image is {_size(shape)}")
    if (painted := _painted_part(path)) is not None:
        levels = levels * painted if levels[painted].any() else painted * np.uint8(255)
    if shows_tissue(levels):
        raise ValueError(f"{path} is a scan or an overlay, not a mask: save the lesion alone, white on black")
    lossy = path.suffix.lower() in (".jpg", ".jpeg")
    mask = levels > (levels.max() // 2 if lossy else 0)
    if np.r_[mask[0], mask[-1], mask[:, 0], mask[:, -1]].mean() > MOST_BORDER_SHARE:
        raise ValueError(f"{path} has a background that is not black: save the lesion white on black")
    return mask


def _painted_part(path: Path) -> Mask | None:
    """Where a picture is not transparent, if it is so anywhere. Hidden pixels keep any colour."""
    if dicom.is_dicom(path):
        return None
    with Image.open(path, formats=FORMATS) as file:
        if not file.has_transparency_data:
            return None
        painted = np.array(ImageOps.exif_transpose(file).convert("RGBA").getchannel("A")) > 0
    return None if painted.all() else painted


def _size(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} x {shape[0]} pixels"


def _check_size(shape: tuple[int, int]) -> None:
    if not LEAST_SIDE <= min(shape) <= max(shape) <= MOST_SIDE:
        raise ValueError(f"it is {_size(shape)}, and each side must be {LEAST_SIDE} to {MOST_SIDE}")


def _to_grey(pixels: NDArray) -> Grey:
    """Whole numbers are scaled by the bits that they use, since 16-bit files often hold 10 or 12."""
    if not np.isfinite(pixels).all():
        raise ValueError("some of its pixels are not finite numbers")
    low, high = min(float(pixels.min()), 0), float(pixels.max())
    if pixels.dtype.kind != "f" and low == 0:
        high = 2 ** max(int(high).bit_length(), 8) - 1
    levels = pixels @ np.array(LUMA) if pixels.ndim == 3 else pixels.astype(float)
    return np.rint((levels - low) * (255 / (high - low or 1))).astype(np.uint8)


def _read_picture(path: Path) -> Scan:
    with Image.open(path, formats=FORMATS) as file:
        _check_size((file.height, file.width))
        frames = getattr(file, "n_frames", 1)
        negative = file.format == "TIFF" and file.getexif().get(TIFF_PHOTOMETRIC) == WHITE_IS_ZERO
        picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith("RGB") and file.format == "TIFF":
        # Pillow keeps only the top 8 bits of 16-bit colour, which is nothing of a file that uses 10 or 12.
        with tifffile.TiffFile(path) as tiff:
            if (page := tiff.pages.first).bitspersample > 8:
                colours = np.moveaxis(page.asarray(), page.axes.index("S"), -1)[..., :3]
                return Scan.plain(_to_grey(colours), frames)
    if not picture.mode.startswith(("I", "F")):
        return Scan.plain(np.array(picture.convert("L")), frames)
    image = _to_grey(np.array(picture))  # Pillow inverts only those of 8 bits or fewer
    return Scan.plain(255 - image if negative else image, frames)


def _read_dicom(path: Path) -> Scan:
    header = dicom.read_header(path)
    _check_size((header.Rows, header.Columns))
    image = _to_grey(dicom.first_frame(header))
    if header.PhotometricInterpretation == "MONOCHROME1":
        image = 255 - image
    panes, notes = dicom.read_layout(header)
    return Scan(image, panes, dicom.count_frames(header), notes)
