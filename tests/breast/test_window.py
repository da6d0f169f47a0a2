import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtWidgets import QMessageBox
from support.breast import ellipse, read_cases, region, rows, save, save_dicom, save_set, scan

from lesionscope.app.breast import corrections
from lesionscope.app.breast.outlining import Method, Outliner
from lesionscope.app.breast.results import COLOURS
from lesionscope.app.gui.breast.window import BreastWindow
from lesionscope.models.metrics import dice

LEFT = Qt.MouseButton.LeftButton
LESION, SMALL = ellipse(), ellipse((120, 265), (13, 18))
PATIENCE_MS = 100_000


@pytest.fixture(scope="module")
def outliner():
    return Outliner()


@pytest.fixture
def opened(qtbot, tmp_path, outliner):
    def open_window(saving=True, **options):
        qtbot.addWidget(window := BreastWindow(outliner, **options))
        if saving:
            window.save_in(tmp_path / "checked")
        window.open([tmp_path / "scans"])
        window.show()
        qtbot.waitUntil(lambda: "checked" in window.progress.text(), timeout=PATIENCE_MS)
        qtbot.waitUntil(lambda: window.corrector.canvas.notice.toPlainText() == "", timeout=PATIENCE_MS)
        return window

    return open_window


@pytest.fixture
def window(opened, tmp_path):
    save(tmp_path / "scans/a.png", scan(LESION | SMALL))
    (tmp_path / "scans/b.png").write_text("not an image")
    return opened()


def saved_mask(tmp_path, name="a"):
    return np.array(Image.open(tmp_path / "checked/masks" / f"{name}.png")) > 0


def at(window, x, z):
    canvas = window.corrector.canvas
    return canvas.mapFromScene(canvas.box.mapViewToScene(QPointF(x, z)))


def stroke(qtbot, window, start, end):
    window.corrector.tools.button(1).click()
    viewport = window.corrector.canvas.viewport()
    qtbot.mousePress(viewport, LEFT, pos=at(window, *start))
    qtbot.mouseMove(viewport, at(window, *end))
    qtbot.mouseRelease(viewport, LEFT, pos=at(window, *end))


def drawn(page):
    return {method for method in Method if (page.outlines.item.image == COLOURS[method]).all(2).any()}


def test_the_stages_and_both_outlines_show(opened, qtbot, tmp_path):
    save(tmp_path / "scans/a.png", scan(LESION))
    window = opened(saving=False, pixel_mm=0.1)
    page = window.stages
    window.pages.setCurrentWidget(page)
    qtbot.waitUntil(lambda: bool(page.comparison), timeout=PATIENCE_MS)
    original, smooth, gland, darkest = (panel.item.image for panel in page.stages)
    assert (original == scan(LESION)).all()
    assert gland[200:].mean() < smooth[200:].mean() / 2
    assert darkest[100, 150] == 255
    assert "mm²" in page.readouts[Method.NETWORK].text()
    assert drawn(page) == set(Method)
    page.switches[Method.EPSO].click()
    assert drawn(page) == {Method.NETWORK}
    assert not window.corrector.accept.isEnabled()  # there is nowhere to save a correction


def test_an_unreadable_file_clears_the_last_image(window, qtbot):
    window.go_to(1)
    qtbot.waitUntil(lambda: "b.png" in window.corrector.message.text(), timeout=PATIENCE_MS)
    assert window.stages.outlines.item.image is window.corrector.canvas.picture.image is None
    assert window.list.rows[1] == ("b", "unreadable")
    assert not window.corrector.accept.isEnabled()


def test_only_the_last_choice_shows_however_fast_they_come(window, qtbot):
    for index in (1, 0, 1, 0):
        window.go_to(index)
    assert window.findings is None
    qtbot.waitUntil(lambda: bool(window.findings), timeout=PATIENCE_MS)
    assert window.corrector.entry.name == "a"


def test_verdicts_go_least_certain_first_and_make_a_training_set(opened, qtbot, tmp_path):
    save(tmp_path / "scans/a.png", np.zeros_like(scan()))
    save(tmp_path / "scans/b.png", scan(LESION))
    (tmp_path / "scans/cases.csv").write_text("name,split_group\na,p7\nb,p7\n")
    window = opened()
    assert [image.name for image in window.images] == ["b", "a"]
    window.corrector.reject.click()
    qtbot.waitUntil(lambda: bool(window.findings), timeout=PATIENCE_MS)
    window.corrector.accept.click()
    assert window.list.rows == [("b", "rejected"), ("a", "accepted")]
    assert [(row["review"], row["lesions"]) for row in rows(tmp_path / "checked")] == [
        ("rejected", "0"),
        ("accepted", "0"),
    ]
    _, case = read_cases(tmp_path / "checked")
    image, mask = case.read()
    assert (case.group, mask.any()) == ("p7", False)
    assert (image.image == scan(LESION)).all()


