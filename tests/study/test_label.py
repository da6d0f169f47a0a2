import json
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QPoint, QPointF, Qt
from PyQt6.QtGui import QWheelEvent
from PyQt6.QtWidgets import QApplication, QFileDialog, QMessageBox, QPushButton, QToolBar
from support.toy_study import speckled_study

from lesionscope.app.cli import supervised
from lesionscope.app.cli.main import INTERRUPTED, build_parser
from lesionscope.app.gui.study import Labeller, StudyWindow, dialogs
from lesionscope.app.gui.study.canvas import COLOURS
from lesionscope.app.gui.study.forms import Form
from lesionscope.app.gui.study.job import in_words
from lesionscope.app.gui.widgets import stop_button
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.study import takes
from lesionscope.app.study.changes import ChangeKind, changes_of
from lesionscope.app.study.labelling import Sheet, previous_labels
from lesionscope.app.study.photograph import add_photograph, load_photograph
from lesionscope.app.study.schedule import record_lesion
from lesionscope.app.study.store import Design, Study
from lesionscope.models.card import METADATA_KEY, Card

GRID, LEFT, RIGHT = Grid(), Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
PIXEL_MM2 = GRID.pixel_mm**2


@pytest.fixture
def study(tmp_path):
    study = Study.create(tmp_path / "study", Design(wavelengths_nm=(780.0, 775.0), blocks=2, grid=GRID))
    for step, stage_mm in enumerate((0, 0, 10 * GRID.pixel_mm)):
        study.acquisition("a", step).add_images(780, {100: np.ones(GRID.shape)}, stage_mm=stage_mm)
    return study


@pytest.fixture
def labeller(qtbot, study):
    qtbot.addWidget(window := Labeller(study))
    with qtbot.waitExposed(window):
        window.show()
    return window


def press(window, text):
    next(each for each in window.findChildren(QPushButton) if each.text() == text).click()


def choose(monkeypatch, path):
    monkeypatch.setattr(QFileDialog, "exec", lambda dialog: dialog.selectFile(str(path)) or 1)


def at(canvas, x_mm, z_mm):
    return canvas.mapFromScene(canvas.box.mapViewToScene(QPointF(x_mm, z_mm)))


def drag(qtbot, canvas, start, end, button=LEFT):
    qtbot.mousePress(canvas.viewport(), button, pos=start)
    qtbot.mouseMove(canvas.viewport(), end)
    qtbot.mouseRelease(canvas.viewport(), button, pos=end)


def colour_at(canvas, x_mm, z_mm):
    return canvas.viewport().grab().toImage().pixelColor(at(canvas, x_mm, z_mm)).getRgb()[:3]


