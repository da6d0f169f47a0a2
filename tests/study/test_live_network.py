"""The live network in a study: references, fine-tuning, and rebuilding the shipped model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.toy_study import SPECKLED_GRID, speckled_study

from lesionscope.app.imaging.change.cells import Cells
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.study import examples, outlook, scenes
from lesionscope.app.study.card_scores import on_wide_family
from lesionscope.app.study.evaluate import evaluate
from lesionscope.app.study.labelling import propose
from lesionscope.app.study.reference import NoReference, observe_acquisition
from lesionscope.app.study.samples import Simulated, StoredBlocks, simulated_split
from lesionscope.app.study.simulate import FIRST_TRAINING_SEED, GRID
from lesionscope.models.catalogue import LIVE
from lesionscope.models.runtime import Network
from lesionscope.models.segmenter import Segmenter
from lesionscope.models.training import live
from lesionscope.models.training.export import with_card

POOLED = Path(__file__).parents[1] / "models" / "pooled-780-775.onnx"  # the `live` of release 0.2.0


@pytest.fixture
def calls(monkeypatch):
    """The arguments of each training, which gives back the shipped network under the new card."""
    calls = []

    def train(examples, card, path, **options):
        calls.append((examples, options))
        path.write_bytes(with_card(LIVE.read_bytes(), card))
        options["checkpoint"].touch()

    monkeypatch.setattr(live, "train", train)
    return calls


def test_a_cell_with_an_unlabelled_pixel_is_unlabelled():
    cells = Cells(Grid(rows=3, columns=9, pixel_mm=0.1, centre_x_mm=0.45, top_mm=0.05))
    labels = np.zeros((3, 9), np.int8)
    labels[:, :2] = 1
    labels[0, 4] = -1
    assert examples.cell_targets(labels, cells)[0, :3] == pytest.approx([2 / 3, -1, 0])


def test_the_reference_follows_the_stage(tmp_path):
    study = speckled_study(tmp_path, 1, moved_pixels=30)
    observation = observe_acquisition(study.acquisition("b0", 1), study.wavelengths_nm)
    assert observation.aligned.displacement.slip_mm == pytest.approx((3.3, 0), abs=0.05)


def test_a_missing_reference_and_a_wrong_one_are_named_and_done_without(tmp_path):
    study = speckled_study(tmp_path, 3)
    shutil.rmtree(study.acquisition("b1", 0).folder)
    shutil.move(study.acquisition("b0", 0).folder, study.acquisition("b1", 0).folder)
    missing, wrong = StoredBlocks(study, study.wavelengths_nm).reference_notes(study.wavelengths_nm)
    assert missing == f"Used without a reference, as {NoReference.MISSING}: b0/1"
    assert wrong == f"Used without a reference, as {NoReference.UNREGISTERED}: b1/1"
    problems = [propose(study.acquisition(block, 1), LIVE).problem for block in study.blocks]
    assert problems == [NoReference.MISSING, NoReference.UNREGISTERED, None]


@pytest.mark.timeout(300)
def test_the_shipped_model_is_fine_tuned_at_one_wavelength_on_another_grid(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "REHEARSED_BLOCKS", 1)
    study = speckled_study(tmp_path / "own", wavelengths_nm=(800.0,))
    path = tmp_path / "tuned.onnx"
    status, out, err = cli("study", "train", study.path, "--start", "shipped", "--steps", 30, "-o", path)
    assert status == 0, err
    assert out.index("This takes about") < out.index("before fine-tuning") < out.index("prove little")
    shipped = Network(LIVE).card
    card = Segmenter(path, (740, 760), SPECKLED_GRID.shape, SPECKLED_GRID.pixel_mm).card
    assert card.simulated and card.command.startswith(shipped.command + " && ")
    assert card.scores["held-out dice"] > 0.8 and card.scores["held-out unregistered_share"] == 0


def test_half_of_what_fine_tuning_sees_is_what_the_model_knew(cli, tmp_path, monkeypatch, calls):
    monkeypatch.setattr(examples, "REHEARSED_BLOCKS", 2)
    study = speckled_study(tmp_path / "own", 2)
    assert cli("study", "train", study.path, "--start", "shipped", "-o", tmp_path / "m.onnx")[0] == 0
    [(seen, _)] = calls
    own = [features for features, _ in seen if features.shape[2] == Cells(SPECKLED_GRID).grid.columns]
    assert len(own) / len(seen) == pytest.approx(0.5, abs=0.1)
    assert {bool(features[8:].any()) for features in own} == {True, False}  # with a reference, and without
    assert {"held-out dice", "held-out dice, no reference"} < Network(tmp_path / "m.onnx").card.scores.keys()


def test_simulating_rebuilds_the_shipped_model(cli, tmp_path, calls):
    path = tmp_path / "live.onnx"
    command = ["study", "train", "--simulate", 2, "--method", "live", "--steps", 48000]
    for _ in ("simulated", "from the cache"):
        status, _, err = cli(*command, "--cache", tmp_path / "cache", "-o", path, "--overwrite")
        assert status == 0, err
    expected = [scenes.as_example(each) for i in (0, 1) for each in scenes.scenes(FIRST_TRAINING_SEED + i)]
    for seen, options in calls:
        np.testing.assert_equal(seen, expected)
        assert (options["steps"], options["batch"], options["crop"]) == (48000, 16, (48, 64))
    card = Network(path).card
    assert (card.shape, card.pixel_mm, card.preprocessing, card.wavelengths_nm) == (
        (64, 128),
        0.3,
        "cells",
        (),
    )
    assert card.command == "lesionscope study train --simulate 2 --method live --steps 48000 -o live.onnx"
    assert card.scores and on_wide_family(path, simulated_split(2, seed=0)[1]) == card.scores


def test_a_model_of_release_0_2_is_scored_but_not_fine_tuned(cli, tmp_path):
    model = Segmenter(POOLED, (780, 775), GRID.shape, GRID.pixel_mm)
    assert evaluate({"live": model}, Simulated(), ["1"], (780, 775))["live"]["dice"].mean > 0.8
    study = speckled_study(tmp_path / "own", 2)
    status, _, err = cli("study", "train", study.path, "--start", POOLED, "-o", tmp_path / "m.onnx")
    assert status == 1 and "--start shipped" in err


def test_fine_tuning_that_does_harm_is_called_so():
    worse = outlook.verdict({"held-out f1": 0.7}, {"held-out f1": 0.8}, held=12, simulated=False)
    better = outlook.verdict({"held-out f1": 0.9}, {"held-out f1": 0.8}, held=12, simulated=False)
    assert "Keep the earlier model" in worse[-1] and len(better) == 1
