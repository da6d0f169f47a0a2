"""The Python API, and the examples of docs/how-to/script-with-python.md."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import processes
from support.instruments import wait_until

from lesionscope.app import api

EXAMPLES = re.findall(
    r"```python\n(.*?)```",
    (Path(__file__).parents[1] / "docs/how-to/script-with-python.md").read_text(),
    re.DOTALL,
)
LOADED = """
import sys
assert not [name for name in sys.modules if name.startswith(("PyQt6", "torch", "lesionscope.sim"))]
"""
PLAN = api.Plan(sonication=(api.Sonication(power_w=np.float64(0.5), max_time_s=50),))


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    with processes.sim(tmp_path_factory.mktemp("sim")) as made:
        yield made


@pytest.mark.timeout(300)
def test_the_examples_run_as_plain_scripts_without_qt_pytorch_or_the_simulator(sim):
    printed = []
    for example in EXAMPLES:
        (sim.folder / "example.py").write_text(example + LOADED)
        done = subprocess.run([sys.executable, "example.py"], cwd=sim.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed.append(done.stdout)
    grown, _, line, rows, beamformed, segmented = printed
    areas_mm2 = [float(each) for each in re.findall(r"([\d.]+) mm2", grown)]
    assert "as planned:" in grown
    assert areas_mm2[0] == 0 and areas_mm2[-1] > 1
    assert re.search(r"depth: (at least )?[1-9]", grown)
    assert re.search(r"line: [\d.]+ of 1.0 mm made", line)
    assert rows.startswith("block  1 ")
    assert "heart 2 heart 2 1 " in rows
    assert np.load(sim.folder / "at 1 mm.npy").shape == (2, 339, 512)
    assert "(740.0, 760.0)" in beamformed and "brightest" in beamformed
    assert abs(float(re.findall(r"lesion at x (\S+)", segmented)[-1])) < 2


def test_every_public_name_exists():
    assert all(hasattr(api, name) for name in api.__all__)


def test_a_script_meets_the_same_checks_and_holds_the_lease_only_by_iterating(sim):
    def sonicate():
        rig.arm(PLAN)
        began_t = time.time()
        for _ in rig.start():
            if sim.events("hifu_burst", began_t):
                yield

    before = set(psutil.Process().children())
    with pytest.raises(ZeroDivisionError), api.live_rig(str(sim.rig)) as rig:
        for refused in (rig.maps, lambda: rig.arm(PLAN), lambda: rig.move(1)):
            with pytest.raises(api.RefusedError, match="start imaging first"):
                refused()
        assert rig.image().probability.shape == (339, 512)
        with pytest.raises(api.RefusedError, match="arm a plan first"):
            next(rig.start())
        for power_w, cause in ((900, "beyond the calibrated"), (float("nan"), "power_w")):
            with pytest.raises(ValueError, match=cause):
                rig.arm(api.Plan(sonication=(api.Sonication(power_w=power_w, max_time_s=1),)))
        with pytest.raises(api.RefusedError, match="travel"):
            rig.move(float("nan"))
        assert rig.move(np.float32(2)).summary.stage_mm == pytest.approx(2, abs=0.05)
        assert rig.take_reference().summary.references_at_mm[-1] == pytest.approx(2, abs=0.05)
        assert not sim.events("hifu_burst")

        for _ in sonicate():
            break
        assert rig.status.state is api.State.IMAGING

        with pytest.raises(api.RigFaultError, match="script is not responding"):
            for _ in sonicate():
                paused_t = time.time()
                wait_until(lambda: not sim.events("light", time.time() - 1))
        assert len(sim.events("hifu_burst", paused_t)) <= 5
        rig.reset()
        assert rig.status.state is api.State.SAFE

        rig.image()
        rig.arm(PLAN)
        assert rig.status.plan.sonication[0].max_time_s < 50
        rig.arm(PLAN, repeat=True)
        assert rig.status.plan.sonication[0].max_time_s == 50
        held = sonicate()
        next(held)
        1 / 0  # noqa: B018
    left_t = time.time()
    held.close()
    assert set(psutil.Process().children()) == before
    time.sleep(0.3)
    assert not sim.events("light", left_t) + sim.events("hifu_burst", left_t)
