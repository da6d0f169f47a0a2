"""A run with several recordings: each shot and map is stored once, in its own block's."""

import sqlite3
from pathlib import Path

import pytest
from support import recordings
from support.recordings import bare_rig

from lesionscope.app import api
from lesionscope.app.control.messages import Event
from lesionscope.app.imaging.records import LesionMap
from lesionscope.app.pipeline.folders import RecordingFolders
from lesionscope.app.pipeline.recorder import Recorder, later_recorder
from lesionscope.app.pipeline.recordings import Recordings
from lesionscope.app.recording.layout import DATABASE
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.writer import Writer, create_recording


def stored(folder):
    """The numbers of its shots and of its maps, its gaps, and whether it was finished."""
    database = sqlite3.connect(folder / DATABASE)
    queries = ("shot FROM shots", "shot FROM maps", "text FROM events WHERE kind = 'gap'")
    found = [[row[0] for row in database.execute(f"SELECT {query} ORDER BY 1")] for query in queries]
    finished = bool(database.execute("SELECT 1 FROM about WHERE key = 'finished'").fetchone())
    database.close()
    return (*found, finished)


def whole(numbers):
    return list(numbers), list(numbers), [], True


def began(folder):
    return Event(0.0, "recording_began", "", {"folder": str(folder), "label": {"sample": folder.name}})


ENDED = Event(recordings.START_S, "recording_ended", "")


@pytest.fixture
def run(tmp_path):
    create_recording(tmp_path / "a", bare_rig())
    return Recordings(Recorder(tmp_path / "a", bare_rig()), lambda *args: later_recorder(bare_rig(), *args))


@pytest.mark.parametrize("maps_late_by", [-3, 0, 3])
def test_maps_find_their_recording_whether_they_come_before_or_after_their_shots(run, tmp_path, maps_late_by):
    messages = list(recordings.made_up_run(range(20)))
    maps = [each for each in messages if isinstance(each, LesionMap)]
    switches = {5: [ENDED, began(tmp_path / "b")], 10: [ENDED], 14: [began(tmp_path / "c")]}
    for number in range(-3, 23):
        stream = messages[3 * number : 3 * number + 2] if number >= 0 else []
        due = [each for each in maps if each.summary.shot == number - maps_late_by]
        for message in (*switches.get(number, ()), *stream, *due):
            run.add(message)
        assert run.flush() is None
    assert (stored(tmp_path / "a"), stored(tmp_path / "b")) == (whole(range(5)), whole(range(5, 10)))
    run.close()
    assert stored(tmp_path / "c") == whole(range(14, 20))
    with Recording(tmp_path / "b") as recording:
        assert recording.label.sample == "b"


def test_an_ended_recording_that_cannot_be_written_is_kept_until_it_can(run, tmp_path, monkeypatch):
    def refuse(*_):
        raise sqlite3.OperationalError("database or disk is full")

    for message in (*recordings.made_up_run(range(4)), ENDED):
        run.add(message)
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "write", refuse)
        assert "disk is full" in run.flush()
    assert run.flush() is None and stored(tmp_path / "a") == whole(range(4))


def test_a_samples_name_never_leaves_the_folder_and_no_folder_is_given_twice(tmp_path):
    folders = RecordingFolders()
    folders.note(str(tmp_path / "first"))
    names = set()
    for _ in range(3):
        folders.note(folder := folders.choose(None, "../Herz: 2/ä"))
        assert Path(folder).parent == tmp_path and "Herz-2-ä" in folder
        names.add(folder)
    assert len(names) == 3
    with pytest.raises(FileExistsError, match="name another"):
        folders.choose(folder, "")


def test_a_live_run_changes_block_between_two_shots(tmp_path):
    with api.simulated_rig(seed=3, record=tmp_path / "first") as rig:
        rig.image()
        with pytest.raises(api.RefusedError, match="never overwritten"):
            rig.new_block(record=tmp_path / "first")
        second = rig.new_block("heart 2", "AB", "thawed")
        assert rig.take_reference().summary.references_at_mm == (0,)
        rig.stop_recording()
        assert rig.status.recording is False
    first_shots, _, _, first_finished = stored(tmp_path / "first")
    second_shots, second_maps, _, second_finished = stored(second)
    assert second.parent == tmp_path and first_finished and second_finished
    assert second_shots[0] == first_shots[-1] + 1 and second_maps
    with Recording(second) as recording:
        assert (recording.label.operator, recording.label.notes) == ("AB", "thawed")
