"""A cut or corrupted file is read or raises ValueError, and a cut one is never read."""

from random import Random

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from support.files import record, write_ipasc, write_mat

from lesionscope.app.readers import Hints, open_file

DATA = record()[:6, 170:200].astype(np.int16)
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
    path = tmp_path_factory.mktemp("fuzz") / request.param
    WRITERS[request.param](path)
    original = path.read_bytes()

    def read(content):
        path.write_bytes(content)
        with open_file(path, Hints(pixel_mm=0.1) if path.suffix == ".tif" else CHANNELS) as source:
            return source.read(source.frames[0])

    assert np.array_equal(abs(read(original)), abs(DATA))
    return original, read


@given(st.floats(0, 1))
def test_cut_files(sample, share):
    original, read = sample
    with pytest.raises(ValueError, match="fuzz"):
        read(original[: int(share * (len(original) - 1))])


@given(st.integers(0, 2**32))
def test_corrupted_files(sample, seed):
    original, read = sample
    content, random = bytearray(original), Random(seed)
    for _ in range(3):
        content[random.randrange(min(len(content), 2000))] = random.randrange(256)
    try:
        values = read(content)
    except ValueError as error:
        assert "fuzz" in str(error)
    else:
        assert np.isfinite(values).all()
