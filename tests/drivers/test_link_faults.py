"""Each driver against its emulator, over a link that misbehaves."""

import os
import select
import socket
import threading
import time
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support.instruments import make_driver, wait_until

from lesionscope.drivers.ports import open_port
from lesionscope.drivers.roles import InstrumentError
from lesionscope.sim.emulators.apparatus import Fault
from lesionscope.sim.emulators.dg645 import DG645Emulator
from lesionscope.sim.emulators.ekspla import EksplaEmulator
from lesionscope.sim.emulators.ensemble import EnsembleEmulator
from lesionscope.sim.emulators.galil import GalilEmulator
from lesionscope.sim.emulators.gentec import GentecEmulator
from lesionscope.sim.emulators.keysight import KeysightEmulator
from lesionscope.sim.emulators.quantel import QuantelEmulator
from lesionscope.sim.emulators.tektronix import TektronixEmulator


def start_scan(tuner):
    tuner.home()
    tuner.start_scan([780])


def start_move(stage):
    stage.home()
    stage.move_to(20)


# role, emulator, how to set it going, and whether it is going
ACTIVE = {
    "quantel": ("laser", QuantelEmulator, lambda d: d.start_lamp(), lambda e: e.flashing),
    "galil": ("tuner", GalilEmulator, start_scan, lambda e: e.controller.line is not None),
    "dg645": ("timer", DG645Emulator, lambda d: d.start(235), lambda e: e.delay_us() is not None),
    "keysight": ("hifu", KeysightEmulator, lambda d: d.prepare(5, 0.1, 0.04), lambda e: e.values["OUTP1"]),
    "tektronix": (
        "hifu",
        TektronixEmulator,
        lambda d: d.prepare(5, 0.1, 0.04),
        lambda e: e.values["OUTPUT1:STATE"],
    ),
    "ensemble": ("stage", EnsembleEmulator, start_move, lambda e: e.moving),
    "gentec": ("meter", GentecEmulator, lambda d: d.start(), lambda e: e.streaming),
}
ALL = {**ACTIVE, "ekspla": ("tuner", EksplaEmulator, lambda d: d.tune(760), None)}


class Session:
    def __init__(self, name, emulator, **changes):
        self.role, _, self._start, self._active = ALL[name]
        self.emulator = emulator
        slow = {"speed_mm_s": 0.1} if name == "ensemble" else {}
        self.driver = make_driver(self.role, emulator.settings(), timeout_s=5, **slow, **changes)

    def start(self):
        self.driver.open()
        self._start(self.driver)

    def is_active(self):
        return self._active(self.emulator)

    @contextmanager
    def failing(self):
        """A short time-out, only where the call is meant to fail."""
        link = self.driver._link
        patient, link._settings = (
            link._settings,
            make_driver(self.role, self.emulator.settings(), timeout_s=0.05)._settings,
        )
        with pytest.raises(InstrumentError, match=str(self.emulator.port)):
            yield
        link._settings = patient


@pytest.fixture
def session(name):
    with ALL[name][1]() as emulator:
        session = Session(name, emulator)
        yield session
        emulator.clear()
        session.driver.close()


@pytest.mark.parametrize("name", ACTIVE)
def test_output_is_off_after_close_and_after_open(session, name):
    session.start()
    assert session.is_active()
    session.driver.close()
    assert not session.is_active()

    session.start()
    successor = Session(name, session.emulator).driver  # as after a crash, which closes nothing
    successor.open()
    assert not session.is_active()
    successor.close()


