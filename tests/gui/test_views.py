"""The views that need no model, read back from the rendered pixels and the curves."""

import numpy as np
import pytest
from msgspec.structs import replace
from support import operator
from support.console import advance, colour_at, disc, image, on_screen, use_tool

from lesionscope.app.imaging.grid import Grid
from lesionscope.app.imaging.records import LesionMap, Problem, Views

CELLS = Grid(rows=84, columns=128, pixel_mm=0.3)
NO_MODEL = {"imaging": {}}


def views(rise_c=0.0, at_mm=(0, 9), blind_below_mm=99.0):
    """A warm disc 2 mm in radius, and a brighter echo at x = -8 mm."""
    blind = np.broadcast_to(CELLS.z_mm[:, None] > blind_below_mm, CELLS.shape)
    return Views(
        grid=CELLS,
        blind=blind,
        temperature_rise_c=np.where(blind, np.nan, rise_c * disc(*at_mm, 2, CELLS)).astype("f4"),
        echo_brightening_db=(10 * disc(-8, 12, 2, CELLS)).astype("f4"),
    )


def is_grey(window, x_mm, z_mm):
    return colour_at(window.view.canvas, x_mm, z_mm).saturation() < 10


def test_with_no_model_the_temperature_is_shown_where_it_is(console):
    window = console(operator.rig(**NO_MODEL))
    window.source.card, window.source.views = None, views(20, (6, 12))
    image(window)
    assert window.view.chooser.currentText() == "Temperature rise" and window.region_chart.isVisible()
    assert not is_grey(window, 6, 12) and is_grey(window, -6, 12) and is_grey(window, 12, 6)
    assert "valid only to about 50 °C" in window.view.caveat.text()
    window.view.chooser.setCurrentText("Echo brightening")
    advance(window, 0.1)
    assert is_grey(window, 6, 12) and not is_grey(window, -8, 12) and not window.view.caveat.text()


def test_a_region_that_has_passed_50_c_is_never_again_given_a_temperature(console):
    window = console(operator.rig(**NO_MODEL))
    window.source.card, window.source.views = None, views(12)
    assert image(window).region_chart.reading.text() == "12.0 °C"
    window.source.views = views(40)
    advance(window, 1)
    window.display.sliders["B-mode gain"].setValue(-40)
    assert is_grey(window, 1.4, 9.6) and colour_at(window.view.canvas, 1.4, 9.6).red() > 140
    window.source.views = views(12)
    advance(window, 1)
    chart = window.region_chart
    assert chart.reading.text() == "has passed 50 °C"
    assert np.nanmax(chart.valid.yData) == 12 and np.nanmax(chart.too_hot.yData) == 50 - 22


def test_a_chosen_region_has_its_curve_from_before_it_was_chosen(console):
    window = console()
    window.source.views = views(15, (8, 12))
    advance(image(window), 2)
    assert window.growth.isVisible()
    use_tool(window, "Region", (7, 11), (9, 13))
    chart = window.region_chart
    assert chart.isVisible() and chart.title.text() == "Temperature rise in the region"
    assert np.count_nonzero(chart.valid.yData == 15) >= 10
    use_tool(window, "Region", (0, 20))
    assert chart.title.text() == "Temperature rise at the focus" and chart.reading.text() == "0.0 °C"


def test_unseen_tissue_is_hatched_and_a_lesion_that_reaches_it_is_at_least_so_deep(console):
    def shades_along(z_mm):
        canvas = window.view.canvas
        picture, start = canvas.grab().toImage(), on_screen(canvas, -14, z_mm)
        return {picture.pixel(start.x() + step, start.y()) for step in range(30)}

    def cut_off(each):
        lesions = tuple(replace(lesion, at_least=True) for lesion in each.summary.lesions or ())
        return replace(each, summary=replace(each.summary, lesions=lesions))

    window = console()
    window.source.radii_mm[0], window.source.views, window.source.change = (
        2,
        views(blind_below_mm=15),
        cut_off,
    )
    image(window).display.sliders["B-mode gain"].setValue(0)
    assert len(shades_along(14)) == 1 and len(shades_along(16)) > 1
    assert window.lesions.sizes["Depth (mm)"].text() == "≥ 4.0" == window.lesions.table.rows[0][1]
    assert window.lesions.captions["Depth (mm)"].text().startswith("At least")


def test_a_withheld_map_says_why_and_what_to_do(console):
    window = image(console())
    window.source.change = lambda each: LesionMap(summary=replace(each.summary, problem=Problem.UNREGISTERED))
    advance(window, 0.2)
    words = window.view.canvas.veil.words
    assert "no longer matches the reference" in words and window.rig_panel.take_reference.text() in words


def test_a_small_deep_field_fills_the_view_and_holds_its_marks(console):
    rig = operator.rig(
        calibration=operator.CALIBRATION | {"focus_mm": (0, 20)},
        field_of_view={"top_mm": 14, "bottom_mm": 26, "width_mm": 12},
    )
    window = image(console(rig, plan=operator.plan(x_mm=2, target_depth_mm=5)))
    shown = window.view.canvas.box.viewRect()
    assert (shown.top(), shown.bottom()) == pytest.approx((14, 26), abs=0.2)
    assert 14 < window.marks.layers["names"][0].y() < 16
    assert window.setup.depth_scale > 1.01
    assert np.nanmax(window.marks.lines["limits"].yData) == pytest.approx(18 + 5 / window.setup.depth_scale)
