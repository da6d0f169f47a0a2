"""Read ultrasound images and masks. Of a DICOM header, only the pixel spacing is kept."""

import io
import math
import warnings
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pydicom.encaps import get_frame
from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_file_meta_info
from pydicom.misc import is_dicom
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import pixel_array
from pydicom.uid import DeflatedExplicitVRLittleEndian, JPEGLossless, JPEGLosslessSV1

from ...models.breast.frame import Grey, Mask

FORMATS = ("PNG", "JPEG", "BMP", "TIFF")
DICOM_SUFFIXES = (".dcm", ".dicom")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", *DICOM_SUFFIXES)
LEAST_SIDE, MOST_SIDE = 32, 8192
META_START, MOST_BYTES = 144, 2**28  # of a deflated DICOM file
LUMA = (0.299, 0.587, 0.114)
# Codes of the US Region Calibration module, DICOM PS3.3 C.8.5.5.
REGION_2D, UNIT_CM = 1, 3
TIFF_PHOTOMETRIC, WHITE_IS_ZERO = 262, 0

Spacing = tuple[float, float]  # (z, x) in mm


class Scan(NamedTuple):
    image: Grey
    spacing_mm: Spacing | None = None
    frames: int = 1  # in the file; `image` is the first


def list_images(sources: Iterable[Path]) -> list[Path]:
    """The files named, and the images directly inside the folders named."""
    paths: list[Path] = []
    for source in sources:
        if source.is_dir():
            found = [path for path in sorted(source.iterdir()) if _is_image(path)]
            if not found:
                raise ValueError(f"{source} holds no PNG, JPEG, BMP, TIFF or DICOM file")
            paths += found
        elif source.exists():
            paths.append(source)
        else:
            raise FileNotFoundError(f"{source} does not exist")
    return list(dict.fromkeys(paths))


def _is_image(path: Path) -> bool:
    if path.name.startswith(".") or path.name == "DICOMDIR" or path.is_dir():
        return False
    try:
        return path.suffix.lower() in SUFFIXES or is_dicom(path)  # scanners often write no extension
    except OSError:
        return True  # reading it will say why not


def read_scan(path: Path) -> Scan:
    try:
        with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header values
            dicom = path.suffix.lower() in DICOM_SUFFIXES or is_dicom(path)
            return _read_dicom(path) if dicom else _read_picture(path)
    except (Image.UnidentifiedImageError, InvalidDicomError) as error:
        raise ValueError(f"cannot read {path}: it is no PNG, JPEG, BMP, TIFF or DICOM image") from error
    except Exception as error:  # decoders raise all kinds on damaged files
        raise ValueError(f"cannot read {path}: {' '.join(str(error).split())}") from error


def read_mask(path: Path, shape: tuple[int, ...]) -> Mask:
    """A lesion is whatever is not black: 1, 255 or a colour."""
    levels = read_scan(path).image
    if levels.shape != shape:
        raise ValueError(f"{path} is {_size(levels.shape)}, but its image is {_size(shape)}")
    lossy = path.suffix.lower() in (".jpg", ".jpeg")
    return levels > (levels.max() // 2 if lossy else 0)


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
                return Scan(
                    _to_grey(np.moveaxis(page.asarray(), page.axes.index("S"), -1)[..., :3]), None, frames
                )
    if not picture.mode.startswith(("I", "F")):
        return Scan(np.array(picture.convert("L")), None, frames)
    image = _to_grey(np.array(picture))  # Pillow inverts only those of 8 bits or fewer
    return Scan(255 - image if negative else image, None, frames)


def _read_dicom(path: Path) -> Scan:
    meta = read_file_meta_info(path)
    if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:  # pydicom unpacks it with no limit
        packed = path.read_bytes()[META_START + meta.FileMetaInformationGroupLength :]
        if len(zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, MOST_BYTES + 1)) > MOST_BYTES:
            raise ValueError(f"it unpacks to over {MOST_BYTES >> 20} MB")
    header = pydicom.dcmread(path, defer_size="1 MB")
    if "Rows" not in header or "Columns" not in header:
        raise ValueError("this DICOM file holds no image")
    _check_size((header.Rows, header.Columns))
    frames = int(header.get("NumberOfFrames") or 1)
    pixels = _first_frame(header, frames)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, header)[..., :3]
    image = _to_grey(pixels)
    if header.PhotometricInterpretation == "MONOCHROME1":
        image = 255 - image
    return Scan(image, _spacing_mm(header), frames)


def _first_frame(header: pydicom.Dataset, frames: int) -> NDArray:
    """Archives favour lossless JPEG. Pillow decodes its 8-bit form, but pydicom does not ask it to."""
    lossless = header.file_meta.TransferSyntaxUID in (JPEGLossless, JPEGLosslessSV1)
    if not lossless or header.BitsStored != 8 or header.PhotometricInterpretation.startswith("YBR"):
        return pixel_array(header, index=0)
    stream = io.BytesIO(get_frame(header.PixelData, 0, number_of_frames=frames))
    with Image.open(stream, formats=["JPEG"]) as picture:
        if picture.size != (header.Columns, header.Rows):
            raise ValueError("its picture is not of the size that its header gives")
        return np.array(picture)


def _spacing_mm(header: pydicom.Dataset) -> Spacing | None:
    """None unless the header gives exactly one usable spacing: a split screen may have two."""
    try:
        spacings = {
            (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
            for region in header.get("SequenceOfUltrasoundRegions", ())
            if region.get("RegionSpatialFormat", REGION_2D) == REGION_2D
            and region.PhysicalUnitsXDirection == region.PhysicalUnitsYDirection == UNIT_CM
        }
        ((z_mm, x_mm),) = spacings or [map(float, header.PixelSpacing)]
    except (AttributeError, TypeError, ValueError):
        return None
    return (z_mm, x_mm) if 0 < z_mm < math.inf and 0 < x_mm < math.inf else None
