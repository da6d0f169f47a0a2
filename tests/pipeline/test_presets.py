"""The presets of `init`, `sim` and `demo`, and equipment other than the paper's, as a user meets them."""

import json
import subprocess
import time
import tomllib
from contextlib import closing

import pytest
import tomli_w
from support import processes
from support.instruments import FakeWorld, make_driver, wait_until

from lesionscope.app.common.settings import to_tables
from lesionscope.app.control.plan import check_plan, energy_cap_j
from lesionscope.app.control.presets import PRESETS, preset_tables
from lesionscope.app.simulation.link import Simulator
from lesionscope.app.simulation.presets import DEMONSTRATIONS
from lesionscope.app.simulation.rig import rig_for
from lesionscope.sim.emulators.bench import Bench
from lesionscope.sim.head import HEADS
from lesionscope.sim.world import World


def checked_on(cli, tmp_path, tables):
    (path := tmp_path / "rig.toml").write_text(tomli_w.dumps(tables))
    return cli("check", path)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_presets_rig_passes_check_and_its_plan_burns_within_the_image(preset, cli, tmp_path):
    head = HEADS[preset]
    with Bench(FakeWorld(head), hifu=preset_tables(preset)["hifu"]["driver"]) as bench:
        rig = rig_for(bench, preset)
        status, output, error = checked_on(cli, tmp_path, to_tables(rig))
    assert (status, error) == (0, "")
    assert "note" not in output
    plan = DEMONSTRATIONS[preset].plan
    check_plan(plan, rig)

    world = World(1, head=head)
    sonication = plan.sonication[1]
    world.advance(sonication.max_time_s, energy_cap_j(sonication, rig))
    grid = rig.field_of_view.grid(head.probe, head.focus_mm)
    lesion = world.lesion(grid.x_mm, grid.z_mm)
    assert lesion.sum() * grid.pixel_mm**2 > 4
    assert not lesion[[0, -1]].any()


def test_init_writes_a_presets_equipment_and_no_measurement(cli, tmp_path):
    assert cli("init", tmp_path / "rig.toml", "--preset", "l11-5v")[0] == 0
    tables = tomllib.loads((tmp_path / "rig.toml").read_text())
    assert tables["hifu"]["driver"] == "tektronix_afg"
    assert (tables["timing"]["rate_hz"], tables["timing"]["bursts_per_gap"]) == (10, 2)
    assert tables["calibration"]["hifu_frequency_mhz"] == 1.1
    assert not {"focus_mm", "drive_vpp_to_w"} & set(tables["calibration"])
    assert tables["limits"]["max_drive_vpp"] == 0.5


def test_check_refuses_a_wavelength_that_the_tuner_cannot_give(cli, tmp_path):
    with Bench(FakeWorld(), tuner="fixed", wavelength_nm=800) as bench:
        tables = to_tables(rig_for(bench)) | {"imaging": {"wavelengths_nm": [780]}}
    status, _, error = checked_on(cli, tmp_path, tables)
    assert status == 1
    assert "has 780, but the [tuner] gives only 800 nm" in error


def test_an_unknown_preset_is_refused():
    with pytest.raises(ValueError, match="l22-14v"):
        Simulator(1, "L7-4")


def test_a_new_block_is_unburnt():
    with closing(Simulator(1, "l22-14v")) as simulator:
        ready = simulator.wait()
        with closing(make_driver("hifu", ready.rig.hifu)) as generator:
            generator.open()
            generator.prepare(5.0, 0.6, 0.04)
            wait_until(lambda: generator.burst() or time.sleep(0.06) or simulator.truth().any())
        simulator.new_block(7)
        assert simulator.seed == 7
        wait_until(lambda: not simulator.truth().any())
        assert simulator.truth().shape == ready.grid.shape


def test_sim_keeps_a_folder_to_its_preset_and_moves_a_manual_stage_as_typed(cli, tmp_path):
    options = ("--preset", "l22-14v", "--stage", "manual", "--laser", "free_running", "--tuner", "fixed")
    sim = processes.Sim(tmp_path)
    with processes.started("sim", tmp_path, *options, stdin=subprocess.PIPE) as running:
        wait_until(sim.plan.exists, 100)
        running.stdin.write("five\n-2.5 mm\n")
        running.stdin.flush()
        assert wait_until(lambda: sim.events("stage_move"))[0]["to_mm"] == -2.5
        done = processes.run(
            "run", sim.rig, "--headless", "--seconds", 2.5, "--json", "--log", tmp_path / "log"
        )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["shots_lost"] == 0
    assert "The laser may still be firing" in done.stderr.splitlines()[-1]

    status, _, error = cli("sim", tmp_path)
    assert status == 1
    assert "--preset l22-14v" in error
