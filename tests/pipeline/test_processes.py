"""Whole runs through the installed command. tests/benchmarks/stopping.py times the same ways of ending."""

import json
import os
import re
import signal
import time

import psutil
import pytest
from support import processes
from support.instruments import wait_until

from lesionscope.app import api
from lesionscope.app.control.plan import Line, Plan, Sonication
from lesionscope.app.recording.reader import Recording


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    with processes.sim(tmp_path_factory.mktemp("sim")) as made:
        yield made


def quiet(sim):
    """Wait for a whole second with neither light nor sound."""
    wait_until(
        lambda: not sim.events("light", time.time() - 1) and not sim.events("hifu_burst", time.time() - 1)
    )


def test_the_demo_maps_a_growing_lesion_from_a_folder_with_modules_of_its_own(tmp_path):
    (tmp_path / "models.py").write_text("raise SystemExit('the wrong models')")
    (tmp_path / "numpy.py").write_text("raise SystemExit('the wrong numpy')")
    done = processes.run("demo", "--headless", "--seconds", 9, "--json", "--seed", 11, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert 178 <= figures["shots"] <= 200
    assert (figures["shots_lost"], figures["simulated"]) == (0, True)
    assert figures["true_area_mm2"] > 3
    assert figures["dice"] > 0.7
    assert sorted(path.name for path in tmp_path.iterdir()) == ["models.py", "numpy.py"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("demo", "--headless", "--model", "paper", "--wavelengths", "775,780"), "780,775"),
        (("demo", "--wavelengths", "500"), "outside 690 to 950"),
        (("demo", "--seconds", "nan"), "--seconds"),
        (("demo", "--headless", "--model", "absent.onnx"), "absent.onnx"),
        (("run", "absent.toml"), "absent.toml"),
        (("run", "rig.toml", "--arm"), "--arm needs"),
    ],
)
def test_an_impossible_option_gets_one_line(cli, arguments, cause):
    status, output, error = cli(*arguments)
    assert status
    assert (output, error.count("\n")) == ("", 1)
    assert cause in error


def test_check_finds_every_instrument_and_emits_nothing(sim, cli):
    began_t = time.time()
    status, output, _ = cli("check", sim.rig, "--plan", sim.plan)
    assert status == 0
    assert re.findall(r"^ok +(\w+)", output, re.MULTILINE) == [
        "laser",
        "tuner",
        "scanner",
        "hifu",
        "stage",
        "meter",
        "model",
    ]
    assert not any(sim.events(kind, began_t) for kind in ("light", "lamp_on", "hifu_burst", "stage_move"))


def test_a_missing_instrument_is_an_error(sim, cli, tmp_path):
    meter = re.compile(r'(\[meter\].*?address = )"[^"]*"', re.DOTALL)
    (path := tmp_path / "rig.toml").write_text(
        meter.sub(r'\1"no-such-port"', sim.rig.read_text().replace("simulated = true", ""))
    )
    status, output, _ = cli("check", path)
    assert status == 1
    assert re.search("FAIL meter .*no-such-port", output)
    began_t = time.time()
    done = processes.run("run", path, "--headless", "--log", tmp_path / "log.jsonl")
    assert done.returncode == 1
    assert "no-such-port" in done.stderr.splitlines()[-1]
    assert not sim.events("light", began_t)


def test_without_arm_it_only_images(sim):
    began_t = time.time()
    done = processes.run(*[each for each in sim.armed if each != "--arm"], "--seconds", 1)
    assert done.returncode == 0, done.stderr
    assert sim.events("light", began_t)
    assert not sim.events("hifu_burst", began_t) + sim.events("stage_move", began_t)


def test_a_plan_delivers_no_more_than_its_log_says(sim, tmp_path):
    Plan(sonication=(Sonication(x_mm=8, power_w=2, max_time_s=1.5, cooling_s=0),)).save(
        tmp_path / "plan.toml"
    )
    began_t, log = time.time(), tmp_path / "log.jsonl"
    done = processes.run(
        "run", sim.rig, "--plan", tmp_path / "plan.toml", "--headless", "--arm", "--log", log
    )
    assert done.returncode == 0, done.stderr
    bursts = sim.events("hifu_burst", began_t)
    (ended,) = [
        line for line in map(json.loads, log.read_text().splitlines()) if line["event"] == "sonication_ended"
    ]
    assert (
        0
        < sum(burst["power_w"] * burst["duration_s"] for burst in bursts)
        == pytest.approx(ended["energy_j"], rel=0.01)
    )
    assert ended["energy_j"] <= 1.8 + 1e-6
    homing, lamp = (sim.events(kind, began_t)[0] for kind in ("stage_move", "lamp_on"))
    assert done.stderr.count("Homing the stage...") == 1
    assert homing["to_mm"] == 0  # no earlier test moves the stage
    assert homing["t"] + homing["duration_s"] < lamp["t"]


