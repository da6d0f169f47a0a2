import importlib.util
import shutil
import subprocess

import numpy as np
import pydicom
import pytest
import scipy.ndimage
from PIL import Image, ImageSequence
from support.recordings import made_up_run, record

from lesionscope.app.recording.reader import Recording

av, highdicom, itk = (pytest.importorskip(name) for name in ("av", "highdicom", "SimpleITK"))
PIXEL_MM = 0.07392


def export(cli, folder, kind, out, *options):
    status, _, error = cli("export", folder, "--format", kind, "-o", out, *options)
    assert status == 0, error
    return out


def check_place(image, stage_mm):
    """In ITK's left-posterior-superior frame, x is the tissue's x and y is depth."""
    assert image.GetSize() == (512, 339, 1)
    assert image.TransformIndexToPhysicalPoint((0, 0, 0)) == pytest.approx(
        (stage_mm - 255.5 * PIXEL_MM, 0, 0), abs=1e-3
    )
    far = (stage_mm + 255.5 * PIXEL_MM, 338 * PIXEL_MM, 0)
    assert image.TransformIndexToPhysicalPoint((511, 338, 0)) == pytest.approx(far, abs=1e-3)


def test_itk_finds_the_nifti_lesion_at_one_place_in_the_tissue_from_both_poses(ablation, cli, tmp_path):
    out = export(cli, ablation.folder, "nifti", tmp_path / "out")
    assert sorted(path.name for path in out.glob("*-mask.nii.gz")) == [
        f"{shot / 20:08.3f}s-mask.nii.gz" for shot in (15, 99, 111, 131)
    ]
    for shot, stage_mm in ((99, 0), (131, 5)):
        mask, image = (itk.ReadImage(out / f"{shot / 20:08.3f}s-{name}.nii.gz") for name in ("mask", "775nm"))
        check_place(mask, stage_mm)
        check_place(image, stage_mm)
        assert np.array_equal(itk.GetArrayFromImage(image)[0], ablation.maps[shot].images[1])
        pixels = itk.GetArrayFromImage(mask)[0]
        assert np.array_equal(pixels, ablation.maps[shot].probability > 0.5)
        row, column = scipy.ndimage.center_of_mass(pixels)
        assert mask.TransformContinuousIndexToPhysicalPoint((column, row, 0)) == pytest.approx(
            (0, 9, 0), abs=1.5
        )
        assert "SIMULATION" in mask.GetMetaData("descrip")


def test_dicom_has_true_geometry_levels_and_a_segmentation_of_its_image(ablation, cli, tmp_path):
    export(cli, ablation.folder, "dicom", tmp_path / "x.dcm")
    live, image = ablation.maps[131], itk.ReadImage(tmp_path / "x-780nm.dcm")
    check_place(image, 5)
    assert abs(itk.GetArrayFromImage(image)[0] - 20 * np.log10(live.images[0].clip(1e-6))).max() < 0.006
    bmode, segmentation = (
        pydicom.dcmread(tmp_path / "x.dcm"),
        highdicom.seg.segread(tmp_path / "x-segmentation.dcm"),
    )
    mask = segmentation.get_pixels_by_source_instance([bmode.SOPInstanceUID])
    assert np.array_equal(mask[0, :, :, 0], live.probability > 0.5)
    assert segmentation.FrameOfReferenceUID == bmode.FrameOfReferenceUID
    assert all("SIMULATION" in pydicom.dcmread(path).SeriesDescription for path in tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs Debian's dicom3tools")
def test_dciodvfy_finds_no_error_with_or_without_a_lesion(ablation, cli, tmp_path):
    paths = list(export(cli, ablation.folder, "dicom", tmp_path / "out", "--every", 4.9).iterdir())
    assert len(paths) == 8
    for path in paths:
        verdict = subprocess.run(["dciodvfy", path], capture_output=True, text=True)
        assert verdict.returncode == 0 and "Error" not in verdict.stderr, verdict.stderr


def outlined(frame):
    red, green, blue = np.asarray(frame.convert("RGB"), int)[36:-36].transpose(2, 0, 1)
    return ((green - red > 70) & (blue - red > 70)).sum() > 100


def test_an_mp4_runs_in_real_time_and_is_marked(ablation, cli, tmp_path):
    with av.open(
        export(cli, ablation.folder, "video", tmp_path / "v.mp4", "--start", 4.52, "--end", 5.1)
    ) as video:
        frames = [frame.to_image() for frame in video.decode(video=0)]
        assert len(frames) == 12 and video.streams.video[0].average_rate == 20
        assert "SIMULATION" in video.metadata["comment"]
    assert [outlined(frame) for frame in frames] == [True] * 10 + [False] * 2  # then the stage moves


@pytest.mark.parametrize("simulated", [True, False])
def test_only_simulated_frames_carry_the_mark(cli, tmp_path, simulated):
    record(tmp_path, made_up_run(range(20)), simulated)
    with Image.open(export(cli, tmp_path, "video", tmp_path / "v.gif")) as gif:
        assert gif.n_frames == 5 and (b"SIMULATION" in gif.info["comment"]) == simulated
        for frame in ImageSequence.Iterator(gif):
            assert (frame.convert("RGB").getpixel((gif.width // 2, 7))[0] > 200) == simulated


def test_a_missing_extra_is_named_with_its_install_command(ablation, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    status, _, error = cli("export", ablation.folder, "--format", "dicom", "-o", tmp_path / "out")
    assert status == 1 and "highdicom" in error and "pip install" in error and "[formats]" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nifti -o out --start 99", "no image"),
        ("ipasc -o out --start 99", "no complete sweep"),
        ("video -o v.gif --start 99", "no image"),
        ("dicom -o out --start 2 --end 1", "before the end"),
        ("video -o v.avi", ".mp4 or .gif"),
        ("video -o v.gif --every 0.01", "up to 600 frames"),
        ("ipasc -o recording.sqlite", "belongs to the recording"),
        ("nifti -o ..", "new or empty"),
    ],
)
def test_a_refused_export_leaves_nothing(ablation, cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, _, error = cli("export", ablation.folder, "--format", *arguments.split())
    assert status == 1 and message in error and not any(tmp_path.iterdir())


def test_a_model_trained_on_simulation_says_so_on_measured_data(ablation, cli, tmp_path, monkeypatch):
    measured = property(lambda _: False, lambda _, stored: None)
    monkeypatch.setattr(Recording, "simulated", measured, raising=False)
    export(cli, ablation.folder, "nifti", tmp_path / "x.nii")
    export(cli, ablation.folder, "dicom", tmp_path / "x.dcm")
    assert "simulation" not in itk.ReadImage(tmp_path / "x.nii").GetMetaData("descrip").lower()
    assert "trained on simulation" in itk.ReadImage(tmp_path / "x-mask.nii").GetMetaData("descrip")
    (segment,) = pydicom.dcmread(tmp_path / "x-segmentation.dcm").SegmentSequence
    assert segment.SegmentLabel == "Ablated tissue, model trained on simulation"
    with Image.open(export(cli, ablation.folder, "video", tmp_path / "x.gif", "--start", 6.3)) as gif:
        red, _, blue = np.array(gif.convert("RGB"), int)[:36, 400:650].T
    assert (red - blue > 100).sum() > 200  # amber writing
