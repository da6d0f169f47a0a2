"""The real drivers on the emulated rig, judged by what physically happens there."""

import math
import time
from types import SimpleNamespace

import numpy as np
import pytest
from support.instruments import FakeWorld, make_driver, wait_until

from lesionscope.drivers.roles import FreeRunningLaser, InstrumentError
from lesionscope.sim.emulators.bench import Bench, Fault
from lesionscope.sim.emulators.motion import Trajectory
from lesionscope.sim.head import HEADS, PAPER
from lesionscope.sim.light import pulse_energy_mj

SCHEDULE = [780, 780, 950, 690, 715]
TIMER = pytest.mark.parametrize("bench_options", [{"timer": True}])


def named(events, name):
    return [event for event in events if event["event"] == name]


class Imaging:
    """The rig, firing. `finish` stops the triggers and returns the three counts."""

    def __init__(self, instrument, bench, schedule=SCHEDULE, delay_us=235.0):
        bench.scanner.lease_s = bench.scanner.lamp_timeout_s = 60
        self.bench = bench
        self.laser, self.tuner, self.scanner, self.meter = map(
            instrument, ("laser", "tuner", "scanner", "meter")
        )
        self.timer = instrument("timer") if bench.timer else None
        self.laser.start_lamp()
        self.tuner.home()
        self.tuner.start_scan(schedule)
        wait_until(self.laser.is_warm)
        self.laser.allow_pulses()
        self.meter.start()
        self.scanner.start(None if self.timer else delay_us)
        if self.timer:
            self.timer.start(delay_us)

    def take(self, number):
        return [wait_until(lambda: self.scanner.read(0.1)) for _ in range(number)]

    def finish(self):
        (self.timer or self.scanner).stop()
        settled_s = self.bench.world.seconds + 0.11
        wait_until(lambda: self.bench.world.seconds > settled_s)
        return len(self.bench.world.shots), self.tuner.pulse_count(), len(self.meter.read())


@pytest.mark.parametrize("bench_options", [{}, {"timer": True}])
def test_each_shot_has_its_scheduled_wavelength_and_metered_energy(instrument, bench, events):
    imaging = Imaging(instrument, bench)
    captures = imaging.take(11)
    readings = imaging.meter.read()
    for number, (capture, light) in enumerate(zip(captures, named(events, "light"), strict=False)):
        wavelength_nm = SCHEDULE[number % 5]
        assert capture.count == light["count"] == number
        assert light["wavelength_nm"] == pytest.approx(wavelength_nm, abs=0.1)
        assert light["energy_mj"] == pytest.approx(pulse_energy_mj(wavelength_nm), rel=0.12)
        assert readings[number] / bench.pick_off_ratio(wavelength_nm) == pytest.approx(
            light["energy_mj"], rel=0.02
        )
        assert list(capture.samples[5, :4]) == [
            wavelength_nm,
            round(light["energy_mj"] * 1000),
            number % 2,
            0,
        ]


@TIMER
@pytest.mark.parametrize("role", ["scanner", "tuner", "meter"])
@pytest.mark.parametrize(("fault", "slip"), [(Fault.DROPPED_PULSE, -1), (Fault.DOUBLED_PULSE, 1)])
def test_a_pulse_fault_shifts_one_count_only(instrument, bench, events, role, fault, slip):
    imaging = Imaging(instrument, bench, [780, 775])
    bench.inject(role, fault)
    imaging.take(2)
    wait_until(lambda: not bench.emulators[role].faults)
    counts = dict(zip(("scanner", "tuner", "meter"), imaging.finish(), strict=True))
    pulses = len(named(events, "light"))
    assert counts == {each: pulses + (slip if each == role else 0) for each in counts}


