"""OpenIGTLink, read by pyigtl. It does not check a CRC that it receives, so these tests do."""

import itertools
import socket
import struct
import time
from contextlib import ExitStack, closing

import numpy as np
import pyigtl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from pyigtl.messages import CRC64
from support import processes
from support.instruments import wait_until
from support.network import FakeController, free_port
from support.recordings import TINY, made_up_map, made_up_run, made_up_shot, record

from lesionscope.app.control.messages import State
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.imaging.records import LesionMap, Problem
from lesionscope.app.pipeline import wire
from lesionscope.app.pipeline.child import Child
from lesionscope.app.pipeline.slicer.igtl import crc64
from lesionscope.models.catalogue import find_model
from lesionscope.models.runtime import Network


def test_the_crc_has_the_published_check_value():
    assert crc64(b"123456789") == 0x6C40DF5F0B497347  # CRC-64/ECMA-182


@given(st.binary(max_size=3000))
def test_the_crc_agrees_with_crcmod(content):
    assert crc64(content) == CRC64(content)


class Slicer:
    """Keeps the newest message of each name, as Slicer does."""

    def __init__(self, address):
        self._socket, self._bytes, self.nodes = socket.create_connection(address), b"", {}
        self._socket.setblocking(False)

    def read(self):
        try:
            while more := self._socket.recv(1 << 20):
                self._bytes += more
        except BlockingIOError:
            pass
        while len(self._bytes) >= 58:
            header = pyigtl.MessageBase.parse_header(self._bytes[:58])
            if len(body := self._bytes[58 : 58 + header["body_size"]]) < header["body_size"]:
                break
            assert struct.unpack(">Q", self._bytes[50:58]) == (CRC64(body),)
            message = pyigtl.MessageBase.create_message(header["message_type"])
            message.unpack(header, body)
            self.nodes[message.device_name], self._bytes = message, self._bytes[58 + len(body) :]
        return self.nodes

    def close(self):
        self._socket.close()


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def serve(setup):
            controller, address = (
                stack.enter_context(closing(FakeController(setup))),
                ("127.0.0.1", free_port()),
            )
            server = stack.enter_context(closing(Child("lesionscope.app.pipeline.slicer.server")))
            server.tell((controller.addresses, address))
            server.answer(bool)
            return controller, server, lambda: stack.enter_context(closing(Slicer(address)))

        yield serve


def show(controller, until, change=lambda each: each, **status):
    numbers = itertools.count()

    def step():
        controller.step(**status)
        shot = made_up_shot(next(numbers) % 4, time_s=controller.now_s, stage_mm=5.0)
        if lesion_map := change(made_up_map(shot, controller.setup)):
            wire.publish(controller.maps, lesion_map)
        return until()

    wait_until(step, 60)


def test_images_lie_where_the_nifti_export_puts_them(serve, cli, tmp_path):
    nibabel = pytest.importorskip("nibabel")
    controller, _, connect = serve(TINY)
    slicer = connect()
    show(
        controller,
        lambda: "SIMULATED_Lesion" in slicer.read(),
        lambda each: replace(each, bmode=1000 * each.bmode),
    )
    assert set(slicer.nodes) == {f"SIMULATED_{name}" for name in ("Status", "Stage", "Bmode", "Lesion")}
    lesion, bmode = slicer.nodes["SIMULATED_Lesion"], slicer.nodes["SIMULATED_Bmode"]
    assert (bmode.image == 120).all()  # 60 dB
    assert lesion.world_coordinate_system == "ras" and abs(lesion.timestamp - time.time()) < 100
    assert slicer.nodes["SIMULATED_Stage"].matrix[:3].tolist() == [[1, 0, 0, -5], [0, 1, 0, 0], [0, 0, 1, 0]]
    # The lesion's first pixel is 0.15 mm left of the array's centre, and 1.1 mm deep.
    _, j, i = np.argwhere(lesion.image)[0]
    assert lesion.ijk_to_world_matrix @ (i, j, 0, 1) == pytest.approx((-4.85, -1.1, 0, 1), abs=1e-5)

    def moved(message):
        if isinstance(message, LesionMap):
            return replace(message, summary=moved(message.summary))
        return replace(message, stage_mm=5.0)

    record(tmp_path / "run", map(moved, made_up_run(range(8))))
    assert cli("export", tmp_path / "run", "--format", "nifti", "-o", tmp_path / "out.nii")[0] == 0
    exported = nibabel.load(tmp_path / "out-probability.nii")
    for message in (lesion, bmode):
        assert message.ijk_to_world_matrix == pytest.approx(exported.affine, abs=1e-5)
    assert pytest.approx(100 * exported.get_fdata(), abs=0.5) == lesion.image.T


