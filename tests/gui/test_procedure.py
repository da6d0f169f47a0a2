"""Whole procedures, by the console's own buttons, on the real state machine in virtual time."""

import numpy as np
import pytest
from msgspec.structs import replace
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtGui import QShortcut
from PyQt6.QtWidgets import QApplication, QDialog, QFileDialog, QLabel, QPushButton
from support import operator
from support.console import LabClient, advance, disc, image, press, sonicate, use_tool

from lesionscope.app.control.messages import Note, Start, State
from lesionscope.app.control.plan import Plan, Sonication
from lesionscope.app.gui.console.live import Console
from lesionscope.app.pipeline.condition import Condition
from lesionscope.drivers.roles import SetWavelength

LINE = Plan(
    sonication=tuple(
        Sonication(x_mm=x_mm, power_w=4, max_time_s=10, target_depth_mm=3.5, cooling_s=0.3)
        for x_mm in (-4, 0, 4)
    )
)


class Simulator:
    def __init__(self):
        self.injected = []

    def truth(self):
        return disc(3, 12, 1)

    def new_block(self):
        self.injected.append("new block")

    def inject(self, role, fault):
        self.injected.append((role, fault))


def state(window):
    return window.source.status.state


def stays_silent(window):
    advance(window, 0.1)
    bursts = len(window.source.lab.bursts)
    advance(window, 2)
    return len(window.source.lab.bursts) == bursts and state(window) in (State.SAFE, State.FAULT)


def test_from_an_empty_plan_to_a_line_of_lesions(console):
    window = console()
    # As the stopping rule expects, heat spreads by conduction and a map is half its age behind.
    window.source.grown = lambda radius_mm, bursts: (radius_mm**2 + 0.02 * bursts) ** 0.5
    window.source.lag_s = 0.75
    assert (window.path.step, window.banner.state.text()) == ("Check", "SAFE")
    assert "imaging first" in window.buttons["Arm"].toolTip() and not window.buttons["Arm"].isEnabled()
    image(window)
    assert window.path.step == "Plan" and "plan is empty" in window.buttons["Arm"].toolTip()
    for name, value in {"target_depth_mm": 3.5, "power_w": 4, "max_time_s": 10, "cooling_s": 1}.items():
        window.editor.numbers[name].setValue(value)
    window.editor.spacing.setValue(4)
    use_tool(window, "Target", (-4, 12), (4, 15))
    assert window.path.step == "Arm" and not window.buttons["Start"].isEnabled()
    press(window, "Arm")
    advance(window, 1)
    assert window.banner.state.text() == "ARMED" and not window.source.lab.bursts
    press(window, "Start")
    advance(window, until=lambda: window.banner.state.text() == "SONICATING")
    advance(window, until=lambda: state(window) is State.IMAGING)

    assert window.path.step == "Review" and [row[-1] for row in window.editor.table.rows] == ["done"] * 3
    # Discs about a focus 2 mm deep are 3.5 mm deep when they are 3 mm wide, which leaves gaps of 1 mm.
    rows = np.array([[float(text or "nan") for text in row] for row in window.lesions.table.rows])
    np.testing.assert_allclose(
        rows[:, [0, 1, 2, 4]], [[-4, 3.5, 3, 1], [0, 3.5, 3, 1], [4, 3.5, 3, np.nan]], atol=0.35
    )
    assert np.nanmax(window.growth.target_depth.yData) == 3.5
    assert np.nanmax(window.growth.depth_mm.yData) == pytest.approx(3.5, abs=0.2)
    assert np.nanmin(window.marks.lines["gaps"].xData) == pytest.approx(-2.5, abs=0.3)
    assert window.log.text.toPlainText().count("the target depth was reached") == 3


