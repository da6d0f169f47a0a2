"""Whole runs with the processor and a viewer elsewhere: in a second network namespace, or on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from support import processes
from support.instruments import wait_until
from support.network import free_port

from lesionscope.app.control.messages import Image
from lesionscope.app.control.plan import Plan, Sonication
from lesionscope.app.control.rig import load_rig
from lesionscope.app.pipeline.remote.keys import load_keys, make_keys
from lesionscope.app.pipeline.remote.messages import GatewaySettings
from lesionscope.app.pipeline.session import Extras, launch
from lesionscope.models.catalogue import find_model

# An operator who stays after a fault, as the window does.
OPERATOR = """
import sys
from pathlib import Path
from lesionscope.app.control import messages as m, plan, rig
from lesionscope.app.pipeline.session import Extras, launch
from lesionscope.app.pipeline.remote import keys, messages

own_keys = keys.load_keys(Path("controller.key"), "controller")
gateway = messages.GatewaySettings(("192.0.2.1", 5000), own_keys, True)
with launch(Extras(gateway=gateway)) as run:
    client = run.connect(rig.load_rig(Path("rig.toml")), log=Path("log.jsonl"))
    client.wait(lambda: client.ready_for(m.Image))
    client.send(m.Image())
    client.wait(lambda: client.ready_for(m.Arm))
    client.send(m.Arm(plan.load_plan(Path("long.toml"))))
    client.send(m.Start())
    while True:
        client.poll(0.02)
