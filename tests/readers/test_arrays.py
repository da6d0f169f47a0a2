import io
import zipfile

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.files import brightest, record, write_mat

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
