"""Public data sets' layouts, and `cases.csv` as people save it."""

import numpy as np
import pytest
from support.breast import ellipse, read_cases, rows, save, save_set, scan

from lesionscope.app.breast.cases import NearbyCases
from lesionscope.app.breast.dataset import read_sets
from lesionscope.app.breast.folders import MaskFolder, list_images

LESION = ellipse()
IMAGE = scan(LESION)
LAYOUTS = {
    "BUSI": {"benign/b (1).png": ["benign/b (1)_mask.png", "benign/b (1)_mask_1.png"]},
    "BrEaST": {
        "case001.png": ["case001_other1.png", "case001_tumor.png"],
        "case002.png": ["case002_tumor.png"],
    },
    "BUS-BRA": {"Images/bus_0001-l.png": ["Masks/mask_0001-l.png"]},
    "side by side": {"bus_0001-l.png": ["mask_0001-l.png"], "x.png": ["x-GT.jpg"]},
    "no separator": {"img001.png": ["mask001.png"], "b2.png": ["b2mask.png"]},
    "a word for each": {"1 Benign Image.bmp": ["1 Benign Mask.tif"], "2_img.png": ["2_roi.png"]},
    "two words": {"a.png": ["a_tumor_mask.png"], "b.png": ["b.png_mask.png"]},
    "UDIAT": {"original/000001.png": ["GT/000001.png"]},
    "by class": {f"{kind}/images/1.png": [f"{kind}/masks/1.png"] for kind in ("benign", "tumor")},
    "scans named like masks": {"left.png": ["left_mask.png"], "left_tumor.png": ["left_tumor_mask.png"]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scans_are_paired_with_their_masks(tmp_path, layout):
    expected = {
        save(tmp_path / image, IMAGE): [save(tmp_path / mask, LESION * np.uint8(255)) for mask in masks]
        for image, masks in LAYOUTS[layout].items()
    }
    assert {case.image_path: case.mask_paths for case in read_cases(tmp_path)} == expected


def test_a_scan_never_borrows_anothers_mask(tmp_path):
    scans = [save(tmp_path / name, IMAGE) for name in ("p1/a.png", "p2/a.png", "x_1.png", "y_1.png")]
    own = save(tmp_path / "p1/a_mask.png", LESION)
    save(tmp_path / "mask_1.png", LESION)
    masks = MaskFolder(tmp_path, scans)
    assert masks.find(scans[0]) == [own]
    with pytest.raises(ValueError, match="no mask for a, such as a_mask"):
        masks.find(scans[1])
    with pytest.raises(ValueError, match="or of another scan"):
        masks.find(scans[2])


def test_one_scan_by_itself_takes_no_mask_of_its_neighbour(tmp_path):
    left, _ = (save(tmp_path / name, IMAGE) for name in ("left.png", "left_tumor.png"))
    save(tmp_path / "left_tumor_mask.png", LESION)
    with pytest.raises(ValueError, match="no mask for left"):
        MaskFolder(tmp_path, [left]).find(left)


def test_no_scan_is_passed_over_for_its_folders_looks(tmp_path):
    enlarged = save(tmp_path / "set_with_GT/images/a.png", IMAGE.repeat(3, 0).repeat(3, 1))
    save(tmp_path / "set_with_GT/masks/a.png", LESION)
    (tmp_path / "set_with_GT/measurements.csv").write_text("name,size\na,3\n")
    assert list_images([tmp_path]).scans == [enlarged]


def test_a_row_is_found_after_excel_dropped_its_zeros_and_only_in_a_table_above(tmp_path):
    image = save(tmp_path / "ours/007.png", IMAGE)
    other = save(tmp_path / "theirs/007.png", IMAGE)
    (tmp_path / "ours/cases.csv").write_text("name,pixel_size_mm\n7,0.08\n")
    assert NearbyCases().read_scaled(image).spacing_mm == (0.08, 0.08)
    assert NearbyCases().read_scaled(image.parent / ".." / "theirs" / other.name).spacing_mm is None


def test_subfolders_are_read_but_not_masks_or_earlier_results(cli, tmp_path):
    for patient in ("p1", "p2"):
        save(tmp_path / patient / "a.png", IMAGE)
        save(tmp_path / patient / "a_tumor.png", LESION)
    for _ in range(2):
        status, text, _ = cli("breast", tmp_path, "-o", tmp_path / "out", "--truth", tmp_path, "--overwrite")
        assert (status, [row["name"] for row in rows(tmp_path / "out")]) == (0, ["p1_a", "p2_a"])
    assert "Taken for masks, and not outlined: 2" in text
    assert "is a mask" in cli("breast", tmp_path / "p1/a_tumor.png", "-o", tmp_path / "none")[2]
    assert len(list_images([tmp_path]).scans) == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("mark", ",;\t")
def test_a_spreadsheets_cases_file_reads_the_same(tmp_path, encoding, mark):
    plain = read_cases(save_set(tmp_path, 3))
    text = "Études 2026,\r\n\r\nName, Split_Group\r\n0, p0\r\n1.PNG,p0\r\nimages\\2.png,p1\r\n,\r\n"
    (tmp_path / "cases.csv").write_bytes(text.replace(",", mark).encode(encoding))
    assert read_cases(tmp_path) == plain
    assert [case.group for case in plain] == ["p0", "p0", "p1"]


def test_a_patient_is_one_group_in_any_case_and_any_folder(tmp_path):
    folders = [save_set(tmp_path / name, 2) for name in "ab"]
    (folders[0] / "cases.csv").write_text("name,split_group\n0,p1\n1,P1 \n")
    (folders[1] / "cases.csv").write_text("name,split_group\n0,p1\n1,p2\n")
    groups = [case.group for cases in read_sets(folders).values() for case in cases]
    assert groups == ["p1", "p1", "p1", "p2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0,a\n1,b\n", "no heading"),
        ("name,split_group\n0,a\n", "no split_group for 1"),
        ("name,split_group\n0,a\n1,a\n1,b\n", "more than one split_group"),
    ],
)
def test_a_bad_cases_file_is_explained(tmp_path, content, cause):
    (save_set(tmp_path, 2) / "cases.csv").write_text(content)
    with pytest.raises(ValueError, match=cause):
        read_cases(tmp_path)


@pytest.mark.parametrize(
    ("heading", "cell", "width_mm", "reason"),
    [
        ("pixel_size_cm", "0.008", "6.8", ""),
        ("Pixel size (mm)", "0,08", "6.8", ""),
        ("pixel size µm", "80", "6.8", ""),
        ("pixel_size_mm", "n/a", "", "no pixel size"),
        ("Pixel_size", "0.008", "", "needs a unit"),
        ("pixel_size_mm", "80", "", "as no scanner does"),
        ("pixel_size_mm", "small", "", "row 2"),
    ],
)
def test_masks_drawn_elsewhere_are_measured_at_the_tables_pixel_size(
    cli, tmp_path, heading, cell, width_mm, reason
):
    save(tmp_path / "images/a.png", IMAGE)
    save(tmp_path / "masks/a.png", LESION)  # 85 pixels wide
    (tmp_path / "cases.csv").write_text(f"name;{heading}\na;{cell}\n", "cp1252")
    status, *_ = cli("breast", tmp_path / "images", "--masks", tmp_path / "masks", "-o", tmp_path / "out")
    (row,) = rows(tmp_path / "out")
    assert (status, row["review"], row["area_px"]) == (0, "corrected", str(LESION.sum()))
    assert row["width_mm"] == width_mm
    assert reason in row["why_no_size"]
