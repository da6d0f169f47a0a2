"""What the controller relies on in any scanner."""

import time

import numpy as np
import pytest
from support.instruments import wait_until

from lesionscope.drivers.roles import FreeRunningLaser, InstrumentError, Scanner
from lesionscope.sim.head import L22_14V


def pytest_generate_tests(metafunc):
    if not metafunc.config.getoption("--rig"):
        benches = [{}, {"head": L22_14V, "laser": "free_running"}]
        metafunc.parametrize("bench_options", benches, ids=["paper", "whole-frames"])


@pytest.fixture
def scanner(instrument, bench_options):
    return instrument("scanner")


@pytest.fixture
def start(output_allowed, rig, instrument, scanner, delay_us):
    """Starts the shots. Pulses are never allowed, so the laser's lamp is the only light."""
    laser = instrument("laser")
    laser.start_lamp()
    timer = instrument("timer") if "timer" in rig else None

    def started():
        laser.poll()
        only_receives = timer or isinstance(laser, FreeRunningLaser)
        scanner.start(None if only_receives else delay_us)
        if timer:
            timer.start(delay_us)

    return started


def take(scanner, count):
    return [wait_until(lambda: scanner.read(0.02)) for _ in range(count)]


def test_it_opens_stopped_and_knows_its_geometry(scanner):
    assert isinstance(scanner, Scanner)
    assert scanner.probe.elements % scanner.apertures == 0
    for sampling in (scanner.sampling, scanner.echo_sampling):
        assert sampling.rate_mhz > 2 * scanner.probe.band_mhz[1]
    scanner.poll()
    assert scanner.read(0.2) is None


def test_stop_close_and_open_repeat(scanner):
    scanner.stop()
    scanner.stop()
    scanner.close()
    scanner.close()
    with pytest.raises(InstrumentError):
        scanner.poll()
    assert scanner.open()
    scanner.poll()


@pytest.mark.parametrize("delay_us", [0, 99, 501, float("nan")])
def test_an_impossible_delay_starts_nothing(scanner, delay_us):
    with pytest.raises(ValueError, match="delay"):
        scanner.start(delay_us)
    scanner.poll()


def test_shots_are_counted_timed_and_take_each_aperture_in_turn(start, scanner):
    start()
    captures = take(scanner, 24)  # longer than the lease, so reading must be what renews it
    assert [capture.count for capture in captures] == list(range(24))
    turns = range(captures[0].aperture, captures[0].aperture + 24)
    assert [capture.aperture for capture in captures] == [turn % scanner.apertures for turn in turns]
    elements = scanner.probe.elements
    for capture in captures:
        assert (capture.samples.shape, capture.samples.dtype) == (
            (elements // scanner.apertures, scanner.sampling.samples),
            "i2",
        )
        assert capture.echo is None or capture.echo.shape == (elements, scanner.echo_sampling.samples)
    gaps_s = np.diff([capture.time_s for capture in captures])
    flashes = gaps_s / gaps_s.min()
    assert 0.005 < gaps_s.min() < 0.25
    assert flashes == pytest.approx(flashes.round(), abs=0.05)


@pytest.mark.parametrize("ending", ["stop", "open"])
def test_a_new_start_counts_from_zero_with_nothing_stale(start, scanner, ending):
    start()
    earlier = take(scanner, 2)[-1]
    time.sleep(0.15)  # leaves captures on their way
    getattr(scanner, ending)()
    scanner.poll()
    assert scanner.read(0.2) is None
    start()
    first = take(scanner, 1)[0]
    assert first.count == 0
    assert first.time_s > earlier.time_s + 0.2


def test_a_host_that_stops_reading_ends_the_sequence(start, scanner):
    start()
    take(scanner, 1)
    time.sleep(1.5)
    with pytest.raises(InstrumentError):
        take(scanner, 100)
    scanner.stop()
    assert scanner.read(0.2) is None
