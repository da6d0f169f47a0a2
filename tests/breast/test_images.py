import io
from pathlib import Path

import numpy as np
import pydicom
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom.data import get_testdata_file
from pydicom.uid import JPEGBaseline8Bit, RLELossless
from support.breast import ellipse, region, save, save_dicom, scan

from lesionscope.app.breast.folders import list_images, output_names
from lesionscope.app.breast.images import read_mask, read_scan

IMAGE = scan(ellipse())
COLOUR = np.dstack([IMAGE] * 3)
DEEP = IMAGE.astype(np.uint16)


def differs_by(path):
    return np.abs(read_scan(path).image - IMAGE.astype(int)).mean()


@pytest.mark.parametrize(
    ("name", "pixels", "levels"),
    [
        ("a.PNG", IMAGE, 0),
        ("a.bmp", COLOUR, 0),
        ("a.JPG", COLOUR, 4),
        ("a.png", np.dstack([COLOUR, IMAGE * 0 + 255]), 0),
        ("a.png", DEEP * 257, 0),
        ("a.TIFF", DEEP * 16, 1),
        ("a.tif", (DEEP * 257).astype(">u2"), 0),
        ("a.tif", IMAGE.astype(np.float32) / 255, 0),
    ],
)
def test_pictures_read_alike(tmp_path, name, pixels, levels):
    assert differs_by(save(tmp_path / name, pixels)) <= levels


@pytest.mark.parametrize(
    ("pixels", "interpretation", "compression"),
    [
        (IMAGE, "MONOCHROME2", RLELossless),
        (255 - IMAGE, "MONOCHROME1", None),
        (DEEP * 257, "MONOCHROME2", None),
        (IMAGE.astype(np.int16) * 4 - 500, "MONOCHROME2", None),
        (COLOUR, "RGB", None),
        (np.dstack([IMAGE, IMAGE * 0 + 128, IMAGE * 0 + 128]), "YBR_FULL", None),
        (np.stack([IMAGE, IMAGE * 0]), "MONOCHROME2", None),
    ],
)
def test_dicom_files_read_alike(tmp_path, pixels, interpretation, compression):
    save_dicom(tmp_path / "IM0001", pixels, interpretation, compression)
    (path,) = list_images([tmp_path]).scans
    assert differs_by(path) <= (8 if pixels.min() < 0 else 0)


def test_a_dicom_palette_is_applied(tmp_path):
    fields = {}
    for colour in ("Red", "Green", "Blue"):
        fields[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        fields[f"{colour}PaletteColorLookupTableData"] = (257 * np.arange(256, dtype="<u2"))[::-1].tobytes()
    assert differs_by(save_dicom(tmp_path / "a.dcm", 255 - IMAGE, "PALETTE COLOR", **fields)) == 0


def test_a_jpeg_inside_dicom_is_decoded(tmp_path):
    file = pydicom.dcmread(save_dicom(tmp_path / "a.dcm", COLOUR, "YBR_FULL"))
    Image.fromarray(COLOUR).save(jpeg := io.BytesIO(), "JPEG", quality=95)
    file.PixelData = pydicom.encaps.encapsulate([jpeg.getvalue()])
    file.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
    file.save_as(tmp_path / "a.dcm")
    assert differs_by(tmp_path / "a.dcm") < 2


@pytest.mark.parametrize(
    ("fields", "spacing_mm"),
    [
        ({}, None),
        ({"PixelSpacing": [0.2, 0.1]}, (0.2, 0.1)),
        ({"PixelSpacing": [0, 0]}, None),
        ({"SequenceOfUltrasoundRegions": [region(1, 1, 4, 3), region(0.02, 0.01)]}, (0.2, 0.1)),
        ({"SequenceOfUltrasoundRegions": [region(0.02, 0.02), region(0.01, 0.01)]}, None),
    ],
)
def test_spacing_is_read_only_where_it_is_certain(tmp_path, fields, spacing_mm):
    assert read_scan(save_dicom(tmp_path / "a.dcm", IMAGE, **fields)).spacing_mm == spacing_mm


@pytest.mark.parametrize("shape", [(8, 100), (40, 9000)])
def test_sizes_past_the_limits_are_refused(tmp_path, shape):
    with pytest.raises(ValueError, match="each side must be 32 to 8192"):
        read_scan(save(tmp_path / "a.png", np.zeros(shape, np.uint8)))


@pytest.mark.parametrize("pixels", [ellipse(), ellipse().astype(np.uint8), ellipse() * np.uint16(65535)])
def test_masks_read_alike(tmp_path, pixels):
    assert (read_mask(save(tmp_path / "a.png", pixels), IMAGE.shape) == ellipse()).all()


@pytest.mark.parametrize("level", [0, 255])
def test_a_mask_may_be_painted_on_a_transparent_layer(tmp_path, level):
    layer = np.dstack([np.full_like(COLOUR, level), ellipse() * np.uint8(255)])
    assert (read_mask(save(tmp_path / "a.png", layer), IMAGE.shape) == ellipse()).all()


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [(IMAGE, "not a mask"), (~ellipse(), "background"), (ellipse() + np.uint8(1), "background")],
)
def test_what_would_be_measured_as_one_huge_lesion_is_no_mask(tmp_path, pixels, cause):
    with pytest.raises(ValueError, match=cause):
        read_mask(save(tmp_path / "a.png", pixels), IMAGE.shape)


