"""Read a DICOM file's first frame, and where its header says that the ultrasound lies."""

import io
import math
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom.encaps import get_frame
from pydicom.filereader import read_dataset
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import pixel_array
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    JPEGLossless,
    JPEGLosslessSV1,
)

from ...models.breast.frame import Box
from .scan import LEAST_PIXEL_MM, NO_PIXEL_SIZE, Pane, Spacing, is_plausible_aspect, whole

PREAMBLE_BYTES, MAGIC = 128, b"DICM"
# With no preamble, a file starts at once with an element of group 0002 or 0008.
FIRST_GROUPS = (b"\x02\x00", b"\x08\x00", b"\x00\x08")
UID_ROOT = b"1.2.840.10008"  # of the standard's own UIDs, one of which soon follows
META_GROUP = 2
MOST_BYTES = 2**28  # of a deflated file, unpacked
UNDEFINED_LENGTH = 0xFFFFFFFF  # compressed pixel data runs to an end mark
MOST_PANES = 16
SCALE_TOLERANCE = 0.02
PLACEHOLDER_PIXEL_MM = 1.0  # converters write this where they know no scale; no scanner's pixel is as large
# A hospital's folder for one patient often holds these beside the ultrasound.
OTHER_MODALITIES = ("CR", "CT", "DX", "MG", "MR", "NM", "PT", "RF", "XA")
# By (implicit VR, little endian).
PLAIN_SYNTAXES = {
    (True, True): ImplicitVRLittleEndian,
    (False, True): ExplicitVRLittleEndian,
    (False, False): ExplicitVRBigEndian,
}
# Codes of the US Region Calibration module, DICOM PS3.3 C.8.5.5.
FORMAT_NONE, FORMAT_2D = 0, 1
IMAGE_DATA_TYPES = (0, 1, 2)  # not stated, tissue, colour flow
UNIT_CM = 3


class Layout(NamedTuple):
    panes: tuple[Pane, ...]
    notes: tuple[str, ...] = ()


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1024)
    has_no_preamble = start.startswith(FIRST_GROUPS) and UID_ROOT in start
    return has_no_preamble or start[PREAMBLE_BYTES:].startswith(MAGIC)


def read_header(path: Path) -> pydicom.Dataset:
    """The file's elements; the pixels are not read until they are asked for."""
    _check_unpacked_size(path)
    header = pydicom.dcmread(path, defer_size="1 MB", force=True)
    if "Rows" not in header or "Columns" not in header:
        raise ValueError("this DICOM file holds no image")
    if header.get("Modality") in OTHER_MODALITIES:
        raise ValueError(f"its modality is {header.Modality}, not ultrasound")
    pixels = header.get_item("PixelData", keep_deferred=True)
    if max(path.stat().st_size, MOST_BYTES) < getattr(pixels, "length", 0) < UNDEFINED_LENGTH:
        raise ValueError("it is damaged: it declares more pixel data than it holds")
    if "TransferSyntaxUID" not in header.file_meta:
        implicit, little_endian = header.original_encoding
        header.file_meta.TransferSyntaxUID = PLAIN_SYNTAXES[bool(implicit), bool(little_endian)]
    return header


def _check_unpacked_size(path: Path) -> None:
    """pydicom unpacks a deflated file with no limit."""
    with path.open("rb") as file:
        if file.read(PREAMBLE_BYTES + len(MAGIC))[PREAMBLE_BYTES:] != MAGIC:
            file.seek(0)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != META_GROUP)
        if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
            unpacked = zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), MOST_BYTES + 1)
            if len(unpacked) > MOST_BYTES:
                raise ValueError(f"it unpacks to over {MOST_BYTES >> 20} MB")


