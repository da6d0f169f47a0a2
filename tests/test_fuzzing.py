"""A short run of tests/fuzzing, and the faults that long runs found outside the file readers."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pydicom
import pytest
from support import breast, recordings

from lesionscope.app.breast import images
from lesionscope.app.control.plan import load_plan
from lesionscope.app.recording.reader import Recording
from lesionscope.models.catalogue import find_model
from lesionscope.models.runtime import Network


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, under Linux's limits")
@pytest.mark.timeout(600)
def test_damaged_input_is_read_or_refused():
    command = [sys.executable, "-m", "fuzzing", "--seeds", "4"]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "'read'" in done.stdout and "'refused'" in done.stdout


def test_a_view_cannot_stand_in_for_a_recordings_table(tmp_path):
    recordings.record(tmp_path, recordings.made_up_run(range(2)))
    with closing(sqlite3.connect(tmp_path / "recording.sqlite")) as database:
        database.execute("CREATE VIEW mine AS SELECT * FROM maps")
        Recording(tmp_path).close()
        database.executescript("ALTER TABLE shots RENAME TO old; CREATE VIEW Shots AS SELECT * FROM old")
    with pytest.raises(ValueError, match="not a table"):
        Recording(tmp_path)


def test_a_key_of_many_dots_is_refused(tmp_path):
    (tmp_path / "plan.toml").write_text("a." * 200 + "a = 1")
    with pytest.raises(ValueError, match="too deeply"):
        load_plan(tmp_path / "plan.toml")


def test_a_model_that_cannot_run_is_named():
    with pytest.raises(ValueError, match="does not run"):
        Network(find_model("live", (740, 760)))(np.zeros((99, 8, 8), np.float32))


def test_deflated_dicom_is_read_up_to_a_limit(tmp_path, monkeypatch):
    file = pydicom.dcmread(path := breast.save_dicom(tmp_path / "a.dcm", breast.scan()))
    file.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    file.save_as(path)
    assert (images.read_scan(path).image == breast.scan()).all()
    monkeypatch.setattr(images.dicom, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to over"):
        images.read_scan(path)
