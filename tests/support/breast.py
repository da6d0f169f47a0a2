"""Drawn breast scans whose lesion is known, and DICOM files of them."""

import csv

import numpy as np
import pydicom
from PIL import Image
from pydicom.uid import UltrasoundImageStorage, generate_uid
from scipy import ndimage

from lesionscope.app.breast.dataset import read_sets

SHAPE = (240, 320)
MARGIN_ROWS = (30, 180)
PATIENT = "Quixotte^Zenobia"


def ellipse(centre=(100, 150), radii=(26, 42), shape=SHAPE):
    z, x = np.indices(shape)
    return ((z - centre[0]) / radii[0]) ** 2 + ((x - centre[1]) / radii[1]) ** 2 <= 1


def scan(lesion=None, seed=0, shadow=False):
    """Speckled tissue between two bright lines."""
    echo = np.full(SHAPE, 120.0)
    echo[: MARGIN_ROWS[0]], echo[MARGIN_ROWS[1] :] = 85, 70
    for row in MARGIN_ROWS:
        echo[row - 3 : row + 3] = 220
    if shadow:
        echo[40:, 250:285] *= 0.15
    if lesion is not None:
        echo[lesion] = 25
    speckle = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), (0.7, 1.5))
    return (
        (ndimage.gaussian_filter(echo, 1) * (1 + 0.2 * speckle / speckle.std())).clip(0, 255).astype(np.uint8)
    )


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def rows(folder, name="measurements.csv"):
    return list(csv.DictReader((folder / name).read_text("utf-8-sig").splitlines()))


def read_cases(folder):
    return read_sets([folder])[folder]


def save_set(folder, count):
    """Images, masks and groups; the last image is normal."""
    for index in range(count):
        lesion = ellipse((90 + 3 * index, 120 + 8 * index)) & (index < count - 1)
        save(folder / "images" / f"{index}.png", scan(lesion, index))
        save(folder / "masks" / f"{index}.png", lesion)
    (folder / "cases.csv").write_text(
        "name,split_group\n" + "".join(f"{i},p{i // 2}\n" for i in range(count))
    )
    return folder


def region(z_cm, x_cm, units=3, spatial_format=1, box=None, data_type=1):
    """`box` is the first and last column, then the first and last row."""
    item = pydicom.Dataset()
    if box:
        item.RegionLocationMinX0, item.RegionLocationMaxX1 = box[:2]
        item.RegionLocationMinY0, item.RegionLocationMaxY1 = box[2:]
    item.RegionDataType = data_type
    item.RegionSpatialFormat = spatial_format
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = units
    item.PhysicalDeltaY, item.PhysicalDeltaX = z_cm, x_cm
    return item


def save_dicom(path, pixels, interpretation="MONOCHROME2", compression=None, **fields):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = UltrasoundImageStorage, generate_uid()
    file.PatientName = PATIENT
    file.set_pixel_data(pixels, interpretation, 8 * pixels.itemsize)
    file.update(fields)
    if compression:
        file.compress(compression)
    file.save_as(path, enforce_file_format=True)
    return path
