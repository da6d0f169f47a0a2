import pytest
from support.breast import ellipse, save, scan

from lesionscope.app.breast.batch import COLOURS
from lesionscope.app.gui.breast.window import BreastWindow


@pytest.fixture
def window(qtbot, tmp_path):
    save(tmp_path / "a.png", scan(ellipse()))
    (tmp_path / "b.png").write_text("not an image")
    qtbot.addWidget(window := BreastWindow(pixel_mm=0.1))
    window.open([tmp_path])
    qtbot.waitUntil(lambda: bool(window.findings), timeout=100_000)
    return window


def drawn(window):
    return {
        name for name, colour in COLOURS.items() if (window.outlines.item.image == colour).all(2).any()
    } - {"truth"}


def test_the_stages_and_both_outlines_show(window):
    original, smooth, gland, darkest = (panel.item.image for panel in window.stages)
    assert (original == scan(ellipse())).all()
    assert gland[200:].mean() < smooth[200:].mean() / 2
    assert darkest[100, 150] == 255
    assert "mm²" in window.readouts["network"].text()
    assert drawn(window) == {"network", "epso"}
    window.switches["epso"].click()
    assert drawn(window) == {"network"}


def test_an_unreadable_file_clears_the_last_image(window, qtbot):
    window.files.setCurrentIndex(1)
    qtbot.waitUntil(lambda: "b.png" in window.message.text(), timeout=100_000)
    assert window.outlines.item.image is None
    assert not window.readouts["epso"].text()


def test_only_the_last_choice_shows_however_fast_they_come(window, qtbot):
    for index in (1, 0, 1, 0):
        window.files.setCurrentIndex(index)
    assert window.findings is None and window.message.text() == "Working…"
    qtbot.waitUntil(lambda: bool(window.findings), timeout=100_000)
    assert "Dice" in window.message.text()
