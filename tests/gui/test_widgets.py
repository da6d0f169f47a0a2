import pytest
from PyQt6.QtCore import QLocale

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
