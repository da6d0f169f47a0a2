import threading
from contextlib import closing

from msgspec.structs import replace
from support.recordings import TINY, made_up_map, made_up_run, made_up_shot, record, status_at

from lesionscope.app.gui.console.history import History
from lesionscope.app.gui.console.replay import ReplayConsole
from lesionscope.app.recording.changes import Changes
from lesionscope.app.recording.player import Player


def test_the_window_goes_on_while_a_model_loads_and_then_marks_its_maps(show, qtbot, tmp_path, monkeypatch):
    loaded, threads = threading.Event(), []

    def checked(changes, period):
        threads.append(threading.current_thread())
        loaded.wait(30)
        return changes.applied_to(period), None

    monkeypatch.setattr(Changes, "checked", checked)
    folder = record(tmp_path / "run", made_up_run(range(12)))
    with closing(Player(folder)) as player, closing(show(ReplayConsole(player))) as window:
        window.sound_speed.setValue(1600)
        window.apply.click()
        window.refresh()
        assert window.origin.text() == "Loading…" and player.changes is None
        loaded.set()
        qtbot.waitUntil(lambda: "REPROCESSED" in window.banner.mark.text(), timeout=100_000)
    assert threads and threading.main_thread() not in threads


def test_going_back_forgets_lesions_that_were_yet_to_be_made():
    history, status = History(), status_at(0)
    history.add(made_up_map(made_up_shot(100)), status, TINY.grid)
    assert history.lesions
    earlier = made_up_map(made_up_shot(10, stage_mm=30.0))
    history.add(replace(earlier, summary=replace(earlier.summary, lesions=())), status, TINY.grid)
    assert not history.lesions
