import io
import zipfile

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.files import brightest, line, record, write_mat

from lesionscope.app.formats.readers import Hints, open_file, reconstruct

GEOMETRY = ("--rate-mhz", 40, "--pitch-mm", 0.3)
STACK = np.random.default_rng(0).uniform(0, 900, (3, 20, 30)).astype(np.float32)


def save(path, array, kind):
    if kind.startswith("v"):
        return write_mat(path.with_suffix(".mat"), {"rf": array, "gain": 3.0}, kind)
    if kind == "npz":
        np.savez_compressed(path.with_suffix(".npz"), rf=array, gain=3.0)
    else:
        np.save(path.with_suffix(".npy"), array)
    return path.with_suffix(f".{kind}")


@pytest.mark.parametrize("kind", ["npy", "npz", "v6", "v7", "v7.3"])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_channel_data_in_any_order_is_not_mirrored(imaged, out, tmp_path, kind, order):
    data = np.stack([record((2, 0, 7)), record((-3, 0, 5))]).astype(np.int16).transpose(order)
    result = imaged(save(tmp_path / "data", data, kind), *GEOMETRY, "--wavelengths", "780,1064")
    assert brightest(out, 0) == pytest.approx((2, 7), abs=0.08)
    assert brightest(out, 1) == pytest.approx((-3, 5), abs=0.08)
    assert f"the axes are {','.join(np.take(['wavelength', 'element', 'time'], order))}" in result["said"]


def test_options_give_axes_timing_and_curvature(imaged, out, tmp_path):
    angles = (np.arange(128) - 63.5) * 0.3 / 15
    concave = 15 * np.c_[np.sin(angles), 0 * angles, 1 - np.cos(angles)]
    data = record((1, 0, 15), concave, samples=460, delay_us=0.5)[:, 360:]  # fewer samples than elements
    timing = ("--first-sample-us", 9, "--lens-delay-us", 0.5, "--centre-mhz", 5)
    imaged(
        save(tmp_path / "data", data, "npy"), *GEOMETRY, *timing, "--radius-mm", -15, "--axes", "element,time"
    )
    assert brightest(out) == pytest.approx((1, 15), abs=0.08)


def test_what_is_missing_is_asked_for(refused, tmp_path):
    path = save(tmp_path / "data", record(), "npy")
    assert all(option in refused(path) for option in ("--rate-mhz", "--pitch-mm"))
    assert "--axes must" in refused(path, *GEOMETRY, "--axes", "time,time")
    assert "do not divide" in refused(path, *GEOMETRY, "--wavelengths", "780,775")
    assert "ready images" in refused(path, "--pixel-mm", 0.1, "--coherence")
    assert "negative" in refused(path, "--pixel-mm", 0.1)
    np.savez(tmp_path / "two.npz", a=record(), b=record())
    assert "which of a, b" in refused(tmp_path / "two.npz", *GEOMETRY)
    np.save(path, np.array([[{}]]))
    assert "pickled" in refused(path, *GEOMETRY)


@pytest.mark.parametrize("writer", ["pillow", "imagej", "pages", "planar", "npy", "last"])
def test_image_stacks_keep_their_values(imaged, tmp_path, writer):
    path = tmp_path / "stack.tif"
    if writer == "pillow":
        first, *others = map(Image.fromarray, STACK)
        first.save(path, save_all=True, append_images=others)
    elif writer == "imagej":
        tifffile.imwrite(path, STACK, imagej=True)
    elif writer == "planar":
        tifffile.imwrite(
            path, STACK.astype(float), photometric="rgb", planarconfig="separate", compression="zlib"
        )
    elif writer == "pages":
        for page in STACK:
            tifffile.imwrite(path, page, append=True)
    else:
        path = save(path, STACK if writer == "npy" else np.moveaxis(STACK, 0, 2), "npy")
    result = imaged(path, "--pixel-mm", 0.1, "--wavelengths", "700,800,900")
    assert np.array_equal(result["image"], STACK)
    assert result["x_mm"][[0, -1]] == pytest.approx((-1.45, 1.45))


