import pytest
from support.files import loaded


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.npz"


@pytest.fixture
def imaged(cli, out):
    """Reconstruct a file; returns its arrays, with what was printed under "said"."""

    def run(path, *options, command="reconstruct"):
        status, said, errors = cli(command, path, "-o", out, "--overwrite", *options)
        assert (status, errors) == (0, "")
        return loaded(out) | {"said": said}

    return run


@pytest.fixture
def refused(cli, tmp_path):
    """Expect one line of error and no new file; returns the line."""

    def run(path, *options, command="reconstruct"):
        before = set(tmp_path.iterdir())
        status, _, errors = cli(command, path, "-o", tmp_path / "refused", *options)
        assert status != 0
        assert len(errors.splitlines()) == 1
        assert set(tmp_path.iterdir()) == before
        return errors

    return run
