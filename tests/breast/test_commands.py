import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support.breast import PATIENT, ellipse, region, rows, save, save_dicom, save_set, scan

from lesionscope.models.metrics import dice

LESION = ellipse()
IMAGE = scan(LESION)


@pytest.mark.parametrize("method", ["network", "epso"])
def test_a_folder_is_outlined_and_scored(cli, tmp_path, method):
    data, out = save_set(tmp_path / "set", 2), tmp_path / "out"
    status, text, _ = cli("breast", data / "images", "-o", out, "--method", method, "--truth", data / "masks")
    mask, truth = (np.array(Image.open(folder / "masks" / "0.png")) for folder in (out, data))
    lesion, normal = rows(out)
    assert status == 0
    assert set(np.unique(mask)) == {0, 255}
    assert float(lesion["dice"]) == pytest.approx(dice(mask > 0, truth), abs=1e-4)
    assert float(lesion["dice"]) > 0.85
    assert (lesion["area_px"], lesion["area_mm2"]) == (str(np.count_nonzero(mask)), "")
    alarm = int(np.array(Image.open(out / "masks" / "1.png")).any())
    assert (normal["dice"], normal["false_alarm"]) == ("", str(alarm))
    assert f"false alarms on {alarm} of 1 normal" in text
    assert "does not diagnose" in text
    assert np.array(Image.open(out / "overlays" / "0.png")).shape == (*mask.shape, 3)


def test_dicom_gives_millimetres_and_nothing_of_the_patient(cli, tmp_path):
    path = save_dicom(tmp_path / "a.DCM", IMAGE, SequenceOfUltrasoundRegions=[region(0.02, 0.01)])
    _, *printed = cli("breast", path, "-o", tmp_path / "out")
    (row,) = rows(tmp_path / "out")
    assert float(row["area_mm2"]) == pytest.approx(0.02 * int(row["area_px"]))
    assert float(row["depth_to_width"]) == pytest.approx(52 * 0.2 / (84 * 0.1), rel=0.15)
    written = b"".join(file.read_bytes() for file in (tmp_path / "out").rglob("*.*"))
    assert PATIENT[:8].encode() not in written + "".join(printed).encode()


def test_a_bad_file_a_shared_stem_and_a_formula_lose_nothing(cli, tmp_path):
    for name in ("a.png", "a.BMP", "=1+1.png"):
        save(tmp_path / name, IMAGE)
    (tmp_path / "0.png").write_text("not an image")
    status, _, errors = cli("breast", tmp_path, "-o", tmp_path / "out", "--pixel-mm", 0.1)
    assert status == 1
    assert "0.png" in errors
    assert {path.stem for path in (tmp_path / "out" / "masks").iterdir()} == {"=1+1", "a_BMP", "a_png"}
    table = {row["file"]: row for row in rows(tmp_path / "out")}
    assert table["0.png"]["status"] == "failed"
    assert float(table["'=1+1.png"]["width_mm"]) == pytest.approx(0.1 * float(table["a.png"]["width_px"]))


def test_a_missing_or_misfit_truth_costs_only_the_score(cli, tmp_path):
    images = [save(tmp_path / name, IMAGE) for name in ("a.png", "b.png")]
    save(tmp_path / "truth" / "a_mask.png", LESION[:100])
    status, _, errors = cli("breast", *images, "-o", tmp_path / "out", "--truth", tmp_path / "truth")
    assert status == 1
    assert "320 x 100" in errors
    assert "no mask for b" in errors
    assert [(row["status"], row["lesions"]) for row in rows(tmp_path / "out")] == [("not scored", "1")] * 2


def test_a_data_sets_own_masks_are_never_replaced(cli, tmp_path):
    truth = save_set(tmp_path, 2) / "masks" / "0.png"
    before, command = truth.read_bytes(), ("breast", tmp_path / "images", "-o", tmp_path)
    assert "hand-drawn" in cli(*command)[2]
    assert "hand-drawn" in cli(*command, "--overwrite")[2]
    assert "over the inputs" in cli(*command, "--overwrite", "--truth", truth.parent)[2]
    assert truth.read_bytes() == before


def test_earlier_results_are_replaced_only_on_request_and_none_stays_stale(cli, tmp_path):
    images, out = [save(tmp_path / name, IMAGE) for name in ("a.png", "b.png")], tmp_path / "out"
    command = ("breast", *images, "-o", out)
    assert cli(*command)[0] == 0
    save(images[0], 0 * IMAGE)
    images[1].write_text("damaged since")
    assert "--overwrite" in cli(*command)[2]
    assert np.array(Image.open(out / "masks" / "a.png")).any()
    assert cli(*command, "--overwrite")[0] == 1
    assert not np.array(Image.open(out / "masks" / "a.png")).any()
    assert not list(out.glob("*/b.png"))


def test_masks_among_the_images_are_joined_and_never_taken_for_images(cli, tmp_path):
    left = np.arange(LESION.shape[1]) < 150
    files = {"a": IMAGE, "a_mask": LESION & left, "a_mask_1": LESION & ~left, "b": IMAGE}
    for name, pixels in files.items():
        save(tmp_path / f"{name}.png", pixels)
    _, text, errors = cli("breast", tmp_path, "-o", tmp_path / "out", "--truth", tmp_path)
    scored, unscored = rows(tmp_path / "out")
    mask = np.array(Image.open(tmp_path / "out" / "masks" / "a.png"))
    assert float(scored["dice"]) == pytest.approx(dice(mask > 0, LESION), abs=1e-4)
    assert unscored["status"] == "not scored"
    assert "no mask for b" in errors
    assert "2 of 2" in text


def test_outlining_needs_neither_torch_nor_qt(tmp_path):
    code = (
        "import sys; sys.modules.update(torch=None, onnx=None, PyQt6=None);"
        "from lesionscope.app.cli.main import main; sys.exit(main())"
    )
    subprocess.run(
        [sys.executable, "-c", code, "breast", save(tmp_path / "a.png", IMAGE), "-o", tmp_path], check=True
    )
    assert rows(tmp_path)[0]["lesions"] == "1"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--hold-out", 1], "Otsu"),
        (["--hold-out", 1, "--swarms"], "425 evaluations"),
        (["--hold-out", 0, "--fit-ranking"], "weakest rim"),
    ],
)
def test_the_benchmark_runs(cli, tmp_path, options, expected):
    status, text, _ = cli("breast-benchmark", save_set(tmp_path, 2), *options)
    assert status == 0
    assert expected in text
