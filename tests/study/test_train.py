import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.toy_study import GRID, WAVELENGTHS_NM, toy_study

from lesionscope.app.study.samples import split
from lesionscope.models.runtime import Network
from lesionscope.models.segmenter import Segmenter
from lesionscope.models.training import ablation


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return toy_study(tmp_path_factory.mktemp("train") / "toy")


@pytest.mark.parametrize(
    "method",
    ["qda", "nn --nodes 8", "svm", "forest --leaf 20", "correlation", "ratio", "paper --steps 60"],
)
def test_every_method_learns_and_its_file_finds_the_lesion(cli, study, tmp_path, method):
    path = tmp_path / "m.onnx"
    status, out, err = cli(
        "study", "train", study.path, "--wavelengths", "all", "-o", path, "--method", *method.split()
    )
    assert status == 0, err
    assert "3 blocks, with 1 held out" in out
    model, lesioned = Segmenter(path, WAVELENGTHS_NM, GRID.shape, GRID.pixel_mm), study.acquisition("b0", 1)
    found = model(lesioned.images())
    assert np.mean((found > 0.5) == lesioned.labels()) > 0.9 and 0 <= found.min() <= found.max() <= 1
    assert model.card.scores["held-out f1"] > 0.85 and not model.card.simulated
    assert f"study train toy --method {method.split()[0]}" in model.card.command
    assert list(tmp_path.iterdir()) == [path]


def test_the_paper_preset_is_200_epochs_of_24_whole_copies(cli, study, tmp_path, monkeypatch):
    def fit(network, batches, loss, steps, **_):
        features, _ = batches(np.random.default_rng(0))
        assert steps * len(features) == 200 * 24 * 6 and features.shape[1:] == (3, *GRID.shape)
        raise KeyboardInterrupt

    monkeypatch.setattr(ablation, "fit", fit)
    options = ["--method", "paper", "--preset", "paper", "--wavelengths", "all", "-o", tmp_path / "m.onnx"]
    assert cli("study", "train", study.path, *options)[0] == 130
    assert not list(tmp_path.iterdir())


def test_a_sweep_shows_that_leaves_can_be_too_large(cli, study, tmp_path):
    options = [
        "--method",
        "forest",
        "--trees",
        5,
        "--sweep",
        "--wavelengths",
        "all",
        "-o",
        tmp_path / "m.onnx",
    ]
    lines = cli("study", "train", study.path, *options)[1].split("in a leaf:\n")[1].splitlines()[:4]
    f1 = {int(line.split()[0]): float(line.split()[1].rstrip("%")) for line in lines}
    assert f1[100] > 95 and f1[5000] < 70


@given(st.integers(2, 60), st.integers(0, 2**32 - 1), st.floats(0.01, 0.9))
def test_a_block_is_on_one_side_of_the_split(count, seed, share):
    blocks = [f"b{index}" for index in range(count)]
    trained, held = split(blocks, seed, share)
    assert trained and held and sorted(trained + held) == sorted(blocks)


def test_the_split_is_the_papers():
    trained, held = split([str(index) for index in range(19)], 0)
    assert (len(held), *map(len, split(trained, 0))) == (4, 12, 3)


@pytest.mark.parametrize("command", ["train", "report", "select"])
@pytest.mark.parametrize("case", ["no labels", "one block", "mixed wavelengths", "wrong size"])
def test_an_unusable_study_is_named(cli, tmp_path, command, case):
    from PIL import Image

    study = toy_study(tmp_path / "s", 1 if case == "one block" else 2, labelled=case != "no labels")
    folder = study.acquisition("b0", 1).folder
    if case == "mixed wavelengths":
        next(folder.glob("790nm*")).unlink()
    if case == "wrong size":
        Image.new("L", (5, 5)).save(next(folder.glob("labels*")))
    output = ["-o", tmp_path / "out"]
    options = {"train": ["--wavelengths", "all", *output], "report": output, "select": []}[command]
    status, _, err = cli("study", command, study.path, *options)
    assert status == 1 and case in err and [path.name for path in tmp_path.iterdir()] == ["s"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method qda --steps 5", "--steps does not apply"),
        ("--method svm --trees 5", "--trees does not apply"),
        ("--method qda --wavelengths 720", "two or more"),
        ("--wavelengths 720,720", "each listed once"),
        ("--wavelengths 720,725", "not 725 nm"),
        ("--method paper --wavelengths all --start shipped", "no paper model is shipped"),
        ("--simulate 3", "not allowed with"),
    ],
)
def test_options_that_make_no_sense_are_refused(cli, study, tmp_path, options, message):
    status, _, err = cli("study", "train", study.path, "-o", tmp_path / "m.onnx", *options.split())
    assert status and message in err


def test_a_model_is_not_overwritten(cli, study, tmp_path):
    (path := tmp_path / "m.onnx").write_text("precious")
    assert (
        "--overwrite" in cli("study", "train", study.path, "-o", path)[2] and path.read_text() == "precious"
    )


def test_a_study_without_the_papers_pair_trains_on_its_own(cli, tmp_path):
    study = toy_study(tmp_path / "s", 2, wavelengths_nm=(740.0, 760.0))
    status, _, err = cli("study", "train", study.path, "--method", "qda", "-o", tmp_path / "m.onnx")
    assert status == 0, err
    assert Network(tmp_path / "m.onnx").card.wavelengths_nm == (740, 760)


def test_a_report_keeps_the_models_of_an_earlier_one(cli, study, tmp_path):
    (tmp_path / "r-models").mkdir()
    (path := tmp_path / "r-models/qda-2.onnx").write_text("precious")
    assert "--overwrite" in cli("study", "report", study.path, "-o", tmp_path / "r.html")[2]
    assert path.read_text() == "precious"
