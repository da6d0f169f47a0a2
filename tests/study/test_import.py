import json

import numpy as np
import pytest
from PIL import Image
from support import files, recordings

from lesionscope.app.imaging.processor import Processor
from lesionscope.app.study.store import Design, Study

SHAPE = (20, 30)
PAPER_GRID = {"rows": 339, "columns": 512, "pixel_mm": 0.07392, "centre_x_mm": 0.0, "top_mm": 0.0}
CUBE = np.random.default_rng(0).random((2, *SHAPE), np.float32)


@pytest.fixture
def run(cli, tmp_path):
    def imported(array, *options, block="a", wavelengths="780,775", axes="wavelength,z,x"):
        np.save(tmp_path / "cube.npy", array)
        hints = ("--pixel-mm", 0.1, "--axes", axes, *("--wavelengths", wavelengths) * bool(wavelengths))
        return cli(
            "study", "import", tmp_path / "study", tmp_path / "cube.npy", "--block", block, *hints, *options
        )

    return imported


def mask(path, shape=SHAPE):
    grey = np.zeros(shape, np.uint8)
    grey[2, 7], grey[3, 7] = 255, 128
    Image.fromarray(grey).save(path)
    return path


def test_arrays_masks_and_bmode_make_a_study(run, tmp_path):
    assert run(CUBE, "--mask", mask(tmp_path / "m.png"), "--averages", 50)[0] == 0
    assert (
        run(CUBE[::-1], "--mask", tmp_path / "m.png", "--acquisition", 2, block="b", wavelengths="775,780")[0]
        == 0
    )
    assert run(3 * CUBE[0], "--bmode", axes="z,x", wavelengths="")[0] == 0
    study = Study(tmp_path / "study")
    (first,), (second,) = study.labelled().values()
    assert (study.simulated, study.grid.pixel_mm, str(second), second.averages) == (False, 0.1, "b/2", (50,))
    assert (first.images() == CUBE).all()
    assert (second.images() == CUBE).all()
    assert (first.bmode() == 3 * CUBE[0]).all()
    assert first.labels()[1:4, 7].tolist() == [0, 1, -1]


def test_what_does_not_fit_is_named_and_leaves_nothing(run, tmp_path):
    wrong = mask(tmp_path / "m.png", SHAPE[::-1])
    assert "mask of the wrong size" in run(CUBE, "--mask", wrong)[2]
    assert "--wavelengths" in run(CUBE, wavelengths="")[2]
    assert not (tmp_path / "study").exists()
    run(CUBE)
    before = sorted((tmp_path / "study").rglob("*"))
    assert "mixed wavelengths" in run(CUBE, block="b", wavelengths="780,700")[2]
    assert "images of the wrong size" in run(CUBE[:, 1:], block="b")[2]
    assert "NaN" in run(CUBE * np.nan, block="b")[2]
    assert "0 to 3" in run(CUBE, "--acquisition", 4)[2]
    assert "--retake" in run(2 * CUBE)[2]
    assert sorted((tmp_path / "study").rglob("*")) == before
    run(2 * CUBE, "--retake")
    assert (Study(tmp_path / "study").acquisition("a", 0).images() == 2 * CUBE).all()
    assert all(path.exists() for path in before)


@pytest.mark.parametrize("stored", [{}, {"grid": PAPER_GRID}], ids=["now", "as 0.3.0 wrote it"])
def test_an_empty_study_takes_the_grid_of_its_first_file(run, cli, tmp_path, stored):
    cli("study", "new", tmp_path / "study", "--wavelengths", "780,775")
    fields = json.loads((file := tmp_path / "study/study.json").read_text())
    assert "grid" not in fields
    file.write_text(json.dumps(fields | stored))
    opened_before = Study(tmp_path / "study")
    assert run(CUBE)[0] == 0
    assert (Study(tmp_path / "study").acquisition("a", 0).images() == CUBE).all()
    assert stored or opened_before.grid.shape == opened_before.acquisition("a", 0).grid.shape == SHAPE
    assert "wrong size" in run(CUBE[:, 1:], block="b")[2]


def test_a_study_with_images_and_no_stated_grid_is_on_the_papers(run, tmp_path):
    run(cube := np.ones((2, 339, 512), np.float32))
    fields = json.loads((file := tmp_path / "study/study.json").read_text())
    del fields["grid"]
    file.write_text(json.dumps(fields))
    study = Study(tmp_path / "study")
    assert study.grid.pixel_mm == 0.07392 and (study.acquisition("a", 0).images() == cube).all()


