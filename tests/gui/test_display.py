"""What is drawn, read back from the rendered pixels."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image
from PyQt6.QtCore import QRectF, QStandardPaths
from support import operator
from support.console import GRID, SURFACE_MM, Feed, advance, colour_at, disc, image, press, use_tool

from lesionscope.app.gui.console.history import hifu_on
from lesionscope.app.gui.console.live import Console
from lesionscope.app.gui.pictures import crop, outline_mm
from lesionscope.app.imaging.records import LesionMap, Problem
from lesionscope.app.pipeline.condition import Condition
from lesionscope.app.recording.shading import Levels, log_compress


def tinted(window, x_mm, z_mm):
    colour = colour_at(window.view.canvas, x_mm, z_mm)
    return colour.red() > colour.blue() + 60


def test_an_off_centre_lesion_is_drawn_where_it_is_as_the_stage_moves(console):
    window = console()
    window.source.radii_mm[12] = 1.5
    image(window)
    for _ in range(2):
        assert all(tinted(window, *point) for point in ((12, 9), (10.9, 9), (13.1, 9), (12, 7.9), (12, 10.1)))
        assert not any(
            tinted(window, *point) for point in ((-12, 9), (9, 12), (12, 16), (10.1, 9), (12, 10.9))
        )
        outline = window.view.outline
        distances_mm = np.hypot(outline.xData - 12, outline.yData - 9)
        np.testing.assert_allclose(distances_mm[np.isfinite(distances_mm)], 1.5, atol=GRID.pixel_mm)
        window.rig_panel.destination.setValue(7)
        window.rig_panel.go.click()
        advance(window, 1.5)


def test_levels_hold_through_noise_a_bright_spot_and_nan(console):
    window = image(console())
    client, canvases = window.source, (window.view.canvas, window.photoacoustic.canvas)
    before = [colour_at(canvas, -10, 20) for canvas in canvases]
    noise = np.random.default_rng(0).uniform(0, 0.05, GRID.shape).astype("f4")
    client.change = lambda each: replace(each, probability=noise)
    for value in (0, 1e9, np.nan, np.inf):
        spot = disc(10, 15, 3)
        client.bmode, client.images = (
            np.where(spot, np.float32(value), each) for each in (client.bmode, client.images)
        )
        noise[spot] = np.nan if np.isnan(value) else 0
        advance(window, 0.1)
        assert [colour_at(canvas, -10, 20) for canvas in canvases] == before
        assert not tinted(window, 10, 15) and not window.view.outline.isVisible()


def test_gain_range_and_opacity(console):
    window = console()
    window.source.radii_mm[0] = 3
    sliders, canvas = image(window).display.sliders, window.view.canvas
    # The B-mode is at 60 dB everywhere, and the bar's top is 87 dB less the gain.
    sliders["B-mode gain"].setValue(17)
    sliders["B-mode dynamic range"].setValue(20)
    assert colour_at(canvas, -10, 20).red() == pytest.approx(127.5, abs=1)
    window.display.fit.click()
    assert colour_at(canvas, -10, 20).red() == 255 and tinted(window, 1.5, 10.5)
    sliders["Overlay opacity"].setValue(0)
    assert not tinted(window, 1.5, 10.5)


def test_each_condition_has_its_own_look(console):
    def withheld(problem):
        return lambda each: LesionMap(summary=replace(each.summary, problem=problem, lesions=None))

    window, looks = image(console()), {}
    for condition, change in [
        (Condition.NO_LESION, lambda each: each),
        (Condition.NO_SIGNAL, withheld(Problem.NO_SIGNAL)),
        (Condition.WITHHELD, withheld(Problem.WAVELENGTH)),
        (Condition.PAUSED, withheld(Problem.MOVING)),
        (
            Condition.STALE,
            lambda each: replace(each, summary=replace(each.summary, oldest_s=each.summary.time_s - 2.1)),
        ),
        (Condition.STALE, lambda each: None),
    ]:
        window.source.change = change
        advance(window, 0.6)
        assert window.condition is condition
        assert ("no lesion" in window.lesions.verdict.text()) == (condition is Condition.NO_LESION)
        picture = window.view.canvas.grab().toImage()
        looks[condition] = np.frombuffer(picture.constBits().asstring(picture.sizeInBytes()), np.uint32)
    assert all(np.mean(one != other) > 0.5 for one, other in itertools.combinations(looks.values(), 2))


def test_a_withheld_map_shows_no_old_lesion_and_a_stopped_one_is_marked(console):
    window = console()
    window.source.radii_mm[0] = 2
    assert image(window).lesions.sizes["Width (mm)"].text() == "4.0"
    window.source.lab.blocked = True
    advance(window, 0.3)
    assert not tinted(window, 1, 10) and window.lesions.sizes["Width (mm)"].text() == "–"
    press(window, "Stop")
    advance(window, 0.1)
    assert window.condition is Condition.STOPPED and window.view.canvas.veil.isVisible()


def test_the_model_is_named_or_its_absence_explained(console):
    assert "trained on simulation" in image(console()).lesions.note.text()
    window = console(operator.rig())
    window.source.card = None
    assert "Tools > Study" in image(window).lesions.note.text()
    assert window.condition is Condition.NO_MODEL and colour_at(window.view.canvas, -10, 20).red() > 30


def test_calipers_and_a_pixel_after_zoom_and_pan(console):
    window = console()
    window.source.images = window.source.images.copy()
    window.source.images[1, disc(-6, 14, 0.2)] = 800
    image(window).view.canvas.box.setRange(QRectF(-9, 9, 12, 8))
    use_tool(window, "Caliper", (-7, 11), (-3, 14))
    assert float(window.marks.layers["Caliper"][-1].toPlainText().split()[0]) == pytest.approx(5, abs=0.05)
    use_tool(window, "Inspect", (-6, 14))
    advance(window, 0.5)
    np.testing.assert_allclose(window.pixel.spectrum.getData(), [[775, 780], [1, 0.25]])
    assert len(window.pixel.samples) > 5 and window.pixel.samples[-1][1:] == (800, 0)


def test_a_snapshot_is_the_whole_window(console, qtbot, tmp_path, monkeypatch):
    monkeypatch.setattr(QStandardPaths, "writableLocation", lambda _: str(tmp_path))
    window = image(console())
    window.snapshot()
    qtbot.waitUntil(
        lambda: window.refresh() or "Snapshot saved" in window.log.text.toPlainText(), timeout=60_000
    )
    with Image.open(*tmp_path.glob("LesionScope/*.png")) as picture:
        assert picture.size == (1366, 768)


def test_the_layout_is_remembered(console):
    first = console()
    first.splitters["left"].setSizes([300, 330])
    sizes = first.splitters["left"].sizes()
    first.close()
    assert console().splitters["left"].sizes() == pytest.approx(sizes, abs=2)


@given(st.floats(-20, 140), st.floats(10, 80), st.floats(-60, 200))
def test_log_compression_is_linear_in_decibels(top_db, range_db, level_db):
    (byte,) = log_compress(np.array([10 ** (level_db / 20)], "f4"), Levels(top_db, range_db))
    assert byte == pytest.approx(255 * np.clip(1 + (level_db - top_db) / range_db, 0, 1), abs=1.01)


@given(st.floats(-18, 18), st.floats(0, 24), st.floats(0.5, 6), st.floats(-50, 50))
def test_an_outline_encloses_its_mask_even_at_the_edge(x_mm, z_mm, radius_mm, stage_mm):
    mask = disc(x_mm, z_mm, radius_mm)
    x, z = outline_mm(*crop(mask, GRID, stage_mm)).T
    area_mm2 = abs(np.sum(x[:-1] * z[1:] - x[1:] * z[:-1])) / 2
    assert area_mm2 == pytest.approx(mask.sum() * GRID.pixel_mm**2, abs=GRID.pixel_mm**2)
    assert x.min() - stage_mm == pytest.approx(GRID.x_mm[mask.any(axis=0)][0] - GRID.pixel_mm / 2)


def test_no_tab_asks_for_more_width_than_there_is_before_it_is_first_shown(console):
    tabs = console().tabs
    for page in (tabs.widget(index).widget() for index in range(tabs.count())):
        assert (page.minimumWidth() or page.minimumSizeHint().width()) <= tabs.width()


def test_the_surface_is_drawn_only_where_it_has_an_echo(console):
    window = console()
    client, beside = window.source, GRID.x_mm > 8
    client.bmode = np.random.default_rng(0).rayleigh(100, GRID.shape).astype("f4")
    client.bmode[np.ix_(abs(GRID.z_mm - SURFACE_MM) < 0.2, ~beside)] = 2000
    client.surface_mm = np.where(beside, np.interp(GRID.x_mm, (8, 14), (SURFACE_MM, 25)), SURFACE_MM)
    x_mm, z_mm = image(window).view.surface.getData()
    assert np.isfinite(z_mm[x_mm < 7.5]).all() and np.isnan(z_mm[x_mm > 8.5]).all()


def test_hifu_is_not_shaded_before_its_first_burst(console):
    window = image(console(plan=operator.plan()))
    press(window, "Arm")
    press(window, "Start")
    for _ in range(500):
        window.source.lab.run(0.001)
        window.tick()
        assert not hifu_on(window.source.status) or window.source.status.progress.energy_j
    assert hifu_on(window.source.status)


def test_a_chart_recovers_its_scale_once_a_spike_has_gone(console):
    window = console()
    window.source.radii_mm[0] = 8
    assert image(window).growth.area_mm2.getViewBox().viewRange()[1][1] > 150
    window.history.growth.clear()
    window.source.radii_mm[0] = 1
    advance(window, 0.5)
    assert window.growth.area_mm2.getViewBox().viewRange()[1][1] < 30


def test_a_map_at_every_poll_is_measured_and_starves_no_panel(show, monkeypatch):
    now_s, drawn = 0.0, []
    monkeypatch.setattr(
        "lesionscope.app.gui.console.pacing.time", SimpleNamespace(perf_counter=lambda: now_s)
    )
    feed = Feed(100, lambda: now_s)
    window = Console(feed, rig=feed.rig)
    window.timer.stop()
    show(window).pixel.pick(0, 9)
    monkeypatch.setattr(window, "draw_map", lambda lesion_map, _: drawn.append(lesion_map))
    for _ in range(200):
        now_s += 0.01
        window.tick()
    assert 60 < len(drawn) <= 80 and len(window.pixel.samples) <= 51
    assert window.footer.figures["Rate"].text() == "100.0 maps/s" and len(window.lesions.table.rows) == 3
