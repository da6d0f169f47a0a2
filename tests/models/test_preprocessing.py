import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lesionscope.models.preprocessing import max_normalised, pooled

shapes = st.tuples(st.integers(2, 5), st.integers(1, 14), st.integers(1, 14))


@given(shapes)
def test_pooling_matches_plain_numpy(shape):
    images = np.random.default_rng(shape).uniform(0.5, 1, shape).astype(np.float32)
    padded = np.pad(images, [(0, 0), (0, -shape[1] % 4), (0, -shape[2] % 4)], "edge")

    def cells(maps):
        return maps.reshape(len(maps), -1, 4, padded.shape[2] // 4, 4).mean(axis=(2, 4))

    logs = np.log(cells(padded) / cells(padded).mean() + 1e-3)
    scatter = cells(1 - padded.min(axis=0, keepdims=True) / padded.max(axis=0))
    expected = [*np.tanh(12 * (logs - logs.mean(axis=0))), logs.mean(axis=0) / 2, 2 * scatter[0] ** 0.5 - 1]
    np.testing.assert_allclose(pooled(images), expected, atol=1e-3)


@given(shapes, st.floats(1e-6, 1e6))
def test_the_scanners_gain_changes_nothing(shape, gain):
    images = np.random.default_rng(shape).uniform(0.1, 1, shape).astype(np.float32)
    for prepare in (pooled, max_normalised):
        np.testing.assert_allclose(prepare(images * np.float32(gain)), prepare(images), atol=1e-3)
        assert np.isfinite(prepare(0 * images)).all()
