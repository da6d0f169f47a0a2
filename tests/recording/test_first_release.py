"""first_release.zip holds files that commit 7e832c9 wrote. Never write it again: mend the readers.

Its recording is of a point that brightens at 780 nm during a sonication, under the small model ours.onnx.
"""

import csv
import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from lesionscope.app.control.plan import load_plan
from lesionscope.app.control.rig import load_rig
from lesionscope.app.formats.readers import Hints, open_file
from lesionscope.app.recording.changes import Changes
from lesionscope.app.recording.player import Player
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.reprocess import measure_again
from lesionscope.app.study.store import Study
from lesionscope.models.runtime import Network


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    """Nothing that reads the files may change them."""
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(Path(__file__).with_name("first_release.zip"))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    yield
    assert before == {path: path.read_bytes() for path in before}


def test_its_recording_replays_to_the_same_maps(cli):
    figures = json.loads(cli("replay", "recording", "--headless", "--json")[1])
    assert (figures["shots"], figures["maps_compared"]) == (40, 37)
    assert figures["max_probability_difference"] <= 1 / 255
    with closing(Player(Path("recording"))) as player:
        player.speed = 0
        player.seek(9)
        while not player.settled:
            player.poll(0.1)
    assert player.map.summary.lesions[0].area_mm2 == pytest.approx(2.56)
    assert player.map.images.shape == (2, 24, 32) and player.map.bmode.shape == (24, 32)


def test_its_recording_can_be_measured_again():
    with Recording(Path("recording")) as recording:
        stored = [each.lesions for each in recording.summaries()]
        measure_again(recording, Changes(model="ours.onnx"))
        areas_mm2 = [
            sum(each.area_mm2 for each in summary.lesions or ()) for summary in recording.summaries()
        ]
    assert areas_mm2 == pytest.approx([sum(each.area_mm2 for each in found or ()) for found in stored])


def test_its_recording_is_reported(cli):
    assert cli("report", "recording", "-o", "r.html")[0] == cli("report", "recording", "-o", "r.csv")[0] == 0
    (row,) = csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines())
    assert (row["energy_j"], row["width_mm"], row["notes"]) == ("5.04", "3.2", "Bovine heart")


def test_its_study_opens():
    study = Study(Path("study"))
    assert study.blocks == ["b0", "b1"] and study.wavelengths_nm == (780, 775)
    after = study.acquisition("b0", 1)
    ablated = after.labels() == 1
    assert ablated.sum() == 32
    assert after.images()[:, ablated].mean(axis=1) == pytest.approx([1.3, 0.7], abs=0.03)
    assert after.images(averages=4).shape == (2, 12, 16)


def test_its_model_card_rig_and_plan_open():
    card = Network(Path("ours.onnx")).card
    assert (card.name, card.shape, card.wavelengths_nm) == ("ours", (24, 32), (780, 775))
    assert load_rig(Path("rig.toml")).simulated
    plan = load_plan(Path("plan.toml"))
    assert (plan.sonication[0].target_depth_mm, plan.keep_out[0].x_mm) == (2, (1, 1.5))


def test_its_result_opens():
    with open_file(Path("result.npz"), Hints()) as source, np.load("result.npz") as stored:
        assert np.array_equal(source.read(source.frames[0]).ravel(), stored["image"][0].ravel())
