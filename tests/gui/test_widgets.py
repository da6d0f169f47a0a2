import pytest
from PyQt6.QtCore import QLocale

from lesionscope.app.common.plain import plainly
from lesionscope.app.gui.widgets import number


@pytest.mark.parametrize("locale", ["en_GB", "de_DE"])
@pytest.mark.parametrize("typed", ["1,5", "1.5"])
def test_either_decimal_mark_gives_the_same_power(qtbot, locale, typed):
    qtbot.addWidget(field := number(0, 100, "W"))
    field.setLocale(QLocale(locale))
    field.selectAll()
    qtbot.keyClicks(field, typed)
    field.interpretText()
    assert field.value() == 1.5


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("the laser at socket://127.0.0.1:50: [Errno 104] Connection reset", "the laser: Connection reset"),
        (
            "a fault (the meter at COM3: cannot open it (no port 'COM3' (2)))",
            "a fault (the meter: it cannot be reached)",
        ),
        ("the generator at TCPIP::127.0.0.1::5025::SOCKET: no reply", "the generator: no reply"),
        ("the bridge at localhost:7000 is not connected", "the bridge is not connected"),
        ("it ended at 12:30 at x = 2 mm", "it ended at 12:30 at x = 2 mm"),
    ],
)
def test_an_instruments_error_keeps_its_cause_and_loses_its_address(error, words):
    assert plainly(error) == words