@pytest.mark.parametrize(("fault", "dark_shots"), [(Fault.DROPPED_PULSE, 0), (Fault.DOUBLED_PULSE, 1)])
def test_a_scanner_that_times_the_qswitch_takes_the_tuner_with_it(
    instrument, bench, events, fault, dark_shots
):
    imaging = Imaging(instrument, bench, [780, 775])
    bench.inject("scanner", fault)
    imaging.take(2)
    wait_until(lambda: not bench.scanner.faults)
    counts = imaging.finish()
    pulses = len(named(events, "light"))
    assert counts == (pulses + dark_shots, pulses + dark_shots, pulses)


def test_a_wrong_delay_lowers_the_energy(instrument, bench, events):
    Imaging(instrument, bench, [780], delay_us=170).take(2)
    assert 0 < max(light["energy_mj"] for light in named(events, "light")) < 0.5 * pulse_energy_mj(780)


def test_a_blocked_beam_is_metered_but_dark(instrument, bench):
    bench.inject("laser", Fault.BLOCKED_BEAM)
    imaging = Imaging(instrument, bench, [780])
    assert [capture.samples[0, 1] for capture in imaging.take(2)] == [0, 0]
    assert imaging.meter.read()[0] == pytest.approx(0.08 * pulse_energy_mj(780), rel=0.12)


def test_an_open_interlock_stops_the_lamp_for_good(instrument, bench):
    laser = Imaging(instrument, bench).laser
    bench.inject("laser", Fault.INTERLOCK)
    with pytest.raises(InstrumentError, match="interlock"):
        laser.poll()
    laser.stop()
    with pytest.raises(InstrumentError, match="interlock"):
        laser.start_lamp()
    bench.clear("laser")
    assert not bench.laser.flashing


@TIMER
def test_the_timer_fires_with_no_host_until_an_inhibit_or_the_watchdog(instrument, bench, events):
    Imaging(instrument, bench)
    for role in bench.emulators:
        bench.inject(role, Fault.CUT)
    before = len(named(events, "light"))
    wait_until(lambda: len(named(events, "light")) > before + 2)
    bench.timer.inhibit_input = True
    assert bench.timer.delay_us() is None
    bench.laser.watchdog_s = 0.1
    assert wait_until(lambda: named(events, "lamp_off"))[0]["cause"] == "watchdog"


def test_a_pulse_during_a_move_is_reported(instrument, bench):
    tuner = instrument("tuner")
    tuner.home()
    tuner.start_scan([690, 950])
    now = time.perf_counter()
    bench.tuner.trigger(now)
    assert tuner.pulse_count() == 1
    bench.tuner.trigger(now + 0.005)
    with pytest.raises(InstrumentError, match="off its target"):
        tuner.pulse_count()
    tuner.start_scan([690, 950])
    assert tuner.pulse_count() == 0


def test_homing_again_finds_the_same_wavelength(instrument, bench):
    bench.tuner.controller.echo = True
    for _ in range(2):
        tuner = instrument("tuner")
        tuner.home()
        tuner.tune(950)
        assert bench.tuner.wavelength_nm(time.perf_counter()) == pytest.approx(950, abs=0.1)


@pytest.mark.parametrize("bench_options", [{"tuner": "ekspla"}])
def test_ekspla_arrives_and_names_its_faults(instrument, bench):
    tuner = instrument("tuner")
    tuner.tune(812.34)
    assert bench.tuner.wavelength_nm(time.perf_counter()) == 812.3
    bench.tuner.fault_mask = 0x1800
    with pytest.raises(InstrumentError, match="cooling, remote interlock"):
        tuner.poll()


def test_bursts_heat_the_tissue_and_pollute_exactly_the_shots_they_overlap(instrument, bench, events):
    imaging, hifu = Imaging(instrument, bench, [780]), instrument("hifu")
    hifu.prepare(5, 0.5, 0.04)
    while not any(shot[3] for shot in bench.world.shots):
        hifu.burst()
        time.sleep(0.063)
    imaging.take(1)
    imaging.finish()
    bursts = named(events, "hifu_burst")
    assert {(burst["duration_s"], burst["power_w"]) for burst in bursts} == {(0.04, 10.0)}
    wait_until(lambda: bench.world.energy_j == pytest.approx(0.4 * len(bursts)))
    for light, shot in zip(named(events, "light"), bench.world.shots, strict=True):
        overlap_s = max(min(b["t"] + 0.04, light["t"] + 0.002) - max(b["t"], light["t"]) for b in bursts)
        assert shot[3] == (overlap_s > 0) or abs(overlap_s) < 0.001