def test_the_demo_starts_once_and_one_press_goes_on_with_the_rest(console):
    window = console(plan=LINE, simulator=Simulator(), autostart=True)
    client = window.source
    advance(window, until=lambda: client.radii_mm[0] > 0.5)
    press(window, "Stop")
    assert stays_silent(window)
    assert [row[-1] for row in window.editor.table.rows] == ["done", "stopped", ""]
    press(window, "Start")
    advance(window, until=lambda: state(window) is State.SONICATING)
    resumed, last = client.status.plan.sonication
    assert 9 < resumed.max_time_s < 10 and (replace(resumed, max_time_s=10), last) == LINE.sonication[1:]


def test_the_true_outline_is_an_option_of_the_demo_alone(console):
    assert not console().view.show_truth.isVisible()
    window = image(console(simulator=Simulator()))
    assert not np.size(window.view.true_outline.getData()[0])
    window.view.show_truth.click()
    advance(window, 0.1)
    np.testing.assert_allclose(np.mean(window.view.true_outline.getData(), axis=1), (3, 12), atol=0.05)


def test_stop_cancels_a_start_that_is_under_way(console):
    window = console(plan=LINE, simulator=Simulator(), autostart=True)
    advance(window, 0.05)
    press(window, "Stop")
    advance(image(window), 2)
    assert state(window) is State.IMAGING and Start() not in window.source.sent


def test_a_real_rig_never_starts_by_itself(console):
    client = LabClient(operator.rig())
    with pytest.raises(ValueError, match="only a simulated rig"):
        Console(client, rig=client.rig, plan=LINE, autostart=True)
    window = image(console(operator.rig(), plan=LINE))
    assert not window.banner.mark.isVisible() and not window.buttons["Start"].isEnabled()
    assert console().banner.mark.text() == "SIMULATION"


@pytest.mark.parametrize("where", ["window", "note", "menu", "file dialog", "modal dialog", "tool"])
def test_escape_stops_from_anywhere(console, qtbot, where):
    window = sonicate(console(plan=operator.plan()))
    focus = window.log.entry if where == "note" else window
    if where == "menu":
        (focus := window.tools_menu).popup(QPoint(10, 10))
    elif where == "file dialog":
        window.editor.buttons["Save"].click()
        focus = window.findChild(QFileDialog)
        assert focus.findChild(QPushButton, "stop").isVisible() and not focus.isModal()
    elif where in ("modal dialog", "tool"):
        qtbot.addWidget(focus := QDialog())
        focus.setModal(where == "modal dialog")
        QShortcut(Qt.Key.Key_Escape, focus)
        focus.show()
        focus.activateWindow()
    QApplication.processEvents()
    qtbot.keyClick(focus, Qt.Key.Key_Escape)
    assert window.source.stops == 1 and stays_silent(window)


def test_closing_stops_everything(console):
    window = sonicate(console(plan=operator.plan()))
    window.close()
    assert stays_silent(window) and not any(window.source.lab.on.values())


@pytest.mark.parametrize("where", ["slot", "veil paint", "curve paint", "mouse"])
def test_an_exception_stops_output_and_is_shown(console, request, where):
    request.addfinalizer((monkeypatch := pytest.MonkeyPatch()).undo)

    def fail(*_):
        raise ZeroDivisionError("on purpose")

    window = sonicate(console(plan=operator.plan()))
    if where == "slot":
        window.display.fit.clicked.connect(fail)
        window.display.fit.click()
    elif where == "mouse":
        monkeypatch.setattr(window.view.canvas.box, "mouseClickEvent", fail)
        use_tool(window, "Inspect", (0, 20))
    else:
        item, method = (
            (window.view.canvas.veil, "rect")
            if where == "veil paint"
            else (window.view.outline, "_shouldUseDrawLineSegments")
        )
        monkeypatch.setattr(item, method, fail)
        advance(window, 0.1)
        window.view.canvas.veil.set(Condition.STALE, "")
        window.grab()
    monkeypatch.undo()
    assert stays_silent(window)
    assert "ZeroDivisionError: on purpose" in window.path.hint.text()
    assert sum(isinstance(each, Note) and "on purpose" in each.text for each in window.source.sent) == 1


