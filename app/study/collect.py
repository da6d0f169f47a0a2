"""Carry out a study's steps on a rig, real or simulated."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...drivers.registry import driver_class
from ..common.settings import checked, to_tables
from ..control.endings import EndReason
from ..control.messages import Arm, Event, EventKind, Image, Move, PlanFinished, Start, State
from ..control.plan import Plan, check_plan_file
from ..control.rig import Imaging, Rig
from ..imaging.drawing import Point
from ..imaging.records import Setup, Shot
from ..pipeline.client import Client, RigFaultError
from ..pipeline.session import launch
from .gather import Gatherer, warm_up
from .schedule import Step, lesion_state, record_lesion
from .status import USUAL_APERTURES, disk_bytes, require_disk, scan_length
from .store import Acquisition, Study, list_nm

FIRST_IMAGE_S = 15.0  # from the first shot
PATIENCE_S = 30.0  # with no shot worth keeping, beyond a whole round of the wavelengths
STEP_ENDED = "a step of the study ended"  # for the log


@contextmanager
def _connected(rig: Rig, log: Path, record: Path | None) -> Iterator[Client]:
    with launch() as run:
        yield run.connect(rig, log=log, shots=not record, record=record)


class Collector:
    """The laser is on only while shots are wanted, and all its starts share one `max_laser_on_s`."""

    _client: Client

    def __init__(
        self,
        study: Study,
        rig: Rig,
        say: Callable[[str], object],
        on_frame: Callable[[], object],
        connect: Callable[[Rig, Path, Path | None], AbstractContextManager[Client]] = _connected,
    ) -> None:
        self._study = study
        self._rig = rig
        self._say = say
        self._on_frame = on_frame
        self._connect = connect
        self._laser_left_s = rig.limits.max_laser_on_s
        self._tuner_can_scan = hasattr(driver_class("tuner", rig.tuner["driver"]), "start_scan")

    def carry_out(self, steps: Sequence[Step], settle_s: float = 0.0) -> None:
        self._check(steps)
        log = self._study.path / "rig-log.jsonl"
        for step in steps:
            acquisition = step.acquisition
            if plan := step.sonicate:
                sonication = plan.sonication[0]
                self._require_laser(sonication.max_time_s + sonication.cooling_s + FIRST_IMAGE_S)
                (folder := self._study.path / "recordings").mkdir(exist_ok=True)
                name = f"{acquisition.block}-lesion-{acquisition.name}-{time.strftime('%Y%m%d-%H%M%S')}"
                with self._connect(self._rig, log, folder / name) as self._client:
                    self._sonicate(acquisition, plan)
            elif lesion_state(acquisition) != "made":
                record_lesion(acquisition, "made")
            with self._connect(self._rig, log, None) as self._client:
                self._position(acquisition.block)
                if plan:
                    self._say(f"Letting the tissue settle for {settle_s:g} s")
                    self._client.wait(lambda: False, settle_s)
                self._acquire(acquisition, step.wavelengths_nm)

    def _check(self, steps: Sequence[Step]) -> None:
        """Whatever can be refused is refused before any instrument is opened."""
        study, rig = self._study, self._rig
        for nm in (min(study.wavelengths_nm), max(study.wavelengths_nm)):
            tables = to_tables(rig) | {"imaging": {"wavelengths_nm": [nm]}}
            try:
                checked(tables, Rig, "the rig").check()
            except ValueError as error:
                raise ValueError(f"the study's wavelengths do not suit this rig: {error}") from error
        if plans := [step.sonicate for step in steps if step.sonicate]:
            check_plan_file(replace(plans[0], sonication=tuple(plan.sonication[0] for plan in plans)), rig)
        require_disk(study, sum(disk_bytes(study.design, len(step.wavelengths_nm)) for step in steps))
        study.admit(rig.simulated, "the rig")

    def _position(self, block: str) -> None:
        """A block is always imaged from one place, so that its labels and photograph line up."""
        client = self._client
        client.wait(lambda: client.ready_for(Image))
        if not self._rig.stage:
            return
        imaged = (each.stage_mm for each in self._study.steps(block) if each.wavelengths_nm)
        stage_mm = next(imaged, client.status.stage_mm)
        self._say(f"Imaging {block} with the stage at {stage_mm:.2f} mm")
        try:
            client.send(Move(stage_mm))  # even to where it is: a position means nothing until it is homed
            client.wait(lambda: not client.status.activity)
        finally:
            client.stop(STEP_ENDED)

    def _acquire(self, acquisition: Acquisition, wavelengths_nm: tuple[float, ...]) -> None:
        averages = self._study.design.averages
        wavelength_s = self._apertures * averages / self._rig.timing.rate_hz
        while wavelengths_nm:
            self._require_laser(wavelength_s)
            count = min(scan_length(averages, self._apertures), int(self._laser_left_s / wavelength_s))
            self._scan(acquisition, wavelengths_nm[:count])
            wavelengths_nm = wavelengths_nm[count:]

    @property
    def _apertures(self) -> int:
        """The shots in one frame. Without a description from the scanner, it allows for the usual."""
        setup = self._client.status.setup
        return setup.apertures if setup else USUAL_APERTURES

    def _require_laser(self, seconds: float) -> None:
        if self._laser_left_s < seconds:
            raise RigFaultError(
                "going on would keep the laser on past limits.max_laser_on_s "
                f"({self._rig.limits.max_laser_on_s:g} s): what is finished is saved; collect again to resume"
            )

    def _light(self, imaging: Imaging | None) -> float:
        """Start imaging, and return when. Shots from before then may still be on their way."""
        client = self._client
        client.poll(0.05)  # catch up, after saving
        client.wait(lambda: client.ready_for(Image))
        client.send(Image(imaging))
        return client.status.time_s

    def _scan(self, acquisition: Acquisition, wavelengths_nm: tuple[float, ...]) -> None:
        """Take these wavelengths in one start of the laser, and save whichever get finished."""
        client = self._client
        averages = self._study.design.averages
        min_snr_db = self._rig.imaging.min_snr_db
        # A tuner that cannot scan dwells for as long as the live average takes; the margin covers lost shots.
        scans = self._tuner_can_scan and not client.status.laser_off_switch
        dwell_frames = 1 if scans else min(math.ceil(1.05 * averages), 1000)
        imaging = Imaging(wavelengths_nm=wavelengths_nm, averages=dwell_frames, min_snr_db=min_snr_db)
        self._say(f"{acquisition}: {list_nm(wavelengths_nm)}")
        warm_up()
        gatherer = None
        try:
            began_s = self._light(imaging)
            setup = replace(
                self._setup(), wavelengths_nm=wavelengths_nm, averages=averages, min_snr_db=min_snr_db
            )
            gatherer = Gatherer(setup)
            self._gather(gatherer, began_s, patience_s=PATIENCE_S + dwell_frames * setup.sweep_s)
        finally:
            try:
                client.stop(STEP_ENDED)
            finally:
                if gatherer and gatherer.complete_nm:
                    self._save(acquisition, gatherer)

    def _setup(self) -> Setup:
        client = self._client
        client.wait(lambda: client.status.setup is not None)
        assert client.status.setup
        return client.status.setup

    def _gather(self, gatherer: Gatherer, began_s: float, patience_s: float) -> None:
        """Follow the shots from `began_s` on, until there are enough, or none is kept for `patience_s`."""
        client = self._client
        last_shot_s = None
        last_kept_s = None
        for shot in client.follow(lambda: gatherer.done):
            if not isinstance(shot, Shot) or shot.time_s < began_s:
                continue
            if last_shot_s is not None:
                self._laser_left_s -= shot.time_s - last_shot_s
            last_shot_s = shot.time_s
            frames = gatherer.frames
            kept = gatherer.add(shot)
            if gatherer.frames > frames:
                self._on_frame()
            # A person may take any time to set a wavelength.
            if kept or last_kept_s is None or client.status.operator_tasks:
                last_kept_s = shot.time_s
            if not gatherer.done:
                self._require_laser(0)
            if shot.time_s - last_kept_s > patience_s:
                short_nm = [nm for nm in gatherer.setup.wavelengths_nm if nm not in gatherer.complete_nm]
                causes = ", ".join(problem for problem, _ in gatherer.rejected.most_common(2))
                raise RigFaultError(f"no usable shots at {list_nm(short_nm)}: {causes or 'none came'}")

    def _save(self, acquisition: Acquisition, gatherer: Gatherer) -> None:
        study = self._study
        study.adopt_grid(gatherer.setup.grid)
        acquisition = study.acquisition(acquisition.block, acquisition.name)  # on that grid
        notes = {
            "unix_time_s": time.time(),
            "stage_mm": self._client.status.stage_mm,
            "focusing": msgspec.to_builtins(gatherer.setup.focusing),
            "shots_rejected_in_scan": {problem.value: count for problem, count in gatherer.rejected.items()},
        }
        for nm in gatherer.complete_nm:
            images, bmode = gatherer.images(nm, study.grid, study.design.all_averages)
            if bmode is not None and acquisition.bmode() is None:
                acquisition.add_bmode(bmode, **notes)
            acquisition.add_images(nm, images, **notes)

    def _sonicate(self, acquisition: Acquisition, plan: Plan) -> None:
        client = self._client
        self._say(f"{acquisition.block}: making lesion {acquisition.name}")
        try:
            self._light(None)
            client.wait(lambda: not client.status.activity)
            lit_s = client.now_s()
            client.wait(lambda: client.ready_for(Arm), FIRST_IMAGE_S)
            client.send(Arm(plan))
            record_lesion(acquisition, "begun", plan)
            client.send(Start())
            news = client.follow(lambda: client.status.state is not State.SONICATING)
            events = [each for each in news if isinstance(each, Event) and each.text]
        finally:
            client.stop(STEP_ENDED)
        # A status can overtake the events that led to it.
        events += [each for each in client.poll() if isinstance(each, Event)]
        self._laser_left_s -= client.now_s() - lit_s
        self._conclude(acquisition, plan, events)

    def _focus_in_tissue(self) -> list[Point]:
        """Where the HIFU is aimed now: one point, or none if the rig does not know its focus."""
        status = self._client.status
        if status.focus_mm is None:
            return []
        x_mm, z_mm = status.focus_mm
        return [(x_mm + status.stage_mm, z_mm)]

    def _conclude(self, acquisition: Acquisition, plan: Plan, events: list[Event]) -> None:
        """Record the lesion if HIFU was fired, and raise unless its plan went as planned."""
        name = acquisition.name
        ended = next((each for each in events if each.kind == EventKind.SONICATION_ENDED), None)
        if ended:
            record_lesion(acquisition, "made", plan, self._focus_in_tissue())
            self._say(ended.text.replace("Sonication 1", f"Sonication {name}"))
            if (reason := EndReason.of(ended.details)).ends_plan:
                raise RigFaultError(f"the plan ended at lesion {name}: {reason}")
        for event in events:
            if event.kind == EventKind.PLAN_FINISHED and not PlanFinished.of(event).as_planned:
                raise RigFaultError(f"at lesion {name}: {event.text}")
