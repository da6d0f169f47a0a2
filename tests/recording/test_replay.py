import json
import shutil
import subprocess
import sys
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace
from support.recordings import (
    NOTE,
    PLAN,
    START_S,
    TINY,
    bare_rig,
    made_up_run,
    made_up_shot,
    record,
    status_at,
)

from lesionscope.app.control.messages import Event, State
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.imaging.records import Problem
from lesionscope.app.recording import layout
from lesionscope.app.recording.changes import Changes
from lesionscope.app.recording.curves import View
from lesionscope.app.recording.player import Player
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.reprocess import measure_again, reprocess
from lesionscope.models.catalogue import WEIGHTS
from lesionscope.models.metrics import dice


@pytest.fixture
def player(ablation):
    with closing(Player(ablation.folder)) as player:
        player.speed = 0
        yield player


def shown(player, shot=None):
    if shot is not None:
        player.seek(shot / 20 + 0.001)
    while not player.settled:
        player.poll(0.1)
    return player.map


def test_seeking_anywhere_gives_the_map_that_was_seen(ablation, player):
    for shot in (98, 20, 21, 52, 131, 101, 3, 0, 108, 43, 99):
        again, seen = shown(player, shot), ablation.maps[shot]
        assert again.summary == seen.summary
        assert np.array_equal(again.images, seen.images)
        if seen.probability is not None:
            assert np.array_equal(again.probability > 0.5, seen.probability > 0.5)


def test_the_status_is_as_it_was_but_refuses_every_command(player):
    player.seek(2.0)
    status = player.status
    assert (status.state, status.plan, status.stage_mm) == (State.SONICATING, PLAN, 0)
    assert status.progress.elapsed_s == pytest.approx(1.25) and player.now_s() == START_S + 2
    assert {"Arm", "Start", "Image", "Move"} <= set(status.refusals) and not hasattr(player, "send")
    player.seek(1e9)
    assert player.position_s == player.duration_s == pytest.approx(6.6) and player.status.stage_mm == 5
    assert player.rig == bare_rig()


def test_playing_through_gives_each_event_once_and_ends_on_the_last_map(player):
    player.speed, news = 30, []
    while player.position_s < player.duration_s or not player.settled:
        news += player.poll(0.05)
    events = [each for each in (*news, *player.poll()) if isinstance(each, Event)]
    assert events == player.events and events[0].text == NOTE and player.map.summary.shot == 131


def test_seeking_shows_the_stored_views_and_the_images_of_the_time(watched):
    with closing(Player(watched.folder)) as player:
        player.speed = 0
        for shot in (200, 72, 117, 30, 122):
            again, seen = shown(player, shot), watched.maps[shot]
            assert again.summary == seen.summary and np.array_equal(again.images, seen.images)
            assert again.views.grid == seen.views.grid and np.array_equal(again.views.blind, seen.views.blind)
            for view in View:
                if shot < 64:
                    assert view.of(again.views) is None
                else:
                    assert np.allclose(view.of(again.views), view.of(seen.views), atol=0.051, equal_nan=True)


def test_replay_with_a_reference_and_skipped_maps_is_exact(watched):
    figures = reprocess(watched.folder, Changes())
    assert figures["maps"] == sum(not each.summary.problem for each in watched.maps.values())
    assert figures["maps_compared"] == figures["maps"] and figures["max_probability_difference"] == 0


def test_a_jump_under_other_settings_is_near_a_run_with_them_and_can_be_undone(watched):
    focusing = replace(watched.setup.focusing, sound_speed_m_per_s=1560.0)
    processor, whole = Processor(replace(watched.setup, focusing=focusing)), {}
    for number, shot in watched.shots.items():
        processor.add(shot)
        if number in watched.maps:
            whole[number] = processor.map()
    with closing(Player(watched.folder)) as player:
        player.speed = 0
        player.reprocess(sound_speed_m_per_s=1560)
        for shot in (206, 111, 114, 150):
            again = shown(player, shot)
            assert again.summary.reference == 1 and np.allclose(again.images, whole[shot].images)
            assert dice(again.probability > 0.5, whole[shot].probability > 0.5) > 0.9
            hottest_c = np.nanmax(whole[shot].views.temperature_rise_c)
            assert np.nanmax(again.views.temperature_rise_c) == pytest.approx(hottest_c, rel=0.1)
        assert player.status.setup.focusing.sound_speed_m_per_s == 1560
        player.reprocess()
        assert shown(player).summary == watched.maps[150].summary


def test_measuring_again_changes_what_is_read_and_not_the_file(watched):
    before = (watched.folder / layout.DATABASE).read_bytes()
    with Recording(watched.folder) as recording:
        measure_again(recording, Changes(sound_speed_m_per_s=1650))
        surface_mm = recording.map(recording.summary(200)).surface_mm
    assert np.median(surface_mm / watched.maps[200].surface_mm) == pytest.approx(1.1, abs=0.03)
    assert (watched.folder / layout.DATABASE).read_bytes() == before


