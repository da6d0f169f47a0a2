import numpy as np
import onnx
import pytest
import scipy.special
import torch

from lesionscope.models.catalogue import LIVE, WEIGHTS, find_model
from lesionscope.models.preprocessing import PREPROCESSING
from lesionscope.models.runtime import Network
from lesionscope.models.segmenter import Segmenter
from lesionscope.models.training import loop
from lesionscope.models.training.batches import Crops, degrade
from lesionscope.models.training.blending import blend
from lesionscope.models.training.export import load_weights
from lesionscope.models.training.live import CellNet
from lesionscope.models.training.losses import weighted_cross_entropy
from lesionscope.models.training.networks import PaperCnn, fold_batch_norm

SHAPE, PIXEL_MM = (339, 512), 0.07392
FIVE_NM = (780, 775, 785, 790, 720)


def test_the_papers_network_has_the_papers_layers():
    expected = 3 * (53 * 53 * 9 + 53) + (53 * 53 + 53) + (53 * 2 + 2)
    assert sum(each.numel() for each in PaperCnn(53).parameters()) == expected


def test_the_papers_loss_weighs_the_classes_equally_and_unlabelled_pixels_not_at_all():
    logits, targets = torch.tensor([[[2.0, 0, 0, 0, 50]]]), torch.tensor([[[1.0, 0, 0, 0, -1]]])
    expected = (np.log1p(np.exp(-2)) + np.log(2)) / 2
    assert weighted_cross_entropy(logits, targets).item() == pytest.approx(expected)


def test_augmentation_flips_labels_with_their_image():
    features, targets = np.zeros((2, 31, 31), np.float32), np.zeros((31, 31))
    features[:, 7, 9] = targets[7, 9] = 1
    seen = set()
    rng = np.random.default_rng(0)
    images, masks = Crops([(features, targets)], (31, 31), 300, 0.5)(rng)
    for image, labels in zip(degrade(images, rng).numpy(), masks.numpy(), strict=True):
        assert image[0].flat[labels.argmax()] == pytest.approx(image[0].max())
        seen.add((labels.argmax(), np.count_nonzero(abs(image[0]) > 1e-12)))
    assert len(seen) == 4 * 5  # the two noisy versions count as one here


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", -1)

    def run(checkpoint, stop_at=None):
        drawn = []

        def batches(rng):
            if len(drawn) == stop_at:
                raise KeyboardInterrupt
            drawn.append(rng.random((2, 4, 16, 16), np.float32))
            return drawn[-1], drawn[-1][:, 0].round()

        torch.manual_seed(0)
        network = CellNet(4)
        loop.fit(network, batches, weighted_cross_entropy, steps=6, learning_rate=0.01, checkpoint=checkpoint)
        return network.state_dict(), len(drawn)

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "checkpoint", stop_at=4)
    resumed, steps = run(tmp_path / "checkpoint")
    assert steps == 2
    torch.testing.assert_close(resumed, run(None)[0])


def test_folding_batch_norm_keeps_the_output():
    torch.manual_seed(0)
    network, features = CellNet(4), torch.randn(2, 4, 16, 16)
    network(3 * features + 1)
    before = network.eval()(features)
    fold_batch_norm(network)
    torch.testing.assert_close(network(features), before, atol=1e-4, rtol=0)
    assert all(each.requires_grad for each in network.parameters())


def test_the_shipped_live_model_gives_its_weights_back():
    model = Network(LIVE)
    network = CellNet(model.channels)
    fold_batch_norm(network)
    load_weights(network, LIVE, "live")
    features = np.random.default_rng(0).normal(size=(model.channels, 24, 40)).astype(np.float32)
    with torch.no_grad():
        logits = network(torch.from_numpy(features)[None])
    np.testing.assert_allclose(model(features), logits.sigmoid()[0], atol=1e-3)


def test_blending_takes_each_weight_part_of_the_way_back(tmp_path):
    tuned = onnx.load(LIVE)
    [bias] = (each for each in tuned.graph.initializer if each.name.endswith("head.bias"))
    bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + 4, bias.name))
    onnx.save(tuned, path := tmp_path / "tuned.onnx")
    blend(path, LIVE, 0.75)
    features = np.random.default_rng(0).normal(size=(Network(LIVE).channels, 24, 24)).astype(np.float32)
    before, after = (scipy.special.logit(Network(each)(features)) for each in (LIVE, path))
    np.testing.assert_allclose(scipy.special.expit(after), scipy.special.expit(before + 1), 0.01, 1e-6)


@pytest.mark.parametrize("count", [2, 5])
def test_a_shipped_cnn_gives_its_weights_back(count):
    path = find_model("paper", FIVE_NM[:count])
    model = Segmenter(path, FIVE_NM[:count], SHAPE, PIXEL_MM)
    network = PaperCnn(count)
    load_weights(network, path, "paper")
    images = np.random.default_rng(0).uniform(0.9, 1, (count, *SHAPE)).astype(np.float32)
    with torch.no_grad():
        logits = network(torch.from_numpy(PREPROCESSING[model.card.preprocessing](images))[None])
    np.testing.assert_allclose(model(images), logits.sigmoid()[0], atol=1e-3)


@pytest.mark.parametrize("path", sorted(WEIGHTS.glob("*-*.onnx")), ids=lambda path: path.stem)
def test_a_shipped_card_says_simulated_and_holds_a_command_that_parses(path):
    from lesionscope.app.cli.main import build_parser

    card = Network(path).card
    assert card.simulated and "held-out f1" in card.scores
    for command in card.command.split(" && "):
        args = build_parser().parse_args(command.split()[1:])
    assert (args.output.name, args.wavelengths) == (path.name, card.wavelengths_nm)


def test_a_model_refuses_other_data_and_warns_of_a_pace_that_it_cannot_keep():
    path = find_model("paper", (780, 775))
    with pytest.raises(ValueError, match="in that order"):
        Segmenter(path, (775, 780), SHAPE, PIXEL_MM)
    with pytest.raises(ValueError, match="512 x 339 pixels"):
        Segmenter(path, (780, 775), (100, 100), PIXEL_MM)
    model = Segmenter(path, (780, 775), SHAPE, PIXEL_MM)
    assert model.pace_warning(1e-3) is None and "cannot keep up" in model.pace_warning(1e7)


def test_a_damaged_checkpoint_is_named(tmp_path):
    (path := tmp_path / "checkpoint").write_bytes(b"\x40\0\0")
    with pytest.raises(ValueError, match="damaged: delete it"):
        loop.fit(CellNet(4), None, None, steps=1, learning_rate=0.01, checkpoint=path)