@pytest.mark.parametrize("name", ACTIVE)
def test_ctrl_c_between_a_command_and_its_reply(session, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    session.start()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(session.driver._link, "_read_through", interrupted)
        session.driver.poll()
    session.driver.stop()
    assert not session.is_active()


@pytest.mark.parametrize("name", ACTIVE)
@pytest.mark.parametrize("fault", [Fault.SILENCE, Fault.GARBAGE, Fault.STALL])
def test_stop_gets_through_a_link_that_is_out_of_step(session, fault):
    session.start()
    session.emulator.inject(fault)
    with session.failing():
        session.driver.poll()
    with session.failing():  # unconfirmed is not off
        session.driver.stop()
    if fault is Fault.STALL:
        session.emulator.clear()
    wait_until(lambda: not session.is_active())
    session.emulator.clear()
    session.driver.stop()
    session.driver.poll()


@pytest.mark.parametrize("name", ALL)
def test_late_replies_never_shift_later_ones(session):
    identity = session.driver.open()
    session.emulator.late_s = 60
    session.emulator.inject(Fault.LATE_REPLY)
    for call in (session.driver.poll, session.driver.poll, session.driver.stop, session.driver.poll):
        with session.failing():
            call()
    release = threading.Timer(0.05, session.emulator.clear)  # after the next call has begun, and any flush
    release.start()
    session.driver.poll()
    release.join()
    assert session.driver._identify() == identity


def test_a_late_position_is_not_taken_for_the_present_one():
    with EnsembleEmulator() as emulator:
        session = Session("ensemble", emulator)
        session.driver.open()
        emulator.late_s = 60
        emulator.inject(Fault.LATE_REPLY)
        with session.failing():
            session.driver.status()
        emulator.homed = True
        emulator.clear()
        assert session.driver.status().homed
        session.driver.close()


def test_the_meter_admits_that_readings_may_be_lost():
    with GentecEmulator() as emulator:
        session = Session("gentec", emulator)
        session.start()
        emulator.inject(Fault.SILENCE)
        emulator.pulse(1.0)
        with session.failing():
            session.driver.poll()
        wait_until(lambda: emulator.clear() or session.driver.poll() is None)
        with pytest.raises(InstrumentError, match="lost readings"):
            session.driver.read()
        session.driver.start()
        emulator.pulse(2.0)
        assert session.driver.read() == pytest.approx([2.0], abs=1e-3)
        session.driver.close()


@pytest.mark.parametrize("name", ALL)
def test_a_cut_cable_is_an_error_and_reconnecting_leaves_output_off(session, name):
    session.start()
    session.emulator.inject(Fault.CUT)
    for call in (session.driver.poll, session.driver.stop, session.driver.open):
        with pytest.raises(InstrumentError) as caught:
            call()
        assert "no reply" not in str(caught.value)  # it is noticed, not waited out
    session.driver.close()
    session.emulator.clear()
    session.driver.open()
    assert name == "ekspla" or not session.is_active()


@pytest.mark.parametrize("name", ALL)
def test_nothing_listening_is_an_error(name):
    with ALL[name][1]() as emulator, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        emulator.port = deaf.getsockname()[1]
        with pytest.raises(InstrumentError, match="cannot open"):
            Session(name, emulator).driver.open()


@pytest.mark.parametrize("address", ["socket://127.0.0.1", "nonsense://x", "NOT::VISA", "{tmp}/ttyUSB0"])
def test_a_wrong_address_is_an_error(address, tmp_path):
    with pytest.raises(InstrumentError, match="cannot open"):
        make_driver("laser", {"driver": "quantel", "address": address.format(tmp=tmp_path)}).open()


@pytest.mark.parametrize("address", ["socket://127.0.0.1:{}", "TCPIP::127.0.0.1::{}::SOCKET"])
def test_a_write_to_a_peer_that_never_reads_times_out(address):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        port = open_port(address.format(deaf.getsockname()[1]), 0.1)
        with pytest.raises(TimeoutError):
            while True:
                port.write(bytes(1000))
        port.close()


def test_a_plain_install_can_open_usb_addresses():
    """Without PyUSB and a libusb, pyvisa-py registers a class that only refuses."""
    from pyvisa.constants import InterfaceType
    from pyvisa_py.sessions import Session as VisaSession

    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    assert {"pyusb", "libusb-package"} <= {each.partition(">")[0] for each in project["dependencies"]}
    assert VisaSession.get_session_class(InterfaceType.usb, "INSTR").__name__ == "USBInstrSession"


@pytest.fixture
def terminal():
    """The two ends of a pseudo-terminal: a file descriptor, and a serial port's name."""
    if not hasattr(os, "openpty"):
        pytest.skip("no pseudo-terminals here")
    master, slave = os.openpty()
    yield master, os.ttyname(slave)
    os.close(master)
    os.close(slave)


def test_a_serial_write_that_nobody_reads_times_out(terminal):
    port = open_port(terminal[1], 0.1)
    with pytest.raises(OSError, match="imeout"):
        port.write(bytes(1 << 20))
    port.close()


@pytest.mark.parametrize(
    ("name", "address"), [*((name, "{}") for name in ACTIVE), ("dg645", "ASRL{}::INSTR")]
)
def test_through_a_serial_port(terminal, name, address):
    master, device = terminal

    def carry():
        with suppress(OSError):
            while True:
                ready = select.select([master, wire], [], [])[0]
                if master in ready:
                    wire.sendall(os.read(master, 4096))
                if wire in ready:
                    if not (data := wire.recv(4096)):
                        return
                    for byte in data:  # as a UART would
                        os.write(master, bytes([byte]))
                        time.sleep(0)

    with ALL[name][1]() as emulator, socket.create_connection(("127.0.0.1", emulator.port)) as wire:
        wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        cable = threading.Thread(target=carry, daemon=True)
        cable.start()
        session = Session(name, emulator, address=address.format(device))
        session.start()
        session.driver.poll()
        assert session.is_active()
        session.driver.close()
        assert not session.is_active()
        emulator.hang_up()
        cable.join()
