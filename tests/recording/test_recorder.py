import shutil
import time
from contextlib import closing

import numpy as np
import pytest
from benchmarks.hard_kills import StandIn, kill_once
from support.recordings import (
    START_S,
    TINY,
    bare_rig,
    made_up_map,
    made_up_run,
    made_up_shot,
    record,
    status_at,
)

from lesionscope.app.control.messages import Event
from lesionscope.app.pipeline import wire
from lesionscope.app.pipeline.recorder import Recorder
from lesionscope.app.pipeline.session import launch
from lesionscope.app.recording import layout
from lesionscope.app.recording.changes import Changes
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.render import Renderer
from lesionscope.app.recording.writer import create_recording


def numbers_in(folder):
    with Recording(folder) as recording:
        return [shot.number for _, shot in recording.shots()]


def feed(recorder, messages):
    for message in messages:
        recorder.add(message)
    return recorder.flush()


def leave_free(monkeypatch, free_bytes):
    usage = shutil.disk_usage(".")._replace(free=free_bytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


@pytest.mark.parametrize("after_s", np.random.default_rng(1).uniform(0, 2, 3).round(3))
def test_a_hard_kill_leaves_all_that_was_vouched_for(tmp_path, after_s):
    kill_once(tmp_path, after_s)


def test_it_has_the_first_shot_and_map_and_the_last_event(tmp_path):
    with closing(StandIn(tmp_path, TINY)) as run:
        for _ in range(30):
            run.shoot()
        while run.alive.seen_s < START_S + 29 / 20:
            run.tick()
            time.sleep(0.02)
        wire.publish(run.stream, Event(START_S + 2, "stopped", "Imaging ended"))
    with Recording(tmp_path) as recording:
        assert [summary.shot for summary in recording.summaries()] == numbers_in(tmp_path) == list(range(30))
        assert [event.text for event in recording.events()] == ["Imaging ended"]
        assert recording.finished
    assert [path.name for path in tmp_path.iterdir()] == ["recording.sqlite"]


def test_a_recording_is_never_overwritten(tmp_path):
    before = (record(tmp_path, made_up_run(range(4))) / layout.DATABASE).read_bytes()
    with pytest.raises(FileExistsError, match="never overwritten"):
        create_recording(tmp_path, bare_rig())
    with launch() as run, pytest.raises(FileExistsError):
        run.connect(bare_rig(), record=tmp_path, only_when_armed=True)
    with closing(Recorder(tmp_path, bare_rig(), only_when_armed=True)) as late:
        assert "never overwritten" in feed(late, [*made_up_run(range(9)), Event(START_S, "armed", "Armed")])
    assert (tmp_path / layout.DATABASE).read_bytes() == before


def test_the_destination_is_checked_first(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        create_recording(tmp_path / "file" / "run", bare_rig())
    leave_free(monkeypatch, 5 * 10**8)
    with pytest.raises(OSError, match="500 MB are free"):
        create_recording(tmp_path / "new" / "run", bare_rig())
    assert not (tmp_path / "new").exists()


def test_a_nearly_full_disk_is_a_problem_while_the_last_events_still_fit(tmp_path, monkeypatch):
    create_recording(tmp_path, bare_rig())
    with closing(Recorder(tmp_path, bare_rig())) as recorder:
        leave_free(monkeypatch, 10**7)
        assert "too full" in feed(recorder, [*made_up_run(range(4)), Event(START_S, "fault", "Fault: full")])
    with Recording(tmp_path) as recording:
        assert recording.count_shots() == 4 and [event.kind for event in recording.events()] == ["fault"]


def test_a_full_disk_says_so_and_loses_nothing_once_there_is_room(tmp_path, monkeypatch):
    create_recording(tmp_path, bare_rig())
    database = layout.connect(tmp_path, "rw")
    with closing(Recorder(tmp_path, bare_rig())) as recorder:
        with monkeypatch.context() as patch:
            patch.setattr(layout, "connect", lambda *_: database)
            assert feed(recorder, made_up_run(range(4))) is None
        database.execute("PRAGMA max_page_count = 1")  # SQLite's own full disk: it may grow no further
        assert "disk is full" in feed(recorder, made_up_run(range(4, 90)))
        assert numbers_in(tmp_path) == [0, 1, 2, 3]
        database.execute("PRAGMA max_page_count = 100000")
        assert recorder.flush() is None
    assert numbers_in(tmp_path) == list(range(90))


def test_nothing_is_written_until_a_plan_is_armed_and_then_the_last_seconds_are(tmp_path):
    folder = tmp_path / "run"
    with closing(Recorder(folder, bare_rig(), only_when_armed=True)) as recorder:
        assert feed(recorder, [Event(START_S, "note", "early"), *made_up_run(range(401))]) is None
        assert not folder.exists()
        assert feed(recorder, [Event(START_S + 20, "armed", "Armed"), *made_up_run(range(401, 410))]) is None
    assert numbers_in(folder) == list(range(300, 410))
    with Recording(folder) as recording:
        assert [event.kind for event in recording.events()] == ["note", "armed"]
        assert recording.status_at(recording.start_s).setup == TINY


def test_a_run_that_is_never_armed_leaves_nothing(tmp_path):
    with closing(Recorder(tmp_path / "run", bare_rig(), only_when_armed=True)) as recorder:
        feed(recorder, made_up_run(range(9)))
    assert not any(tmp_path.iterdir())


def test_every_kind_of_gap_is_logged(tmp_path):
    shots = [made_up_shot(number) for number in (2, 3, 7)]
    messages = [status_at(START_S), *shots, made_up_map(shots[0]), status_at(START_S + 9)]
    with Recording(record(tmp_path, messages)) as recording:
        assert {event.text.removeprefix("The recording lacks ") for event in recording.events()} == {
            "shots 0 to 1",
            "shots 4 to 6",
            "2 of the maps before shot 2",
            "9.0 s of the controller's messages",
        }


def test_a_recording_that_begins_at_arming_keeps_the_older_reference(watched, tmp_path):
    recorder = Recorder(tmp_path, bare_rig(), only_when_armed=True, label=layout.BlockLabel(sample="heart"))
    recorder.add(status_at(START_S, watched.setup))
    for number, shot in watched.shots.items():
        recorder.add(shot)
        if number in watched.maps:
            recorder.add(watched.maps[number])
        recorder.flush()
    recorder.add(Event(START_S + 10.5, "armed", "Armed"))
    recorder.close()
    with Recording(tmp_path) as recording:
        assert [shot.number for _, shot in recording.shots()] == [*range(64), *range(109, 210)]
        assert recording.start_s == watched.shots[109].time_s and recording.label.sample == "heart"
        again = Renderer(recording, Changes(model="live")).map(recording.summary(209))
    rise_c = watched.maps[209].views.temperature_rise_c
    assert np.nanmedian(abs(again.views.temperature_rise_c - rise_c)) < 0.5
