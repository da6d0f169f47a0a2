import numpy as np
import pytest
from support.files import record as channels
from support.files import write_ipasc
from support.recordings import made_up_run, record


@pytest.fixture
def run(tmp_path):
    return record(tmp_path / "run", made_up_run(range(8)))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("export --format ipasc", "scan.hdf5"),
        ("export --format video", "film.gif"),
        ("export --format nifti", "map.nii.gz"),
        ("export --format dicom", "map.dcm"),
        ("report", "sizes.csv"),
        ("reconstruct", "image.png"),
    ],
)
def test_a_file_is_replaced_only_when_asked(cli, run, tmp_path, command, name):
    (out := tmp_path / name).write_bytes(b"precious")
    status, _, error = cli(*command.split(), run, "-o", out)
    assert status == 1 and "--overwrite" in error
    assert out.read_bytes() == b"precious" and set(tmp_path.iterdir()) == {run, out}
    assert cli(*command.split(), run, "-o", out, "--overwrite")[0] == 0
    assert out.read_bytes() != b"precious"


def test_a_result_with_fewer_poses_leaves_none_of_the_last_one(cli, tmp_path):
    data = np.stack([channels()] * 3, axis=-1)[:, :, None]
    scan = write_ipasc(tmp_path / "scan.hdf5", data, measurement_spatial_poses=np.eye(3, 6) / 1000)
    single = write_ipasc(tmp_path / "single.hdf5", channels())
    assert cli("reconstruct", scan, "-o", tmp_path / "r")[0] == 0
    assert len(list(tmp_path.glob("r*"))) == 6
    assert cli("reconstruct", single, "-o", tmp_path / "r", "--overwrite")[0] == 0
    assert {path.name for path in tmp_path.glob("r*")} == {"r.npz", "r.png"}


def test_what_a_killed_export_left_does_not_block_the_next(cli, run, tmp_path):
    (out := tmp_path / "maps").mkdir()
    (out / ".4242.0000.100s-bmode.nii.gz").write_bytes(b"half")
    assert cli("export", run, "--format", "nifti", "-o", out)[0] == 0
    assert not list(out.glob(".*"))


def test_overwriting_a_folder_replaces_only_the_earlier_export(cli, run, tmp_path):
    command = ("export", run, "--format", "nifti", "-o", out := tmp_path / "maps")
    assert cli(*command, "--every", 0.1)[0] == 0
    (out / "notes.txt").write_text("mine")
    assert cli(*command)[0] == 1
    status, said, _ = cli(*command, "--overwrite")
    assert status == 0 and (out / "notes.txt").exists()
    assert len(list(out.glob("*.nii.gz"))) == said.count("Wrote")
