import msgspec
import numpy as np
import pytest
import torch
from support.breast import ellipse, save_set, scan

from lesionscope.models.breast.frame import resize
from lesionscope.models.breast.network import SHAPE, SHIPPED, BreastSegmenter, standardise
from lesionscope.models.metrics import dice
from lesionscope.models.runtime import Network
from lesionscope.models.training import breast_convnext
from lesionscope.models.training.breast import Trial, choose_least_evidence
from lesionscope.models.training.breast_augment import without_lesion
from lesionscope.models.training.breast_network import blend, from_onnx
from lesionscope.models.training.export import export

LESION = ellipse()
FEATURES = standardise(resize(scan(LESION), SHAPE))


def test_the_shipped_file_gives_back_its_weights():
    with torch.no_grad():
        recovered = from_onnx(SHIPPED).eval()(torch.from_numpy(FEATURES)[None]).sigmoid()[0].numpy()
    np.testing.assert_allclose(recovered, Network(SHIPPED)(FEATURES), atol=1e-3)


def test_the_card_states_the_doubt_over_the_licence():
    assert "CC BY-NC" in Network(SHIPPED).card.trained_on


def test_blending_takes_the_mean_of_the_weights():
    network = from_onnx(SHIPPED).requires_grad_(False)
    weight = network.pixel_outliner.head.weight
    shipped = weight.numpy().copy()
    weight.mul_(3)
    blend(network, SHIPPED)
    assert weight.numpy() == pytest.approx(2 * shipped)


def test_a_model_that_only_outlines_still_runs_and_can_be_fine_tuned(tmp_path, monkeypatch):
    """Such files hold the pixel outliner alone, under these names, at 192 x 192 pixels."""
    outliner = from_onnx(SHIPPED).pixel_outliner.requires_grad_(False)
    outliner.head.bias.add_(0.125)
    monkeypatch.setattr(breast_convnext, "SHAPE", (192, 192))
    card = msgspec.structs.replace(Network(SHIPPED).card, shape=(192, 192))
    export(outliner, FEATURES[:, :192, :192].copy(), card, path := tmp_path / "earlier.onnx")
    assert dice(BreastSegmenter(path).outline(scan(LESION)).mask, LESION) > 0.85
    assert torch.equal(from_onnx(path).pixel_outliner.head.bias, outliner.head.bias)


def test_cutting_a_lesion_out_leaves_none_of_it():
    image = np.where(LESION, 0, 200).astype(np.uint8)
    assert without_lesion(image, LESION).min() >= 199
    assert without_lesion(image, ellipse(radii=(26, 120))) is None


def test_the_threshold_comes_from_normal_images_or_stays():
    lesions = [Trial(True, 200.0 + index, 1.0) for index in range(101)]
    normal = [Trial(False, float(index), 0.0) for index in range(101)]
    assert choose_least_evidence(lesions + normal, is_new=False) == 88
    assert choose_least_evidence(lesions + normal[:9], is_new=False) is None
    assert choose_least_evidence(lesions, is_new=True) == 210


@pytest.mark.timeout(600)
def test_fine_tuning_writes_a_scored_model_that_the_command_uses(cli, tmp_path):
    data, model = save_set(tmp_path / "ours", 8), tmp_path / "tuned.onnx"
    status, text, errors = cli("train-breast", data, "-o", model, "--steps", 2, "--hold-out", 0.5)
    assert status == 0, errors
    tuned = Network(model)
    assert not np.array_equal(tuned(FEATURES), Network(SHIPPED)(FEATURES))
    assert tuned.card.scores["ours held-out dice"] > 0.8
    assert str(tmp_path) not in tuned.card.command
    assert "before" in text
    assert not list(tmp_path.glob("*.checkpoints"))
    assert cli("breast", data / "images", "-o", tmp_path / "out", "--model", model)[0] == 0
    assert "--overwrite" in cli("train-breast", data, "-o", model)[2]
