import shutil
from collections import namedtuple
from contextlib import nullcontext

import numpy as np
import pytest
from msgspec.structs import replace
from support import operator, processes
from support.instruments import wait_until

from lesionscope.app.control.endings import EndReason
from lesionscope.app.control.messages import Arm, Event, Image, Move, Start, State, Status
from lesionscope.app.control.plan import Line, Plan, Sonication
from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.beamforming.beamformer import Beamformer
from lesionscope.app.imaging.beamforming.focusing import BathFocusing
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.imaging.records import Problem, Shot
from lesionscope.app.pipeline.client import Client, RigFaultError
from lesionscope.app.study.collect import Collector
from lesionscope.app.study.schedule import current_block, next_steps, retake_step
from lesionscope.app.study.store import Design, Study
from lesionscope.drivers.probe import L7_4, Sampling

SAMPLING, GRID = Sampling(20.832, 256), Grid(40, 64, top_mm=4)
WAVELENGTHS_NM = tuple(range(700, 810, 10))
PLAN = Plan(sonication=tuple(Sonication(x_mm=x, power_w=2, max_time_s=3) for x in (-5, 5)))
RIG = replace(operator.rig(), tuner={"driver": "galil"})
# A point at x = 1 mm, z = 5 mm
LAG_US = (
    np.arange(256) / SAMPLING.rate_mhz
    - np.hypot(L7_4.element_x_mm - 1, 5)[:, None] / 1.5
    - L7_4.lens_delay_us
)
BURST = np.exp(-0.5 * (LAG_US / 0.15) ** 2) * np.cos(2 * np.pi * 5 * LAG_US)


