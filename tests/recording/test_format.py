import hashlib
import math
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec.structs import replace
from support.recordings import PLAN, START_S, TINY, made_up_run, made_up_shot, record, status_at

from lesionscope.app.control.messages import State
from lesionscope.app.imaging.records import Problem
from lesionscope.app.recording import layout, packing
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.sonications import deliveries
from lesionscope.models.catalogue import find_model

FORMAT_1 = Path(__file__).with_name("format1.sql").read_text("utf-8")


def restore(folder, then=""):
    with closing(sqlite3.connect(folder / layout.DATABASE)) as database:
        database.executescript(FORMAT_1 + then)
    return folder


def read_all(folder):
    with Recording(folder) as recording:
        maps = [recording.map(summary) for summary in recording.summaries()]
        status, rig = recording.status_at(recording.end_s), recording.rig
        return [shot for _, shot in recording.shots()], maps, status, rig, deliveries(recording)


def test_format_1_still_opens(tmp_path):
    """format1.sql is what the first release wrote. Never write it again: mend the reader."""
    shots, maps, status, rig, (delivery,) = read_all(restore(tmp_path))
    assert [(shot.number, shot.wavelength_nm, shot.aperture) for shot in shots[:2]] == [
        (0, 780, 0),
        (1, 780, 1),
    ]
    assert shots[0].samples.tolist() == [[-4, -3, -2, -1], [0, 1, 2, 3]] and shots[0].echo.shape == (4, 4)
    assert [shot.problem for shot in shots[1:]] == [
        *(Problem.MOVING, Problem.REFILLING, Problem.TUNING, Problem.WAVELENGTH, Problem.ENERGY),
        *(Problem.STRAY, Problem.HIFU, Problem.NO_SIGNAL, Problem.MODEL),
    ]
    assert maps[0].probability[2, 3] == pytest.approx(0.8) and maps[0].summary.lesions[0].depth_mm == 0.4
    assert (maps[0].bmode == 1).all()
    assert (status.state, status.plan, status.progress.energy_j) == (State.SONICATING, PLAN, 4.2)
    assert status.setup.wavelengths_nm == (780, 775) and rig.calibration.focus_mm == (0, 9)
    assert (delivery.began.power_w, delivery.ended.energy_j, delivery.planned.target_depth_mm) == (14, 4.2, 6)


def test_what_went_in_comes_out(ablation):
    with Recording(ablation.folder) as recording:
        assert recording.count_shots() == len(ablation.shots)
        for _, shot in recording.shots():
            sent = ablation.shots[shot.number]
            assert replace(shot, samples=None, echo=None) == replace(sent, samples=None, echo=None)
            assert np.array_equal(shot.samples, sent.samples) and np.array_equal(shot.echo, sent.echo)
        assert list(recording.summaries()) == [each.summary for each in ablation.maps.values()]
        stored, sent = recording.map(recording.summary(98)), ablation.maps[98]
        assert abs(stored.probability - sent.probability).max() <= 0.501 / 255
        assert np.allclose(stored.bmode, sent.bmode, rtol=0.023, atol=sent.bmode.max() * 2e-5)
        assert np.array_equal(stored.surface_mm, sent.surface_mm)
        (period,) = recording.periods.values()
    model = find_model("live", (780, 775)).read_bytes()
    assert Path(period.setup.model).is_relative_to(ablation.folder)
    assert (
        Path(period.setup.model).read_bytes() == model
        and period.model_sha256 == hashlib.sha256(model).hexdigest()
    )
    assert period.card.name == "live" and replace(period.setup, model="live") == ablation.setup


def test_each_shot_keeps_the_setup_that_it_was_taken_under(tmp_path):
    other = replace(TINY, wavelengths_nm=(700.0,), sampling=replace(TINY.sampling, samples=64))
    with Recording(record(tmp_path, [*made_up_run(range(4)), *made_up_run(range(4, 6), other)])) as recording:
        assert [period.setup for period, _ in recording.shots()] == [TINY] * 4 + [other] * 2
        assert recording.status_at(START_S + 0.1).setup == TINY


def test_an_unknown_wavelength_is_kept(tmp_path):
    shot = made_up_shot(0, wavelength_nm=math.nan, problem=Problem.TUNING)
    with Recording(record(tmp_path, [status_at(START_S), shot])) as recording:
        assert math.isnan(recording.shot(0).wavelength_nm)


NEAR_HALF = st.floats(float(np.float32(0.4999)), float(np.float32(0.5001)), width=32)


@given(arrays(np.float32, (3, 5), elements=st.floats(0, 1, width=32) | NEAR_HALF | st.just(0.5)))
def test_storing_a_probability_keeps_its_outline(probability):
    stored = packing.probability_levels(probability) / np.float32(255)
    assert np.array_equal(stored > 0.5, probability > 0.5) and abs(stored - probability).max() <= 0.501 / 255


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 3", "newer LesionScope"),
        ("PRAGMA application_id = 0", "not a LesionScope recording"),
        ("UPDATE setups SET model_sha256 = '../../model'", "damaged"),
        ("UPDATE setups SET settings = json_set(settings, '$.grid.rows', 2000000000)", "pixels"),
        ("UPDATE channels SET samples = x'00'", "damaged"),
    ],
)
def test_a_foreign_or_damaged_recording_is_named_as_such(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        read_all(restore(tmp_path, change))


@settings(max_examples=150)
@given(st.data())
def test_any_value_in_any_column_reads_or_is_refused(tmp_path_factory, data):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(FORMAT_1)
        columns = (
            "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table'"
        )
        table, column = data.draw(st.sampled_from(database.execute(columns).fetchall()))
        texts = st.sampled_from(["", "[]", "{}", "null", '"x"', "x"])
        value = data.draw(
            st.none() | st.integers(-(2**63), 2**63 - 1) | st.floats() | texts | st.binary(max_size=4)
        )
        with suppress(sqlite3.IntegrityError), database:
            database.execute(f"UPDATE {table} SET {column} = ?", (value,))
        folder = tmp_path_factory.mktemp("fuzz")
        (folder / layout.DATABASE).write_bytes(database.serialize())
    try:
        shots = read_all(folder)[0]
    except ValueError:
        return
    assert all(shot.samples.shape == (2, 4) for shot in shots)


@pytest.mark.parametrize(
    "command", ["replay --headless", "report -o out.html", "export --format ipasc -o out"]
)
@pytest.mark.parametrize("content", [None, b"", b"not a database" * 99, "half"])
def test_commands_refuse_what_is_no_recording(cli, tmp_path, monkeypatch, command, content):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "run").mkdir()
    if content == "half":
        content = (record(folder, made_up_run(range(200))) / layout.DATABASE).read_bytes()[:100_000]
    if content is not None:
        (folder / layout.DATABASE).write_bytes(content)
    status, out, error = cli(*command.split(), folder)
    assert (status, out, error.count("\n")) == (1, "", 1) and str(folder) in error
    assert list(tmp_path.iterdir()) == [folder]
