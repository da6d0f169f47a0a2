import contextlib
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from support.instruments import wait_until

from lesionscope.app.imaging.grid import Grid
from lesionscope.app.study import status
from lesionscope.app.study.masks import encode_mask, read_mask
from lesionscope.app.study.store import Design, Study

SHAPE = (6, 9)
DESIGN = Design(wavelengths_nm=(780.0, 775.0, 702.5), grid=Grid(*SHAPE), blocks=2)
ONES = np.ones(SHAPE, np.float32)


@pytest.fixture
def study(tmp_path):
    return Study.create(tmp_path / "study", DESIGN)


def fill(acquisition, wavelengths_nm=DESIGN.wavelengths_nm, labelled=True):
    for nm in wavelengths_nm:
        acquisition.add_images(nm, {100: nm * ONES})
    if labelled:
        acquisition.add_labels(np.eye(*SHAPE, dtype=np.int8))
    return acquisition


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_full_average_is_exact_and_the_noisier_ones_nearly(study, scale):
    images = {
        count: (scale * np.random.default_rng(count).random(SHAPE)).astype("f4") for count in (1, 8, 100)
    }
    study.acquisition("a", 0).add_images(775, images)
    stored = Study(study.path).acquisition("a", 0)
    assert stored.averages == (1, 8, 100)
    assert (stored.images([775])[0] == images[100]).all()
    np.testing.assert_allclose(stored.images([775], 8)[0], images[8], rtol=5e-4)
    with pytest.raises(ValueError, match=r"\[1, 8, 100\] averages"):
        stored.images([775], 5)


def test_a_subset_is_read_in_the_order_asked_without_the_rest(study):
    acquisition = fill(study.acquisition("a", 0))
    (acquisition.folder / "775nm.take1.npz").write_bytes(b"damaged")
    assert acquisition.images([702.5, 780])[:, 0, 0].tolist() == [702.5, 780]
    with pytest.raises(ValueError, match=r"775nm.take1.npz is damaged"):
        acquisition.images()


def test_nothing_is_overwritten_and_the_last_take_counts(study):
    acquisition = fill(study.acquisition("a", 0))
    before = {path: path.read_bytes() for path in study.path.rglob("*.*")}
    for take in range(11):
        acquisition.add_images(780, {100: take * ONES})
    (acquisition.folder / "780nm.take13.npz").touch()  # as a crash leaves it
    acquisition.add_labels(-ONES)
    with pytest.raises(FileExistsError, match="never overwritten"):
        Study.create(study.path, Design())
    assert before == {path: path.read_bytes() for path in before}
    assert acquisition.images([780]).max() == 10
    assert acquisition.labels() is None


def test_every_take_opens_after_a_hard_kill(study):
    script = (
        "import sys, itertools, numpy as np; from lesionscope.app.study.store import Study\n"
        "for n in itertools.count(): Study(sys.argv[1]).acquisition(sys.argv[2], n)"
        ".add_images(780, {1: np.full((6, 9), n), 100: np.full((6, 9), n)})"
    )
    with subprocess.Popen([sys.executable, "-c", script, study.path, "a"]) as writer:
        wait_until(lambda: len(study.acquisitions()) > 20, 100)
        writer.kill()
    whole = [each for each in study.acquisitions() if each.wavelengths_nm]
    assert [each.images([780]).max() for each in whole] == list(range(len(whole)))
    assert len(whole) >= 20


def test_each_unusable_study_is_named(study):
    fill(study.acquisition("a", 0), labelled=False)
    with pytest.raises(ValueError, match="no labels"):
        study.labelled()
    fill(study.acquisition("a", 1))
    with pytest.raises(ValueError, match="only one block"):
        study.labelled()
    short = fill(study.acquisition("b", 0), [780])
    with pytest.raises(ValueError, match=r"mixed wavelengths: acquisition b/0 lacks 775, 702.5 nm"):
        study.labelled()
    assert list(study.labelled([780])) == ["a", "b"]
    Image.new("L", (6, 9)).save(short.folder / "labels.take2.png")
    with pytest.raises(ValueError, match=r"mask of the wrong size: .* is 6 x 9 .* are 9 x 6"):
        study.labelled([780])


def test_frames_count_only_at_their_own_wavelengths(study):
    for block in "ab":
        fill(study.acquisition(block, 0))
    fill(study.acquisition("a", "frame-1"), [780, 775])
    assert [each.name for each in study.labelled([775, 780])["a"]] == ["0", "frame-1"]
    assert [each.name for each in study.labelled()["a"]] == ["0"]


def test_the_first_data_decides_whether_it_is_simulated(study):
    study.admit(True, "the rig")
    fill(study.acquisition("a", 0))
    with pytest.raises(ValueError, match="the file is measured and the study is simulated"):
        Study(study.path).admit(False, "the file")


def test_a_change_of_case_never_makes_a_second_block(study):
    fill(study.acquisition("b1", 0))
    with contextlib.suppress(ValueError):  # where the disk ignores case, it is the same block
        fill(study.acquisition("B1", 1))
    assert study.blocks == ["b1"]