@pytest.mark.parametrize("apertures", [1, 4])
def test_any_number_of_apertures_is_read_back(tmp_path, apertures):
    setup = replace(TINY, apertures=apertures)
    shots = [made_up_shot(number, setup) for number in range(4 * apertures)]
    with Recording(record(tmp_path, [status_at(START_S, setup), *shots])) as recording:
        for (_, read), sent in zip(recording.shots(), shots, strict=True):
            assert read.aperture == sent.aperture and np.array_equal(read.samples, sent.samples)
    assert reprocess(tmp_path, Changes())["maps"] == 2 * apertures + 1


def test_unfit_settings_are_refused_and_change_nothing(player):
    with pytest.raises(ValueError, match="breast"):
        player.reprocess(model=str(WEIGHTS / "breast.onnx"))
    with pytest.raises(ValueError, match="sound_speed"):
        player.reprocess(sound_speed_m_per_s=1.5)
    with pytest.raises(ValueError, match="speed"):
        player.speed = float("nan")
    assert player.changes is None


def test_the_original_settings_give_the_recorded_maps(ablation, cli):
    status, out, _ = cli("replay", ablation.folder, "--headless", "--json")
    figures, valid = json.loads(out), sum(not each.summary.problem for each in ablation.maps.values())
    assert status == 0 and figures["simulated"] and figures["shots"] == len(ablation.shots)
    assert figures["maps"] == figures["maps_compared"] == valid
    assert figures["max_probability_difference"] == 0


def test_another_sound_speed_gives_other_maps(ablation, cli):
    out = cli("replay", ablation.folder, "--headless", "--json", "--sound-speed", 1650)[1]
    assert json.loads(out)["max_probability_difference"] > 0.3


def test_a_recording_that_began_mid_run_is_compared_only_where_it_is_whole(ablation, tmp_path):
    setup = replace(ablation.setup, model="paper")  # which gathers no evidence from the maps that are missing
    processor, messages = Processor(setup), [status_at(START_S, setup)]
    for number in range(52, 100):
        processor.add(ablation.shots[number])
        if number >= 70:
            messages += [ablation.shots[number], processor.map()]
    record(tmp_path, messages)
    figures = reprocess(tmp_path, Changes())
    assert (figures["shots"], figures["maps_compared"]) == (30, 15)
    assert figures["max_probability_difference"] <= 1 / 255
    with closing(Player(tmp_path)) as player:
        player.speed = 0
        assert shown(player, 0).summary.problem is Problem.REFILLING


def test_a_changed_model_file_is_noticed(ablation, tmp_path):
    record(tmp_path, [status_at(START_S, ablation.setup), ablation.shots[0]])
    shutil.copy(WEIGHTS / "breast.onnx", next((tmp_path / "models").iterdir()))
    with pytest.raises(ValueError, match="no longer the model"):
        reprocess(tmp_path, Changes())


def test_a_recording_with_no_shots_opens(tmp_path):
    with closing(Player(record(tmp_path, []))) as player:
        assert shown(player) is None and player.duration_s == 0
    assert reprocess(tmp_path, Changes())["shots"] == 0


def test_an_hour_costs_no_more_work_or_memory_than_a_minute(tmp_path, monkeypatch):
    def cost(minutes):
        folder = record(tmp_path / str(minutes), made_up_run(range(40)))
        with closing(layout.connect(folder, "rw")) as database, database:
            copies = (
                f"WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < {30 * minutes - 1})"
            )
            for table in ("shots", "channels", "maps", "pixels", "states"):
                columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
                later = [
                    name + " + 40 * i" * (name == "shot") + " + 2 * i" * name.endswith("_s")
                    for name in columns
                ]
                database.execute(f"{copies} INSERT INTO {table} SELECT {','.join(later)} FROM n, {table}")
        steps, connect = [], layout.connect

        def counted(*arguments):
            (database := connect(*arguments)).set_progress_handler(lambda: steps.append(1), 100)
            return database

        with monkeypatch.context() as patch:
            patch.setattr(layout, "connect", counted)
            tracemalloc.start()
            with closing(Player(folder)) as player:
                player.speed = 0
                for share in (0.9, 0.1, 0.5):
                    shot = round(share * minutes * 1200)
                    assert shown(player, shot).summary.shot == shot and player.map.images is not None
                assert player.duration_s == pytest.approx(60 * minutes - 0.05)
            peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return np.array([len(steps) + 10, peak_bytes])

    with closing(Player(record(tmp_path / "warm", made_up_run(range(8))))) as player:
        shown(player, 7)
    assert (cost(60) < 2 * cost(1)).all()


def test_replay_loads_nothing_that_could_reach_an_instrument(ablation):
    script = (
        "import sys, pathlib; from lesionscope.app.recording.player import Player\n"
        "player = Player(pathlib.Path(sys.argv[1])); player.speed = 0; player.seek(3); player.rig\n"
        "while not player.settled: player.poll(0.1)\n"
        "player.close(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, ablation.folder], text=True).split()
    assert "lesionscope.app.imaging.processor" in loaded
    assert not {"zmq", "serial", "pyvisa", "lesionscope.drivers.link", "PyQt6"} & set(loaded)
