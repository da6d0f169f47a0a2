import threading
from contextlib import closing

from msgspec import to_builtins
from msgspec.structs import replace
from support.recordings import TINY, made_up_map, made_up_run, made_up_shot, record, status_at

from lesionscope.app.control.line import Gap, LineResult
from lesionscope.app.control.messages import Event, EventKind
from lesionscope.app.control.plan import KeepOut, Line, Plan, laid_out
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


def test_targets_zones_and_gaps_are_those_of_the_moment(show, tmp_path):
    line = Line(x_mm=(-2, 2), depth_mm=4, power_w=4)
    zone = KeepOut(x_mm=(3, 4), z_mm=(5, 9))
    result = LineResult(line=line, length_mm=3, least_depth_mm=0, greatest_depth_mm=4, gaps=(Gap(1, 2, 0),))
    plan = to_builtins(laid_out(Plan(line=(line,), keep_out=(zone,))))
    folder = record(tmp_path / "run", made_up_run(range(40)))
    with closing(Player(folder)) as player, closing(show(ReplayConsole(player))) as window:
        began = {"index": 0, "number": 7, "x_mm": -1.75}
        player.events = [
            Event(player.start_s + 0.5, EventKind.ARMED, "Armed", {"plan": plan}),
            Event(player.start_s + 0.6, EventKind.SONICATION_BEGAN, "Began", began),
            Event(
                player.start_s + 1.0, EventKind.LINE_FINISHED, "Line", {"block_lines": to_builtins([result])}
            ),
        ]
        window.stop()
        for position_ms, numbers, gaps in ((1500, [7], (result,)), (800, [7], ()), (100, [], ())):
            window.timeline.setValue(position_ms)
            window.refresh()
            planned = window.planned()
            assert [each.number for each in planned.targets] == numbers and window.line_results() == gaps
            assert list(planned.zones) == [zone] * len(numbers)


def test_going_back_forgets_lesions_that_were_yet_to_be_made():
    history, status = History(), status_at(0)
    history.add(made_up_map(made_up_shot(100)), status, TINY.grid)
    assert history.lesions
    earlier = made_up_map(made_up_shot(10, stage_mm=30.0))
    history.add(replace(earlier, summary=replace(earlier.summary, lesions=())), status, TINY.grid)
    assert not history.lesions