@pytest.mark.parametrize("name", ["", "..", "../a", "a/b", "a\\b", "c:", "a b"])
def test_a_name_is_never_a_path(study, name):
    with pytest.raises(ValueError, match="is not a name"):
        study.acquisition(name, 0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"version": 2}, "version 2"), ({"averges": 1}, "averges"), ({"wavelengths_nm": [780, 780]}, "twice")],
)
def test_a_bad_design_is_named(study, change, cause):
    file = study.path / "study.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(ValueError, match=cause):
        Study(study.path)


@given(arrays(np.int8, SHAPE, elements=st.integers(-1, 1)), st.sampled_from(["L", "RGB", "RGBA", "P"]))
def test_masks_survive_being_saved_by_an_editor(tmp_path_factory, labels, mode):
    (path := tmp_path_factory.getbasetemp() / "mask.png").write_bytes(encode_mask(labels))
    with Image.open(path) as image:
        image.convert(mode).save(path)
    assert (read_mask(path, SHAPE) == labels).all()


@pytest.mark.parametrize("white", [True, np.uint8(1), np.uint16(1), np.uint16(65535)])
def test_two_level_masks(tmp_path, white):
    Image.fromarray(np.eye(*SHAPE, dtype=bool) * white).save(tmp_path / "mask.png")
    assert (read_mask(tmp_path / "mask.png", SHAPE) == np.eye(*SHAPE)).all()


def test_a_mask_of_ones_can_have_a_band(tmp_path):
    Image.fromarray(np.array([[0, 1, 128]], np.uint8)).save(tmp_path / "mask.png")
    assert read_mask(tmp_path / "mask.png", (1, 3)).tolist() == [[0, 1, -1]]


@pytest.mark.parametrize(("colour", "cause"), [((255, 0, 0), "in colour"), ((200,) * 3, "grey level 200")])
def test_a_mask_is_never_guessed_at(tmp_path, colour, cause):
    Image.new("RGB", SHAPE[::-1], colour).save(tmp_path / "mask.png")
    with pytest.raises(ValueError, match=cause):
        read_mask(tmp_path / "mask.png", SHAPE)


@given(st.data())
def test_a_damaged_file_reads_or_is_named(tmp_path_factory, data):
    acquisition = fill(Study.create(tmp_path_factory.mktemp("fuzz"), DESIGN).acquisition("a", 0), [780])
    for path in acquisition.folder.iterdir():
        content = bytearray(path.read_bytes())
        content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
        path.write_bytes(content[: data.draw(st.sampled_from([None, None, len(content) // 2]))])
    for read in (lambda: acquisition.images([780])[0], acquisition.labels):
        try:
            values = read()
            assert values is None or values.shape == SHAPE
        except ValueError as error:
            assert "take1" in str(error)


def test_status_shows_the_grid_and_what_is_left(study, cli):
    fill(study.acquisition("a", 0))
    fill(study.acquisition("a", 1), labelled=False)
    fill(study.acquisition("a", 2), [780], labelled=False)
    lines = cli("study", "status", study.path)[1].splitlines()
    assert lines[2].split() == ["a", "labelled", "collected", "1", "of", "3", "-", "-"]
    # 17 wavelengths of 200 shots at 20 Hz, in six scans
    assert status.StudyStatus.of(study).remaining_s == 170 + 6 * status.RESTART_S


def test_the_default_is_the_papers_study(tmp_path, cli):
    assert "12.5 h of imaging and 5.6 GB" in cli("study", "new", tmp_path / "a")[1]
    cli("study", "new", tmp_path / "b", "--wavelengths", "690:950:5")
    assert Study(tmp_path / "a").design == Study(tmp_path / "b").design
    assert len(Study(tmp_path / "a").wavelengths_nm) == 53


def test_simulate_labels_resumes_and_keeps_to_its_estimate(tmp_path, cli):
    command = ("study", "simulate", tmp_path, "--blocks", 1, "--wavelengths", 780, "--fewer-averages", 1)
    assert cli(*command)[0] == 0
    study = Study(tmp_path)
    before, *_, last = study.steps("block-01")
    truth, labels, images = last.truth(), last.labels(), last.images()
    assert study.simulated
    assert not before.truth().any()
    assert (labels[truth] != 0).all()
    assert (labels[~truth] != 1).all()
    assert (labels[truth] == -1).any()
    water = np.s_[0, 10:30]
    assert last.images(averages=1)[water].mean() > 2 * images[water].mean()
    used = sum(path.stat().st_size for path in last.folder.iterdir())
    assert used == pytest.approx(status.disk_bytes(study.design, 1), rel=0.01)
    for path in last.folder.iterdir():
        path.unlink()
    assert cli(*command)[0] == 0
    assert (last.images() == images).all()
    assert "never overwritten" in cli(*command, "--seed", 1)[2]