def test_a_mammogram_is_not_taken_for_ultrasound(tmp_path):
    with pytest.raises(ValueError, match="MG, not ultrasound"):
        read_scan(save_dicom(tmp_path / "a.dcm", IMAGE, Modality="MG"))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".dcm"])
@given(place=st.integers(0, 700), noise=st.binary(max_size=6), cut=st.booleans())
def test_a_damaged_file_reads_or_is_refused_by_name(tmp_path_factory, suffix, place, noise, cut):
    path = tmp_path_factory.getbasetemp() / f"damaged{suffix}"
    content = (save_dicom if suffix == ".dcm" else save)(path, IMAGE[:40, :40]).read_bytes()
    path.write_bytes(content[:place] + noise + (b"" if cut else content[place + len(noise) :]))
    try:
        image = read_scan(path).image
    except ValueError as error:
        assert path.name in str(error)
    else:
        assert (image.ndim, image.dtype) == (2, np.uint8)


@given(st.lists(st.sampled_from(["a.png", "A.PNG", "a.jpg", "a_png.png", "a_png_2.bmp", "b.png", "1.2.3"])))
def test_output_names_never_collide(tmp_path_factory, files):
    names = output_names([tmp_path_factory.getbasetemp() / file for file in files])
    assert len({name.casefold() for name in names}) == len(files)


def test_lossless_jpeg_in_dicom_needs_no_plug_in():
    """pydicom ships one picture in both encodings."""
    jpeg, plain = (get_testdata_file(f"SC_rgb_{kind}.dcm", download=False) for kind in ("jpeg_gdcm", "rle"))
    expected = pydicom.dcmread(plain).pixel_array @ (0.299, 0.587, 0.114)
    assert read_scan(Path(jpeg)).image == pytest.approx(expected, abs=0.51)


@pytest.mark.parametrize("pixels", [IMAGE, 257 * DEEP])
def test_a_tiff_whose_zero_is_white_is_not_read_as_a_negative(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "a.tif", ~pixels, photometric="miniswhite")
    assert differs_by(tmp_path / "a.tif") == 0


@pytest.mark.parametrize("factor", [1, 16, 257])
def test_sixteen_bit_colour_keeps_its_low_bits(tmp_path, factor):
    grey = np.tile(np.arange(256, dtype=np.uint16), (40, 1))
    tifffile.imwrite(tmp_path / "scan.tif", np.dstack([grey * factor] * 3), photometric="rgb")
    assert abs(read_scan(tmp_path / "scan.tif").image - grey.astype(int)).max() <= 1