def test_channel_data_goes_on_the_live_grid_at_each_average(cli, tmp_path):
    noise = np.random.default_rng(0).normal(0, 200, (32, 400, 1, 16))
    files.write_ipasc(tmp_path / "a.hdf5", files.record((2, 0, 7))[..., None, None] + noise)
    assert cli("study", "import", tmp_path / "study", tmp_path / "a.hdf5", "--block", "a")[0] == 0
    study = Study(tmp_path / "study")
    (acquisition,) = study.acquisitions()
    image, grid = acquisition.images()[0], study.grid
    row, column = np.unravel_index(image.argmax(), image.shape)
    assert (grid.shape, acquisition.averages) == ((339, 512), (1, 8, 16))
    assert (grid.x_mm[column], grid.z_mm[row]) == pytest.approx((2, 7), abs=0.15)
    quiet = np.s_[30:60, 230:280]
    assert acquisition.images(averages=1)[0][quiet].mean() / image[quiet].mean() == pytest.approx(4, rel=0.3)


def test_a_file_whose_frames_change_gives_its_end_and_counts_only_those_frames(cli, tmp_path):
    frames = np.stack([files.record((-2, 0, 7))] * 12 + [files.record((2, 0, 7))] * 4, axis=-1)
    noise = np.random.default_rng(0).normal(0, 5, (32, 400, 1, 16))
    files.write_ipasc(tmp_path / "a.hdf5", frames[:, :, None] + noise)
    assert cli("study", "import", tmp_path / "study", tmp_path / "a.hdf5", "--block", "a")[0] == 0
    study = Study(tmp_path / "study")
    (acquisition,) = study.acquisitions()
    assert acquisition.averages[0] == 1 < acquisition.averages[-1] <= 4
    for count in acquisition.averages:
        column = acquisition.images(averages=count)[0].max(axis=0).argmax()
        assert study.grid.x_mm[column] == pytest.approx(2, abs=0.15)


def test_label_attaches_a_mask_and_a_photograph(run, cli, tmp_path):
    run(CUBE)
    label, photo = ("study", "label", tmp_path / "study", "--block", "a"), tmp_path / "photo.JPG"
    Image.new("RGB", (40, 20), "red").save(photo)
    assert "no images" in cli(*label, "--acquisition", 1, "--mask", mask(tmp_path / "m.png"))[2]
    assert "not a PNG" in cli(*label, "--acquisition", 0, "--mask", photo)[2]
    assert "cannot read the photograph" in cli(*label, "--photo", tmp_path / "cube.npy")[2]
    assert cli(*label, "--acquisition", 0, "--mask", tmp_path / "m.png", "--photo", photo)[0] == 0
    assert Study(tmp_path / "study").acquisition("a", 0).labels()[2, 7] == 1
    assert (tmp_path / "study/blocks/a/photo.take1.jpeg").read_bytes() == photo.read_bytes()


def test_a_recordings_frames_are_the_images_that_were_seen_live(cli, tmp_path):
    processor, seen, messages = Processor(recordings.TINY), {}, []
    for number in range(40):
        processor.add(shot := recordings.made_up_shot(number, stage_mm=2.5))
        seen[number] = processor.map()
        messages += [recordings.status_at(shot.time_s - 0.01), shot, seen[number]]
    folder = recordings.record(tmp_path / "run", messages)
    study = Study.create(tmp_path / "study", Design())  # which takes the recording's grid
    add = ("study", "add", study.path, folder, "--block", "a")
    assert "s long" in cli(*add, "--at", "1,9")[2]
    assert "2 new" in cli(*add, "--at", "1.02,0.52")[1]
    assert "0 new" in cli(*add, "--at", "1.02")[1]
    for frame, number in zip(Study(study.path).acquisitions("a"), (10, 20), strict=True):
        assert (frame.images([780, 775]) == seen[number].images).all()
        assert (frame.averages, frame.stage_mm) == ((2,), 2.5)
    assert Study(study.path).simulated
    other = Study.create(tmp_path / "other", Design(grid=recordings.TINY.grid, wavelengths_nm=(700, 780)))
    assert "mixed wavelengths" in cli("study", "add", other.path, folder, "--block", "a")[2]