def test_no_map_lingers_and_a_stuck_client_holds_up_no_other(serve):
    controller, server, connect = serve(replace(TINY, grid=Grid(), simulated=False))
    stuck, slicer = connect(), connect()
    stuck._socket.sendall(b"\xff" * 1000)
    connect().close()

    def shows(words, lesion):
        nodes = slicer.read()
        return (
            "Lesion" in nodes
            and words in nodes["Status"].string
            and nodes["Lesion"].image.any() == nodes["Bmode"].image.any() == lesion
        )

    def bright(each):
        return replace(each, bmode=100 * each.bmode)

    def withheld(each):
        return LesionMap(summary=replace(each.summary, problem=Problem.NO_SIGNAL))

    stamps = set()  # of 14 MB, which no socket holds
    show(
        controller,
        lambda: shows("Lesion", True) and (stamps.add(slicer.nodes["Lesion"].timestamp) or len(stamps) > 40),
        bright,
    )
    for words, change, status in (
        ("No signal", withheld, {}),
        ("Stale", lambda _: None, {}),
        ("Not live", bright, {"state": State.FAULT}),
    ):
        show(controller, lambda words=words: shows(words, False), change, **status)
        show(controller, lambda: shows("Lesion: 0.1 mm2", True), bright)
    show(
        controller, lambda: "Lesion" in stuck.read() and stuck.nodes["Lesion"].timestamp > max(stamps), bright
    )
    server._input.close()
    wait_until(lambda: shows("the run has ended", False))
    assert controller.requests == []


def test_pyigtl_follows_the_demo():
    port = free_port()
    with processes.started("demo", "--headless", "--seed", 11, "--igtl", port):
        client = pyigtl.OpenIGTLinkClient(port=port, start_now=False)
        wait_until(lambda: listening(port), 100)
        client.start()
        try:
            message = wait_until(
                lambda: (
                    (each := client.wait_for_message("SIMULATED_Lesion", 1))
                    and each.image.max() > 50
                    and each
                ),
                100,
            )
        finally:
            client.stop()
            client.socket.close()
    centre = np.argwhere(message.image > 50).mean(axis=0)[::-1]
    assert (message.ijk_to_world_matrix @ (*centre, 1))[0] == pytest.approx(
        5, abs=1.5
    )  # the first is at x = -5


def listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def test_a_port_in_use_is_one_line_and_nothing_emits(tmp_path):
    with processes.sim(tmp_path) as sim, socket.create_server(("127.0.0.1", 0)) as taken:
        done = processes.run(*sim.armed, "--igtl", taken.getsockname()[1], "--record", tmp_path / "out")
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert "OpenIGTLink at 127.0.0.1" in done.stderr and "in use" in done.stderr
        assert not any(map(sim.events, ("light", "lamp_on", "hifu_burst")))
    assert not (tmp_path / "out").exists()


def test_a_model_trained_on_simulation_says_so_on_measured_data(serve):
    controller, _, connect = serve(replace(TINY, simulated=False))
    slicer, card = connect(), Network(find_model("live", TINY.wavelengths_nm)).card
    show(controller, lambda: "Lesion" in slicer.read(), card=card)
    show(controller, lambda: "trained on simulation" in slicer.read()["Status"].string, card=card)