class ScriptedClient(Client):
    """A controller in virtual time. The source's strength per mJ is a tenth of its wavelength."""

    lost = False
    _secret = None  # so that nobody is asked to set anything by hand

    def __init__(self, spoil=lambda shot: shot, reason="the time cap was reached"):
        self.status, self.spoil, self.reason = Status(time_s=0, state=State.SAFE), spoil, reason
        self.commands, self.shots, self._rng = [], [], np.random.default_rng(0)

    def sent(self, kind):
        return [each for each in self.commands if isinstance(each, kind)]

    def now_s(self):
        return self.status.time_s

    def ready_for(self, kind):
        return True

    def wait(self, until, seconds=None):
        assert seconds is not None or until()

    def stop(self, why=None):
        self._set(state=State.SAFE)

    def send(self, command):
        self.commands.append(command)
        match command:
            case Image(imaging):
                setup = (imaging or Imaging()).setup(
                    (L7_4, SAMPLING, SAMPLING), BathFocusing(), 20, simulated=True, apertures=2
                )
                self._set(state=State.IMAGING, setup=setup)
            case Move(stage_mm):
                self._set(stage_mm=stage_mm)
            case Arm(plan):
                self._set(stage_mm=plan.sonication[0].x_mm)
            case Start():
                self._set(state=State.SONICATING)

    def poll(self, timeout_s=0):
        if self.status.state is State.SAFE:
            return []
        self._set(time_s=self.now_s() + 0.05)
        number, wavelengths_nm = len(self.shots), self.status.setup.wavelengths_nm
        nm, half, energy_mj = (
            wavelengths_nm[number // 2 % len(wavelengths_nm)],
            number % 2,
            self._rng.uniform(5, 15),
        )
        samples = BURST.reshape(2, 64, -1)[half] * nm / 10 * energy_mj + self._rng.normal(0, 5, (64, 256))
        times = {"time_s": self.now_s(), "received_s": self.now_s()}
        shot = Shot(
            number=number,
            wavelength_nm=nm,
            aperture=half,
            energy_mj=energy_mj,
            stage_mm=self.status.stage_mm,
            samples=samples.round().astype(np.int16),
            echo=(1000 * BURST).astype(np.int16) if number % 4 == 3 else None,
            **times,
        )
        self.shots.append(self.spoil(shot))
        if self.status.state is State.SONICATING:
            self._set(state=State.IMAGING)
            return [Event(self.now_s(), "sonication_ended", "It ended", {"reason": self.reason})]
        return self.shots[-1:]

    def _set(self, **fields):
        self.status = replace(self.status, **fields)


@pytest.fixture
def study(tmp_path):
    design = Design(wavelengths_nm=WAVELENGTHS_NM, averages=9, fewer_averages=(1,), lesions=2, grid=GRID)
    return Study.create(tmp_path / "study", design)


def collect(study, client=None, rig=None, steps=None, **options):
    client, steps = client or ScriptedClient(), steps or next_steps(study, "a", **options)
    Collector(study, rig or RIG, print, int, lambda *_: nullcontext(client)).carry_out(steps)
    return client


def failing_at(number):
    def spoil(shot):
        if shot.number == number:
            raise RigFaultError("the scanner is not answering")
        return shot

    return spoil


def test_a_new_study_takes_the_grid_of_a_rig_with_one_aperture(tmp_path):
    def whole_frame(shot):
        samples = (BURST * 70 * shot.energy_mj).astype(np.int16)
        return replace(shot, aperture=0, samples=samples)

    class OneAperture(ScriptedClient):
        def send(self, command):
            super().send(command)
            if self.status.setup:
                self._set(setup=replace(self.status.setup, apertures=1, grid=GRID))

    study = Study.create(tmp_path / "study", Design(wavelengths_nm=(700.0,), averages=9))
    client = collect(study, OneAperture(whole_frame))
    image = Study(study.path).acquisition("a", 0).images()[0]
    unit = Beamformer(L7_4, SAMPLING, GRID, BathFocusing())(BURST.astype(np.float32))
    assert Study(study.path).grid == GRID and len(client.shots) == 9
    np.testing.assert_allclose(image, 70 * unit, atol=unit.max())


def test_only_sound_shots_are_averaged_and_divided_by_their_energy(study):
    def spoil(shot):
        if shot.number % 7 == 0:
            return replace(shot, samples=shot.samples * 5, problem=Problem.WAVELENGTH)
        if shot.number % 11 == 0:
            return replace(shot, samples=np.random.default_rng(0).integers(-20, 20, (64, 256), np.int16))
        return replace(shot, samples=shot.samples + 9000) if shot.number % 13 == 0 else shot

    client, acquisition = collect(study, ScriptedClient(spoil)), study.acquisition("a", 0)
    unit = Beamformer(L7_4, SAMPLING, GRID, BathFocusing())(BURST.astype(np.float32))
    images = acquisition.images()
    np.testing.assert_allclose(
        images.max(axis=(1, 2)), np.array(WAVELENGTHS_NM) / 10 * unit.max(), rtol=0.005
    )
    row, column = np.unravel_index(images[0].argmax(), GRID.shape)
    assert (GRID.x_mm[column], GRID.z_mm[row]) == pytest.approx((1, 5), abs=0.4)
    errors = [acquisition.images(averages=n) - np.multiply.outer(WAVELENGTHS_NM, unit) / 10 for n in (1, 9)]
    assert 2.4 < errors[0].std() / errors[1].std() < 4
    assert acquisition.bmode().any()
    assert [len(each.imaging.wavelengths_nm) for each in client.sent(Image)] == [9, 2]
    assert not client.sent(Arm | Start)
    assert client.status.state is State.SAFE


def test_a_fault_keeps_each_finished_wavelength_and_the_rest_resumes(study):
    client = ScriptedClient(failing_at(8 * 18 + 8))  # four wavelengths into the last sweep
    with pytest.raises(RigFaultError, match="scanner"):
        collect(study, client)
    assert client.status.state is State.SAFE
    assert study.acquisition("a", 0).wavelengths_nm == WAVELENGTHS_NM[:4]
    assert current_block(study) == "a"
    assert [each.imaging.wavelengths_nm for each in collect(study).sent(Image)] == [WAVELENGTHS_NM[4:]]
    assert not list(study.path.rglob("*take2*"))


def test_a_dark_wavelength_is_named_and_the_others_are_kept(study):
    dark = ScriptedClient(lambda shot: replace(shot, samples=shot.samples * (shot.wavelength_nm != 720)))
    with pytest.raises(RigFaultError, match="no usable shots at 720 nm: no signal"):
        collect(study, dark)
    assert study.acquisition("a", 0).missing_nm() == (720, 790, 800)


def test_restarts_do_not_escape_the_lasers_time_limit(study):
    client, rig = ScriptedClient(), RIG
    with pytest.raises(RigFaultError, match="max_laser_on_s"):
        collect(study, client, replace(rig, limits=replace(rig.limits, max_laser_on_s=9.2)))
    assert len(client.shots) <= 9.2 * 20
    assert study.acquisition("a", 0).missing_nm() == (800,)


def test_the_operator_must_say_that_a_lesion_is_made(study):
    with pytest.raises(ValueError, match="yet to be imaged before ablation"):
        collect(study, lesion_made=True)
    collect(study)
    for _ in range(2):
        with pytest.raises(ValueError, match="--lesion-made"):
            collect(study)
        assert not collect(study, lesion_made=True).sent(Arm)
    with pytest.raises(FileExistsError, match="never overwritten"):
        collect(study, lesion_made=True)
    assert current_block(study) == "block-02"


def test_an_unfinished_acquisition_is_never_filled_from_a_later_lesion(study):
    with pytest.raises(RigFaultError):
        collect(study, ScriptedClient(failing_at(170)))
    with pytest.raises(ValueError, match="a/0 is unfinished"):
        collect(study, lesion_made=True)
    collect(study, skip=True)
    assert [each.missing_nm() for each in study.steps("a")[:2]] == [(790, 800), ()]


def test_a_plan_alternates_with_imaging_from_one_place(study):
    (client := ScriptedClient()).send(Move(2))
    collect(study, client, plan=PLAN)
    assert [each.plan.sonication for each in client.sent(Arm)] == [(each,) for each in PLAN.sonication]
    assert [(each.missing_nm(), each.stage_mm) for each in study.steps("a")] == [((), 2)] * 3


def test_an_interrupted_lesion_is_never_sonicated_again(study):
    collect(study)
    with pytest.raises(RigFaultError):
        collect(study, ScriptedClient(failing_at(0)), plan=PLAN)
    with pytest.raises(ValueError, match="lesion 1 of a was interrupted"):
        collect(study, plan=PLAN)
    (record := study.acquisition("a", 1).folder / "lesion.take9.json").write_text("{")
    with pytest.raises(ValueError, match=r"lesion\.take9\.json"):
        collect(study, plan=PLAN)
    record.unlink()
    with pytest.raises(ValueError, match="nothing to retake"):
        retake_step(study, "a", (700,))
    assert [
        each.plan.sonication[0].x_mm for each in collect(study, plan=PLAN, lesion_made=True).sent(Arm)
    ] == [5]


def test_a_keep_out_zone_ends_the_whole_plan(study):
    with pytest.raises(RigFaultError, match="plan ended at lesion 1"):
        collect(study, client := ScriptedClient(reason=EndReason.KEEP_OUT), plan=PLAN)
    assert len(client.sent(Start)) == 1


def test_a_retake_is_of_the_tissue_as_it_is_now(study):
    collect(study)
    collect(study, lesion_made=True)
    old = (study.acquisition("a", 1).folder / "710nm.take1.npz").read_bytes()
    with pytest.raises(ValueError, match="no block aa"):
        retake_step(study, "aa", (710,))
    collect(study, steps=[retake_step(study, "a", (710,))])
    (new,) = study.path.rglob("*nm.take2*")
    assert new == study.acquisition("a", 1).folder / "710nm.take2.npz"
    assert new.with_name("710nm.take1.npz").read_bytes() == old


def test_refusals_come_before_any_command(study, monkeypatch):
    client, rig = ScriptedClient(), RIG
    with pytest.raises(ValueError, match="max_plan_energy_j"):  # though each lesion alone is within it
        collect(study, client, replace(rig, limits=replace(rig.limits, max_plan_energy_j=5)), plan=PLAN)
    with pytest.raises(ValueError, match="one for each"):
        collect(study, client, plan=Plan(sonication=PLAN.sonication[:1]))
    with pytest.raises(ValueError, match="no lines"):
        collect(study, client, plan=replace(PLAN, line=(Line(x_mm=(0, 4), depth_mm=4, power_w=4),)))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    with pytest.raises(OSError, match="of disk"):
        collect(study, client)
    assert not client.commands


@pytest.mark.parametrize("options", [["--arm"], ["--plan", "plan.toml"], ["--plan", "plan.toml", "--arm"]])
def test_hifu_needs_a_plan_arming_and_the_blocks_name(study, cli, options):
    status, _, error = cli("study", "collect", study.path, "--rig", "rig.toml", *options)
    assert (status, "--arm" in error) == (1, True)


def test_a_hard_kill_on_the_emulators_stops_the_laser_and_resumes(tmp_path):
    study = Study.create(tmp_path / "study", Design(wavelengths_nm=WAVELENGTHS_NM[:10], averages=1))
    acquisition = study.acquisition("block-01", 0)
    with processes.sim(tmp_path / "sim") as sim:
        command = ("study", "collect", study.path, "--rig", sim.rig)
        for _ in range(6):  # a busy computer may latch a fault, which is one more thing to resume from
            with processes.started(*command) as process:
                wait_until(lambda process=process: acquisition.wavelengths_nm or processes.gone(process), 100)
                children = process.children()
                process.kill()
                wait_until(lambda children=children: all(map(processes.gone, children)), 30)
            if acquisition.wavelengths_nm:
                break
        kept = {path: path.read_bytes() for path in acquisition.folder.glob("7*") if path.stat().st_size}
        assert kept
        assert len(sim.events("lamp_on")) == len(sim.events("lamp_off"))
        for _ in range(6):
            if acquisition.missing_nm():
                processes.run(*command)
    assert Study(study.path).simulated
    assert kept == {path: path.read_bytes() for path in kept}
    assert acquisition.images().shape == (10, 339, 512)
    assert acquisition.bmode().any()