@pytest.mark.parametrize(
    ("header", "value"), [("OUTP1", False), ("BURS:STAT", False), ("TRIG1:SOUR", "IMM"), ("VOLT", 0.9)]
)
def test_a_change_at_the_generators_panel_is_noticed(instrument, bench, header, value):
    hifu = instrument("hifu")
    hifu.prepare(5, 0.5, 0.04)
    bench.hifu.values[header] = value
    with pytest.raises(InstrumentError, match=header):
        hifu.poll()
    with pytest.raises(InstrumentError, match="not prepared"):
        hifu.burst()


def test_a_stalled_link_delivers_one_burst_at_most(bench, events):
    hifu = make_driver("hifu", bench.settings()["hifu"], timeout_s=1)
    hifu.open()
    hifu.prepare(5, 0.5, 0.04)
    bench.inject("hifu", Fault.STALL)
    for _ in range(3):
        with pytest.raises(InstrumentError):
            hifu.burst()
    hifu.close()
    bench.clear("hifu")
    wait_until(lambda: not bench.hifu.values["OUTP1"])
    assert len(named(events, "hifu_burst")) == 1
    assert not bench.hifu.emitting


def test_a_stage_fault_is_named_and_latched_until_homing(instrument, bench):
    stage = instrument("stage")
    with pytest.raises(InstrumentError, match="homed first"):
        stage.move_to(1)
    stage.home()
    stage.move_to(1.5)
    wait_until(lambda: bench.world.stage_mm == 1.5 and not stage.status().moving)
    bench.inject("stage", Fault.STAGE_FAULT)
    bench.clear("stage")
    with pytest.raises(InstrumentError, match="position error"):
        stage.status()
    stage.home()
    assert stage.status().position_mm == 1.5


def test_homing_has_one_time_limit_in_all(instrument, rig, monkeypatch):
    monkeypatch.setitem(rig["stage"], "home_timeout_s", 0.1)
    stage, asked = instrument("stage"), []
    command = stage._command

    def answer_late(text, *arguments, **options):
        """HOME is answered at the end of its time, with nothing found."""
        asked.append(text)
        return time.sleep(0.1) if text == "HOME @0" else command(text, *arguments, **options)

    monkeypatch.setattr(stage, "_command", answer_late)
    with pytest.raises(InstrumentError, match=r"homing did not end within 0\.1 s"):
        stage.home()
    assert asked[asked.index("HOME @0") :].count("AXISSTATUS(@0)") == 1


def test_a_move_that_ends_short_is_an_error(instrument, bench, monkeypatch):
    stage = instrument("stage")
    stage.home()
    monkeypatch.setattr(bench.stage, "position_mm", lambda _: 0.0)
    stage.move_to(0.1)
    with pytest.raises(InstrumentError, match="did not reach"):
        wait_until(lambda: not stage.status().moving)


def test_the_meter_reports_over_range_and_a_missing_head(instrument, bench):
    meter = instrument("meter")
    meter.start()
    energies_mj = np.linspace(0.07, 2.99, 300)  # every value of the first byte, CR and LF among them
    for energy_mj in (*energies_mj, 0.01, 3.5):
        bench.meter.pulse(energy_mj)
    assert meter.read() == pytest.approx([*energies_mj, math.inf], abs=2e-4)
    bench.meter.head_connected = False
    bench.meter.pulse(1)
    with pytest.raises(InstrumentError, match="no head"):
        meter.read()


