"""Our MAT-file parser against SciPy's, on files that MATLAB itself wrote and that SciPy ships."""

from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io.matlab

from lesionscope.app.formats.readers.matlab import Mat5, Mat73


def sample(name):
    path = Path(scipy.io.matlab.__file__).parent / "tests" / "data" / f"{name}_GLNX86.mat"
    if not path.exists():
        pytest.skip("this SciPy was installed without its test data")
    return path


@pytest.mark.parametrize("release", ["6.5.1", "7.4"])
def test_arrays_cells_and_structs(release):
    with ExitStack() as stack:

        def both(name):
            path = sample(f"{name}_{release}")
            ours = Mat5(stack.enter_context(path.open("rb")), stack)
            return ours, scipy.io.loadmat(path, simplify_cells=True)[name]

        ours, theirs = both("test3dmatrix")
        assert np.array_equal(ours.array("test3dmatrix")[...], theirs)
        ours, theirs = both("testcell")
        assert np.array_equal(ours.array("testcell", 3)[0], theirs[3])
        ours, theirs = both("teststructarr")
        assert ours.structs("teststructarr", {"one", "two"}) == theirs
        assert ours.structs("teststructarr", {"two"}) == [{"two": each["two"]} for each in theirs]
        ours, theirs = both("teststructnest")
        assert ours.structs("teststructnest", {"two", "three"}) == [{"two": [theirs["two"]]}]
        with pytest.raises(ValueError, match="real numbers"):
            both("testcomplex")[0].array("testcomplex")


def test_version_7_3_comes_back_in_matlabs_axis_order():
    with h5py.File(sample("testhdf5_7.4")) as file:
        values = Mat73(file).array("testdouble")[:, :]
    assert values == pytest.approx(np.arange(9)[None] * np.pi / 4)
