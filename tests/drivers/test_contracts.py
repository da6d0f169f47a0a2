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


BY_HAND = {"laser": "free_running", "tuner": "manual", "stage": "manual", "timer": False}
BENCHES = {  # by test class; the others have the paper's rig and a timer
    "TestEveryInstrument": [{}, {"tuner": "ekspla", "hifu": "tektronix_afg"}, BY_HAND, {"tuner": "fixed"}],
    "TestLaser": [{}, BY_HAND],
    "TestTuner": [{}, {"tuner": "ekspla"}, {"tuner": "fixed"}, {"tuner": "manual"}],
    "TestHifu": [{}, {"hifu": "tektronix_afg"}],
    "TestStage": [{}, {"stage": "manual"}],
}


@pytest.fixture(autouse=True)
def bench_options(request):
    return {"timer": True} | getattr(request, "param", {})


def pytest_generate_tests(metafunc):
    benches = BENCHES.get(metafunc.cls.__name__)
    if benches and not metafunc.config.getoption("--rig"):
        names = ["-".join(map(str, options.values())) or "paper" for options in benches]
        metafunc.parametrize("bench_options", benches, ids=names, indirect=True)


@pytest.fixture
def attended(request):
    """`attended(call, ...)` makes a driver's call, and plays the operator if the driver needs one."""

    def call_with_operator(call, *arguments):
        try:
            call(*arguments)
        except roles.OperatorNeededError as needed:
            if request.config.getoption("--rig"):
                input(f"{needed.task}, then press Enter: ")
            else:
                request.getfixturevalue("bench").operate(needed.task)
            call.__self__.confirm(needed.task)
            call(*arguments)

    return call_with_operator


@pytest.fixture
def witness(request):
    """`witness(question, look)` is the truth: `look(bench)` on the emulators, or a person's answer."""

    def observe(question, look):
        if request.config.getoption("--rig"):
            return input(f"{question} [y/n] ").strip().lower() == "y"
        return look(request.getfixturevalue("bench"))

    return observe


@pytest.fixture
def fire(instrument, rig, delay_us):
    """`fire(n)` makes about n pulses of light, through the timer or the scanner, and stops."""

    def pulses(number):
        laser, scanner = instrument("laser"), instrument("scanner")
        timer = instrument("timer") if "timer" in rig else None
        laser.start_lamp()
        wait_until(laser.is_warm, 90)
        laser.allow_pulses()
        only_receives = timer or isinstance(laser, roles.FreeRunningLaser)
        scanner.start(None if only_receives else delay_us)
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
    def test_refuses_an_impossible_wavelength(self, instrument, wavelength_nm):
        with pytest.raises(ValueError, match="wavelength_nm"):
            instrument("tuner").tune(wavelength_nm)

    def test_tunes_and_stays(self, output_allowed, instrument, rig, attended, witness):
        tuner = instrument("tuner")
        tuner.home()
        fixed_nm = rig["tuner"].get("wavelength_nm")
        for wavelength_nm in [fixed_nm] if fixed_nm else [800, 775.5]:
            attended(tuner.tune, wavelength_nm)
            tuner.poll()
            tuner.home()
            tuner.poll()
            assert witness(
                f"Is the laser tuned to {wavelength_nm} nm?",
                lambda bench, nm=wavelength_nm: (
                    abs(bench.tuner.wavelength_nm(time.perf_counter()) - nm) < 0.1
                ),
            )

    def test_counts_pulses_in_a_scan(self, output_allowed, instrument, fire):
        tuner = instrument("tuner")
        if not isinstance(tuner, roles.ScanningTuner):
            pytest.skip("this tuner does not scan")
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
        """The scanner sees its triggers. Pulses are never allowed, so there is no light."""
        timer, scanner = instrument("timer"), instrument("scanner")
        instrument("laser").start_lamp()
        scanner.start(None)
        assert scanner.read(0.2) is None
        timer.start(delay_us)
        assert wait_until(lambda: scanner.read(0.1)).count == 0
        timer.poll()
        timer.stop()
        timer.poll()
        wait_until(lambda: scanner.read(0.2) is None, 5)  # past those that were on their way
        assert scanner.read(0.2) is None


class TestHifu:
    @pytest.mark.parametrize(
        "arguments",
        [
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

    def test_keeps_to_the_limits_that_it_gives(self, instrument):
        hifu = instrument("hifu")
        highest_mhz, (least_vpp, most_vpp) = hifu.limits.frequency_mhz[1], hifu.limits.drive_vpp
        with pytest.raises(ValueError, match="frequency_mhz"):
            hifu.prepare(1.001 * highest_mhz, least_vpp, 0.001)
        with pytest.raises(ValueError, match="drive_vpp"):
            hifu.prepare(1, 1.001 * most_vpp, 0.001)

    def test_never_bursts_unprepared(self, instrument):
        with pytest.raises(roles.InstrumentError):
            instrument("hifu").burst()

    def test_bursts_until_stopped(self, output_allowed, instrument, rig):
        hifu = instrument("hifu")
        quiet_vpp = max(0.01, hifu.limits.drive_vpp[0])
        hifu.prepare(rig.get("calibration", {}).get("hifu_frequency_mhz", 5.0), quiet_vpp, 0.001)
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

    def test_homes_moves_and_stops(self, output_allowed, instrument, rig, attended):
        stage = instrument("stage")
        attended(stage.home)
        assert stage.status().homed
        middle_mm = (rig["stage"].get("min_mm", 0) + rig["stage"].get("max_mm", 2)) / 2
        for target_mm in (middle_mm + 0.5, middle_mm):
            attended(stage.move_to, target_mm)
            wait_until(lambda: not stage.status().moving)
            assert stage.status().position_mm == pytest.approx(target_mm, abs=0.02)
        attended(stage.move_to, middle_mm + 0.5)
        stage.stop()
        assert not stage.status().moving


class TestMeter:
    def test_reads_nothing_in_the_dark(self, instrument):
        if isinstance(instrument("laser"), roles.FreeRunningLaser):
            pytest.skip("this laser cannot be made dark from here")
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
