"""Cut files, and small ones that declare much. tests/fuzzing looks for more."""

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import record, write_ipasc, write_mat

from lesionscope.app.formats.readers import Hints, open_file

DATA = record()[:6, 225:255].astype(np.int16)
CHANNELS = Hints(rate_mhz=40, pitch_mm=0.3)
WRITERS = {
    "a.hdf5": lambda path: write_ipasc(path, DATA),
    "v6.mat": lambda path: write_mat(path, {"param": {"c": 1500.0, "note": "a", "t0": 0}, "rf": DATA}, "v6"),
    "v7.mat": lambda path: write_mat(path, {"param": {"c": 1500.0}, "RcvData": (DATA,)}),
    "v73.mat": lambda path: write_mat(path, {"RcvData": (DATA,)}, "v7.3"),
    "a.npy": lambda path: np.save(path, DATA),
    "a.npz": lambda path: np.savez_compressed(path, rf=DATA),
    "a.tif": lambda path: tifffile.imwrite(path, abs(DATA)),
}


@pytest.fixture(scope="module", params=WRITERS)
def sample(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("cut") / request.param
    WRITERS[request.param](path)
    original = path.read_bytes()

    def read(content):
        path.write_bytes(content)
        with open_file(path, Hints(pixel_mm=0.1) if path.suffix == ".tif" else CHANNELS) as source:
            return source.read(source.frames[0])

    assert np.array_equal(abs(read(original)), abs(DATA))
    return original, read


@settings(max_examples=20)
@given(st.floats(0, 1))
def test_a_cut_file_is_never_read(sample, share):
    original, read = sample
    with pytest.raises(ValueError, match="cut"):
        read(original[: int(share * (len(original) - 1))])


def test_a_dataset_that_is_nearly_all_unwritten_is_refused(refused, tmp_path):
    with h5py.File(write_ipasc(tmp_path / "a.hdf5", DATA, sizes=None), "r+") as file:
        del file["binary_time_series_data"]
        file.create_dataset("binary_time_series_data", (6, 2**20, 1, 5000), "i2", chunks=True)[0, 0, 0, 0] = 1
    assert "never written" in refused(tmp_path / "a.hdf5")


def test_info_unpacks_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", None)
    np.savez_compressed(tmp_path / "a.npz", rf=DATA)
    for path in (tmp_path / "a.npz", write_mat(tmp_path / "a.mat", {"RcvData": (DATA,)})):
        assert "6 (element) x 30 (time)" in cli("info", path)[1]


def test_a_variable_that_declares_more_than_its_shape_is_refused(refused, tmp_path):
    content = bytearray(write_mat(path := tmp_path / "a.mat", {"rf": DATA}, "v6").read_bytes())
    content[132:136] = (len(content) - 136 + 8000).to_bytes(4, "little")
    path.write_bytes(content + bytes(8000))
    assert "more than its shape" in refused(path)


def test_values_that_would_overflow_are_refused(refused, tmp_path):
    assert "absurdly large" in refused(write_ipasc(tmp_path / "a.hdf5", DATA * 1e30))


def test_a_stray_cell_far_down_a_sheet_is_named(refused, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    assert "stray" in refused(write_ipasc(tmp_path / "a.hdf5", DATA), "--energies", tmp_path / "a.xlsx")