"""


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


@pytest.fixture
def namespaces():
    """Joined to each other and to nothing else."""
    if not shutil.which("ip") or os.geteuid():
        pytest.skip("making network namespaces needs Linux's `ip` command, and root")
    names = [f"lesionscope-{os.getpid()}-{end}" for end in ("near", "far")]
    with ExitStack() as stack:
        try:
            for name in names:
                ip("netns", "add", name)
                stack.callback(ip, "netns", "del", name)
            ip(
                "-n",
                names[0],
                "link",
                "add",
                "name",
                "cable",
                "type",
                "veth",
                "peer",
                "name",
                "cable",
                "netns",
                names[1],
            )
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces are not available: {error.stderr.decode().strip()}")
        for number, name in enumerate(names, 1):
            ip("-n", name, "address", "add", f"192.0.2.{number}/30", "dev", "cable")
            for device in ("lo", "cable"):
                ip("-n", name, "link", "set", device, "up")
        yield names


@contextmanager
def spawned(folder, name, *command):
    """Yields a function that returns what it has printed."""
    with (
        (folder / f"{name}.txt").open("w") as output,
        psutil.Popen(
            list(map(str, command)),
            cwd=folder,
            stdout=output,
            stderr=output,
            env=os.environ | {"TMPDIR": str(folder)},
        ) as process,
    ):
        try:
            yield Path(output.name).read_text
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(), process):
                    each.kill()


@pytest.mark.timeout(300)
def test_a_cut_link_stops_output_and_its_return_resumes_nothing(namespaces, tmp_path):
    near, far = (("ip", "netns", "exec", name) for name in namespaces)
    command, sim = processes.COMMAND, processes.Sim(tmp_path)
    make_keys(tmp_path)
    Plan(sonication=(Sonication(power_w=0.5, max_time_s=50),)).save(tmp_path / "long.toml")
    view = (*far, command, "view", "192.0.2.1:5000", "--keys", "viewer.key", "--headless")
    with ExitStack() as stack:

        def spawn(*arguments):
            return stack.enter_context(spawned(tmp_path, *arguments))

        spawn("sim", *near, command, "sim", tmp_path, "--seed", 1, "--warm-up", 0.1)
        processor = spawn(
            "processor", *far, command, "processor", "192.0.2.1:5000", "--keys", "processor.key"
        )
        wait_until(sim.plan.exists, 100)
        operator = spawn("operator", *near, sys.executable, "-c", OPERATOR)
        wait_until(lambda: sim.events("hifu_burst") or operator(), 100)
        assert not operator()
        viewer = spawn("viewer", *view)
        wait_until(lambda: "SIMULATION" in viewer())
        began_t = time.time()
        wait_until(lambda: sim.events("hifu_burst", began_t))

        ip("-n", namespaces[1], "link", "set", "cable", "down")
        cut_t = time.time()
        wait_until(lambda: "link is lost" in processor())
        ip("-n", namespaces[1], "link", "set", "cable", "up")
        back_t = time.time()
        wait_until(lambda: processor().count("Processing, with") == 2)
        time.sleep(1)
    late = sim.events("hifu_burst", cut_t)
    print(
        "the last burst began", [round(1000 * (each["t"] - cut_t)) for each in late[-1:]], "ms after the cut"
    )
    assert len(late) <= 5  # a map is fresh for four shots
    assert not sim.events("light", back_t) + sim.events("hifu_burst", back_t)
    log = list(map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines()))
    assert [line["reason"] for line in log if line["event"] == "fault"] in (
        ["the processor is not making maps"],
        ["there is no fresh image"],
    )
    assert "CPUExecutionProvider" in processor() and "Traceback" not in processor() + viewer() + operator()


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sim")
    make_keys(folder)
    with processes.sim(folder) as made:
        yield made


def test_a_remote_processor_is_sent_the_model_that_is_recorded(sim, tmp_path):
    content, address = find_model("live", (740, 760)).read_bytes(), f"127.0.0.1:{free_port()}"
    (near := tmp_path / "near").mkdir()
    (near / "own.onnx").write_bytes(content)
    (tmp_path / "own.onnx").write_bytes(b"another file of that name")
    (near / "rig.toml").write_text(sim.rig.read_text().replace('"live"', '"own.onnx"'))
    command = (
        processes.COMMAND,
        "processor",
        address,
        "--keys",
        sim.folder / "processor.key",
        "--provider",
        "cpu",
    )
    options = (
        f"--headless --json --seconds 2 --log log --record out --listen {address} --remote-processor".split()
    )
    with spawned(tmp_path, "processor", *command):
        done = processes.run("run", "rig.toml", *options, "--keys", sim.folder / "controller.key", cwd=near)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert (figures["provider"], figures["shots_lost"]) == ("CPUExecutionProvider", 0)
    assert figures["maps_per_s"] and figures["shots"] >= 40
    assert [path.read_bytes() for path in tmp_path.glob("lesionscope-*/*.onnx")] == [content]
    assert list((near / "out").rglob(f"{hashlib.sha256(content).hexdigest()}*"))


def test_viewers_come_and_go_and_their_servers_die_without_stopping_the_run(sim):
    address, keys = ("127.0.0.1", free_port()), load_keys(sim.folder / "controller.key", "controller")
    extras = Extras(gateway=GatewaySettings(address, keys, False), igtl=("127.0.0.1", free_port()))
    view = (processes.COMMAND, "view", str(address[1]), "--keys", "viewer.key", "--json", "--seconds", 2)
    with launch(extras) as run:
        client = run.connect(load_rig(sim.rig))
        client.wait(lambda: client.ready_for(Image))
        client.send(Image())
        client.wait(lambda: client.map and not client.map.summary.problem)
        with (
            spawned(sim.folder, "text", *view, "--headless") as text,
            spawned(sim.folder, "window", *view) as window,
        ):
            client.wait(lambda: "}" in text() and "}" in window(), 60)
            for output in (text(), window()):
                figures = json.loads(output[output.index("{") :])
                assert figures["simulated"] and figures["maps_per_s"] and figures["provider"]
        for server in (run.gateway, run.igtl):
            psutil.Process(server.pid).kill()
        shot = client.map.summary.shot
        client.wait(lambda: client.map.summary.shot > shot + 20)
        assert not (run.gateway.alive or run.igtl.alive)
        client.stop()