def test_the_advice_is_not_hidden_by_the_button_that_was_just_pressed(console):
    window = image(console())
    window.buttons["Image"].setAttribute(Qt.WidgetAttribute.WA_UnderMouse)
    window.refresh()
    assert "Choose Target" in window.path.hint.text()


def test_a_fault_latches_and_the_instrument_comes_back(console):
    window = sonicate(console(plan=operator.plan()))
    window.notice("an earlier warning", lasting=True)
    window.source.lab.freeze("hifu", 4)
    advance(window, 2)
    assert "output state unknown: use the hardware stop" in window.banner.detail.text().lower()
    assert window.footer.lights["hifu"].text().startswith("✕") and not window.buttons["Reset"].isEnabled()
    assert "Reset must wait" in window.path.hint.text()
    advance(window, 3)
    assert window.banner.state.text() == "FAULT" and window.footer.lights["hifu"].text().startswith("●")
    press(window, "Reset")
    assert window.banner.state.text() == "SAFE" and stays_silent(window)


def test_a_lost_controller_is_never_shown_as_off(console):
    window = sonicate(console(plan=operator.plan()))
    window.source.lost = True
    press(window, "Stop")
    advance(window, 1)
    assert window.banner.state.text() == "UNKNOWN" and "hardware stop" in window.banner.detail.text()
    assert not window.condition.live and not any(each.isEnabled() for each in window.buttons.values())


def test_a_jog_disarms_and_the_lesion_stays_put(console):
    window = console(plan=operator.plan())
    window.source.radii_mm[-17] = 1.5
    press(image(window), "Arm")
    for _ in range(4):
        window.rig_panel.jogs[1.0].click()
        advance(window, 1)
    assert state(window) is State.IMAGING and window.rig_panel.position.text() == "4.00 mm"
    assert not window.source.map.summary.lesions
    assert [row[0] for row in window.lesions.table.rows] == ["-17.0"]


@pytest.mark.parametrize(
    ("wavelengths", "model", "problem"),
    [
        ("780 nm", "", "as numbers"),
        ("780, 780", "", "twice"),
        ("nan", "", "wavelengths_nm"),
        ("", "", "as numbers"),
        ("701, 702", "paper", "No paper model is shipped"),
        ("780, 775", "missing.onnx", "not a file"),
    ],
)
def test_bad_imaging_settings_are_not_sent(console, wavelengths, model, problem):
    window = console()
    window.rig_panel.wavelengths.setText(wavelengths)
    window.rig_panel.model.setText(model)
    window.rig_panel.apply.click()
    assert problem in window.rig_panel.problem.text() and not window.source.sent


def test_other_imaging_settings(console):
    window = image(console())
    window.rig_panel.wavelengths.setText("700 800,900")
    window.rig_panel.averages.setValue(3)
    window.rig_panel.model.clear()
    window.rig_panel.apply.click()
    setup = window.source.status.setup
    assert (setup.wavelengths_nm, setup.averages, setup.model) == ((700, 800, 900), 3, None)


def test_a_note_stays_text(console, qtbot):
    window, note = console(), "<b>block 7</b> &amp; <img src=x>"
    qtbot.keyClicks(window.log.entry, note)
    qtbot.keyClick(window.log.entry, Qt.Key.Key_Return)
    advance(window, 0.1)
    assert window.log.text.toPlainText().endswith(note) and not window.log.entry.text()
    assert "&lt;b&gt;nothing" in window.lesions.note.toolTip()
    assert all(
        each.textFormat() is Qt.TextFormat.PlainText for each in window.findChildren(QLabel) if each.text()
    )


def test_the_demo_injects_faults_from_a_menu(console):
    simulator = Simulator()
    window = console(simulator=simulator, faults={"laser": ["cut", "blocked_beam"], "hifu": ["stall"]})
    _, clear, _, laser, _ = window.demo_menu.actions()
    laser.menu().actions()[1].trigger()
    clear.trigger()
    assert simulator.injected == [("laser", "blocked_beam"), ("laser", None), ("hifu", None)]


