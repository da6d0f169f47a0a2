import pytest
from PyQt6.QtWidgets import QFileDialog
from support import operator
from support.console import GRID, advance, image, press, sonicate, use_tool

from lesionscope.app.control.messages import State
from lesionscope.app.control.plan import KeepOut, Plan, load_plan


def select(window, row):
    window.editor.table.setCurrentItem(window.editor.table.topLevelItem(row))
    window.refresh()


def places_mm(window):
    return [target.sonication.x_mm for target in window.draft.targets]


def test_a_click_is_in_tissue_coordinates(console):
    window = image(console())
    window.rig_panel.destination.setValue(6)
    window.rig_panel.go.click()
    advance(window, 1.5)
    assert window.view.canvas.box.viewRect().center().x() == pytest.approx(6)
    use_tool(window, "Target", (8.5, 20))
    assert places_mm(window) == pytest.approx([8.5], abs=0.11)
    true_mm = 2.0 * window.setup.depth_scale
    assert window.editor.focus.text() == f"Focus at z = 9 mm, {true_mm:.1f} mm under the surface"


@pytest.mark.parametrize(
    ("x_mm", "fields", "reason"),
    [
        (15, {}, "out of reach, which is -10 to 10"),
        (0, {"target_depth_mm": 1.5}, "shallower than the focus, which is 2.1 mm deep"),
        (-8, {}, "outside the tissue, 1.5 mm above"),
        (0, {"power_w": 50}, "beyond the calibrated 10 W"),
        (0, {"max_time_s": 100}, "max_sonication_s"),
    ],
)
def test_an_unreachable_target_is_refused_with_the_reason(console, x_mm, fields, reason):
    window = console()
    window.source.surface_mm[GRID.x_mm < -5] = 10.5
    image(window)
    for name, value in fields.items():
        window.editor.numbers[name].setValue(value)
    use_tool(window, "Target", (x_mm, 10))
    assert reason in window.path.hint.text() and not window.draft.targets


def test_a_loaded_plan_is_held_to_the_same_checks_and_can_be_mended(console):
    window = image(console(plan=operator.plan(x_mm=2, target_depth_mm=1)))
    assert not window.buttons["Arm"].isEnabled() and "shallower" in window.buttons["Arm"].toolTip()
    select(window, 0)
    window.editor.numbers["target_depth_mm"].setValue(4)
    window.editor.numbers["target_depth_mm"].setValue(1)
    assert window.editor.numbers["target_depth_mm"].value() == 4
    press(window, "Arm")
    assert window.source.status.plan == operator.plan(x_mm=2, target_depth_mm=4)


@pytest.mark.parametrize("edit", ["add", "change", "remove", "zone", "open"])
def test_any_edit_disarms(console, tmp_path, edit):
    window = image(console(plan=operator.plan(x_mm=2)))
    press(window, "Arm")
    select(window, 0)
    assert window.source.status.state is State.ARMED
    operator.plan().save(tmp_path / "other.toml")
    {
        "add": lambda: use_tool(window, "Target", (5, 10)),
        "change": lambda: window.editor.numbers["power_w"].setValue(2),
        "remove": window.editor.buttons["Remove"].click,
        "zone": lambda: use_tool(window, "Keep-out", (8, 5), (12, 15)),
        "open": lambda: window.editor.load(tmp_path / "other.toml"),
    }[edit]()
    assert window.source.status.state is State.IMAGING


def test_a_running_plan_cannot_be_edited(console):
    window = sonicate(console(plan=operator.plan(x_mm=2)))
    use_tool(window, "Target", (5, 10))
    assert places_mm(window) == [2] and "disarm it to edit" in window.path.hint.text()
    assert window.source.status.state is State.SONICATING


def test_a_drawn_keep_out_zone_ends_the_plan(console):
    window = image(console(plan=operator.plan(x_mm=0)))
    use_tool(window, "Keep-out", (6, 14), (1.5, 4))
    (zone,) = window.draft.zones
    assert (*zone.x_mm, *zone.z_mm) == pytest.approx((1.5, 6, 4, 14), abs=0.11)
    use_tool(window, "Target", (3, 20))
    assert "keep_out zone" in window.path.hint.text()
    press(window, "Arm")
    press(window, "Start")
    advance(window, until=lambda: "reached a keep-out zone" in window.log.text.toPlainText())
    advance(window, 0.5)
    assert "ended early" in window.path.hint.text() and window.editor.table.rows[0][-1] == "kept out"


def test_a_finished_target_is_repeated_only_on_request(console):
    window = sonicate(console(plan=operator.plan(1.0, x_mm=0)))
    advance(window, 2)
    assert "every target is done" in window.buttons["Arm"].toolTip().lower()
    select(window, 0)
    window.editor.buttons["Repeat"].click()
    press(window, "Arm")


