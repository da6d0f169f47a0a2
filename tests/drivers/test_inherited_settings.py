"""Instruments keep what their last user left. A driver must reset each such setting, or refuse it."""

import time
from contextlib import ExitStack, closing

import pytest
from support.instruments import make_driver

from lesionscope.drivers.roles import InstrumentError
from lesionscope.sim.emulators.dg645 import DG645Emulator
from lesionscope.sim.emulators.ensemble import EnsembleEmulator
from lesionscope.sim.emulators.galil import GalilEmulator
from lesionscope.sim.emulators.gentec import GentecEmulator
from lesionscope.sim.emulators.keysight import KeysightEmulator
from lesionscope.sim.emulators.quantel import QuantelEmulator
from lesionscope.sim.emulators.tektronix import TektronixEmulator

NEW_GALIL_KEYS = (
    "calibration_from",
    "travel_counts",
    "motor_type",
    "brush_mode",
    "torque_limit_v",
    "kp",
    "kd",
)


@pytest.fixture
def used():
    """`used(role, emulator, commands)` is a driver, not yet open, for an emulator that has obeyed these."""
    with ExitStack() as stack:

        def driver(role, emulator, *commands, without=(), **keys):
            stack.enter_context(emulator)
            for command in commands:
                emulator.answer(command)
            table = {key: value for key, value in emulator.settings().items() if key not in without}
            return stack.enter_context(closing(make_driver(role, table, timeout_s=5, **keys)))

        yield driver


@pytest.mark.parametrize(
    ("kind", "left"),
    [
        (KeysightEmulator, "TRIG1:DEL 0.03"),
        (KeysightEmulator, "SUM:STAT 1"),
        (KeysightEmulator, "COMB:FEED CH2"),
        (KeysightEmulator, "OUTP1:MODE GAT"),
        (TektronixEmulator, "SOURCE1:BURST:TDELAY 0.03"),
        (TektronixEmulator, 'SOURCE1:COMBINE:FEED "NOIS"'),
        (TektronixEmulator, "SEQCONTROL:STATE 1"),
        (TektronixEmulator, "SOURCE1:BURST:NCYCLES INF;:OUTPUT1:IMPEDANCE 1;:SOURCE1:BURST:MODE GAT"),
    ],
)
def test_a_trigger_gives_one_burst_at_once(used, kind, left):
    generator = kind()
    hifu = used("hifu", generator, left)
    hifu.open()
    hifu.prepare(5, 0.5, 0.01)
    triggered_s = time.perf_counter()
    hifu.burst()
    assert generator.energy_j(0, triggered_s) == 0
    assert generator.energy_j(triggered_s, time.perf_counter() + 0.01) == pytest.approx(10 * 0.01)
    assert generator.energy_j(0, 1e30) == pytest.approx(10 * 0.01)


def test_the_galil_keeps_its_servo_through_a_stop(used):
    galil = GalilEmulator()
    tuner = used("tuner", galil, "OE 1", "FL 100", "BL -100")
    tuner.open()
    tuner.home()
    tuner.start_scan([780])
    tuner.stop()
    tuner.poll()
    assert galil.controller.servo_on
    assert galil.wavelength_nm(time.perf_counter()) == pytest.approx(780, abs=0.1)


@pytest.mark.parametrize(
    ("left", "named"),
    [
        ("MT 1", "motor_type"),
        ("BR 0", "brush_mode"),
        ("TL 9.998", "torque_limit_v"),
        ("KP 6", "kp"),
        ("KD 64", "kd"),
        ("KI 2", "ki"),
        ("ER 500", "error limit"),
    ],
)
def test_the_galil_servo_stays_off_on_wrong_motor_settings(used, left, named):
    galil = GalilEmulator()
    tuner = used("tuner", galil)
    tuner.open()
    galil.answer(left)
    for call in (tuner.home, tuner.open):
        with pytest.raises(InstrumentError, match=named):
            call()
    assert not galil.controller.servo_on


