"""A study's acquisitions, collected on the console's own rig with the real processes."""

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from support import operator
from support.console import advance, image, sonicate
from support.toy_study import GRID, toy_study

from lesionscope.app.control.messages import State
from lesionscope.app.gui.console.collecting import CollectWindow, next_step, step_again
from lesionscope.app.gui.console.live import Console
from lesionscope.app.gui.study.forms import Form
from lesionscope.app.pipeline.session import launch
from lesionscope.app.simulation.link import Simulator
from lesionscope.app.study.store import Design, Study
from lesionscope.app.study.takes import takes
from lesionscope.models.segmenter import Segmenter

WAVELENGTHS_NM = (720.0, 790.0, 850.0)


def test_a_burnt_block_is_never_filed_as_unablated(tmp_path):
    study = toy_study(tmp_path / "study", blocks=1)
    assert next_step(study, "fresh", is_burnt=False).acquisition.name == "0"
    with pytest.raises(ValueError, match="before ablation"):
        next_step(study, "fresh", is_burnt=True)
    for nm in WAVELENGTHS_NM:
        study.acquisition("fresh", 0).add_images(nm, dict.fromkeys((4, 100), np.ones(study.grid.shape)))
    assert next_step(study, "fresh", is_burnt=True).acquisition.name == "1"
    with pytest.raises(ValueError, match="before ablation"):
        step_again(study, "fresh", (720.0,), is_burnt=True)


def test_tissue_that_has_been_sonicated_since_is_not_retaken(console, qtbot, tmp_path, monkeypatch):
    window = console(plan=operator.plan(1.0))
    steps = []
    monkeypatch.setattr(CollectWindow, "_collect", lambda self, study, step, relay: steps.append(step))
    qtbot.addWidget(collect := CollectWindow(window.commands, window.source.rig))
    collect.open(toy_study(tmp_path / "study", blocks=1).path, "b0")
    collect.wavelengths.setText("790")
    collect.retake.click()
    qtbot.waitUntil(lambda: not window.commands.occupied)
    advance(window, 0.5)
    advance(sonicate(window), 2)
    collect.retake.click()
    assert [step.wavelengths_nm for step in steps] == [(790,)] and "a new lesion" in collect.message.text()


@pytest.mark.timeout(300)
def test_it_is_stopped_resumed_and_the_console_goes_on(show, qtbot, tmp_path):
    def until(condition):
        qtbot.waitUntil(lambda: bool(condition()), timeout=100_000)

    def collected():
        """On a busy computer the controller rightly latches faults, so go on as an operator would."""
        console.buttons["Reset"].click()
        if not console.commands.occupied and study.acquisition("b", 0).missing_nm():
            collect.collect.click()
        return not console.commands.occupied and not study.acquisition("b", 0).missing_nm()

    def retaken():
        console.buttons["Reset"].click()
        counts = {stem[:3]: len(paths) for stem, paths in takes(study.acquisition("b", 0).folder).items()}
        if not console.commands.occupied and counts["790"] == 1:
            collect.retake.click()
        return not console.commands.occupied and (counts["720"], counts["790"]) == (1, 2)

    with closing(Simulator(3)) as simulator, launch() as run, ExitStack() as stack:
        ready = simulator.wait()
        design = Design(
            lesions=1, wavelengths_nm=WAVELENGTHS_NM, averages=4, fewer_averages=(), grid=ready.grid
        )
        study = Study.create(tmp_path / "study", design)
        client = run.connect(ready.rig)
        console = show(Console(client, rig=ready.rig))
        stack.callback(console.close)  # before its client does
        console.tools_menu.actions()[0].trigger()
        until(lambda: console.toolbox.windows and console.buttons["Image"].isEnabled())
        (collect,) = console.toolbox.windows.values()
        assert isinstance(collect, CollectWindow)
        collect.open(study.path, "b")
        assert collect.outlook.text() == "Next: b before ablation; 3 wavelengths."

        collect.collect.click()
        until(lambda: client.status.state is State.IMAGING)
        assert "being collected" in console.buttons["Arm"].toolTip()
        console.stop_button.click()
        until(lambda: not console.commands.occupied)
        assert "stopped" in collect.message.text() and client.status.state is not State.IMAGING

        until(collected)
        assert (
            "after lesion 1: make that lesion" in collect.outlook.text() and not collect.collect.isEnabled()
        )
        collect.wavelengths.setText("790")
        until(retaken)
        console.refresh()
        console.buttons["Image"].click()
        until(lambda: client.status.setup.wavelengths_nm == ready.rig.imaging.wavelengths_nm)
    assert "error in the window" not in console.log.text.toPlainText()


def test_a_trained_model_is_taken_up_with_one_click_which_lights_no_laser(
    console, qtbot, tmp_path, monkeypatch
):
    window = console(operator.rig(imaging={}))
    window.tools_menu.actions()[1].trigger()
    qtbot.waitUntil(lambda: window.refresh() or bool(window.toolbox.windows), timeout=100_000)
    (studies,) = window.toolbox.windows.values()
    studies.open(toy_study(tmp_path / "study", blocks=2).path)

    def fill_in(form):
        form.fields["--method"].setCurrentText("QDA")
        form.fields["--wavelengths"].setText("790,720")
        return True

    monkeypatch.setattr(Form, "exec", fill_in)
    studies.buttons["Train…"].click()
    assert studies.use.isHidden()
    qtbot.waitUntil(lambda: not studies.job.busy, timeout=100_000)
    said = studies.job.log.toPlainText()
    assert studies.use.isVisible() and "prove little" in said, said
    studies.use.click()
    advance(window, 1)
    assert not window.source.lab.lights
    setup = image(window).source.status.setup
    assert (setup.model, setup.wavelengths_nm) == (str(tmp_path / "study" / "model-1.onnx"), (790, 720))
    lesioned = studies.study.acquisition("b0", 1)
    model = Segmenter(Path(setup.model), setup.wavelengths_nm, GRID.shape, GRID.pixel_mm)
    assert np.mean((model(lesioned.images(setup.wavelengths_nm)) > 0.5) == lesioned.labels()) > 0.9
