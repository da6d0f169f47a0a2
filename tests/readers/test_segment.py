import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
from support.files import line, record, write_ipasc

from lesionscope.app.imaging.beamforming.beamformer import Beamformer
from lesionscope.app.imaging.beamforming.focusing import BathFocusing
from lesionscope.app.imaging.grid import Grid
from lesionscope.drivers.probe import L7_4
from lesionscope.models.card import METADATA_KEY, Card
from lesionscope.models.segmenter import Segmenter
from lesionscope.sim.head import PAPER
from lesionscope.sim.world import World

WAVELENGTHS = (775, 850, 780)  # the model's two, the other way round, and one more
ENERGIES_MJ = (13.0, 11.0, 9.0)
GRID = Grid()
POOLED = Path(__file__).parents[1] / "models" / "pooled-780-775.onnx"  # the `live` of release 0.2.0


@pytest.fixture(scope="module")
def burnt():
    """(element, time, wavelength, 1) channel data of a lesion left of centre."""
    world = World(3, focus_mm=(-2.0, 9.0))
    for _ in range(40):
        world.advance(0.25, 0.25 * 3)
    world.advance(30, 0)
    frames = [
        np.concatenate([world.shot(nm, mj, half, averages=100) for half in (0, 1)])
        for nm, mj in zip(WAVELENGTHS, ENERGIES_MJ, strict=True)
    ]
    return np.stack(frames, axis=-1)[..., None]


@pytest.fixture
def export(burnt, tmp_path):
    def write(**fields):
        fields = {
            "ad_sampling_rate": PAPER.sampling.rate_mhz * 1e6,
            "speed_of_sound": 1500.0,
            "acquisition_wavelengths": np.divide(WAVELENGTHS, 1e9),
            "pulse_energy": np.divide(ENERGIES_MJ, 1000),
            "detector": {"frequency_response": [5.5e6, 3e6]},
        } | fields
        lens = round(L7_4.lens_delay_us * PAPER.sampling.rate_mhz)
        return write_ipasc(tmp_path / "scan.hdf5", burnt[:, lens:], line(128, L7_4.pitch_mm), **fields)

    return write


def test_a_model_trained_with_the_first_release_picks_its_wavelengths(imaged, export, burnt, tmp_path):
    result = imaged(export(simulated=1), "--model", POOLED, command="segment")
    assert result["wavelengths_nm"].tolist() == [780, 775]
    beamformer = Beamformer(L7_4, PAPER.sampling, GRID, BathFocusing())
    live = np.stack([beamformer(burnt[..., index, 0] / ENERGIES_MJ[index]) for index in (2, 0)])
    assert abs(result["image"] - live)[:, 5:].max() < 0.002 * live.max()
    expected = Segmenter(POOLED, (780, 775), GRID.shape, GRID.pixel_mm)(live)
    assert abs(result["probability"] - expected).max() < 0.05
    assert result["simulated"]
    assert result["model_trained_on_simulation"]
    assert "trained on simulation" in result["said"]

    np.save(stack := tmp_path / "stack.npy", result["image"][::-1])
    options = ("--model", POOLED, "--pixel-mm", GRID.pixel_mm, "--wavelengths", "775,780")
    assert np.array_equal(imaged(stack, *options, command="segment")["probability"], result["probability"])


def test_a_laboratorys_own_model_on_its_own_grid(imaged, tmp_path):
    parser = pytest.importorskip("onnx.parser")
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        first (float[1, 2, 50, 60] features) => (float[1, 50, 60] probability) {
            index = Constant <value_int = 0> ()
            probability = Gather <axis = 1> (features, index)
        }""")
    card = Card(
        name="ours",
        task="ablation",
        preprocessing="max_normalised",
        shape=(50, 60),
        pixel_mm=0.1,
        wavelengths_nm=(900, 700),
        simulated=False,
        trained_on="nothing",
        command="",
    )
    model.metadata_props.add(key=METADATA_KEY, value=msgspec.json.encode(card).decode())
    (path := tmp_path / "ours.onnx").write_bytes(model.SerializeToString())
    images = np.ones((2, 50, 60)) * [[[1]], [[0.1]]]
    images[1, 20:40, 40:50] = 2
    np.save(stack := tmp_path / "stack.npy", images)
    result = imaged(stack, "--model", path, "--pixel-mm", 0.1, "--wavelengths", "700,900", command="segment")
    assert np.array_equal(result["mask"], images[1] == 2)
    assert "at x 1.50 mm: 1.00 mm wide, z 1.95 to 3.95 mm, 2.00 mm2" in result["said"]
    assert "simulat" not in result["said"]


def test_measured_data_has_no_default_model(refused, imaged, export):
    assert "no default model" in refused(export(), command="segment")
    result = imaged(export(), "--model", "live", command="segment")
    assert not result["simulated"]
    assert "trained on simulation" in result["said"]


def test_a_mismatch_with_the_model_is_refused(refused, export, tmp_path):
    def error(path, model, *options):
        return refused(path, "--model", model, *options, command="segment")

    other = export(acquisition_wavelengths=[7.75e-7, 8.5e-7, 9e-7])
    assert "780,775" in error(other, "paper")
    assert "needs 780, 775 nm" in error(other, POOLED)
    assert "not a file" in error(other, tmp_path / "absent.onnx")
    assert "not a readable ONNX" in error(other, other)
    assert "echoes" in error(other, "live", "--mode", "echo")
    np.save(stack := tmp_path / "stack.npy", np.ones((2, 30, 40)))
    assert "690 to 950 nm" in error(stack, "live", "--pixel-mm", 0.1, "--wavelengths", "532,1064")
    assert "--wavelengths" in error(stack, "live", "--pixel-mm", 0.1)
    assert "not 40 x 30" in error(stack, POOLED, "--pixel-mm", 0.1, "--wavelengths", "780,775")


def test_reconstruct_loads_no_library_that_it_does_not_need(tmp_path):
    path = write_ipasc(tmp_path / "scan.hdf5", record())
    script = "import sys; from lesionscope.app.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "reconstruct", path, "-o", tmp_path / "out"]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert "Wrote" in said
    assert not {"onnxruntime", "torch", "PyQt6", "scipy.signal", "lesionscope.sim"} & {*said}
