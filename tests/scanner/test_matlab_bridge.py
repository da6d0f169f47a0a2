"""The shipped .m files under GNU Octave, against the stand-ins in vendor/, with the real driver."""

import json
import os
import shutil
import socket
import struct
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest

from lesionscope.drivers import verasonics
from lesionscope.drivers.probe import L7_4, Sampling
from lesionscope.drivers.roles import InstrumentError
from lesionscope.drivers.verasonics import Verasonics

FOLDERS = [Path(verasonics.__file__).parent / "matlab", Path(__file__).parent / "vendor"]


@pytest.fixture(scope="module")
def octave():
    command = [
        shutil.which("octave-cli"),
        "--quiet",
        "--norc",
        *(f"--path={path}" for path in FOLDERS),
        "--eval",
    ]
    if (
        not command[0]
        or subprocess.run([*command, "pkg load instrument-control"], capture_output=True).returncode
    ):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs GNU Octave and its instrument-control package")
    return command


class Vantage:
    def __init__(self, folder, process, stack):
        self.folder, self.process, self.stack = folder, process, stack
        greeting = process.stdout.readline()
        assert "listening on socket://127.0.0.1:" in greeting, greeting + process.stdout.read()
        self.address = greeting.split()[-1]

    def driver(self):
        driver = Verasonics(Verasonics.Settings(address=self.address, timeout_s=5, start_timeout_s=20))
        self.stack.enter_context(closing(driver)).open()
        return driver

    def raw_socket(self):
        port = int(self.address.rpartition(":")[2])
        return self.stack.enter_context(socket.create_connection(("127.0.0.1", port), 20))

    def log(self, name=None):
        lines = (self.folder / "hardware.jsonl").read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if name in (None, entry["event"])]

    def set(self, condition):
        (self.folder / condition).touch()

    def unset(self, condition):
        (self.folder / condition).unlink()

    def assert_parked(self):
        before = self.log()
        time.sleep(0.3)
        assert self.log() == before


