"""The console on the real simulator, controller, processor and recorder, and then on their recording."""

import time
from contextlib import ExitStack, closing

import numpy as np
import psutil
import pytest
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtWidgets import QPushButton

from lesionscope.app.control.messages import State
from lesionscope.app.control.plan import Plan, Sonication
from lesionscope.app.gui.console.live import Console
from lesionscope.app.gui.console.replay import ReplayConsole
from lesionscope.app.pipeline.session import launch
from lesionscope.app.recording.player import Player
from lesionscope.app.simulation.link import Simulator

PLAN = Plan(sonication=(Sonication(power_w=4, max_time_s=30),))
PATIENCE_MS = 100_000


@pytest.mark.timeout(300)
def test_a_procedure_and_its_replay(show, qtbot, tmp_path):
    def until(condition):
        qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def sonicate_until(condition):
        """On a busy computer the controller rightly latches faults, so go on as an operator would."""

        def persist():
            if client.status.state is State.SONICATING:
                return condition()
            for name in ("Reset", "Start"):
                window.buttons[name].click()  # which does nothing while it is disabled
            return False

        until(persist)

    with closing(Simulator(3)) as simulator, launch() as run, ExitStack() as stack:
        ready = simulator.wait()
        client = run.connect(ready.rig, record=tmp_path / "run")
        window = Console(
            client, rig=ready.rig, plan=PLAN, simulator=simulator, faults=ready.faults, autostart=True
        )
        stack.callback(window.close)  # before its client does
        show(window).view.show_truth.setChecked(True)
        sonicate_until(lambda: client.status.progress.energy_j and window.condition.live)
        imaged_s = client.map.summary.time_s
        assert 0 < window.draft.focus_depth_mm(None) < 5 and window.shown

        time.sleep(1.5)  # a frozen window holds no lease
        until(lambda: client.status.state is State.FAULT)

        sonicate_until(lambda: client.status.progress.energy_j)
        (controller := psutil.Process(run.children["controller"].pid)).suspend()
        try:
            qtbot.keyClick(window, Qt.Key.Key_Escape)
            until(lambda: window.banner.state.text() == "UNKNOWN")
        finally:
            controller.resume()
        until(lambda: window.banner.state.text() in ("SAFE", "FAULT"))
    assert "error in the window" not in window.log.text.toPlainText()

    with closing(Player(tmp_path / "run")) as player, closing(show(ReplayConsole(player))) as replay:
        qtbot.keyClick(replay, Qt.Key.Key_Escape)
        assert player.speed == 0 and replay.banner.state.text() == "REPLAY"
        assert not {"STOP", "Arm", "Start"} & {each.text() for each in replay.findChildren(QPushButton)}
        assert "Sonication 1 began" in replay.log.text.toPlainText() and replay.timeline.spans

        replay.timeline.setValue(round(1000 * (imaged_s - player.start_s)) + 1)
        until(lambda: player.settled and replay.history.image)
        replay.redraw()
        assert replay.history.growth[-1][0] == pytest.approx(imaged_s, abs=0.21)
        recorded = replay.history.image.images
        replay.sound_speed.setValue(1600)
        replay.apply.click()
        until(lambda: player.settled and "reprocessed" in replay.origin.text())
        assert not np.allclose(replay.history.image.images, recorded)
        replay.model.setText("absent.onnx")
        replay.apply.click()
        until(lambda: "absent.onnx" in replay.problem.text())
        replay.revert.click()

        qtbot.mouseClick(
            replay.timeline, Qt.MouseButton.LeftButton, pos=QPoint(replay.timeline.width() // 2, 15)
        )
        assert player.position_s == pytest.approx(player.duration_s / 2, rel=0.03)
        replay.speed.setCurrentText("16×")
        replay.play.click()
        until(lambda: player.position_s == player.duration_s and replay.play.text() == "Play")
    assert "error in the window" not in replay.log.text.toPlainText()