def test_a_click_after_zoom_and_pan_labels_the_pixel_under_it(qtbot, study, labeller):
    image = np.full(GRID.shape, 1e-3)
    image[:10], image[100, 370] = 1, 1  # a spot well off both axes
    study.acquisition("a", 1).add_bmode(image)
    press(labeller, "Next")
    canvas, none = labeller.bmode, Qt.KeyboardModifier.NoModifier
    spot = QPointF(at(canvas, GRID.x_mm[370], GRID.z_mm[100]))
    wheel = QWheelEvent(
        spot,
        canvas.viewport().mapToGlobal(spot),
        QPoint(),
        QPoint(0, 900),
        Qt.MouseButton.NoButton,
        none,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(canvas.viewport(), wheel)
    drag(qtbot, canvas, QPoint(300, 100), QPoint(200, 160), RIGHT)
    assert canvas.box.viewRect().width() < 10
    assert labeller.photo.box.viewRect().center().x() == pytest.approx(canvas.box.viewRect().center().x())
    # Find the spot on the screen as a user does, with no transform of the program's.
    shown = canvas.viewport().grab().toImage()
    white = [
        (x, y) for x in range(90, shown.width()) for y in range(20, 280) if shown.pixel(x, y) == 0xFFFFFFFF
    ]
    assert np.mean(white, axis=0) == pytest.approx((spot.x() - 100, spot.y() + 60), abs=8)
    labeller.diameter.setValue(0.1)
    qtbot.mouseClick(canvas.viewport(), LEFT, pos=QPoint(*np.rint(np.mean(white, axis=0)).astype(int)))
    assert np.argwhere(Study(study.path).acquisition("a", 1).labels() == 1).tolist() == [[100, 370]]


def test_three_states_polygon_and_undo(qtbot, study, labeller):
    canvas, stored = labeller.photoacoustic, study.acquisition("a", 0).labels
    press(labeller, "Polygon")
    for corner in ((2, 5), (10, 5), (10, 15)):
        qtbot.mouseClick(canvas.viewport(), LEFT, pos=at(canvas, *corner))
    qtbot.mouseDClick(canvas.viewport(), LEFT, pos=at(canvas, 10, 15))
    triangle = stored()
    assert (triangle == 1).sum() * PIXEL_MM2 == pytest.approx(40, rel=0.05)
    assert GRID.x_mm[np.nonzero(triangle == 1)[1]].mean() == pytest.approx(22 / 3, abs=0.1)
    press(labeller, "Brush")
    press(labeller, "Not ablated")
    drag(qtbot, canvas, at(canvas, -15, 20), at(canvas, -5, 20))
    assert (stored() == 0).sum() * PIXEL_MM2 == pytest.approx(10 + np.pi / 4, rel=0.08)
    press(labeller, "Unlabelled")
    drag(qtbot, canvas, at(canvas, 5, 7), at(canvas, 9, 7))
    erased = stored()
    assert (erased == 1).sum() < (triangle == 1).sum()
    for action, expected in (("Undo", triangle), ("Redo", erased)):
        for _ in range(2):
            press(labeller, action)
        assert (stored() == expected).all()
    labeller.strength.setValue(100)
    assert colour_at(labeller.bmode, 9, 10) == pytest.approx(COLOURS[1], abs=55)


def test_keys_act_at_once_and_a_quick_second_stroke_paints(qtbot, study, labeller):
    canvas, stored = labeller.bmode, study.acquisition("a", 0).labels
    with qtbot.waitActive(labeller):
        labeller.activateWindow()
    labeller.diameter.setFocus()
    labeller.diameter.selectAll()
    for key in ("4", Qt.Key.Key_Return, "2"):
        qtbot.keyClick(QApplication.focusWidget() or labeller, key)
    qtbot.mouseDClick(canvas.viewport(), LEFT, pos=at(canvas, -10, 10))
    qtbot.mouseRelease(canvas.viewport(), LEFT, pos=at(canvas, -10, 10))
    assert (stored() == 0).sum() * PIXEL_MM2 == pytest.approx(4 * np.pi, rel=0.02)
    qtbot.keyClicks(canvas, "1p")
    for corner in ((2, 5), (10, 5), (10, 15), (0, 20)):
        qtbot.mouseClick(canvas.viewport(), LEFT, pos=at(canvas, *corner))
    for key in (Qt.Key.Key_Backspace, Qt.Key.Key_Return):
        qtbot.keyClick(canvas, key)
    assert (area_mm2 := (stored() == 1).sum() * PIXEL_MM2) == pytest.approx(40, rel=0.05)
    assert labeller.areas.text().startswith(f"{area_mm2:.1f} mm² ablated")


def test_paint_switch_and_hard_kill_loses_nothing(study, tmp_path):
    script = """
import sys, time, numpy as np
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication
from lesionscope.app.gui.study import Labeller
from lesionscope.app.study.store import Study
application = QApplication([])
(window := Labeller(Study(sys.argv[1]))).show()
QTest.qWaitForWindowExposed(window)
masks = []
for index in range(2):
    window.chooser.setCurrentIndex(index)
    for x in (200, 300 + 50 * index):
        QTest.mouseClick(window.bmode.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(x, 100))
    masks.append(window.sheet.labels)
np.save(sys.argv[2], masks)
print("painted", flush=True)
time.sleep(100)
"""
    command = [sys.executable, "-c", script, study.path, tmp_path / "shown.npy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    for step, shown in enumerate(np.load(tmp_path / "shown.npy")):
        assert (shown == 1).any()
        assert (Study(study.path).acquisition("a", step).labels() == shown).all()


def test_an_edit_that_cannot_be_saved_is_reported_and_kept(qtbot, study, labeller, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(takes, "write_durably", full)
        patch.setattr(QMessageBox, "exec", lambda _: QMessageBox.StandardButton.No)
        qtbot.mouseClick(labeller.bmode.viewport(), LEFT, pos=at(labeller.bmode, 3, 9))
        assert "No space left" in labeller.message.text()
        press(labeller, "Next")
        assert labeller.chooser.currentIndex() == 0
        assert not labeller.close()
    press(labeller, "Next")
    assert (study.acquisition("a", 0).labels() == 1).any()


def test_earlier_labels_outlive_a_session_and_copy_with_the_stage(study):
    first, last = study.acquisition("a", 0), study.acquisition("a", 2)
    with pytest.raises(ValueError, match="no earlier acquisition"):
        previous_labels(study, last)
    Sheet(first).polygon([(0, 5), (2, 5), (2, 9), (0, 9)], 1)
    old = (first.folder / "labels.take1.png").read_bytes()
    Sheet(first).fill_around(1.0)
    assert (first.folder / "labels.take1.png").read_bytes() == old
    assert (first.labels() == -1).sum() * PIXEL_MM2 == pytest.approx(12 + np.pi, rel=0.06)
    assert (previous_labels(study, last)[:, :-10] == first.labels()[:, 10:]).all()


def test_the_newest_edit_counts_even_with_two_labellers_open(study):
    first, second = (Sheet(study.acquisition("a", 0)) for _ in range(2))
    for sheet, value in ((first, 1), (second, 0), (first, 0), (first, 1)):
        sheet.replace(np.full(GRID.shape, value, np.int8))
        assert (study.acquisition("a", 0).labels() == value).all()


def test_the_changes_since_before_ablation_lie_over_the_lesion_with_a_mark_at_the_focus(qtbot, tmp_path):
    study = speckled_study(tmp_path / "speckled", 1, moved_pixels=20)
    after = study.acquisition("b0", 1)
    record_lesion(after, "made", foci_mm=[(2.0, 7.0)])
    x_mm = 2.0 - after.stage_mm
    changes = changes_of(after)
    row = abs(changes.grid.z_mm - 7.2).argmin()
    inside, outside = (abs(changes.grid.x_mm - mm).argmin() for mm in (x_mm, -6))
    # The gains are 1.6 and 1.2, and the echo doubles.
    for change, expected in {ChangeKind.SPECTRUM: 28, ChangeKind.LEVEL: 2.9, ChangeKind.ECHO: 6}.items():
        assert changes.values[change][row, inside] == pytest.approx(expected, rel=0.25)
        assert abs(changes.values[change][row, outside]) < change.value.faintest

    qtbot.addWidget(window := Labeller(study))
    window.show()
    window.strength.setValue(0)
    assert "before ablation" in window.changes.reason.text() and not window.bmode.foci.data.size
    press(window, "Next")
    assert np.ravel(window.bmode.foci.getData()) == pytest.approx((x_mm, 7))
    for index in range(window.changes.chooser.count()):
        window.changes.chooser.setCurrentIndex(index)
        assert (np.ptp(colour_at(window.bmode, x_mm + 1, 7.5)) > 10) == (index > 0)


def test_a_proposal_is_the_models_sure_pixels(study, labeller, tmp_path, monkeypatch):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(  # its probability is the first wavelength over the brighter one
        """<ir_version: 9, opset_import: ["" : 18]> first (float[1, 2, Z, X] features) => (float[1, Z, X] out)
        <int64 zero = {0}> { out = Gather <axis = 1> (features, zero) }"""
    )
    about = {"name": "first", "task": "ablation", "simulated": False, "trained_on": "", "command": ""}
    takes_in = {"shape": GRID.shape, "pixel_mm": GRID.pixel_mm, "wavelengths_nm": (775, 780)}
    card = Card(preprocessing="max_normalised", **about, **takes_in)
    onnx.helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(card).decode()})
    onnx.save(model, tmp_path / "model.onnx")
    choose(monkeypatch, tmp_path / "model.onnx")
    press(labeller, "Model's proposal…")
    assert "lacks 775 nm" in labeller.message.text()
    (image := np.zeros(GRID.shape))[7, :4] = 0.05, 0.2, 0.8, 0.95
    study.acquisition("a", 0).add_images(775, {100: image})
    press(labeller, "Model's proposal…")
    assert study.acquisition("a", 0).labels()[7, :4].tolist() == [0, -1, -1, 1]


def test_the_photograph_is_aligned_and_stays_so(qtbot, study, labeller, tmp_path, monkeypatch):
    photo = np.zeros((100, 200, 3), np.uint8)
    photo[45:55, 145:155] = (0, 255, 0)  # a quarter of the width right of the centre
    Image.fromarray(photo).save(tmp_path / "photo.png")
    choose(monkeypatch, tmp_path / "photo.png")
    press(labeller, "Add photograph…")
    labeller.aligner.width.setValue(20)
    labeller.aligner.angle.setValue(90)
    labeller.aligner.mirrored.click()
    press(labeller, "Move photo")
    drag(qtbot, labeller.bmode, at(labeller.bmode, 0, 10), at(labeller.bmode, 4, 12))
    assert study.acquisition("a", 0).labels() is None
    qtbot.addWidget(again := Labeller(study))
    again.show()
    again.aligner.overlay.setValue(100)
    # Mirrored it is 5 mm left, and turned clockwise 5 mm above, the centre.
    assert colour_at(again.photo, 4, 9.5) == colour_at(again.bmode, 4, 9.5) == (0, 255, 0)


def test_a_photograph_is_turned_as_its_camera_says(study, tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "photo.jpg", exif=exif)
    add_photograph(study, "a", tmp_path / "photo.jpg")
    assert load_photograph(study, "a")[0].shape == (40, 20, 3)


@pytest.fixture
def window(qtbot):
    qtbot.addWidget(window := StudyWindow(), before_close_func=lambda window: window.job.stop(wait=True))
    return window


def answer(monkeypatch, values):
    def fill(form):
        for option, field in form.fields.items():
            if option in values:
                field.setText(str(values[option]))
        return 1

    monkeypatch.setattr(Form, "exec", fill)


def test_the_window_makes_a_study_and_shows_a_commands_error(qtbot, window, tmp_path, monkeypatch):
    assert not window.buttons["Collect…"].isEnabled()
    answer(monkeypatch, {"study": tmp_path / "my étude", "--blocks": 4, "--lesions": 2})
    press(window, "New…")
    qtbot.waitUntil(lambda: not window.job.busy, timeout=100_000)
    assert (window.table.rowCount(), window.table.columnCount()) == (4, 4)
    press(window, "Select wavelengths")
    qtbot.waitUntil(lambda: not window.job.busy, timeout=100_000)
    assert window.job.message.text().startswith(f"no labels in {tmp_path / 'my étude'}")


def test_the_window_calls_an_option_by_its_label(qtbot, window, tmp_path, monkeypatch):
    answer(monkeypatch, {"study": tmp_path / "study", "--blocks": 0})
    press(window, "New…")
    qtbot.waitUntil(lambda: not window.job.busy, timeout=100_000)
    assert window.job.message.text().startswith("“Blocks of tissue”: ")
    assert "--" not in window.job.log.toPlainText()
    assert in_words("a--b has none: add --skip (--rate-mhz)", {"--skip": "Leave"}) == (
        "a--b has none: add “Leave” (“rate mhz”)"
    )


def test_the_window_imports_images_of_any_size_with_no_study_open(qtbot, window, tmp_path, monkeypatch):
    np.savez(tmp_path / "cubes.npz", **{"my cube": np.ones((2, 20, 30)), "other": np.ones((2, 9, 9))})
    hints = {"--wavelengths": "780,775", "--pixel-mm": 0.1, "--variable": "my cube"}
    answer(monkeypatch, {"study": tmp_path / "study", "file": tmp_path / "cubes.npz", **hints})
    press(window, "Import a file…")
    qtbot.waitUntil(lambda: not window.job.busy, timeout=100_000)
    assert (window.study.grid.shape, window.table.item(0, 0).text()) == ((20, 30), "collected")


def test_the_labeller_is_put_away_with_its_window(qtbot, window, study):
    window.open(study.path)
    window.show()
    press(window, "Label…")
    qtbot.addWidget(window.labeller)
    window.hide()  # as an armed console does
    assert not window.labeller.isVisible()
    window.show()
    assert window.labeller.isVisible()
    assert window.labeller.height() < window.screen().size().height()
    window.close()
    window.show()
    assert not window.labeller.isVisible()


def test_enter_starts_a_command_unless_it_fires_the_laser(qtbot, window, study):
    for form, accepted in ((dialogs.train(window, study), 1), (dialogs.collect(window, study, "", "rig"), 0)):
        form.show()
        qtbot.keyClick(form.focusWidget(), Qt.Key.Key_Return)
        assert (form.isVisible(), form.result()) == (False, accepted)


def test_every_form_gives_its_command_valid_options(window, study, monkeypatch):
    started = []
    monkeypatch.setattr(window.job, "start", lambda *words, **_: started.append(list(map(str, words))))
    answer(
        monkeypatch,
        dict.fromkeys(("study", "file", "recording", "--rig", "--block"), "a") | {"--wavelengths": "780,775"},
    )
    window.open(study.path)
    assert window.table.item(0, 1).text() == "1 of 2"
    for text in window.buttons.keys() - {"Open…", "Label…"}:
        press(window, text)
    parser = build_parser()
    assert len({parser.parse_args(words).run for words in started}) == 9


def test_progress_shows_and_stop_keeps_what_is_finished(qtbot, window, tmp_path, monkeypatch):
    answer(monkeypatch, {"study": tmp_path, "--blocks": 12, "--wavelengths": 780, "--fewer-averages": "none"})
    press(window, "Simulate…")
    qtbot.waitUntil(lambda: window.job.bar.value() > 0, timeout=100_000)
    press(window, "Stop")
    qtbot.waitUntil(lambda: not window.job.busy, timeout=100_000)
    assert window.table.item(0, 0).text() == "labelled"
    assert len(window.study.blocks) < 12
    assert window.job.message.text().startswith("Stopped.")


@pytest.mark.parametrize("how", ["escape", "console"])
def test_escape_and_the_consoles_stop_end_a_command_that_emits(qtbot, window, labeller, tmp_path, how):
    window.addToolBar(bar := QToolBar())
    bar.addWidget(stop := stop_button(lambda: None))
    window.job.start("study", "simulate", tmp_path / "long", emits=True)
    qtbot.wait(10)
    if how == "escape":
        qtbot.keyClick(labeller, Qt.Key.Key_Escape)
    else:
        stop.click()
    qtbot.waitUntil(lambda: not window.job.busy, timeout=100_000)
    assert window.job.message.text().startswith("Stopped.")


def test_a_watched_command_ends_when_its_window_goes_quiet(tmp_path):
    job = {"arguments": ["study", "simulate", str(tmp_path)], "watched": True}
    with subprocess.Popen([sys.executable, "-m", supervised.__name__], stdin=subprocess.PIPE) as process:
        process.stdin.write(json.dumps(job).encode() + b"\n")
        process.stdin.flush()
        assert process.wait(100) == INTERRUPTED