def test_a_galil_table_without_the_motors_keys_loads_but_moves_nothing(used):
    galil = GalilEmulator()
    tuner = used("tuner", galil, without=NEW_GALIL_KEYS)
    with pytest.raises(InstrumentError, match=", ".join(NEW_GALIL_KEYS)):
        tuner.open()
    assert not galil.controller.servo_on


@pytest.mark.parametrize(("origin", "shift"), [("hard_stop", 0), ("home", -32_561)])
def test_780_nm_is_where_mitk_puts_it_and_the_controller_limits_the_travel(used, origin, shift):
    galil = GalilEmulator()
    constant, *rest = galil.settings()["calibration"]
    tuner = used("tuner", galil, calibration=[constant + shift, *rest], calibration_from=origin)
    tuner.open()
    tuner.home()
    tuner.tune(780)
    assert float(galil.answer("MG _TPX").rstrip(":")) == pytest.approx(31_294 - 32_561, abs=1)
    galil.answer("PA 200000")
    galil.answer("BG X")
    assert galil.controller.counts_from_stop(time.perf_counter() + 100) <= 42_000


def test_a_calibration_from_the_wrong_origin_is_beyond_the_travel():
    with pytest.raises(ValueError, match="travel_counts"):
        make_driver("tuner", GalilEmulator().settings(), calibration_from="home")


def test_the_pump_fires_on_every_flash(used):
    pump = QuantelEmulator(warm_up_s=0)
    laser = used("laser", pump, "QSPAR2 2")
    laser.open()
    laser.start_lamp()
    laser.allow_pulses()
    assert [pump.energy_share(235) for _ in range(4)] == [1] * 4


def test_the_timer_opens_with_its_channels_linked_the_other_way(used):
    dg645 = DG645Emulator()
    timer = used("timer", dg645, "DLAY 2,3,1e-3")
    timer.open()
    timer.start(235)
    assert dg645.trigger(1.0) == pytest.approx(235)


def test_the_timer_names_a_long_delay_that_makes_it_skip_flashes(used):
    dg645 = DG645Emulator()
    timer = used("timer", dg645, "DLAY 7,0,0.08")
    timer.open()
    timer.start(235)
    assert [dg645.trigger(time_s) for time_s in (1.0, 1.05)] == [pytest.approx(235), None]
    with pytest.raises(InstrumentError, match="C to H"):
        timer.poll()
    timer.start(235)


def test_the_timer_never_flips_its_polarity(used):
    """The flip is an edge, which could fire the Q-switch."""
    dg645 = DG645Emulator()
    with pytest.raises(InstrumentError, match="polarity"):
        used("timer", dg645, "LPOL 1,0").open()
    assert dg645.values["LPOL1"] == 0
    assert used("timer", DG645Emulator(), "LPOL 1,0", polarity="negative").open()


@pytest.mark.parametrize(
    ("left", "named"), [("MUL12.50000", "Multiplier"), ("OFF0.001500", "Offset"), ("ATT1", "Attenuator")]
)
def test_a_meter_that_rescales_its_readings_is_refused(used, left, named):
    with pytest.raises(InstrumentError, match=named):
        used("meter", GentecEmulator(), left).open()


def test_the_meter_triggers_itself_and_drops_its_zero(used):
    gentec = GentecEmulator()
    meter = used("meter", gentec, "ET1", "SOU", "ATT1", attenuator=True)
    meter.open()
    meter.start()
    gentec.pulse(1.0)
    assert meter.read() == pytest.approx([1.0], abs=1e-3)
    assert not gentec.zeroed


def test_a_stage_whose_coordinates_are_shifted_does_not_move(used):
    ensemble = EnsembleEmulator()
    ensemble.start_homed()
    ensemble.program_offset_mm = 8.0
    stage = used("stage", ensemble)
    stage.open()
    for call in (stage.home, lambda: stage.move_to(-20)):
        with pytest.raises(InstrumentError, match="offset of 8 mm"):
            call()
    assert not ensemble.moving
