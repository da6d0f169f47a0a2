"""A client on the real state machine in virtual time, so that a busy computer changes nothing."""

from collections import Counter

import numpy as np
from msgspec.structs import replace
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from lesionscope.app.control.messages import Stop
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.imaging.measure import find_lesions
from lesionscope.app.imaging.records import LesionMap, Sight, Summary
from lesionscope.app.pipeline.client import RefusedError, RigFaultError
from lesionscope.models.card import Card

from . import operator
from .virtual_lab import VirtualLab

GRID, SURFACE_MM, FOCUS_Z_MM = Grid(), 7.0, 9.0
CARD = Card(
    name="discs",
    task="ablation",
    preprocessing="",
    shape=GRID.shape,
    simulated=True,
    trained_on="<b>nothing</b>",
    command="",
)


def disc(x_mm, z_mm, radius_mm, grid=GRID):
    return (grid.x_mm - x_mm) ** 2 + (grid.z_mm[:, None] - z_mm) ** 2 < radius_mm**2


class LabClient:
    """Each burst widens a disc at the focus. Time passes only in `lab.run`."""

    addresses = None

    def __init__(self, rig=None):
        self.lab = VirtualLab(rig or operator.rig(simulated=True, imaging={"model": "live"}))
        self.rig, self.card, self.lost, self.map = self.lab.machine.rig, CARD, False, None
        self.grid, self.focus_z_mm = self.lab.machine.status().setup.grid, self.rig.focus_mm[1]
        self.radii_mm, self.sent, self.views = Counter(), [], None
        self.surface_mm = np.full(self.grid.columns, self.focus_z_mm - FOCUS_Z_MM + SURFACE_MM, "f4")
        self.change = lambda lesion_map: lesion_map
        self.bmode = np.full(self.grid.shape, 1000, "f4")
        self.images = np.stack([np.full(self.grid.shape, level, "f4") for level in (200, 100)])
        self._bursts, self.lag_s = 0, 0.0
        self.grown = lambda radius_mm, bursts: radius_mm + 0.05 * bursts
        self._hear()

    def now_s(self):
        return self.lab.now_s

    def send(self, command, timeout_s=None):
        self.sent.append(command)
        if self.lost:
            raise RigFaultError("no answer")
        try:
            self.lab.send(command)
        except ValueError as error:
            raise RefusedError(str(error)) from error
        finally:
            self._hear()

    @property
    def stops(self):
        return self.sent.count(Stop())

    def with_folder(self, command):
        return command

    def ready_for(self, kind):
        return kind.__name__ not in self.status.refusals

    def poll(self, timeout_s=0.0):
        lab = self.lab
        if self.lost:
            return []
        self._hear()
        if bursts := sum(start <= lab.now_s - self.lag_s for start, _ in lab.bursts) - self._bursts:
            self.radii_mm[lab.position_mm] = self.grown(self.radii_mm[lab.position_mm], bursts)
            self._bursts += bursts
        news, lab.events, shots, lab.shots = lab.events, [], lab.shots, []
        if shots and (lesion_map := self.change(self._map(shots[-1]))):
            self.map = lesion_map
            news.append(lesion_map)
        return news

    def _hear(self):
        self.status = replace(self.lab.machine.status(), card=self.card)

    def _map(self, shot):
        summary = replace(operator.summary_of(shot, None), energy_mj=shot.energy_mj, snr_db=9.0)
        if summary.problem:
            return LesionMap(summary=summary)
        grid = self.grid
        mask = np.zeros(grid.shape, bool)
        for x_mm, radius_mm in self.radii_mm.items():
            mask |= disc(x_mm - shot.stage_mm, self.focus_z_mm, radius_mm, grid)
        limit_mm = (self.focus_z_mm + 13,) * grid.columns
        strips = {"surface_mm": tuple(self.surface_mm.tolist()), "limit_mm": limit_mm}
        self.lab.sight = Sight(left_mm=grid.extent_mm[0] + shot.stage_mm, strip_mm=grid.pixel_mm, **strips)
        self.lab.lesions = find_lesions(mask, self.surface_mm, grid, shot.stage_mm) if self.card else None
        return LesionMap(
            summary=replace(summary, lesions=self.lab.lesions, sight=self.lab.sight),
            images=self.images,
            probability=mask.astype("f4") if self.card else None,
            bmode=self.bmode,
            surface_mm=self.surface_mm,
            views=self.views,
        )