@pytest.fixture
def launch(octave, tmp_path):
    with ExitStack() as stack:

        def launched(options=""):
            process = subprocess.Popen(
                [*octave, f"lesionscope_scanner('port', 0 {options})"],
                cwd=tmp_path,
                env={**os.environ, "TMPDIR": str(tmp_path), "OMP_NUM_THREADS": "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(lambda: print(process.stdout.read()))
            stack.callback(process.kill)
            return Vantage(tmp_path, process, stack)

        yield launched


def take(driver, count):
    captures = [driver.read(20) for _ in range(count)]
    assert None not in captures
    return captures


def read_until_error(driver, message):
    with pytest.raises(InstrumentError, match=message):
        take(driver, 2000)


def record(elements, samples, acquisition):
    """What run_events.m says that these elements receive."""
    values = 100 * np.array(elements)[:, None] + np.arange(samples) % 97 - 5000 * acquisition
    values[:, :2] = 0
    return values


def request(kind, serial, value=0, version=2):
    return struct.pack("<4sHHII", b"LSVB", version, kind, serial, value)


def next_reply(link):
    """(kind, serial, payload), past any unsolicited state."""
    serial = 0
    while serial == 0:
        _, _, kind, serial, length = struct.unpack("<4sHHII", link.recv(16, socket.MSG_PEEK))
        message = b""
        while len(message) < length + 20:
            message += link.recv(length + 20 - len(message))
    return kind, serial, message[16:-4]


def test_it_describes_itself_and_does_nothing_until_started(launch):
    vantage = launch(", 'light_lag_us', 0.4")
    driver = vantage.driver()
    driver.poll()
    assert (driver.probe.elements, driver.probe.band_mhz) == (128, (4, 7))
    assert driver.probe.element_x_mm == pytest.approx(L7_4.element_x_mm)
    assert driver.probe.lens_delay_us == pytest.approx(0.576, abs=1e-3)
    assert (driver.apertures, driver.sampling) == (2, Sampling(62.5, 2048, -0.4))
    assert (driver.echo_sampling.rate_mhz, driver.echo_sampling.samples) == (62.5, 2560)
    assert driver.echo_sampling.first_sample_us == pytest.approx(-0.25)
    assert driver.read(0.1) is None
    assert vantage.log() == []


@pytest.mark.parametrize(
    ("options", "echo_every"), [("", 4), (", 'echo_every', 3", 3), (", 'echo_every', 0", 99)]
)
def test_data_keeps_its_elements_through_a_scrambling_adapter(launch, options, echo_every):
    driver = launch(options).driver()
    driver.start(235)
    captures = take(driver, 14)
    for count, capture in enumerate(captures):
        aperture = count % 2
        assert (capture.count, capture.aperture) == (count, aperture)
        np.testing.assert_array_equal(
            capture.samples, record(range(64 * aperture, 64 * aperture + 64), 2048, 1)
        )
        if (count + 1) % echo_every:
            assert capture.echo is None
        else:
            whole = np.vstack([record(range(64), 2560, 2), record(range(64, 128), 2560, 3)])
            np.testing.assert_array_equal(capture.echo, whole)
    assert captures[0].time_s < 2**32 * 25e-6 < captures[-1].time_s
    assert np.diff([capture.time_s for capture in captures]) == pytest.approx(0.020)


@pytest.mark.parametrize("delay_us", [235, 500, None])
def test_event_sequence(launch, delay_us):
    vantage = launch()
    driver = vantage.driver()
    driver.start(delay_us)
    take(driver, 8)
    driver.stop()
    shot = ["sync", "trigger_in", "acquire", *["trigger_out"] * bool(delay_us)]
    loop = [*shot, "transfer"] * 3 + [*shot, "acquire", "acquire", "transfer"]
    assert [entry["event"] for entry in vantage.log()][: 2 * len(loop)] == 2 * loop
    for pulse in vantage.log("trigger_out"):
        assert (pulse["after_us"], pulse["consents"]) == (pytest.approx(delay_us), 1)
    acquisitions = vantage.log("acquire")[:6]
    assert [(a["transmitting"], a["first_element"], a["elements"]) for a in acquisitions] == [
        *[(0, 0, 64), (0, 64, 64)] * 2,
        *[(128, 0, 64), (128, 64, 64)],
    ]
    assert [a["from_us"] for a in acquisitions[:4]] == pytest.approx([delay_us or 0] * 4)
    assert acquisitions[-1]["to_us"] < 2000
    assert {a["preamp_db"] for a in acquisitions} == {24}


@pytest.mark.parametrize(
    ("probe", "channels", "elements", "pitch_mm"),
    [("L11-5v", 256, 128, 0.3), ("L22-14v", 128, 128, 0.1), ("P4-2v", 64, 64, 0.3)],
)
def test_enough_channels_give_a_whole_frame_a_shot(launch, probe, channels, elements, pitch_mm):
    vantage = launch(f", 'probe', '{probe}', 'channels', {channels}, 'samples', 768, 'echo_samples', 1152")
    driver = vantage.driver()
    assert (driver.apertures, driver.probe.elements, driver.probe.pitch_mm) == (1, elements, pitch_mm)
    assert (driver.sampling.samples, driver.echo_sampling.samples) == (768, 1152)
    driver.start(235)
    captures = take(driver, 5)
    for capture in captures:
        assert capture.aperture == 0
        np.testing.assert_array_equal(capture.samples, record(range(elements), 768, 1))
    assert [capture.echo is not None for capture in captures] == [False, False, False, True, False]
    np.testing.assert_array_equal(captures[3].echo, record(range(elements), 1152, 2))
    assert [a["transmitting"] for a in vantage.log("acquire")[:6]] == [0, 0, 0, 0, elements, 0]


def test_a_long_stop_does_not_trip_the_watchdog(launch, tmp_path):
    (tmp_path / "fast_watchdog").touch()
    driver = launch().driver()
    time.sleep(0.2)  # 20 s to that watchdog
    driver.start(235)
    assert take(driver, 1)[0].count == 0


def test_start_and_stop_repeat_with_a_new_delay_and_across_connections(launch):
    vantage = launch()
    driver = vantage.driver()
    for delay_us in (235, None, 180.2, 300):
        fired = len(vantage.log("trigger_out"))
        driver.start(delay_us)
        driver.poll()
        assert [(c.count, c.aperture) for c in take(driver, 3)] == [(0, 0), (1, 1), (2, 0)]
        driver.stop()
        vantage.assert_parked()
        assert {round(p["after_us"], 3) for p in vantage.log("trigger_out")[fired:]} == {delay_us} - {None}
        if delay_us == 180.2:
            driver.open()


def test_a_closed_socket_stops_it_and_reconnecting_does_not_resume(launch):
    vantage = launch()
    link = vantage.raw_socket()
    link.sendall(request(1, 1) + request(2, 2, 235_000))
    assert [next_reply(link)[0] for _ in range(3)] == [129, 130, 131]
    link.close()
    time.sleep(0.3)
    vantage.driver().poll()
    vantage.assert_parked()
    vantage.process.kill()
    assert "host was silent" not in vantage.process.stdout.read()  # it did not need the lease


def test_a_second_host_is_turned_away(launch):
    vantage = launch()
    first = vantage.driver()
    with pytest.raises(InstrumentError, match="one host at a time"):
        Verasonics(Verasonics.Settings(address=vantage.address, start_timeout_s=20)).open()
    first.poll()


def test_a_host_that_receives_but_says_nothing_stops_it(launch):
    vantage = launch()
    link = vantage.raw_socket()
    link.sendall(request(1, 1) + request(2, 2, 235_000))
    while (message := next_reply(link))[0] != 132:
        assert len(vantage.log("trigger_out")) <= 72  # each takes 10 ms or more
    assert message == (132, 2, b"its host was silent for 0.7 s")
    link.sendall(request(5, 3))
    vantage.assert_parked()


def test_a_frozen_host_stops_it_and_is_told_on_waking(launch):
    vantage = launch()
    driver = vantage.driver()
    driver.start(235)
    take(driver, 2)
    time.sleep(1.5)
    read_until_error(driver, "host was silent")
    vantage.assert_parked()
    driver.start(235)
    assert take(driver, 1)[0].count == 0


def test_a_start_delivered_together_with_its_stop_fires_nothing(launch):
    vantage = launch()
    link = vantage.raw_socket()
    link.sendall(request(1, 1) + request(2, 2, 235_000) + request(3, 3))
    assert [next_reply(link)[:2] for _ in range(2)] == [(129, 1), (130, 3)]
    vantage.assert_parked()
    assert vantage.log() == []


def test_bad_requests_are_refused(launch):
    vantage = launch()
    link = vantage.raw_socket()
    for sent, expected in [
        (request(2, 1, 235_000), b"before HELLO"),
        (request(1, 2, version=1), b"version 2"),
        (b"GET / HTTP/1.1\r\n", b"version 2"),
        (request(1, 3), b"L7-4"),
        (request(2, 4, 99_800), b"100 to 500"),
        (request(2, 5, 500_200), b"100 to 500"),
        (request(77, 6), b"77 is unknown"),
    ]:
        link.sendall(sent)
        assert expected in next_reply(link)[2]
    assert vantage.log() == []


def test_a_missing_flashlamp_ends_the_run_after_one_time_out(launch):
    vantage = launch()
    driver = vantage.driver()
    driver.start(235)
    take(driver, 2)
    vantage.set("no_lamp")
    read_until_error(driver, "no flashlamp trigger")
    vantage.unset("no_lamp")
    vantage.assert_parked()
    assert len(vantage.log("trigger_timeout")) == 1


def test_waiting_for_a_delay_generator_counts_nothing(launch):
    vantage = launch()
    driver = vantage.driver()
    vantage.set("no_lamp")
    driver.start(None)
    while len(vantage.log("trigger_timeout")) < 2:
        assert driver.read(0.02) is None
    vantage.unset("no_lamp")
    first = take(driver, 1)[0]
    aperture = len(vantage.log("trigger_timeout")) % 2
    assert (first.count, first.aperture) == (0, aperture)
    assert first.samples[0, 2] == 6400 * aperture + 2 - 5000
    assert vantage.log("trigger_out") == []


@pytest.mark.parametrize(("condition", "message"), [("stuck_tags", "time tag"), ("restart", "VSX restarted")])
def test_doubt_about_the_count_ends_the_run(launch, condition, message):
    vantage = launch()
    driver = vantage.driver()
    driver.start(235)
    take(driver, 1)
    vantage.set(condition)
    read_until_error(driver, message)
    vantage.assert_parked()


def test_a_sequence_that_vsx_did_not_load_is_not_confirmed(launch):
    vantage = launch()
    driver = vantage.driver()
    vantage.set("ignore_control")
    with pytest.raises(InstrumentError, match="did not take up"):
        driver.start(235)
    assert vantage.log("trigger_out") == []


def test_the_vendors_simulator_is_not_taken_for_a_scanner(launch, tmp_path):
    (tmp_path / "no_hardware").touch()
    with pytest.raises(InstrumentError, match="VSX is simulating"):
        launch().driver()


def test_closing_the_vsx_window_ends_the_bridge(launch):
    vantage = launch()
    driver = vantage.driver()
    driver.start(235)
    vantage.set("quit")
    read_until_error(driver, "lost the scanner")
    assert vantage.process.wait(20) == 0


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("lesionscope_scanner()", "port"),
        ("lesionscope_scanner('port', 0, 'echo_volts', NaN)", "echo_volts"),
        ("lesionscope_scanner('port', 0, 'echo_evry', 2)", "echo_evry"),
        ("lesionscope_scanner('port', 0, 'channels', 32)", "channels"),
        ("lesionscope_scanner('port', 0, 'samples', 2000)", "samples"),
        ("lesionscope_scanner('port', 0, 'probe', 'L12-3v')", "multiplexer"),
        ("lesionscope_scanner('port', 0, 'probe', 'C5-2v')", "not a linear array"),
        ("lesionscope_scanner('port', 0, 'probe', 'L22-14v', 'echo_volts', 40)", "above the 25 v"),
        ("lesionscope_sequence(2, 4, NaN)", "100 to 500"),
    ],
)
def test_bad_options_are_named(octave, call, named):
    result = subprocess.run([*octave, call], capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert named in result.stderr.lower()


def test_the_default_delay_is_1175_ticks(octave):
    call = "[~, c] = lesionscope_sequence(2, 4); disp(c(strcmp({c.command}, 'noop')).argument)"
    assert (
        subprocess.run([*octave, call], capture_output=True, text=True, timeout=60).stdout.strip() == "1175"
    )
