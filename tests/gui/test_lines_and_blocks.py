"""Lines, final measurements and new blocks, on the real state machine in virtual time."""

import pytest
from PyQt6.QtCore import Qt
from support import operator
from support.console import advance, image, press, sonicate, use_tool

from lesionscope.app.control.messages import NewBlock, Note, State
from lesionscope.app.control.plan import Line, Plan, Sonication, load_plan
from lesionscope.app.gui.console.block_bar import BlockForm


def carry_out(window):
    press(window, "Arm")
    press(window, "Start")
    advance(window, 120, until=lambda: window.source.status.state is State.IMAGING)


def finals(window, qtbot):
    """The rows of the Results tab, once the tissue has settled and the other thread has measured it."""
    advance(window, 8)

    def settled():
        advance(window, 0.05)
        remarks = [row[0] for row in window.results.table.rows if len(row) == 1]
        return all("at " in each and "not yet" not in each for each in remarks)

    qtbot.waitUntil(settled, timeout=60_000)
    return window.results.table.rows


def test_a_drawn_line_needs_a_depth_and_is_saved_as_a_line(console, tmp_path):
    window = image(console())
    use_tool(window, "Line", (-3, 12), (3, 12))
    assert "needs a depth" in window.path.hint.text() and not window.draft.lines
    window.editor.numbers["target_depth_mm"].setValue(2.5)
    use_tool(window, "Line", (-3, 12), (3, 12))
    assert "too narrow to join" in window.editor.advice.text()
    window.editor.table.setCurrentItem(window.editor.table.topLevelItem(0))
    window.editor.numbers["target_depth_mm"].setValue(4)
    window.refresh()
    assert window.editor.advice.isHidden()
    window.editor.save(tmp_path / "line.toml")
    (line,) = load_plan(tmp_path / "line.toml").line
    assert (*line.x_mm, line.depth_mm) == pytest.approx((-3, 3, 4), abs=0.11)


def test_a_gap_is_shown_and_filled_only_once_the_operator_arms_the_draft(console):
    line = Line(x_mm=(-2, 2), depth_mm=3.5, power_w=4, max_energy_j=8, cooling_s=0.3)
    window = console(plan=Plan(line=(line,)))
    lab = window.source.lab
    window.source.grown = lambda radius_mm, bursts: (radius_mm**2 + 0.04 * bursts) ** 0.5
    carry_out(image(window))
    assert window.results.isVisible() and "a gap at" in window.results.lines.text()
    assert window.editor.table.rows[0][-1] == "gaps"
    assert max(window.marks.lines["gaps"].xData[1::3]) == pytest.approx(2)
    bursts = len(lab.bursts)
    for _ in range(2):
        window.fill_gaps.click()
    advance(window, 1)
    assert len(window.draft.remaining) == 1 and len(lab.bursts) == bursts and window.editor.isVisible()
    carry_out(window)
    assert "no gap as far as the map can tell" in window.results.lines.text()
    assert "too deep" in window.results.caveat.text() and window.fill_gaps.isHidden()
    assert {row[-1] for row in window.editor.table.rows} == {"done"}
    assert not len(window.marks.lines["gaps"].xData)


def test_a_sonication_keeps_its_number_through_a_stop_and_later_plans(console):
    targets = tuple(Sonication(x_mm=x_mm, power_w=4, max_time_s=1, cooling_s=0) for x_mm in (-6, 0))
    window = image(console(plan=Plan(sonication=targets)))
    press(window, "Arm")
    press(window, "Start")
    advance(window, until=lambda: window.source.radii_mm[0])
    press(window, "Stop")
    carry_out(image(window))
    use_tool(window, "Target", (6, 12))
    assert [row[0] for row in window.editor.table.rows] == ["1", "2", "3"]
    press(window, "Arm")
    press(window, "Start")
    advance(window, until=lambda: window.banner.state.text() == "SONICATING")
    assert window.banner.detail.text().startswith("Sonication 3 ")
    assert {each.toPlainText() for each in window.marks.layers["names"]} == {"1", "2", "3"}


def test_the_banner_says_sonicating_only_while_hifu_is_on(console):
    plan = Plan(sonication=(Sonication(x_mm=3, power_w=4, max_time_s=1, cooling_s=1),))
    window, seen = image(console(plan=plan)), []
    press(window, "Arm")
    press(window, "Start")
    while window.source.status.state is State.SONICATING:
        if [window.banner.state.text()] != seen[-1:]:
            seen.append(window.banner.state.text())
        advance(window, 0.1)
    assert seen == ["WAITING", "SONICATING", "COOLING"]


def test_final_sizes_have_an_uncertainty_and_a_time_and_merged_lesions_are_marked(console, qtbot):
    targets = tuple(Sonication(x_mm=x_mm, power_w=4, max_time_s=1.5, cooling_s=0) for x_mm in (-7, 0, 2))
    window = image(console(plan=Plan(sonication=targets)))
    carry_out(window)
    alone, alone_remark, _, second_remark, _, third_remark = finals(window, qtbot)
    width_mm, uncertainty_mm = map(float, alone[3].split("±"))
    assert width_mm == pytest.approx(2 * window.source.radii_mm[-7], abs=0.15) and uncertainty_mm > 0
    assert "merged" not in alone_remark[0]
    assert second_remark[0].endswith("merged with 3") and third_remark[0].endswith("merged with 2")

    window.source.radii_mm[-7] = 2
    advance(window, 3.5)
    window.results.table.setCurrentItem(window.results.table.topLevelItem(0))
    window.measure.click()
    assert "x = -7.0 mm: depth 4.0 ± 0.2 mm" in window.results.on_demand.text()
    assert window.source.sent[-1] == Note(window.results.on_demand.text())


def test_a_new_block_begins_with_nothing_of_the_last(console, qtbot):
    window = sonicate(console(plan=operator.plan(1.0, x_mm=0)))
    window.refresh()
    assert not window.block_bar.new_block.isEnabled()
    advance(window, 2)
    window.block_bar.new_block.click()
    form = window.findChild(BlockForm)
    assert not form.isModal()
    qtbot.keyClicks(form.sample, "<b>heart 2</b>")
    qtbot.keyClicks(form.operator, "A. B.")
    window.source.radii_mm.clear()
    qtbot.keyClick(form.operator, Qt.Key.Key_Return)
    advance(window, 1)
    assert NewBlock("<b>heart 2</b>", "A. B.") in window.source.sent
    assert window.block_bar.block.text() == "<b>heart 2</b> · A. B."
    assert not (window.editor.table.rows or window.lesions.table.rows or window.marks.layers["names"])
    use_tool(window, "Target", (3, 12))
    assert window.editor.table.rows[0][0] == "1"


def test_ctrl_n_asks_for_a_new_block(console, qtbot):
    (window := console()).activateWindow()
    qtbot.waitUntil(window.isActiveWindow)
    qtbot.keyClick(window, Qt.Key.Key_N, Qt.KeyboardModifier.ControlModifier)
    assert window.findChild(BlockForm).isVisible()


def test_a_plan_that_was_not_begun_is_kept_for_the_new_block(console):
    window = console(plan=operator.plan(x_mm=2))
    assert window.begin_block(NewBlock("heart 1"))
    press(image(window), "Arm")
    assert window.source.status.plan == operator.plan(x_mm=2)