def test_a_plan_is_saved_and_opened_through_the_dialogs(console, qtbot, tmp_path):
    def choose(window, button):
        window.editor.buttons[button].click()
        dialog = window.findChild(QFileDialog)
        dialog.selectFile(str(tmp_path / "plan.toml"))
        dialog.accept()

    plan = Plan(
        sonication=operator.plan(x_mm=1.25, target_width_mm=3).sonication,
        keep_out=(KeepOut(x_mm=(5, 7), z_mm=(1, 20)),),
    )
    choose(console(plan=plan), "Save")
    assert load_plan(tmp_path / "plan.toml") == plan
    choose(window := console(), "Open")
    assert window.draft.to_arm().plan == plan


def test_a_bad_file_changes_nothing(console, tmp_path):
    window = console(plan=operator.plan(x_mm=2))
    (tmp_path / "bad.toml").write_text("[[sonication]]\npower_w = 1\nmax_time_s = 1\ncoling_s = 1\n")
    window.editor.load(tmp_path / "bad.toml")
    window.editor.load(tmp_path / "absent.toml")
    window.editor.save(tmp_path / "no folder" / "plan.toml")
    assert places_mm(window) == [2]
    assert all(name in window.log.text.toPlainText() for name in ("coling_s", "absent.toml", "no folder"))


def test_a_number_that_was_typed_but_not_entered_is_the_one_that_is_armed(console, qtbot):
    window = image(console(plan=operator.plan(x_mm=2)))
    select(window, 0)
    (field := window.editor.numbers["power_w"]).setFocus()
    qtbot.waitUntil(field.hasFocus)
    field.selectAll()
    qtbot.keyClicks(field, "2")
    press(window, "Arm")
    assert window.source.status.plan.sonication[0].power_w == 2


def test_a_stopped_target_gets_only_the_rest_of_its_cap(console, tmp_path):
    window = sonicate(console(plan=(plan := operator.plan(3.0, x_mm=0))))
    advance(window, 1)
    press(window, "Stop")
    press(image(window), "Arm")
    left_s = window.source.status.plan.sonication[0].max_time_s
    assert left_s < 1.6 and window.editor.table.rows[0][-2:] == (f"{left_s:g} s", "stopped")
    window.editor.save(tmp_path / "plan.toml")
    assert load_plan(tmp_path / "plan.toml") == plan
    press(window, "Start")
    advance(window, until=lambda: window.source.status.state is State.IMAGING)
    assert 50 < len(window.source.lab.bursts) <= 3.0 * 20
    select(window, 0)
    window.editor.buttons["Repeat"].click()
    assert window.draft.to_arm().plan == plan


def test_a_target_that_ran_to_its_cap_is_not_shown_as_reached(console):
    window = sonicate(console(plan=operator.plan(1.0, x_mm=0, target_depth_mm=9)))
    advance(window, 2)
    assert (
        window.editor.table.rows[0][-1] == "capped" and "1 of 1 targets fell short" in window.path.hint.text()
    )


def test_without_a_model_a_zone_and_a_target_are_refused(console):
    window = image(console(operator.rig(imaging={}), plan=operator.plan(x_mm=0, target_depth_mm=4)))
    press(window, "Arm")
    advance(window, 0.1)
    assert "target depth or width cannot be watched" in window.path.hint.text()
    use_tool(window, "Keep-out", (8, 5), (12, 15))
    press(window, "Arm")
    assert "there is no model" in window.path.hint.text() and window.source.status.state is State.IMAGING


def test_nothing_is_placed_on_the_image_until_the_stage_is_homed(console):
    window = console()
    window.source.lab.homed = False
    assert "home the stage" in image(window).path.hint.text().lower()
    use_tool(window, "Target", (5, 10))
    use_tool(window, "Keep-out", (8, 5), (12, 15))
    assert not window.draft.targets and not window.draft.zones
    window.source.lab.homed = True
    advance(window, 0.5)
    use_tool(window, "Target", (5, 10))
    assert places_mm(window) == pytest.approx([5], abs=0.11)


def test_a_target_s_outcome_is_in_view_beside_a_zone(console, qtbot):
    zone = KeepOut(x_mm=(-13.8, -11.7), z_mm=(4.8, 18.2))
    plan = Plan(sonication=operator.plan(10.5, x_mm=-2.5, target_depth_mm=7.5).sonication, keep_out=(zone,))
    press(window := sonicate(console(plan=plan)), "Stop")
    advance(window, 0.2)
    qtbot.wait(50)
    table = window.editor.table
    assert table.rows[0][-1] == "stopped" and table.rows[1] == ("Keep out x -13.8…-11.7, z 4.8…18.2",)
    assert sum(map(table.sizeHintForColumn, range(6))) <= table.header().length() <= table.viewport().width()