class Feed(LabClient):
    """Ready-made maps of speckle with three lesions, at any rate on any clock, as if HIFU never ended."""

    maps_dropped = 0

    def __init__(self, rate_hz, clock):
        super().__init__()
        self.lab.sonicate(operator.plan())
        self._hear()
        self._rate_hz, self.now_s, self._shot = rate_hz, clock, None
        speckle = np.random.default_rng(0).rayleigh(size=(8, 3, *GRID.shape)).astype("f4")
        masks = [sum(disc(x, FOCUS_Z_MM, 1.5 + step / 20) for x in (-5, 0, 5)) > 0 for step in range(8)]
        self._maps = [
            LesionMap(
                summary=Summary(
                    **dict.fromkeys(("shot", "time_s", "received_s", "oldest_s", "stage_mm"), 0),
                    lesions=find_lesions(mask, self.surface_mm, GRID),
                ),
                images=300 * speckle[step, 1:],
                probability=mask.astype("f4"),
                bmode=3000 * speckle[step // 4, 0],  # which comes with every fourth shot
                surface_mm=self.surface_mm,
            )
            for step, mask in enumerate(masks)
        ]

    def poll(self, timeout_s=0.0):
        if (shot := int(self.now_s() * self._rate_hz + 1e-6)) == self._shot:
            return []
        self.maps_dropped += shot - self._shot - 1 if self._shot else 0
        self._shot, time_s, made = shot, shot / self._rate_hz, self._maps[shot % len(self._maps)]
        times = {"time_s": time_s, "received_s": time_s, "oldest_s": time_s - 1}
        self.map = replace(made, summary=replace(made.summary, shot=shot, **times))
        return [self.map]


def advance(window, seconds=30.0, until=None):
    """Let virtual time pass, with the window polling after each shot."""
    for _ in range(round(seconds / 0.05)):
        window.source.lab.run(0.05)
        window.tick()
        if until and until():
            break
    else:
        assert not until, window.log.text.toPlainText()
    window.redraw()


def press(window, name):
    window.refresh()
    button = window.stop_button if name == "Stop" else window.buttons[name]
    assert button.isEnabled() and button.isVisible(), button.toolTip()
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    window.refresh()


def image(window):
    press(window, "Image")
    advance(window, until=lambda: window.condition.live)
    advance(window, 0.2)
    return window


def sonicate(window):
    press(image(window), "Arm")
    press(window, "Start")
    advance(window, until=lambda: len(window.source.lab.bursts) > 10)
    return window


def on_screen(canvas, x_mm, z_mm):
    QApplication.processEvents()
    return canvas.mapFromScene(canvas.box.mapViewToScene(QPointF(x_mm, z_mm)))


def colour_at(canvas, x_mm, z_mm):
    return canvas.grab().toImage().pixelColor(on_screen(canvas, x_mm, z_mm))


def use_tool(window, tool, start_mm, end_mm=None):
    """A click on the lesion map or, given an end, a drag."""
    canvas, left = window.view.canvas, Qt.MouseButton.LeftButton
    window.tools.buttons[tool].click()
    start, end = on_screen(canvas, *start_mm), on_screen(canvas, *(end_mm or start_mm))
    QTest.mousePress(canvas.viewport(), left, pos=start)
    for point in ((start + end) / 2, end) if end_mm else ():
        QTest.qWait(15)  # pyqtgraph drops moves that come sooner
        QTest.mouseMove(canvas.viewport(), point)
    QTest.mouseRelease(canvas.viewport(), left, pos=end)
    window.redraw()
