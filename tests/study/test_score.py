import json
import subprocess
import sys

import numpy as np
import pytest

from lesionscope.app.imaging.grid import Grid
from lesionscope.app.study.evaluate import Tally, measure
from lesionscope.app.study.samples import Sample

GRID = Grid(rows=40, columns=40, pixel_mm=0.5)
PLAIN_INSTALL = """
import sys
sys.modules.update(dict.fromkeys(["torch", "sklearn", "onnx", "skl2onnx", "safetensors"]))
from lesionscope.app.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


def box(rows, columns):
    mask = np.zeros(GRID.shape, bool)
    mask[slice(*rows), slice(*columns)] = True
    return mask


def test_figures_of_a_box_worked_by_hand():
    truth, mask = box((10, 20), (10, 20)), box((10, 24), (10, 22))
    labels = np.where(box((10, 22), (10, 22)) & ~truth, -1, truth)
    figures = measure(mask, Sample(None, labels, truth), GRID, per_pixel=False)
    assert figures == pytest.approx(
        {"f1": 200 / 224, "dice": 200 / 268, "depth_error_mm": 2, "width_error_mm": 1}
    )
    assert measure(mask, Sample(None, labels, None), GRID, per_pixel=False).keys() == {"f1"}


def test_a_pixel_classifier_is_scored_on_balanced_pixels():
    truth, everything = box((10, 20), (10, 20)), np.ones(GRID.shape, bool)
    assert measure(everything, Sample(None, truth, truth), GRID, per_pixel=True)["f1"] == pytest.approx(2 / 3)


def test_a_missed_lesion_is_wrong_by_its_size_and_a_false_one_by_its_area():
    truth, elsewhere, nothing = box((10, 16), (10, 14)), box((30, 32), (30, 34)), box((0, 0), (0, 0))
    missed = measure(elsewhere, Sample(None, truth, truth), GRID, per_pixel=False)
    assert missed == {"f1": 0, "dice": 0, "depth_error_mm": 3, "width_error_mm": 2}
    assert measure(elsewhere, Sample(None, nothing, nothing), GRID, per_pixel=False) == {"false_area_mm2": 2}


def test_the_interval_is_over_blocks_and_not_images():
    tally = Tally()
    for _ in range(100):
        tally.add("a", {"dice": 0.0, "f1": 0.5})
        tally.add("b", {"dice": 1.0})
    assert tally.figures() == {"dice": (0.5, (0, 1)), "f1": (0.5, None)}


@pytest.fixture(scope="module")
def scores():
    command = [
        sys.executable,
        "-c",
        PLAIN_INSTALL,
        "study",
        "score",
        "--simulate",
        "6",
        "--seed",
        "7",
        "--json",
    ]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.mark.timeout(400)
def test_a_plain_install_scores_the_shipped_models(scores):
    qda, paper, live = (scores[name] for name in ("qda", "paper_cnn", "live"))
    assert qda["f1"] == pytest.approx(0.785, abs=0.04)
    assert qda["dice"] < paper["dice"]
    assert 1 - live["dice"] <= 2 / 3 * (1 - paper["dice"])
    assert live["unregistered_share"] == 0 and scores["live_no_reference"]["dice"] > paper["dice"]
    assert live["false_area_mm2"] < 0.1 and scores["simulated"]
    assert scores["live_no_reference"]["false_area_mm2"] < 0.5
