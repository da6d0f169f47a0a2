"""What every driver of a role must do. With --rig, these run on real instruments."""

import math
import time

import pytest
from support.instruments import make_driver, wait_until

from lesionscope.drivers import roles

PROTOCOLS = {
    "laser": roles.Laser,
    "tuner": roles.Tuner,
    "timer": roles.Timer,
    "hifu": roles.Hifu,
    "stage": roles.Stage,
    "meter": roles.Meter,
}


@pytest.fixture
def bench_options(request):
    return {"timer": True, "tuner": getattr(request, "param", "galil")}


def pytest_generate_tests(metafunc):
    if metafunc.cls is TestTuner and not metafunc.config.getoption("--rig"):
        metafunc.parametrize("bench_options", ["galil", "ekspla"], indirect=True)


@pytest.fixture
def fire(instrument, rig, delay_us):
    """`fire(n)` makes about n pulses of light, through the timer or the scanner, and stops."""

    def pulses(number):
        laser, scanner = instrument("laser"), instrument("scanner")
        timer = instrument("timer") if "timer" in rig else None
        laser.start_lamp()
        wait_until(laser.is_warm, 90)
        laser.allow_pulses()
        scanner.start(None if timer else delay_us)
        if timer:
            timer.start(delay_us)
        captures = [wait_until(lambda: scanner.read(0.1)) for _ in range(number)]
        (timer or scanner).stop()
        laser.stop()
        return captures

    return pulses


@pytest.mark.parametrize("role", PROTOCOLS)
class TestEveryInstrument:
    def test_opens_names_itself_and_stops(self, instrument, role):
        driver = instrument(role)
        assert isinstance(driver, PROTOCOLS[role])
        driver.close()
        driver.close()
        assert driver.open().strip()
        for _ in range(2):
            driver.poll()
            driver.stop()

    def test_does_nothing_until_opened(self, rig, role):
        if role not in rig:
            pytest.skip(f"this rig has no {role}")
        driver = make_driver(role, rig[role])
        for call in (driver.poll, driver.stop):
            with pytest.raises(roles.InstrumentError):
                call()
        driver.close()


class TestLaser:
    def test_allows_no_pulses_while_cold(self, instrument):
        laser = instrument("laser")
        assert not laser.is_warm()
        with pytest.raises(roles.InstrumentError):
            laser.allow_pulses()

    def test_warms_up_and_stops(self, output_allowed, instrument):
        laser = instrument("laser")
        laser.start_lamp()
        wait_until(laser.is_warm, 90)
        laser.allow_pulses()
        laser.poll()
        laser.stop()
        assert not laser.is_warm()


class TestTuner:
    @pytest.mark.parametrize("wavelength_nm", [math.nan, math.inf, 0.78, 78000])
    def test_refuses_an_impossible_wavelength(self, instrument, bench_options, wavelength_nm):
        with pytest.raises(ValueError, match="wavelength_nm"):
            instrument("tuner").tune(wavelength_nm)

    def test_tunes_and_stays(self, output_allowed, instrument, bench_options):
        tuner = instrument("tuner")
        tuner.home()
        for wavelength_nm in (800, 775.5):
            tuner.tune(wavelength_nm)
            tuner.poll()
            tuner.home()
            tuner.poll()

    def test_counts_pulses_in_a_scan(self, output_allowed, instrument, bench_options, fire):
        tuner = instrument("tuner")
        if not isinstance(tuner, roles.ScanningTuner):
            assert not hasattr(tuner, "start_scan")
            return
        tuner.home()
        tuner.start_scan([780, 780, 775, 775])
        assert tuner.pulse_count() == 0
        fire(4)
        assert tuner.pulse_count() >= 4
        tuner.start_scan([780])
        assert tuner.pulse_count() == 0


class TestTimer:
    @pytest.mark.parametrize("delay_us", [math.nan, 235e-6, 99.9, 500.1])
    def test_refuses_an_impossible_delay(self, instrument, delay_us):
        with pytest.raises(ValueError, match="qswitch_delay_us"):
            instrument("timer").start(delay_us)

    def test_starts_and_stops(self, output_allowed, instrument, delay_us):
        instrument("laser")
        timer = instrument("timer")
        timer.start(delay_us)
        timer.poll()
        timer.stop()
        timer.poll()


class TestHifu:
    @pytest.mark.parametrize(
        "arguments",
        [
            (6.01, 0.01, 0.01),
            (5, 0.01, 0.0401),
            (5, 0.01, 0),
            (5, -1, 0.01),
            (5, math.nan, 0.01),
            (5e6, 0.01, 0.01),
        ],
    )
    def test_refuses_an_impossible_burst(self, instrument, arguments):
        with pytest.raises(ValueError, match="must be from"):
            instrument("hifu").prepare(*arguments)

    def test_never_bursts_unprepared(self, instrument):
        with pytest.raises(roles.InstrumentError):
            instrument("hifu").burst()

    def test_bursts_until_stopped(self, output_allowed, instrument, rig):
        hifu = instrument("hifu")
        hifu.prepare(rig.get("calibration", {}).get("hifu_frequency_mhz", 5.0), 0.01, 0.001)
        for _ in range(2):
            hifu.burst()
            time.sleep(0.02)
            hifu.poll()
        hifu.stop()
        with pytest.raises(roles.InstrumentError):
            hifu.burst()


class TestStage:
    @pytest.mark.parametrize("position_mm", [math.nan, -math.inf, 1e5])
    def test_refuses_an_impossible_position(self, instrument, position_mm):
        stage = instrument("stage")
        with pytest.raises(ValueError, match="position_mm"):
            stage.move_to(position_mm)
        assert not stage.status().moving

    def test_homes_moves_and_stops(self, output_allowed, instrument, rig):
        stage = instrument("stage")
        stage.home()
        assert stage.status().homed
        middle_mm = (rig["stage"].get("min_mm", 0) + rig["stage"].get("max_mm", 2)) / 2
        for target_mm in (middle_mm + 0.5, middle_mm):
            stage.move_to(target_mm)
            wait_until(lambda: not stage.status().moving)
            assert stage.status().position_mm == pytest.approx(target_mm, abs=0.02)
        stage.move_to(middle_mm + 0.5)
        stage.stop()
        assert not stage.status().moving


class TestMeter:
    def test_reads_nothing_in_the_dark(self, instrument):
        instrument("laser")
        meter = instrument("meter")
        meter.start()
        time.sleep(0.1)
        assert meter.read() == []

    def test_reads_each_pulse_once(self, output_allowed, instrument, fire):
        meter = instrument("meter")
        meter.start()
        fire(4)
        time.sleep(0.1)
        meter.poll()
        readings = meter.read()
        assert len(readings) >= 4
        assert all(0 < reading < math.inf for reading in readings)
        assert meter.read() == []
