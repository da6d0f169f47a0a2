"""The window's final sizes are the report's, however many maps the window has missed."""

import time

from msgspec.structs import replace
from support.recordings import TINY, bare_rig, made_up_map, made_up_shot, status_at

from lesionscope.app.control.messages import Event
from lesionscope.app.formats.reports.results import results
from lesionscope.app.gui.console.ledger import Ledger
from lesionscope.app.gui.console.measurer import Measurer
from lesionscope.app.imaging.records import Lesion, LesionMap
from lesionscope.app.pipeline.recorder import Recorder
from lesionscope.app.recording.writer import create_recording

BEGAN = {
    "index": 0,
    "number": 1,
    "x_mm": 0,
    "power_w": 4,
    "drive_vpp": 0.2,
    "max_time_s": 1,
    "max_energy_j": 2,
}
ENDED = {"index": 0, "number": 1, "elapsed_s": 1, "energy_j": 2, "reason": "the time cap was reached"}


def run():
    """A sonication, and then 8 s of maps. Its lesion looks 3 mm deep, but 4 mm in every fifth map."""
    for number in range(200):
        shot = made_up_shot(number)
        yield status_at(shot.time_s - 0.01)
        if number in (10, 30):
            kind, details = ("sonication_began", BEGAN) if number == 10 else ("sonication_ended", ENDED)
            yield Event(shot.time_s - 0.01, kind, kind, details)
        depth_mm = 3 if number % 5 else 4
        lesion = Lesion(left_mm=-0.1, right_mm=0.1, top_mm=1, bottom_mm=5, depth_mm=depth_mm, area_mm2=1)
        made = made_up_map(shot)
        yield from (shot, replace(made, summary=replace(made.summary, lesions=(lesion,), problem=None)))


def busy_window():
    """The measurer of a window that has had time for only every fifth map."""
    measurer = Measurer(ledger := Ledger())
    for message in run():
        if isinstance(message, Event):
            ledger.follow(message)
        elif isinstance(message, LesionMap) and message.summary.shot % 5 == 0:
            measurer.add(message.summary)
    return measurer


def shows(measurer, depth_mm):
    measurer.update(TINY.grid, 1000 * time.perf_counter())
    return [each.measurement.depth_mm.value for each in measurer.finals] == [depth_mm]


def test_it_shows_the_reports_size_once_a_slow_recorder_has_caught_up(qtbot, tmp_path):
    measurer = busy_window()
    measurer.add_recording(folder := tmp_path / "block")
    qtbot.waitUntil(lambda: shows(measurer, 4), timeout=60_000)  # from its own maps, as nothing is written
    create_recording(folder, bare_rig())
    recorder = Recorder(folder, bare_rig())
    for message in run():
        recorder.add(message)
    recorder.flush()
    qtbot.waitUntil(lambda: shows(measurer, 3), timeout=60_000)
    recorder.close()
    ((row,), (final,)) = results(folder), measurer.finals
    assert final.measurement.sizes == {name: row.size(name) for name in ("depth", "width", "area")}