def test_a_recorded_plan_ends_with_a_settled_measurement(sim, tmp_path):
    plan = tmp_path / "plan.toml"
    Plan(sonication=(Sonication(power_w=6, max_time_s=1, cooling_s=0),)).save(plan)
    done = processes.run(*sim.armed, "--plan", plan, "--record", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    (result,) = api.results(tmp_path / "run")
    assert result.settled and result.depth_mm > 0


def test_without_arm_a_line_is_imaged_for_as_long_as_it_could_last(sim, tmp_path):
    plan = tmp_path / "plan.toml"
    line = Line(x_mm=(0, 1), depth_mm=4, power_w=2, max_time_s=0.5)
    Plan(line=(line,)).save(plan)
    done = processes.run(*[each for each in sim.armed if each != "--arm"], "--plan", plan)
    assert done.returncode == 0, done.stderr
    assert f"only images, for {0.5 * len(line.positions_mm):g} s" in done.stderr


@pytest.mark.parametrize("victim", ["controller", "processor", "operator", "frozen operator", "ctrl-c"])
def test_a_death_ends_all_output_and_leaves_no_orphan(sim, victim):
    began_t, log = time.time(), sim.folder / "log.jsonl"
    with processes.started(*sim.armed) as run:
        wait_until(lambda: len(sim.events("hifu_burst", began_t)) > 3)
        family = run.children()
        if victim == "ctrl-c":
            assert "is using the rig" in processes.run("check", sim.rig).stderr
            assert not sim.events("lamp_off", began_t)
        if victim == "frozen operator":
            run.suspend()
            quiet(sim)
            run.resume()
        elif victim == "ctrl-c":
            run.send_signal(signal.SIGINT)
        else:
            (run if victim == "operator" else processes.child(run, victim)).kill()
        quiet(sim)
        assert run.wait(30)
        wait_until(lambda: all(map(processes.gone, family)))
        assert "Traceback" not in run.stderr.read()
    lines = [line for line in map(json.loads, log.read_text().splitlines()) if line["t"] > began_t]
    commanded = sum(line["event"] == "commanded" and line["method"] == "burst" for line in lines)
    assert len(sim.events("hifu_burst", began_t)) <= commanded


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="tests/control/test_system.py covers Windows")
def test_closing_the_terminal_stops_every_instrument(sim, tmp_path, request):
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, a child would ignore it too
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, inherited))
    began_t, log = time.time(), tmp_path / "log.jsonl"
    with processes.started("run", sim.rig, "--headless", "--log", log, start_new_session=True) as run:
        wait_until(lambda: sim.events("light", began_t))
        family = run.children()
        os.killpg(run.pid, signal.SIGHUP)
        wait_until(lambda: all(map(processes.gone, (run, *family))))
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    stopped = {line["role"] for line in lines if line["event"] == "confirmed" and line["method"] == "stop"}
    assert {"laser", "scanner", "stage"} <= stopped and sim.events("lamp_off", began_t)


def test_a_plan_that_is_cut_short_by_seconds_fails_and_says_so(sim):
    done = processes.run(*sim.armed, "--seconds", 1)
    assert done.returncode == 1
    assert "--seconds 1 ran out" in done.stderr.splitlines()[-1] and "the operator" not in done.stderr


def test_a_size_target_without_a_model_is_refused_before_anything_is_opened(sim, cli, tmp_path):
    (rig := tmp_path / "rig.toml").write_text(re.sub("(?m)^model = .*", "", sim.rig.read_text()))
    Plan(sonication=(Sonication(power_w=2, max_time_s=1, target_depth_mm=4),)).save(tmp_path / "plan.toml")
    for command in (("check",), ("run", "--headless", "--arm")):
        status, _, error = cli(*command, rig, "--plan", tmp_path / "plan.toml")
        assert (status, error.count("\n")) == (1, 1) and "there is no model" in error


def test_reset_replaces_a_dead_processor_and_the_recording_goes_on(sim, tmp_path):
    with api.live_rig(sim.rig, record=tmp_path / "run") as rig:
        rig.image()
        processes.child(psutil.Process(), "processor").kill()
        with pytest.raises(api.RigFaultError, match="Reset will start another"):
            list(rig.maps())
        rig.reset()
        assert rig.status.state is api.State.SAFE
        shot = rig.image().summary.shot
        list(rig.maps(0.2))
    with Recording(tmp_path / "run") as recording:
        assert recording.summary(shot)


def test_a_log_never_spoils_another_file(sim):
    text = sim.plan.read_text()
    assert "not a log" in processes.run("run", sim.rig, "--headless", "--log", sim.plan).stderr
    assert sim.plan.read_text() == text


def test_calibrate_finds_the_focus(tmp_path):
    with processes.sim(tmp_path) as fresh:
        fresh.rig.write_text(re.sub("focus_mm = .*", "", fresh.rig.read_text()))
        done = processes.run("calibrate", fresh.rig, "--arm", "-o", tmp_path / "focus.png")
    assert json.loads(done.stdout.split("focus_mm = ")[1]) == pytest.approx([0, 9], abs=0.6)
    assert (tmp_path / "focus.png").exists()


def test_sim_keeps_a_real_rig_file(cli, tmp_path):
    cli("init", tmp_path / "rig.toml")
    text = (tmp_path / "rig.toml").read_text()
    assert "real rig" in cli("sim", tmp_path)[2]
    assert (tmp_path / "rig.toml").read_text() == text


def test_bench_times_every_stage(cli):
    status, output, _ = cli("bench", "--json")
    assert status == 0
    figures = json.loads(output)
    assert all(
        figures[name] > 0
        for name in ("frame_ms_full_aperture", "frame_ms_f1", "segment_ms", "segment_ms_paper_cnn")
    )
