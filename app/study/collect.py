"""Carry out a study's steps on a rig, real or simulated."""

import math
import time
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from ...drivers.roles import ScanningTuner
from ..control.files import checked, to_tables
from ..control.messages import Arm, Event, Image, Move, Start, State
from ..control.plan import Plan, check_plan
from ..control.rig import Imaging, Rig
from ..control.stopping import KEEP_OUT
from ..imaging.processor import SAME_PLACE_MM
from ..imaging.records import Shot
from ..pipeline.client import Client, RigFaultError
from ..pipeline.session import launch
from .gather import Gatherer
from .schedule import Step, lesion_state, record_lesion
from .status import disk_bytes, require_disk, scan_length
from .store import Acquisition, Study, list_nm

FIRST_IMAGE_S = 15.0  # from the first shot
PATIENCE_S = 30.0  # with no shot worth keeping, beyond a whole round of the wavelengths


def collect(
    study: Study,
    rig: Rig,
    steps: Sequence[Step],
    settle_s: float,
    say: Callable[[str], object],
    on_shot: Callable[[], object],
) -> None:
    """Everything that can be refused is refused before any instrument is opened."""
    for nm in (min(study.wavelengths_nm), max(study.wavelengths_nm)):
        checked(to_tables(rig) | {"imaging": {"wavelengths_nm": [nm]}}, Rig, "the study's wavelengths")
    if plans := [step.sonicate for step in steps if step.sonicate]:
        check_plan(replace(plans[0], sonication=tuple(plan.sonication[0] for plan in plans)), rig)
    require_disk(study, sum(disk_bytes(study.design, len(step.wavelengths_nm)) for step in steps))
    study.admit(rig.simulated, "the rig")
    with launch() as run:
        client = run.connect(rig, log=study.path / "rig-log.jsonl", shots=True)
        Collector(study, rig, client, say, on_shot).carry_out(steps, settle_s)