def test_a_late_clock_catches_up():
    class SlowOnce(FakeWorld):
        def advance(self, seconds, energy_j):
            time.sleep(0 if self.seconds else 0.5)
            super().advance(seconds, energy_j)

    ticks = []
    with Bench(SlowOnce(), on_tick=lambda: ticks.append(1)) as bench:
        began = time.perf_counter()
        wait_until(lambda: ticks and bench.world.seconds > time.perf_counter() - began - 0.15)
    assert bench.world.seconds == pytest.approx(len(ticks) * 0.05)


def test_a_failure_in_the_world_is_not_lost():
    with pytest.raises(AttributeError), Bench(SimpleNamespace(head=PAPER)) as bench:
        wait_until(lambda: bench.error)


def test_a_fault_must_suit_its_role(bench):
    with pytest.raises(ValueError, match="stage_fault"):
        bench.inject("stage", Fault.INTERLOCK)
    with pytest.raises(ValueError, match="no 'timer'"):
        bench.inject("timer", Fault.CUT)


@pytest.mark.parametrize(
    ("bench_options", "shape", "apertures", "period_s", "bowl_mhz"),
    [
        ({"head": HEADS["paper"]}, (64, 2048), [0, 1, 0, 1], 0.05, 5),
        (
            {"head": HEADS["l11-5v"], "hifu": "tektronix_afg"},
            (128, HEADS["l11-5v"].sampling.samples),
            [0] * 4,
            0.1,
            1.1,
        ),
    ],
)
def test_the_bench_follows_the_head(instrument, bench, events, shape, apertures, period_s, bowl_mhz):
    imaging = Imaging(instrument, bench, [780])
    captures = imaging.take(4)
    assert imaging.scanner.probe == bench.world.head.probe
    assert [(each.samples.shape, each.aperture) for each in captures] == [(shape, n) for n in apertures]
    assert captures[3].echo.shape == (128, bench.world.head.echo_sampling.samples)
    assert np.diff([each.time_s for each in captures]) == pytest.approx(period_s, abs=1e-4)
    hifu = instrument("hifu")
    for frequency_mhz in (bowl_mhz, bowl_mhz / 2):
        hifu.prepare(frequency_mhz, 0.5, 0.001)
        hifu.burst()
    at_resonance, an_octave_below = (burst["power_w"] for burst in named(events, "hifu_burst"))
    assert at_resonance == pytest.approx(10)
    assert an_octave_below < 0.5


@pytest.mark.parametrize("bench_options", [{"laser": "free_running", "tuner": "fixed", "wavelength_nm": 800}])
def test_a_free_running_laser_triggers_the_scanner_and_ignores_stop(instrument, bench, events):
    laser, scanner = instrument("laser"), instrument("scanner")
    assert isinstance(laser, FreeRunningLaser)
    scanner.start(None)
    wavelength_nm, energy_uj = wait_until(lambda: scanner.read(0.1)).samples[0, :2]
    assert (wavelength_nm, energy_uj) == (800, pytest.approx(1000 * pulse_energy_mj(800), rel=0.2))
    scanner.stop()
    laser.stop()
    before = len(named(events, "light"))
    wait_until(lambda: len(named(events, "light")) > before + 2)


@pytest.mark.parametrize(("late_s", "seen_mm"), [(-60, [0.5, 1.5, 2.5, 3]), (60, [0, 0, 0, 3])])
def test_a_late_clock_renders_only_the_end_of_a_move(late_s, seen_mm):
    bench = Bench(FakeWorld())
    began_s = time.perf_counter() - late_s
    bench.stage.position_mm = Trajectory(0, 3, began_s, speed=1 / bench.period_s, acceleration=1e9).position
    for periods, expected_mm in enumerate(seen_mm):
        bench._follow_stage(began_s + (periods + 0.5) * bench.period_s)
        assert bench.world.stage_mm == pytest.approx(expected_mm, abs=1e-3)
