"""The gateway's process on loopback, between a stand-in controller and peers that misbehave."""

import os
import socket
from contextlib import ExitStack, closing, suppress

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack
from msgspec.structs import replace
from support.instruments import wait_until
from support.network import FakeController, free_port
from support.recordings import TINY, made_up_map, made_up_shot

from lesionscope.app.control.messages import Alive, Event, Image, Start, Status, Stop
from lesionscope.app.imaging.records import LesionMap, Shot
from lesionscope.app.pipeline import wire
from lesionscope.app.pipeline.child import Child
from lesionscope.app.pipeline.remote.keys import load_keys, make_keys
from lesionscope.app.pipeline.remote.link import Link
from lesionscope.app.pipeline.remote.messages import GatewaySettings, Hello, Model, NextMap
from lesionscope.app.pipeline.remote.viewer import Viewer
from lesionscope.models.catalogue import find_model


def key_set(folder):
    return {path.stem: load_keys(path, path.stem) for path in make_keys(folder)}


class Bench:
    def __init__(self, stack, folder, remote_processor, setup=TINY, address=None):
        self.stack, self.keys = stack, key_set(folder)
        self.address, self.heard = address or ("127.0.0.1", free_port()), {}
        self.controller = stack.enter_context(closing(FakeController(setup)))
        self.gateway = stack.enter_context(closing(Child("lesionscope.app.pipeline.remote.gateway")))
        settings = GatewaySettings(self.address, self.keys["controller"], remote_processor)
        self.gateway.tell((self.controller.connection, settings))
        self.gateway.answer(bool)

    def link(self, keys, run=None):
        keys = self.keys[keys] if isinstance(keys, str) else keys
        link = self.stack.enter_context(closing(Link(self.address, keys, run)))
        self.heard[link] = []
        return link

    def until(self, condition):
        def step():
            self.controller.step()
            for link, heard in self.heard.items():
                heard += link.receive(0)
            return condition()

        wait_until(step)

    def settle(self, link):
        """Until it has had twenty more statuses."""
        count = len(self.heard[link])
        self.until(lambda: len(self.heard[link]) > count + 20)

    def kinds(self, link):
        return set(map(type, self.heard[link]))


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments, **options: Bench(stack, tmp_path / "keys", *arguments, **options)


