"""The emulator and the real driver, with the test standing in for the trigger line."""

import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
from support.instruments import FakeWorld, make_driver, wait_until

from lesionscope.drivers.probe import L7_4, Sampling
from lesionscope.drivers.roles import InstrumentError
from lesionscope.sim.emulators.apparatus import Fault
from lesionscope.sim.emulators.bench import Bench
from lesionscope.sim.emulators.verasonics import VerasonicsEmulator

SHOT, ECHO = (
    np.random.default_rng(0).integers(-32768, 32768, shape, np.int16) for shape in [(64, 2048), (128, 2560)]
)


@pytest.fixture
def emulator():
    with VerasonicsEmulator() as listening:
        listening.lease_s = listening.lamp_timeout_s = 60
        yield listening


@pytest.fixture
def driver(emulator):
    with closing(make_driver("scanner", emulator.settings(), timeout_s=5, start_timeout_s=10)) as opened:
        opened.open()
        opened.start(235)
        yield opened


def flash(emulator, time_s):
    if reception := emulator.trigger(time_s):
        emulator.deliver(reception, SHOT, ECHO if reception.with_echo else None)
    return reception


def test_data_and_nominal_times_arrive_unchanged(emulator, driver):
    assert (driver.probe, driver.sampling) == (L7_4, Sampling(62.5, 2048))
    assert driver.echo_sampling == Sampling(62.5, 2560)
    began, times = time.perf_counter(), []
    for count in range(120):  # 6 s, so through the time tag's wrap
        assert flash(emulator, began + count * 0.05).qswitch_delay_us == 235
        capture = driver.read(10)
        assert (capture.count, capture.aperture) == (count, count % 2)
        assert np.array_equal(capture.samples, SHOT)
        assert np.array_equal(capture.echo, ECHO) if count % 4 == 3 else capture.echo is None
        times.append(capture.time_s)
    assert np.diff(times) == pytest.approx(0.05, abs=26e-6)


def test_a_lost_capture_leaves_a_gap(emulator, driver):
    emulator.lose_capture()
    flash(emulator, 1.0)
    flash(emulator, 1.05)
    assert driver.read(10).count == 1


def test_a_shot_rendered_across_a_restart_is_dropped(emulator, driver):
    old = emulator.trigger(1.0)
    driver.start(235)
    emulator.deliver(old, SHOT, None)
    driver.poll()
    assert driver.read(0) is None


def test_a_timed_out_wait_moves_the_aperture_but_not_the_count(emulator, driver):
    driver.start(None)
    now = time.perf_counter()
    first, second = flash(emulator, now), flash(emulator, now + 0.3)
    assert (second.count, second.aperture, second.qswitch_delay_us) == (1, first.aperture, None)


def test_a_host_that_does_not_read_neither_blocks_nor_fills_memory(emulator, driver):
    for count in range(400):
        flash(emulator, count * 0.05)
    assert emulator.backlog_bytes < 20e6
    driver.stop()


@pytest.mark.parametrize(("limit", "complaint"), [("lease_s", "silent"), ("lamp_timeout_s", "no flashlamp")])
def test_it_stops_by_itself(emulator, driver, limit, complaint):
    setattr(emulator, limit, 0.05)
    wait_until(lambda: not emulator.running)
    assert flash(emulator, 1.0) is None
    with pytest.raises(InstrumentError, match=complaint):
        driver.read(10)


def test_reconnecting_after_a_cut_does_not_resume(emulator, driver):
    emulator.inject(Fault.CUT)
    with pytest.raises(InstrumentError, match="lost"):
        driver.read(10)
    assert flash(emulator, 1.0) is None
    emulator.clear()
    driver.open()
    assert flash(emulator, 2.0) is None


def test_a_start_held_up_by_a_stall_does_not_stay_in_force(emulator):
    with closing(make_driver("scanner", emulator.settings(), timeout_s=5, start_timeout_s=0.5)) as driver:
        driver.open()
        emulator.inject(Fault.STALL)
        with pytest.raises(InstrumentError, match="did not answer START"):
            driver.start(235)
        emulator.clear()
        driver.poll()
        assert flash(emulator, 1.0) is None


def test_stop_is_confirmed_once_garbage_ends(emulator, driver):
    emulator.inject(Fault.GARBAGE)
    flash(emulator, 1.0)
    with pytest.raises(InstrumentError, match="garbage"):
        driver.read(10)
    emulator.clear()
    driver.stop()
    assert not emulator.running


@pytest.mark.parametrize("timer", [False, True])
@pytest.mark.parametrize(
    ("fault", "odd_gaps"), [(Fault.DROPPED_PULSE, [2]), (Fault.DOUBLED_PULSE, [0.5, 0.5])]
)
def test_a_pulse_fault_shows_in_the_time_tags_and_not_in_the_count(timer, fault, odd_gaps):
    with Bench(FakeWorld(), timer=timer, rate_hz=100) as bench, ExitStack() as stack:

        def opened(role):
            driver = stack.enter_context(closing(make_driver(role, bench.settings()[role], timeout_s=5)))
            driver.open()
            return driver

        opened("laser").start_lamp()
        scanner = opened("scanner")
        if timer:
            opened("timer").start(235)
        scanner.start(None if timer else 235)
        captures = [scanner.read(10)]
        bench.inject("scanner", fault)
        while bench.scanner.faults:
            captures.append(scanner.read(10))
        scanner.poll()
        captures += [*iter(lambda: scanner.read(0), None), *(scanner.read(10) for _ in range(3))]
    assert [capture.count for capture in captures] == list(range(len(captures)))
    gaps = (np.diff([capture.time_s for capture in captures]) * 100).round(1)
    assert gaps[gaps != 1].tolist() == odd_gaps