def test_pictures_and_cut_stacks_are_refused(refused, tmp_path):
    path = tmp_path / "stack.tif"
    Image.new("RGB", (30, 20)).save(path)
    assert "colour picture" in refused(path, "--pixel-mm", 0.1)
    first, *others = map(Image.fromarray, STACK)
    first.save(path, save_all=True, append_images=others)
    assert "--pixel-mm" in refused(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert "truncated" in refused(path, "--pixel-mm", 0.1)


def test_our_own_result_reads_back_and_is_never_overwritten(imaged, refused, out, tmp_path):
    first = imaged(save(tmp_path / "data", record(), "npy"), *GEOMETRY, "--wavelengths", 780)
    before = out.read_bytes()
    assert "is the input" in refused(out, "-o", out.with_suffix(""))
    assert out.read_bytes() == before
    again = imaged(out.rename(tmp_path / "first.npz"))
    for name in ("image", "x_mm", "z_mm", "wavelengths_nm"):
        assert np.allclose(again[name], first[name])


def test_a_declared_size_is_refused_before_it_is_allocated(refused, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    )
    (tmp_path / "huge.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("rf.npy", header.getvalue())
    for name in ("huge.npy", "huge.npz"):
        assert "does not fit" in refused(tmp_path / name, *GEOMETRY)


def test_a_hundred_frames_are_not_taken_for_the_elements(imaged, out, tmp_path):
    np.save(tmp_path / "a.npy", np.stack([record(positions_mm=line(64)).astype(np.int16)] * 100))
    imaged(tmp_path / "a.npy", *GEOMETRY)
    assert brightest(out) == pytest.approx((2, 7), abs=0.1)


def test_two_axes_that_could_be_the_elements_are_asked_about(refused, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((128, 64, 400), np.int8))
    assert "--axes" in refused(tmp_path / "a.npy", *GEOMETRY)


@pytest.mark.parametrize(("name", "named"), [("a.tif", False), ("a.tif", True), ("a.npy", True)])
def test_a_stack_may_be_longer_than_its_images_are_wide(imaged, tmp_path, name, named):
    stack = np.random.default_rng(0).uniform(0, 9, (53, 32, 40)).astype(np.float32)
    (tifffile.imwrite if name == "a.tif" else np.save)(tmp_path / name, stack)
    options = ["--wavelengths", ",".join(map(str, range(690, 951, 5)))] * named
    assert np.array_equal(imaged(tmp_path / name, "--pixel-mm", 0.1, *options)["image"], stack)


def test_a_coherence_weighted_result_is_marked_and_never_read_as_linear(imaged, refused, out, tmp_path):
    np.save(tmp_path / "a.npy", record())
    assert imaged(tmp_path / "a.npy", *GEOMETRY, "--coherence")["coherence"]
    assert "not linear" in refused(out)


def test_hints_from_a_script_are_taken_as_scripts_write_them(tmp_path):
    np.save(tmp_path / "a.npy", STACK)
    (tmp_path / "e.csv").write_text("nm,energy_mJ\n850,4\n700,1\n760,2\n")
    hints = Hints(pixel_mm=0.1, wavelengths_nm=np.array([700, 760, 850]), energies=str(tmp_path / "e.csv"))
    with open_file(tmp_path / "a.npy", hints) as source:
        (images,), late = reconstruct(source), reconstruct(source)
    assert images.image == pytest.approx(STACK / np.reshape([1, 2, 4], (3, 1, 1)))
    with pytest.raises(ValueError, match="`with` block"):
        next(late)
    with pytest.raises(ValueError, match="'Echo'"):
        Hints(mode="Echo")


def test_wavelengths_taken_from_a_table_are_said_to_be(imaged, tmp_path):
    np.save(tmp_path / "a.npy", STACK)
    (tmp_path / "e.csv").write_text("nm,energy_mJ\n850,4\n700,1\n760,2\n")
    said = imaged(tmp_path / "a.npy", "--pixel-mm", 0.1, "--energies", tmp_path / "e.csv")["said"]
    assert "in the table's order" in said
