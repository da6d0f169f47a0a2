"""One period of imaging, from Image to Stop: bring the light up, then turn captures into tagged shots."""

import math
from collections.abc import Callable

from ...drivers.roles import Capture, Laser, Meter, Scanner, ScanningTuner, Timer, Tuner
from ..imaging.records import Problem, Setup, Shot
from .burst_timing import BurstTiming
from .calls import LASER, METER, SCANNER, SCANNING_TUNER, TIMER, TUNER, Call, FaultError, Outcome, Task, wait
from .health_monitor import FAULT_AFTER_S, MAX_BACKLOG_S, HealthMonitor
from .rig import Rig
from .tagger import TaggedCapture, Tagger

MAX_WARM_UP_S = 900.0
WARM_UP_POLL_S = 0.05
MAX_SILENCE_S = 1.5  # of the scanner
MAX_TUNING_S = 5.0
SPARE_DWELL_SHOTS = 3  # those just after a move of the tuner are left out
COUNT_EVERY_S = 0.004  # the quickest that a count is asked for again


class ImagingPeriod:
    """`tuner_scans` says whether the tuner steps on each pulse. Shots are numbered from `first_number`."""

    def __init__(
        self,
        rig: Rig,
        setup: Setup,
        monitor: HealthMonitor,
        tuner_scans: bool,
        first_number: int,
        clock: Callable[[], float],
    ) -> None:
        self._rig = rig
        self._setup = setup
        self._monitor = monitor
        self._clock = clock
        self._first_number = first_number
        self.next_number = first_number
        self.activity = "starting"  # what is being waited for; empty once the laser fires
        self.due_s = math.inf  # when a count is next to be read

        self._schedule_nm: list[float] | None = None
        if tuner_scans:  # a frame takes one shot for each aperture, all at one wavelength
            self._schedule_nm = [nm for nm in setup.wavelengths_nm for _ in range(setup.apertures)]
        self.tuner_dwells = not tuner_scans and len(setup.wavelengths_nm) > 1
        self.max_image_gap_s = MAX_TUNING_S if self.tuner_dwells else FAULT_AFTER_S
        self._free_running = bool(monitor.laser_off_switch)
        self._tagger = Tagger(self._schedule_nm, bool(rig.meter), rig.timing, self._free_running)
        self.bursts = BurstTiming(rig.timing, self._tagger.lamp)

        self._lit_s: float | None = None
        self._captured_s = 0.0
        self._tuner_count = 0
        self._miscount: str | None = None
        self._count_every_s = min(COUNT_EVERY_S, 0.25 / setup.rate_hz)
        self._unanswered_counts: dict[str, Call] = {}  # by role
        self._count_asked_s: dict[str, float] = {}

    def run(self) -> Task:
        yield LASER.call(Laser.start_lamp)
        yield from self._prepare_tuner()
        yield from self._warm_laser()
        yield from self._await_services()
        yield from self._start_pulses()
        if self.tuner_dwells:
            yield from self._dwell_on_each_wavelength()

    def add_capture(self, capture: Capture, received_s: float) -> None:
        number = self._first_number + capture.count
        if number < self.next_number:
            self._miscount = "the scanner's count of shots has stuck or gone back"
            return
        self.next_number = number + 1
        self._captured_s = received_s
        self._tagger.add_capture(capture, received_s)

    def add_outcome(self, outcome: Outcome) -> None:
        """Take the answer to a call from `ask_for_counts`, and ignore any other."""
        role = outcome.call.role
        if self._unanswered_counts.get(role) is not outcome.call:
            return
        del self._unanswered_counts[role]
        if role == METER.name:
            self._tagger.add_meter_readings(outcome.value, outcome.began_s, outcome.ended_s)
        elif outcome.value < self._tuner_count:
            self._miscount = "the tuner's count of pulses has gone back"
        else:
            self._tuner_count = outcome.value
            self._tagger.add_tuner_count(outcome.value, outcome.began_s, outcome.ended_s)

    def check(self) -> None:
        """Raise a FaultError if imaging must end."""
        if self._lit_s is None:
            return
        now_s = self._clock()
        if unattended := self._monitor.why_unattended(now_s):
            raise FaultError(unattended)
        if now_s - self._lit_s > self._rig.limits.max_laser_on_s:
            raise FaultError("the laser has been on for limits.max_laser_on_s")
        if now_s - self._captured_s > MAX_SILENCE_S:
            raise FaultError("no shots are coming from the scanner")
        if rate_hz := self._tagger.lamp.other_rate_hz():
            raise FaultError(
                f"the lamp flashes at {rate_hz:.3g} Hz, but timing.rate_hz is {self._setup.rate_hz:g}"
            )
        if self._tagger.in_doubt_too_long(now_s):
            raise FaultError(
                "the scanner, tuner and meter do not agree on the pulses: check the trigger cables, "
                "the meter's trigger level and timing.rate_hz, and that each shot arrives before the next, "
                "which it cannot on an overloaded computer"
            )
        if self._miscount:
            raise FaultError(self._miscount)

    def release_shots(self, reference: int, heating: bool) -> list[Shot]:
        """The shots whose tags are now settled, each marked with these two fields of `Shot`."""
        return [self._shot(tagged, reference, heating) for tagged in self._tagger.release(self._clock())]

    def ask_for_counts(self) -> list[Call]:
        """The calls that will settle more shots. It sets `due_s` for those that it is too soon to make."""
        now_s = self._clock()
        self.due_s = math.inf
        calls = []
        for role, worth_asking_s in self._tagger.counts_wanted().items():
            if role in self._unanswered_counts:
                continue
            ask_s = max(worth_asking_s, self._count_asked_s.get(role, -math.inf) + self._count_every_s)
            if ask_s > now_s:
                self.due_s = min(self.due_s, ask_s)
                continue
            is_meter = role == METER.name
            call = METER.call(Meter.read) if is_meter else SCANNING_TUNER.call(ScanningTuner.pulse_count)
            self._unanswered_counts[role] = call
            self._count_asked_s[role] = now_s
            calls.append(call)
        return calls

    def _prepare_tuner(self) -> Task:
        self.activity = "homing the tuner"
        yield from self._monitor.by_hand.make(TUNER.call(Tuner.home))
        if self._schedule_nm:
            yield SCANNING_TUNER.call(ScanningTuner.start_scan, self._schedule_nm)
        else:
            yield from self._tune(self._setup.wavelengths_nm[0])

    def _warm_laser(self) -> Task:
        self.activity = "warming the laser"
        give_up_s = self._clock() + MAX_WARM_UP_S
        while True:
            outcome = yield LASER.call(Laser.is_warm)
            if outcome.value:
                return
            if self._clock() > give_up_s:
                raise FaultError("the laser did not warm up")
            yield from wait(self._clock, WARM_UP_POLL_S)

    def _await_services(self) -> Task:
        while name := self._monitor.unready_service():
            self.activity = f"preparing the {name} (the first run compiles code)"
            yield
        # One that has compiled for long is still reading the statuses that queued up meanwhile.
        give_up_s = self._clock() + MAX_BACKLOG_S
        while self._monitor.why_unattended(self._clock()) and self._clock() < give_up_s:
            yield

    def _start_pulses(self) -> Task:
        """Whatever triggers the Q-switch starts last, so that every count begins with the same pulse."""
        delay_us = self._rig.timing.qswitch_delay_us
        if self._rig.meter:
            yield METER.call(Meter.start)
        yield LASER.call(Laser.allow_pulses)
        if self._free_running:
            yield SCANNER.call(Scanner.start, None)
        elif self._rig.timer:
            yield SCANNER.call(Scanner.start, None)
            yield TIMER.call(Timer.start, delay_us)
        else:
            yield SCANNER.call(Scanner.start, delay_us)
        self._lit_s = self._captured_s = self._clock()
        self.activity = ""

    def _dwell_on_each_wavelength(self) -> Task:
        """Go round the wavelengths for ever, staying at each for a whole average."""
        setup = self._setup
        dwell_s = (setup.apertures * setup.averages + SPARE_DWELL_SHOTS) / setup.rate_hz
        first_nm, *others_nm = setup.wavelengths_nm
        while True:
            for wavelength_nm in (*others_nm, first_nm):
                yield from wait(self._clock, dwell_s)
                yield from self._tune(wavelength_nm)

    def _tune(self, wavelength_nm: float) -> Task:
        self._tagger.dwell(None, self._clock())
        yield from self._monitor.by_hand.make(TUNER.call(Tuner.tune, wavelength_nm))
        self._tagger.dwell(wavelength_nm, self._clock())

    def _shot(self, tagged: TaggedCapture, reference: int, heating: bool) -> Shot:
        problem = tagged.problem
        energy_mj = 0.0
        if not problem:
            energy_mj = self._checked_energy_mj(tagged)
            if self.bursts.may_have_overlapped(tagged.time_s):
                problem = Problem.HIFU
        if tagged.time_s <= self._monitor.at_rest_since_s:
            problem = Problem.MOVING
        return Shot(
            number=self._first_number + tagged.capture.count,
            time_s=tagged.time_s,
            received_s=tagged.received_s,
            wavelength_nm=tagged.wavelength_nm,
            aperture=tagged.capture.aperture,
            energy_mj=energy_mj,
            stage_mm=self._monitor.stage_mm,
            problem=problem,
            reference=reference,
            heating=heating,
            samples=tagged.capture.samples,
            echo=tagged.capture.echo,
        )

    def _checked_energy_mj(self, tagged: TaggedCapture) -> float:
        energy_mj = self._rig.pulse_energy_mj(tagged.wavelength_nm, tagged.reading_mj)
        if math.isinf(energy_mj):
            raise FaultError("a laser pulse was over the meter's range: see meter.range_mj")
        if not energy_mj <= self._rig.limits.max_pulse_energy_mj:  # which also refuses NaN
            raise FaultError(f"a laser pulse had {energy_mj:.1f} mJ, over limits.max_pulse_energy_mj")
        return energy_mj
