"""One spell of imaging: bring the light up, then turn captures into tagged shots."""

import math
from collections import deque
from collections.abc import Callable

from ...drivers.roles import Capture
from ..imaging.records import Problem, Shot
from .calls import Call, FaultError, Outcome, Task
from .rig import RECEPTION_S, Rig
from .tagger import Tagged, Tagger
from .watch import LATCH_S, Watch

MAX_WARM_UP_S = 900.0
MAX_SILENCE_S = 1.5
MAX_TUNING_S = 5.0
REMEMBERED_S = 3.0  # of bursts: longer than any shot can be on its way
COUNTERS = {"tuner": "pulse_count", "meter": "read"}


class Acquisition:
    def __init__(
        self, rig: Rig, watch: Watch, scans: bool, first_number: int, clock: Callable[[], float]
    ) -> None:
        self._rig, self._watch, self._clock = rig, watch, clock
        self.next_number = self._first_number = first_number
        wavelengths_nm = rig.imaging.wavelengths_nm
        # Two shots at each wavelength, one for each half of the array.
        self._schedule_nm = [nm for nm in wavelengths_nm for _ in range(2)] if scans else None
        self.period_s = 1 / rig.timing.rate_hz
        self.tagger = Tagger(self._schedule_nm, bool(rig.meter), rig.timing)
        self.dwells = not scans and len(wavelengths_nm) > 1
        self.activity = "starting"
        self.lit_s: float | None = None
        self.patience_s = MAX_TUNING_S if self.dwells else LATCH_S  # for the next image
        self.due_s = math.inf
        # When HIFU may have been on.
        self.bursts: deque[tuple[float, float]] = deque(maxlen=round(REMEMBERED_S / self.period_s))
        self._ask_every_s = min(0.004, self.period_s / 4)
        self._tuner_count = 0
        self._miscount: str | None = None
        self._captured_s = 0.0
        self._asking: dict[str, Call] = {}
        self._asked_s = dict.fromkeys(COUNTERS, 0.0)

    def run(self) -> Task:
        rig, wavelengths_nm = self._rig, self._rig.imaging.wavelengths_nm
        yield Call("laser", "start_lamp")
        self.activity = "homing the tuner"
        yield Call("tuner", "home")
        if self._schedule_nm:
            yield Call("tuner", "start_scan", (self._schedule_nm,))
        else:
            yield from self._tune(wavelengths_nm[0])
        self.activity = "warming the laser"
        give_up_s = self._clock() + MAX_WARM_UP_S
        while not (yield Call("laser", "is_warm")).value:
            if self._clock() > give_up_s:
                raise FaultError("the laser did not warm up")
            yield from self._wait(0.05)
        while name := self._watch.unready():
            self.activity = f"preparing the {name} (the first run compiles code)"
            yield
        if rig.meter:
            yield Call("meter", "start")
        yield Call("laser", "allow_pulses")
        delay_us = rig.timing.qswitch_delay_us
        yield Call("scanner", "start", (None if rig.timer else delay_us,))
        if rig.timer:
            yield Call("timer", "start", (delay_us,))
        self.lit_s = self._captured_s = self._clock()
        self.activity = ""
        while self.dwells:
            for wavelength_nm in (*wavelengths_nm[1:], wavelengths_nm[0]):
                yield from self._wait((2 * rig.imaging.averages_at(rig.timing.rate_hz) + 3) * self.period_s)
                yield from self._tune(wavelength_nm)

    def capture(self, capture: Capture, received_s: float) -> None:
        if (number := self._first_number + capture.count) < self.next_number:
            self._miscount = "the scanner's count of shots has stuck or gone back"
            return
        self._captured_s, self.next_number = received_s, number + 1
        self.tagger.capture(capture, received_s)

    def outcome(self, outcome: Outcome) -> None:
        role = outcome.call.role
        if self._asking.get(role) is outcome.call:
            del self._asking[role]
            if role == "meter":
                self.tagger.readings(outcome.value, outcome.began_s, outcome.ended_s)
            elif outcome.value < self._tuner_count:
                self._miscount = "the tuner's count of pulses has gone back"
            else:
                self._tuner_count = outcome.value
                self.tagger.count(role, outcome.value, outcome.began_s, outcome.ended_s)

    def step(self) -> list[Call | Shot]:
        """The shots whose tags are settled, and the calls that will settle more."""
        now_s = self._clock()
        if problem := self._trouble(now_s):
            raise FaultError(problem)
        out: list[Call | Shot] = [self._shot(tagged) for tagged in self.tagger.release(now_s)]
        self.due_s = math.inf
        for role, from_s in self.tagger.wanted().items():
            if role in self._asking:
                continue
            if (from_s := max(from_s, self._asked_s[role] + self._ask_every_s)) > now_s:
                self.due_s = min(self.due_s, from_s)
            else:
                self._asked_s[role], self._asking[role] = now_s, Call(role, COUNTERS[role])
                out.append(self._asking[role])
        return out

    def _trouble(self, now_s: float) -> str | None:
        if self.lit_s is None:
            return None
        if absent := self._watch.absent(now_s):
            return absent
        if now_s - self.lit_s > self._rig.limits.max_laser_on_s:
            return "the laser has been on for limits.max_laser_on_s"
        if now_s - self._captured_s > MAX_SILENCE_S:
            return "no shots are coming from the scanner"
        if self.tagger.hopeless(now_s):
            return (
                "the scanner, tuner and meter do not agree on the pulses: check the trigger cables, "
                "the meter's trigger level and timing.rate_hz, and that each shot arrives before the next, "
                "which it cannot on an overloaded computer"
            )
        return self._miscount

    def _shot(self, tagged: Tagged) -> Shot:
        capture, problem, time_s, energy_mj = tagged.capture, tagged.problem, tagged.time_s, 0.0
        if not problem:
            energy_mj = self._rig.pulse_energy_mj(tagged.wavelength_nm, tagged.reading_mj)
            if math.isinf(energy_mj):
                raise FaultError("a laser pulse was over the meter's range: see meter.range_mj")
            if not energy_mj <= self._rig.limits.max_pulse_energy_mj:
                raise FaultError(f"a laser pulse had {energy_mj:.1f} mJ, over limits.max_pulse_energy_mj")
            if any(time_s < end and start < time_s + RECEPTION_S for start, end in self.bursts):
                problem = Problem.HIFU
        return Shot(
            number=self._first_number + capture.count,
            time_s=time_s,
            received_s=tagged.received_s,
            wavelength_nm=tagged.wavelength_nm,
            aperture=capture.aperture,
            energy_mj=energy_mj,
            stage_mm=self._watch.stage_mm,
            problem=problem if time_s > self._watch.at_rest_since_s else Problem.MOVING,
            samples=capture.samples,
            echo=capture.echo,
        )

    def _tune(self, wavelength_nm: float) -> Task:
        self.tagger.dwell(None, self._clock())
        yield Call("tuner", "tune", (wavelength_nm,))
        self.tagger.dwell(wavelength_nm, self._clock())

    def _wait(self, seconds: float) -> Task:
        end_s = self._clock() + seconds
        while self._clock() < end_s:
            yield