def test_the_demo_offers_a_line_on_fresh_tissue_and_waits_for_start(console):
    window = console(plan=LINE, simulator=(simulator := Simulator()))
    window.demo_menu.actions()[0].trigger()
    advance(window, 3)
    (drafted,) = window.draft.items
    assert simulator.injected == ["new block"] and drafted.line.depth_mm == 4 and drafted.line.power_w == 4
    assert window.buttons["Start"].isEnabled() and not window.source.lab.bursts


def test_tools_open_only_while_nothing_is_armed(console, qtbot):
    window = image(console(plan=operator.plan()))
    for action in window.tools_menu.actions():
        action.trigger()
    qtbot.waitUntil(lambda: window.refresh() or len(window.toolbox.windows) == 3, timeout=100_000)
    tools = list(window.toolbox.windows.values())
    assert {type(each).__name__ for each in tools if each.isVisible()} == {
        "CollectWindow",
        "ConsoleStudyWindow",
        "BreastWindow",
    }
    assert all(each.findChild(QPushButton, "stop") for each in tools)
    press(window, "Arm")
    assert not any(each.isVisible() for each in tools)
    assert not any(action.isEnabled() for action in window.tools_menu.actions())


def test_it_closes_by_itself_after_its_seconds_of_shots(console):
    maps = []
    window = console(simulator=Simulator(), autostart=True, seconds=2, on_map=maps.append)
    advance(window, until=lambda: not window.isVisible())
    assert maps[-1].summary.time_s - maps[0].summary.time_s == pytest.approx(2, abs=0.11)
    assert window.figures.report()["maps_per_s"] == pytest.approx(20, abs=2) and stays_silent(window)


def test_an_unhomed_stage_is_homed_first_and_in_the_dark(console):
    window = console()
    lab = window.source.lab
    lab.homed = False
    advance(window, 0.2)
    assert window.path.step == "Home" and window.buttons["Home"].property("next")
    press(window, "Home")
    assert "imaging waits" in window.path.hint.text()
    advance(window, 4)
    assert lab.homings and not lab.lights
    assert window.path.step == "Check" and not window.buttons["Home"].isVisible()


def test_the_reference_is_shown_and_can_be_taken_again(console):
    window = console()
    window.refresh()
    assert not window.rig_panel.take_reference.isEnabled()
    advance(image(window), 3)
    assert (
        window.footer.figures["Reference"].text() == "3 s" and "0.0 mm" in window.rig_panel.reference.text()
    )
    window.rig_panel.take_reference.click()
    window.refresh()
    assert window.footer.figures["Reference"].text() == "taking…"
    advance(window, 1)
    assert "Reference 2 was taken" in window.log.text.toPlainText()


def test_a_shortfall_is_shown_as_it_happens(console):
    window = sonicate(console(plan=operator.plan(3)))
    assert "J planned so far" in window.banner.detail.text() and "UNDER" not in window.banner.detail.text()
    window.source.lab.freeze("operator", 0.6)
    advance(window, 1)
    assert "UNDER 90%" in window.banner.detail.text()
    advance(window, 2)
    assert "delivered only" in window.path.hint.text()


def test_the_growth_plot_shows_no_hifu_through_a_stop(console):
    window = sonicate(console(plan=operator.plan()))
    press(window, "Stop")
    advance(window, 5)
    began_s, _, _, ended_s = image(window).growth.hifu.xData
    assert ended_s - began_s < 1


def test_what_is_set_by_hand_is_asked_for_and_a_free_running_laser_is_never_shown_as_off(console):
    window = console()
    monitor = window.source.lab.machine.monitor
    monitor.laser_off_switch = "its key"
    advance(window, 0.1)
    assert window.banner.detail.text() == "HIFU is off\nStop cannot put out the light: use its key"
    monitor.by_hand.pending.append(SetWavelength(800))
    advance(window, 0.1)
    assert "Set the laser to 800 nm" in window.banner.detail.text()
    press(window, "Confirm")
    assert not monitor.by_hand.pending and not window.buttons["Confirm"].isVisible()
