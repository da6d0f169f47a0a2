"""DICOM files as scanners and archives write them: sizes are right, or absent with the reason."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom.data import get_testdata_file
from support.breast import ellipse, region, rows, save, save_dicom, scan

from lesionscope.app.breast.folders import list_images
from lesionscope.app.breast.images import read_scan
from lesionscope.models.metrics import dice

LESION = ellipse()  # 85 pixels wide and 53 deep
IMAGE = scan(LESION)
LEFT, RIGHT = (0, 319, 0, 239), (400, 719, 0, 239)


def beside(left, right):
    return np.hstack([left, np.zeros((240, 80), left.dtype), right])


@pytest.fixture
def run(cli, tmp_path):
    def outline(pixels, regions, *options, **fields):
        path = save_dicom(tmp_path / "a.dcm", pixels, SequenceOfUltrasoundRegions=regions, **fields)
        status, _, errors = cli("breast", path, "-o", tmp_path / "out", *options)
        assert status == 0, errors
        return rows(tmp_path / "out")[0], np.array(Image.open(tmp_path / "out/masks/a.png")) > 0, errors

    return outline


@pytest.fixture
def measure(run, tmp_path):
    def given_mask(mask, regions, *options, **fields):
        folder = save(tmp_path / "drawn" / "a.png", mask).parent
        row, _, errors = run(
            np.full(mask.shape, 99, np.uint8), regions, "--masks", folder, *options, **fields
        )
        return row, errors

    return given_mask


@pytest.mark.parametrize("method", ["network", "epso"])
def test_each_pane_of_a_dual_view_is_outlined_by_itself(run, method):
    regions = [region(0.01, 0.01, box=LEFT), region(0.01, 0.01, box=RIGHT)]
    row, mask, _ = run(beside(IMAGE, IMAGE), regions, "--method", method)
    assert dice(mask, beside(LESION, LESION)) > 0.85
    assert (row["lesions"], float(row["width_mm"])) == ("2", pytest.approx(8.5, rel=0.1))


def test_a_lesion_takes_the_scale_of_its_own_pane(measure):
    regions = [region(0.01, 0.01, box=LEFT), region(0.03, 0.03, box=RIGHT)]
    small = ellipse(radii=(20, 30))  # fewer pixels, but more millimetres
    row, _ = measure(beside(LESION, small), regions)
    assert float(row["width_mm"]) == pytest.approx(61 * 0.3)
    assert float(row["total_area_mm2"]) == pytest.approx(0.01 * LESION.sum() + 0.09 * small.sum())


@pytest.mark.parametrize("method", ["network", "epso"])
def test_nothing_is_outlined_in_a_banner_or_in_air(run, method):
    air = np.random.default_rng(0).integers(0, 6, (300, 320), np.uint8)
    air[:12, 100:220:2] = 150  # the probe's own ringing
    regions = [region(0.01, 0.01, box=(0, 319, 240, 539))]
    _, mask, errors = run(np.vstack([IMAGE, air]), regions, "--method", method)
    assert not mask.any()
    assert "no tissue" in errors


def test_a_doppler_spectrum_is_not_outlined(run):
    _, mask, errors = run(IMAGE, [region(1, 1, 4, spatial_format=3, box=LEFT, data_type=3)])
    assert not mask.any()
    assert "no 2D ultrasound region" in errors


def test_a_colour_box_is_no_pane_of_its_own(measure):
    regions = [
        region(0.01, 0.01, box=(140, 250, 40, 160), data_type=2),
        region(0.01, 0.01, box=(0, 320, 0, 240)),
    ]
    row, _ = measure(LESION, regions)
    assert (row["lesions"], row["width_mm"]) == ("1", "8.5")


@pytest.mark.parametrize(
    ("regions", "fields", "reason"),
    [
        ([region(0.01, 0.01, box=(0, 639, 0, 479))], {"PixelSpacing": [0.1, 0.1]}, "shrunk or cropped"),
        ([region(0.01, 0.01, box=LEFT), region(0.02, 0.02, box=LEFT)], {}, "different scales"),
        ([region(0.01, 0.01, box=LEFT)], {"PixelAspectRatio": [2, 1]}, "contradicts"),
        ([region(0.01, 0.01, box=LEFT)], {"PixelSpacing": [0.05, 0.05]}, "contradicts its region's"),
        ([], {"PixelSpacing": [1, 1]}, "no scanner has"),
    ],
)
def test_a_doubtful_scale_gives_no_size_and_says_why(measure, regions, fields, reason):
    row, errors = measure(LESION, regions, **fields)
    assert (row["width_px"], row["width_mm"], row["total_area_mm2"]) == ("85.0", "", "")
    assert reason in row["why_no_size"]
    assert reason in errors


def test_pixels_that_are_not_square_keep_their_shape(measure):
    row, _ = measure(LESION, [], PixelAspectRatio=[2, 1])
    assert float(row["depth_to_width"]) == pytest.approx(2 * 53 / 85, abs=1e-4)
    assert row["major_axis_px"] == ""
    row, _ = measure(LESION, [], "--pixel-mm", 0.1, "--overwrite", PixelAspectRatio=[2, 1])
    assert (row["width_mm"], row["depth_mm"]) == ("8.5", "10.6")


@pytest.mark.parametrize("header", ["implicit", "explicit", "with file meta"])
def test_a_file_with_no_preamble_is_found_and_read(tmp_path, header):
    path = save_dicom(tmp_path / "IM1", IMAGE)
    if header == "with file meta":
        path.write_bytes(path.read_bytes()[132:])
    else:
        bare = pydicom.Dataset(dict(pydicom.dcmread(path).items()))
        bare.save_as(path, implicit_vr=header == "implicit", little_endian=True)
    (tmp_path / "notes").write_bytes(b"\x08\x00 not DICOM")
    assert list_images([tmp_path]).scans == [path]
    assert (read_scan(path).image == IMAGE).all()


def test_a_real_scanners_shrunk_file_has_no_size():
    """pydicom's sample is 320 pixels wide, and its region reaches to column 595."""
    (pane,) = read_scan(Path(get_testdata_file("examples_ybr_color.dcm", download=False))).panes
    assert pane.spacing_mm is None
    assert "does not fit" in pane.why_no_size


@given(st.lists(st.tuples(st.tuples(*[st.integers(0, 45)] * 4), st.floats(), st.integers(0, 4)), max_size=4))
def test_any_regions_give_panes_inside_the_image(tmp_path_factory, drawn):
    regions = [region(cm, cm, spatial_format=kind, box=box) for box, cm, kind in drawn]
    path = tmp_path_factory.getbasetemp() / "regions.dcm"
    for pane in read_scan(save_dicom(path, IMAGE[:40, :40], SequenceOfUltrasoundRegions=regions)).panes:
        assert all(0 <= side.start < side.stop <= 40 for side in pane.box)
        assert bool(pane.spacing_mm) != bool(pane.why_no_size)
