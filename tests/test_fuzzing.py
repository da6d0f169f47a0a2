"""A short run of tests/fuzzing, and the faults that long runs found outside the file readers."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pydicom
import pytest
from msgspec import msgpack
from msgspec.structs import replace
from support import breast, operator, recordings

from lesionscope.app.breast import images
from lesionscope.app.breast.cases import NearbyCases
from lesionscope.app.common.tables import is_number
from lesionscope.app.control.messages import Event
from lesionscope.app.control.plan import load_plan
from lesionscope.app.pipeline import wire
from lesionscope.app.recording.player import Player
from lesionscope.app.recording.reader import Recording
from lesionscope.models.catalogue import find_model
from lesionscope.models.runtime import Network


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, under Linux's limits")
@pytest.mark.timeout(600)
def test_damaged_input_is_read_or_refused():
    command = [sys.executable, "-m", "fuzzing", "--seeds", "4", "--quick"]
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


def test_a_long_run_of_digits_in_a_table_is_no_number():
    assert not is_number("9" * 1_000_000 + "x")  # a pattern that backtracks would take hours
    assert all(map(is_number, ("12", "1,5", ".5", "-1.5e3")))


def test_an_impossible_pixel_aspect_gives_no_size(tmp_path):
    path = breast.save_dicom(tmp_path / "a.dcm", breast.scan(), PixelAspectRatio=[10**6, 1])
    (pane,) = images.read_scan(path).panes
    assert pane.aspect is None and "aspect" in pane.why_no_size
    path = breast.save(tmp_path / "b.png", breast.scan())
    (tmp_path / "cases.csv").write_text("name,pixel_size_mm,pixel_aspect\nb,0.1,1e30\n")
    (pane,) = NearbyCases().read_scaled(path).panes
    assert pane.spacing_mm is None and "aspect" in pane.why_no_size


@pytest.mark.parametrize("damage", [{"strip_mm": 0.0}, {"limit_mm": []}, {"left_mm": float("nan")}])
def test_a_summary_that_the_controller_could_not_use_is_unreadable(damage):
    summary = recordings.made_up_map(recordings.made_up_shot(0)).summary
    request = wire.Request(secret="s", content=replace(summary, sight=operator.SIGHT))
    fields = msgpack.decode(wire.encode(request))
    assert wire.decode(msgpack.encode(fields)) == request
    fields["content"]["sight"] |= damage
    with pytest.raises(wire.UNREADABLE):
        wire.decode(msgpack.encode(fields))


def test_a_replay_refuses_a_damaged_event_before_its_window_opens(tmp_path):
    began = Event(recordings.START_S, "sonication_began", "Sonication 1 began", {"index": 0})
    recordings.record(tmp_path, [*recordings.made_up_run(range(2)), began])
    with pytest.raises(ValueError, match="damaged at its sonication_began event"):
        Player(tmp_path)