def test_a_click_and_a_stroke_are_on_disk_at_once_and_come_back(window, opened, qtbot, tmp_path):
    qtbot.mouseClick(window.corrector.canvas.viewport(), LEFT, pos=at(window, 265, 120))
    assert dice(clicked := saved_mask(tmp_path), SMALL) > 0.75
    stroke(qtbot, window, (20, 200), (120, 200))
    assert (saved_mask(tmp_path) & ~clicked).sum() == pytest.approx(100 * 16 + np.pi * 8**2, rel=0.05)
    window.corrector.undo.click()
    assert (saved_mask(tmp_path) == clicked).all()
    window.corrector.pixel_mm.setValue(0.0625)
    (row,) = rows(tmp_path / "checked")
    assert row["review"] == "corrected"
    assert float(row["area_mm2"]) == pytest.approx(clicked.sum() * 0.0625**2, abs=1e-4)
    again = opened()  # the first is never closed, as after a crash
    again.go_to([image.name for image in again.images].index("a"))
    qtbot.waitUntil(lambda: bool(again.findings), timeout=PATIENCE_MS)
    assert ((again.corrector.pen.drawing.labels == 1) == clicked).all()
    assert (again.corrector.pixel_mm.value(), again.current.status) == (0.0625, "corrected")


def test_checked_images_go_last_and_are_not_ranked_again(window, opened, tmp_path):
    window.corrector.accept.click()
    save(tmp_path / "scans/c.png", scan(LESION))
    again = opened()
    assert [(image.name, image.sureness is None) for image in again.images] == [
        ("c", False),
        ("b", False),
        ("a", True),
    ]


def test_an_edit_that_cannot_be_saved_is_reported_and_kept(window, qtbot, tmp_path, monkeypatch):
    def full(*_):
        raise OSError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(corrections, "write_durably", full)
        patch.setattr(QMessageBox, "exec", lambda _: QMessageBox.StandardButton.No)
        stroke(qtbot, window, (20, 200), (120, 200))
        assert "disk is full" in window.corrector.message.text()
        window.go_to(1)
        assert window.current.name == "a"
    assert window.close()
    assert saved_mask(tmp_path)[200, 70]


def test_an_image_whose_saving_was_cut_short_is_asked_about_again(window, tmp_path):
    window.corrector.accept.click()
    assert window.corrector.corrections.reviews() == {"a": "accepted"}
    (tmp_path / "checked/images/a.png").unlink()  # which is written last
    assert window.corrector.corrections.reviews() == {}


def test_the_users_own_columns_stay_and_a_banner_is_not_copied(opened, tmp_path):
    (tmp_path / "scans").mkdir()
    regions = [region(0.02, 0.01, box=(0, 319, 20, 239))]
    save_dicom(tmp_path / "scans/=a.dcm", scan(LESION), SequenceOfUltrasoundRegions=regions)
    window = opened()
    table = "name;split_group;review;format_version;who\n'=a;p1;;1;Zoë\n"
    (tmp_path / "checked/cases.csv").write_text(table, "cp1252")
    window.corrector.accept.click()
    (case,) = rows(tmp_path / "checked", "cases.csv")
    assert (case["name"], case["who"], float(case["pixel_aspect"])) == ("'=a", "Zoë", 2)
    assert not np.array(Image.open(tmp_path / "checked/images/=a.png"))[:20].any()


def test_nothing_of_a_data_set_or_of_another_image_is_written_over(window, opened, cli, tmp_path):
    with pytest.raises(FileExistsError, match="no corrections"):
        window.save_in(save_set(tmp_path / "theirs", 2))
    window.corrector.accept.click()
    save(tmp_path / "scans/a.png", scan(LESION, seed=1))
    (tmp_path / "scans/b.png").unlink()
    assert "another image of the same name" in opened().corrector.message.text()
    assert cli("breast", tmp_path / "scans", "-o", tmp_path / "checked", "--overwrite")[0] != 0
    assert rows(tmp_path / "checked")[0]["review"] == "accepted"