def count_frames(header: pydicom.Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def first_frame(header: pydicom.Dataset) -> NDArray:
    """(z, x) levels or (z, x, RGB) colours."""
    pixels = _decode_first_frame(header)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(pixels, header)[..., :3]
    return pixels


def _decode_first_frame(header: pydicom.Dataset) -> NDArray:
    """Archives favour lossless JPEG. Pillow decodes its 8-bit form, but pydicom does not ask it to."""
    lossless = header.file_meta.TransferSyntaxUID in (JPEGLossless, JPEGLosslessSV1)
    if not lossless or header.BitsStored != 8 or header.PhotometricInterpretation.startswith("YBR"):
        return pixel_array(header, index=0)
    stream = io.BytesIO(get_frame(header.PixelData, 0, number_of_frames=count_frames(header)))
    with Image.open(stream, formats=["JPEG"]) as picture:
        if picture.size != (header.Columns, header.Rows):
            raise ValueError("its picture is not of the size that its header gives")
        return np.array(picture)


def read_layout(header: pydicom.Dataset) -> Layout:
    """The panes that hold 2D ultrasound, each with its own scale. With no regions, all of the image."""
    shape = (header.Rows, header.Columns)
    aspect = _pixel_aspect(header)
    file_spacing_mm = _positive_pair(header, "PixelSpacing")
    regions = [
        region
        for region in header.get("SequenceOfUltrasoundRegions") or ()
        if region.get("RegionSpatialFormat") != FORMAT_NONE or _region_spacing_mm(region)
    ]
    if not regions:
        return Layout((_pane(whole(shape), file_spacing_mm, aspect),))
    pictures = [region for region in regions if _shows_tissue(region)]
    if not pictures:
        return Layout((), ("its header declares no 2D ultrasound region, so nothing is outlined",))
    if len(pictures) > MOST_PANES:
        raise ValueError(f"it declares {len(pictures)} ultrasound regions, and the limit is {MOST_PANES}")
    boxes = [_region_box(region, shape) for region in pictures]
    if not all(boxes):
        reason = "an ultrasound region does not fit the image, which may have been shrunk or cropped since"
        return Layout((_pane(whole(shape), None, aspect)._replace(why_no_size=reason),))
    panes = [
        _pane(box, _region_spacing_mm(region) or (file_spacing_mm if len(boxes) == 1 else None), aspect)
        for region, box in zip(pictures, boxes, strict=True)
        if box
    ]
    if len(panes) == 1:
        panes = [_unless_contradicted(panes[0], file_spacing_mm)]
    return Layout(_without_overlays(panes))


def _shows_tissue(region: pydicom.Dataset) -> bool:
    """Not M-mode, a Doppler spectrum, a trace or a colour bar."""
    is_2d = region.get("RegionSpatialFormat") in (None, FORMAT_NONE, FORMAT_2D)
    return is_2d and region.get("RegionDataType") in (None, *IMAGE_DATA_TYPES)


def _region_box(region: pydicom.Dataset, shape: tuple[int, int]) -> Box | None:
    """None if it does not lie in the image. Some scanners give the last row or column one too high."""
    sides = []
    for axis, size in zip("YX", shape, strict=True):
        first = region.get(f"RegionLocationMin{axis}0")
        last = region.get(f"RegionLocationMax{axis}1")
        if first is None or last is None:
            first, last = 0, size - 1
        if not 0 <= first < last <= size:
            return None
        sides.append(slice(first, min(last + 1, size)))
    return sides[0], sides[1]


def _region_spacing_mm(region: pydicom.Dataset) -> Spacing | None:
    if not region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == UNIT_CM:
        return None
    z_cm, x_cm = (abs(region.get(f"PhysicalDelta{axis}") or 0) for axis in "YX")
    return (10 * z_cm, 10 * x_cm) if 0 < z_cm < math.inf and 0 < x_cm < math.inf else None


def _positive_pair(header: pydicom.Dataset, keyword: str) -> tuple[float, float] | None:
    """An element's (vertical, horizontal) values, if it has two usable ones."""
    try:
        vertical, horizontal = map(float, header[keyword].value)
    except (KeyError, TypeError, ValueError):
        return None
    return (vertical, horizontal) if 0 < vertical < math.inf and 0 < horizontal < math.inf else None


def _pixel_aspect(header: pydicom.Dataset) -> float:
    height, width = _positive_pair(header, "PixelAspectRatio") or (1, 1)
    return height / width


def _pane(box: Box, spacing_mm: Spacing | None, aspect: float) -> Pane:
    """An aspect of 1 is often a mere default, so only another value can contradict a spacing."""
    if not is_plausible_aspect(aspect):
        return Pane(box, None, None, f"no scanner has the header's pixel aspect ratio, {aspect:g}")
    if spacing_mm is None:
        return Pane(box, None, aspect, NO_PIXEL_SIZE)
    if not _is_plausible(spacing_mm):
        return Pane(box, None, aspect, f"no scanner has the header's pixel size, {spacing_mm[1]:g} mm")
    spacing_aspect = spacing_mm[0] / spacing_mm[1]
    if aspect != 1 and not math.isclose(aspect, spacing_aspect, rel_tol=SCALE_TOLERANCE):
        return Pane(box, None, None, "the header's pixel aspect ratio contradicts its pixel spacing")
    return Pane(box, spacing_mm, spacing_aspect, "")


def _is_plausible(spacing_mm: Spacing) -> bool:
    sides_fit = all(LEAST_PIXEL_MM <= side_mm < PLACEHOLDER_PIXEL_MM for side_mm in spacing_mm)
    return sides_fit and is_plausible_aspect(spacing_mm[0] / spacing_mm[1])


def _unless_contradicted(pane: Pane, file_spacing_mm: Spacing | None) -> Pane:
    """A program that resizes an image may update PixelSpacing, and leave the region as it was."""
    if not (pane.spacing_mm and file_spacing_mm and _is_plausible(file_spacing_mm)):
        return pane
    if np.allclose(pane.spacing_mm, file_spacing_mm, rtol=SCALE_TOLERANCE):
        return pane
    return pane._replace(spacing_mm=None, why_no_size="the header's pixel spacing contradicts its region's")


def _without_overlays(panes: list[Pane]) -> tuple[Pane, ...]:
    """Largest first. A colour-flow box is a region of its own, but only a part of the pane beneath it."""
    kept: list[Pane] = []
    for pane in sorted(panes, key=lambda each: -each.area_px):
        for index, beneath in enumerate(kept):
            if beneath.shared_px(pane) < pane.area_px / 2:
                continue
            if pane.spacing_mm is None or beneath.has_scale_of(pane):
                break
            if beneath.box == pane.box:
                kept[index] = Pane(pane.box, None, None, "two regions give this place different scales")
                break
        else:
            kept.append(pane)
    return tuple(kept)
