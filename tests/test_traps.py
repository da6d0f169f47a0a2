"""The tests of traps.toml that belong to no one folder."""

import gc
import json
import os
import re
import subprocess
import sys
import time
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
import zmq
from benchmarks import fault_sweep
from msgspec.structs import replace
from support import recordings
from support.instruments import FakeWorld, wait_until

from lesionscope.app.control.messages import Image, Move, Reset, State
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.pipeline import wire
from lesionscope.app.pipeline.client import Client
from lesionscope.app.pipeline.processor import serve
from lesionscope.app.pipeline.session import launch
from lesionscope.app.recording.reader import Recording
from lesionscope.app.simulation.link import Simulator
from lesionscope.app.simulation.rig import rig_for
from lesionscope.models.catalogue import find_model
from lesionscope.models.runtime import Network
from lesionscope.sim.emulators.bench import Bench

TESTS = Path(__file__).parent


def test_every_traps_tests_exist():
    sources = "".join(path.read_text("utf-8") for path in TESTS.rglob("test_*.py"))
    traps = tomllib.loads((TESTS / "traps.toml").read_text("utf-8")).values()
    assert {name for trap in traps for name in trap["tests"]} <= set(re.findall(r"def (test_\w+)", sources))


@pytest.fixture
def lab():
    with fault_sweep.lab(timer=True) as made:
        yield made


def test_a_stage_that_hangs_in_a_move_puts_the_laser_out(lab):
    lab.bench.stage.homed = True  # homing has a longer time limit
    lab.send(Image())
    assert lab.run(30, lambda: lab.shots)
    lab.send(Move(9))
    assert lab.run(30, lambda: lab.bench.stage.moving)
    lab.bench.inject("stage", "stall")
    assert lab.run(30, lambda: lab.machine.state is State.FAULT and not lab.bench.laser.flashing)
    lab.bench.clear("stage")


def test_each_link_is_cut_and_restored_within_one_run(lab):
    for role in lab.bench.emulators:
        lab.sonicate((780, 775))
        lab.bench.inject(role, "cut")
        assert lab.run(30, lambda: lab.machine.state is State.FAULT)
        lab.run(0.1)
        lab.events.clear()
        lab.bench.clear(role)
        lab.send(Reset())
        assert (lab.machine.state, lab.bursts(), lab.bench.laser.flashing) == (State.SAFE, [], False)
    lab.sonicate((780, 775))


def test_a_flooded_reader_gets_each_header_with_its_own_pixels():
    with zmq.Context() as context, wire.open_socket(context, zmq.PUB, wire.QUEUED_MAPS) as maps:
        made = recordings.made_up_map(recordings.made_up_shot(0))
        with wire.subscribe(context, wire.listen(maps), type(made), queued=2) as reader:
            sent, heard = 0, []
            while len(heard) < 20:
                for _ in range(50):
                    sent += 1
                    pixels = np.full((339, 512), sent, np.float32)
                    wire.publish(maps, replace(made, summary=replace(made.summary, shot=sent), bmode=pixels))
                heard += wire.receive(reader)
    assert len(heard) < sent
    assert all((each.bmode == each.summary.shot).all() for each in heard)


@pytest.fixture(scope="module")
def rig():
    """The simulated rig, for a parent that has already run the kernels."""
    with closing(Simulator(1)) as simulator:
        Processor(recordings.TINY).warm_up()
        yield simulator.wait().rig


@contextmanager
def stalled(child):
    (process := psutil.Process(child.pid)).suspend()
    try:
        yield
    finally:
        process.resume()


def follow(client, until):
    """Image until something holds. Any fault fails the test."""

    def step():
        client.poll(0.02)
        assert not client.status.fault
        if client.status.state is State.SAFE and client.ready_for(Image):
            client.send(Image())
        return until()

    wait_until(step, 100)


@contextmanager
def imaging(rig, folder, last):
    with launch() as run:
        client = run.connect(rig, record=folder)
        with stalled(run.children[last]):
            release_s = time.perf_counter() + 2.5  # long enough for the others to be ready
            follow(client, lambda: time.perf_counter() > release_s)
        follow(client, lambda: client.map and client.map.probability is not None)
        yield run, client


@pytest.fixture(scope="module")
def live(rig, tmp_path_factory):
    """One run for the tests below, the last of which ends it."""
    with imaging(rig, tmp_path_factory.mktemp("traps") / "run", "recorder") as made:
        yield made


def recorded(run):
    with Recording(run.record) as recording:
        return [shot.number for _, shot in recording.shots()], [each.shot for each in recording.summaries()]