class Collector:
    """The laser is on only while shots are wanted, and each start counts towards one `max_laser_on_s`."""

    def __init__(
        self,
        study: Study,
        rig: Rig,
        client: Client,
        say: Callable[[str], object],
        on_shot: Callable[[], object],
    ) -> None:
        self._study, self._rig, self._client, self._say, self._on_shot = study, rig, client, say, on_shot
        self._laser_left_s = rig.limits.max_laser_on_s
        self._scans = isinstance(rig.instruments()["tuner"], ScanningTuner)

    def carry_out(self, steps: Sequence[Step], settle_s: float) -> None:
        client = self._client
        client.wait(lambda: client.ready_for(Image))
        stage_mm = self._recorded_stage_mm(steps[0].acquisition.block)
        if stage_mm is None:
            client.wait(lambda: False, 0.5)  # for the stage to report
            stage_mm = client.status.stage_mm
            if self._rig.stage and any(step.sonicate for step in steps):
                self._move(stage_mm)  # a plan homes the stage, which must not change what this position means
        for step in steps:
            if step.sonicate:
                self._sonicate(step.acquisition, step.sonicate)
                self._say(f"Letting the tissue settle for {settle_s:g} s")
                client.wait(lambda: False, settle_s)
            elif lesion_state(step.acquisition) != "made":
                record_lesion(step.acquisition, "made")
            if abs(client.status.stage_mm - stage_mm) > SAME_PLACE_MM:
                self._move(stage_mm)
            left_nm = step.wavelengths_nm
            while left_nm:
                wavelength_s = 2 * self._study.design.averages / self._rig.timing.rate_hz
                self._require_laser(wavelength_s)
                count = min(scan_length(self._study.design.averages), int(self._laser_left_s / wavelength_s))
                self._scan(step.acquisition, left_nm[:count])
                left_nm = left_nm[count:]

    def _recorded_stage_mm(self, block: str) -> float | None:
        """A block is always imaged from one place, so that its labels and photograph line up."""
        return next((each.stage_mm for each in self._study.steps(block) if each.wavelengths_nm), None)

    def _move(self, stage_mm: float) -> None:
        client = self._client
        self._say(f"Moving the stage to the block's imaging position, {stage_mm:.2f} mm")
        try:
            client.send(Move(stage_mm))
            client.wait(lambda: not client.status.activity)
        finally:
            client.stop()

    def _require_laser(self, seconds: float) -> None:
        if self._laser_left_s < seconds:
            raise RigFaultError(
                "going on would keep the laser on past limits.max_laser_on_s "
                f"({self._rig.limits.max_laser_on_s:g} s): what is finished is saved; collect again to resume"
            )

    def _light(self, imaging: Imaging) -> float:
        """Start imaging, and return when. Shots from before then may still be on their way."""
        client = self._client
        client.poll(0.05)  # catch up, after saving
        client.wait(lambda: client.ready_for(Image))
        client.send(Image(imaging))
        return client.status.time_s

    def _scan(self, acquisition: Acquisition, wavelengths_nm: tuple[float, ...]) -> None:
        client, design, min_snr_db = self._client, self._study.design, self._rig.imaging.min_snr_db
        gatherer = Gatherer(wavelengths_nm, design.averages, min_snr_db)
        # A tuner that cannot scan dwells for as long as the live average takes; the margin covers lost shots.
        live = 1 if self._scans else min(math.ceil(1.05 * design.averages), 1000)
        patience_s = PATIENCE_S + 2 * live * len(wavelengths_nm) / self._rig.timing.rate_hz
        self._say(f"{acquisition}: {list_nm(wavelengths_nm)}")
        shot_s = kept_s = None
        try:
            began_s = self._light(
                Imaging(wavelengths_nm=wavelengths_nm, averages=live, min_snr_db=min_snr_db)
            )
            for news in client.follow(lambda: gatherer.done):
                if not isinstance(news, Shot) or news.time_s < began_s:
                    continue
                self._laser_left_s -= news.time_s - (shot_s or news.time_s)
                shot_s, kept_s = news.time_s, kept_s or news.time_s
                if gatherer.add(news):
                    kept_s = shot_s
                    self._on_shot()
                if not gatherer.done:
                    self._require_laser(0)
                if shot_s - kept_s > patience_s:
                    short_nm = [nm for nm in wavelengths_nm if nm not in gatherer.complete_nm]
                    causes = ", ".join(problem for problem, _ in gatherer.rejected.most_common(2))
                    raise RigFaultError(f"no usable shots at {list_nm(short_nm)}: {causes or 'none came'}")
        finally:
            try:
                client.stop()
            finally:
                self._save(acquisition, gatherer)

    def _save(self, acquisition: Acquisition, gatherer: Gatherer) -> None:
        if not (status := self._client.status).setup:
            return
        setup = replace(status.setup, grid=self._study.grid)
        notes = {
            "unix_time_s": time.time(),
            "stage_mm": status.stage_mm,
            "focusing": msgspec.to_builtins(setup.focusing),
            "shots_rejected_in_scan": {problem.value: count for problem, count in gatherer.rejected.items()},
        }
        for nm in gatherer.complete_nm:
            images, bmode = gatherer.images(setup, nm, self._study.design.all_averages)
            if bmode is not None and acquisition.bmode() is None:
                acquisition.add_bmode(bmode, **notes)
            acquisition.add_images(nm, images, **notes)

    def _sonicate(self, acquisition: Acquisition, plan: Plan) -> None:
        client, sonication, ended = self._client, plan.sonication[0], None
        self._require_laser(sonication.max_time_s + sonication.cooling_s + FIRST_IMAGE_S)
        self._say(f"{acquisition.block}: making lesion {acquisition.name}")
        try:
            self._light(self._rig.imaging)
            client.wait(lambda: not client.status.activity)
            lit_s = client.now_s()
            client.wait(lambda: client.ready_for(Arm), FIRST_IMAGE_S)
            client.send(Arm(plan))
            record_lesion(acquisition, "begun", plan)
            client.send(Start())
            for news in client.follow(lambda: client.status.state is not State.SONICATING):
                ended = news if isinstance(news, Event) and news.kind == "sonication_ended" else ended
            for news in client.follow(lambda: False, 0 if ended else 0.5):  # a status can overtake its events
                ended = news if isinstance(news, Event) and news.kind == "sonication_ended" else ended
        finally:
            client.stop()
        self._laser_left_s -= client.now_s() - lit_s
        record_lesion(acquisition, "made", plan)
        if ended:
            self._say(ended.text)
            if ended.details["reason"] == KEEP_OUT:
                raise RigFaultError(f"the plan ended at lesion {acquisition.name}: {KEEP_OUT}")