def test_keys_are_private_and_never_overwritten(cli, tmp_path):
    assert cli("keys", tmp_path / "a")[0] == 0
    paths = sorted((tmp_path / "a").iterdir())
    assert [path.name for path in paths] == ["controller.key", "processor.key", "viewer.key"]
    assert os.name == "nt" or {path.stat().st_mode & 0o777 for path in paths} == {0o600}
    texts = [path.read_text() for path in paths]
    assert all("".join(texts).count(load_keys(path, path.stem).secret) == 1 for path in paths)
    paths[0].unlink()
    status, _, error = cli("keys", tmp_path / "a")
    assert status == 1 and "never overwritten" in error
    assert [path.read_text() for path in sorted((tmp_path / "a").iterdir())] == texts[1:]
    paths[2].write_bytes(b"\xef\xbb\xbf" + texts[2].replace("\n", "\r\n").encode())  # as Notepad saves it
    assert load_keys(paths[2], "viewer").secret in texts[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run rig.toml --listen OWN", "needs --keys"),
        ("run rig.toml --remote-processor", "need --listen"),
        (
            "run rig.toml --listen OWN --keys controller.key --remote-processor --provider cpu",
            "give --provider",
        ),
        ("view OWN --keys processor.key", "needs viewer.key"),
        ("view OWN --keys .", "name its viewer.key"),
        ("view OWN --keys future.key", "version"),
        ("view 127.0.0.1:70000 --keys viewer.key", "HOST:PORT"),
        ("processor OWN --keys viewer.key", "needs processor.key"),
        ("processor OWN --keys processor.key --provider abacus", "no provider abacus here, only"),
        ("demo --headless --provider abacus", "CPUExecutionProvider"),
    ],
)
def test_a_wrong_option_gets_one_line(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    viewer = make_keys(tmp_path)[-1]
    (tmp_path / "future.key").write_text(viewer.read_text().replace("version = 1", "version = 2"))
    with socket.create_server(("127.0.0.1", 0)) as own:
        status, output, error = cli(*arguments.replace("OWN", str(own.getsockname()[1])).split())
    assert status and (output, error.count("\n")) == ("", 1)
    assert cause in error


def test_only_the_processors_reports_reach_the_controller(bench, tmp_path):
    bench = bench(True, replace(TINY, model="live"))
    controller, strangers = bench.controller, key_set(tmp_path / "other")
    viewer, processor = bench.link("viewer"), bench.link("processor")
    # It knows the controller's public key, as any former viewer would.
    stranger = bench.link(replace(strangers["processor"], public=bench.keys["viewer"].public))
    plain = bench.stack.enter_context(wire.open_socket(controller.context, zmq.DEALER))
    plain.connect("tcp://{}:{}".format(*bench.address))
    plain.send(wire.encode(Hello("0", None)))
    bench.settle(viewer)
    bench.settle(processor)
    second = bench.link("processor")
    shot = made_up_shot(0, time_s=controller.now_s)
    for message in (shot, Event(0, "note", "hello")):
        wire.publish(controller.stream, message)
    bench.until(lambda: Shot in bench.kinds(processor) and second.objection)
    assert "already has a processor" in second.objection

    summary, alive = made_up_map(shot).summary, Alive(name="processor", seen_s=shot.time_s)
    requests = [wire.Request(secret="the secret", content=each) for each in (Image(), Stop(), None, summary)]
    for link in (viewer, stranger, second, processor):
        for message in (*requests, Start(), Stop(), replace(alive, name="recorder"), [1, 2]):
            link.send(message)
        for time_s in (shot.time_s + 1e4, float("nan")):
            link.send(replace(summary, time_s=time_s))
            link.send(replace(alive, seen_s=time_s))
        if link is not processor:
            for message in (summary, alive, replace(alive, problem="made up")):
                link.send(message)
    bench.settle(viewer)
    assert controller.requests == []

    processor.send(summary)
    processor.send(replace(alive, maps_address="elsewhere"))
    bench.until(lambda: len(controller.requests) == 2)
    assert (controller.requests[0].secret, controller.requests[0].content) == ("the secret", summary)
    address = controller.requests[1].content.maps_address
    assert address.startswith("tcp://127.0.0.1:")
    maps, forged = (
        wire.subscribe(controller.context, address, LesionMap),
        made_up_map(replace(shot, number=7)),
    )
    bench.until(lambda: viewer.send(forged) or processor.send(made_up_map(shot)) or maps.poll(0))
    bench.settle(viewer)
    with maps:
        assert {each.summary.shot for each in wire.receive(maps)} == {0}

    assert bench.kinds(viewer) == {Status, Event}
    assert bench.kinds(processor) == {Model, Status, Shot}
    model = next(each for each in bench.heard[processor] if isinstance(each, Model))
    assert model.content == find_model("live", (780, 775)).read_bytes()
    assert not (bench.heard[stranger] or stranger.admitted or stranger.objection or bench.heard[second])
    assert not plain.poll(0)
    assert b"the secret" not in wire.encode(list(bench.heard.values()))


def test_a_slow_viewer_gets_the_newest_map_and_holds_up_no_other(bench):
    bench = bench(False)
    controller, slow = bench.controller, bench.link("viewer")
    numbers = iter(range(10**6))
    with closing(Viewer(bench.address, bench.keys["viewer"])) as quick:

        def shown():
            shot = made_up_shot(next(numbers), time_s=controller.now_s)
            wire.publish(controller.maps, made_up_map(shot))
            quick.poll()
            return quick.map.summary.shot if quick.map else -1

        bench.settle(slow)
        bench.until(lambda: shown() > 30)
        assert quick.map.probability.max() == np.float32(0.8)
        assert abs(quick.now_s() - controller.now_s) < 1000  # the clocks are a million seconds apart
        slow.send(NextMap())
        bench.until(lambda: shown() and sum(isinstance(each, LesionMap) for each in bench.heard[slow]) > 1)
    first, second = (each.summary.shot for each in bench.heard[slow] if isinstance(each, LesionMap))
    assert first < 30 < second


def test_a_peer_is_told_why_it_is_refused(bench, monkeypatch):
    bench = bench(False)
    processor, late = bench.link("processor"), bench.link("viewer", "an earlier run")
    bench.until(lambda: processor.objection and late.objection)
    assert "--remote-processor" in processor.objection and "another has begun" in late.objection
    monkeypatch.setattr("lesionscope.app.pipeline.remote.link.RELEASE", "0.0.1")
    with (
        closing(Viewer(bench.address, bench.keys["viewer"])) as viewer,
        pytest.raises(OSError, match="same release"),
    ):
        viewer.wait()


def test_a_port_in_use_is_named(bench):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(OSError, match=r"cannot listen at .* in use"),
    ):
        bench(False, address=taken.getsockname())


SHOT = wire.encode(made_up_shot(1))
PLAIN = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=4) | st.binary(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
)


@given(
    PLAIN
    | st.tuples(
        st.sampled_from(("<i2", "<f4", "|O", "<U9")),
        st.lists(st.sampled_from((-1, 0, 1, 2, 2**40, 2**64 - 1)), max_size=70),
        st.sampled_from((b"", b"1234")),
    )
)
def test_an_array_is_only_ever_the_bytes_that_came(array):
    with suppress(*wire.UNREADABLE):
        samples = wire.decode(msgpack.encode(msgpack.decode(SHOT) | {"samples": array})).samples
        assert samples.dtype.str in wire.DTYPES and samples.tobytes() == array[2]


def test_endless_nesting_is_refused():
    event = wire.encode(Event(0, "", "", {"a": None}))
    with pytest.raises(wire.UNREADABLE):
        wire.decode(event[:-1] + b"\x91" * 10**6 + b"\xc0")