@pytest.mark.parametrize("last", ["processor", "recorder"])
def test_whichever_process_is_last_to_start_the_recording_has_shot_0(request, rig, tmp_path, last):
    """The controller is always first, as the others are given its address."""
    if last == "processor":
        with imaging(rig, tmp_path / "run", last) as (run, _):
            pass
    else:
        run, client = request.getfixturevalue("live")
        follow(client, lambda: recorded(run)[1])
    shots, maps = recorded(run)
    assert shots[0] == 0 and maps


def test_a_viewer_ten_times_too_slow_keeps_up_and_costs_the_recording_nothing(live):
    run, client = live
    with closing(Client(run.addresses)) as viewer:
        follow(client, lambda: viewer.poll() and viewer.map)
        looked_at, lags = [], []
        for _ in range(6):
            looked_at.append(client.map.summary.shot)
            follow(client, lambda: client.map.summary.shot >= looked_at[-1] + 10)
            viewer.poll()
            lags.append(looked_at[-1] - viewer.map.summary.shot)
        assert min(lags[-3:]) < 0  # it is shown a map that was made since it last looked
        assert viewer.maps_dropped > 0
    follow(client, lambda: recorded(run)[0][-1] > looked_at[-1])
    shots = recorded(run)[0]
    assert shots == list(range(len(shots)))


def test_two_runs_share_a_computer_on_loopback_tcp(live):
    live[1].stop()  # on two cores, loading a second run would make the simulator's shots late
    with Bench(FakeWorld()) as bench, launch() as second:
        client = second.connect(rig_for(bench))
        wait_until(lambda: [each.poll(0.01) for each in (live[1], client)] and client.status.health)
        assert not live[1].status.fault
        client.stop()
    addresses = {each for run in (live[0], second) for each in (run.addresses.requests, run.addresses.stream)}
    addresses.add(live[1].status.maps_address)
    assert len(addresses) == 5 and all(each.startswith("tcp://127.0.0.1:") for each in addresses)


def test_stop_does_not_wait_for_a_stalled_recorder(live):
    run, client = live
    follow(client, lambda: client.status.state is State.IMAGING)
    with stalled(run.children["recorder"]):
        client.stop()
    assert client.status.state is not State.IMAGING and not client.status.unconfirmed


def test_the_recorders_death_is_told_and_spares_control_and_the_file(live):
    run, client = live
    follow(client, lambda: client.status.state is State.IMAGING)
    before = recorded(run)[0]
    psutil.Process(run.children["recorder"].pid).kill()
    wait_until(lambda: [client.poll(0.02)] and client.status.fault)
    assert "recorder" in client.status.fault
    client.stop()
    assert recorded(run)[0][: len(before)] == before


COMPUTE = """
import json, os, stat, sys
from concurrent.futures import ThreadPoolExecutor
from lesionscope.app.pipeline import child, processor, wire
child.attach(int)
found = {"pipe": stat.S_ISFIFO(os.fstat(0).st_mode)}
import numba.core.event
from lesionscope.app.simulation.virtual import VirtualRig, World
rig = VirtualRig(World(1))
shots = [wire.decode(wire.encode(rig.shot())) for _ in range(40)]
(live := processor.Processor(rig.setup)).warm_up()
def maps(each):
    return [each.add(shot) or each.map() for shot in shots][-1].probability
with numba.core.event.install_recorder("numba:compiler_lock") as compiled, ThreadPoolExecutor(2) as pool:
    first, second = pool.map(maps, (live, processor.Processor(rig.setup)))
found |= {"compiled": len(compiled.buffer), "agree": first is not None and bool((first == second).all())}
print(json.dumps(found | {"qt": "PyQt6" in sys.modules}), flush=True)
"""


@pytest.fixture(scope="module")
def computed():
    """What a fresh child saw, as it made the same maps on two threads."""
    environment = os.environ | {"NUMBA_THREADING_LAYER": "workqueue"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", COMPUTE], env=environment, **pipes) as process:
        print(0, file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())


def test_two_threads_make_maps_at_once_under_the_workqueue_layer(computed):
    assert computed["agree"]


def test_nothing_is_compiled_after_the_warm_up(computed):
    assert computed["compiled"] == 0


def test_time_spent_compiling_is_not_reported_as_a_backlog():
    batches = [[recordings.status_at(0), recordings.status_at(1)], [recordings.status_at(60)]]
    feed = Mock(receive=lambda _: batches.pop(0), maps_address=None)
    serve(feed, None, lambda: not batches)
    gc.unfreeze()
    assert [call.args[0].seen_s for call in feed.report.call_args_list] == [60]


def test_the_processor_loads_no_qt(computed):
    assert not computed["qt"]


def test_a_childs_standard_input_is_not_the_pipe_that_it_reads(computed):
    assert not computed["pipe"]


def test_a_models_threads_are_few_and_never_spin(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    options = Network(find_model("live", (740, 760))).session.get_session_options()
    assert 1 <= options.intra_op_num_threads <= 4
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
