"""Recordings made in virtual time: one of a simulated ablation, and tiny ones of made-up numbers."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from lesionscope.app.common.settings import checked
from lesionscope.app.control.messages import Event, Health, Progress, State, Status
from lesionscope.app.control.plan import KeepOut, Plan, Sonication
from lesionscope.app.control.rig import Imaging, Rig
from lesionscope.app.imaging.beamforming.focusing import Focusing
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.imaging.processor import Processor
from lesionscope.app.imaging.records import Lesion, LesionMap, Problem, Setup, Shot, Summary
from lesionscope.app.pipeline.recorder import Recorder
from lesionscope.app.recording.writer import create_recording
from lesionscope.app.simulation.virtual import VirtualRig
from lesionscope.drivers.probe import Probe, Sampling
from lesionscope.sim.head import PAPER
from lesionscope.sim.world import World

START_S = 500.0  # a run's clock does not begin at zero
NOTE = '=HYPERLINK("x") <script>alert(1)</script> {{ 7*7 }} {nb} $a_$ µm, 肝'
PLAN = Plan(
    sonication=(
        Sonication(x_mm=0.0, power_w=14.0, max_time_s=3.0, target_depth_mm=6.0),
        Sonication(x_mm=5.0, power_w=2.0, max_time_s=0.5),
    )
)
TINY = Setup(
    probe=Probe(4, 0.3, (4.0, 7.0)),
    sampling=Sampling(62.5, 256),
    echo_sampling=Sampling(62.5, 256),
    focusing=Focusing(),
    grid=Grid(6, 8, 0.1, top_mm=1.0),
    wavelengths_nm=(780.0, 775.0),
    averages=2,
    rate_hz=20.0,
    min_snr_db=-30.0,
    model=None,
    simulated=True,
)


def bare_rig(simulated=True):
    tables = {role: {"driver": "none"} for role in ("laser", "tuner", "scanner")}
    calibration = {"pulse_energy_mj": [[690, 10], [950, 10]], "focus_mm": PAPER.focus_mm}
    return checked(tables | {"simulated": simulated, "calibration": calibration}, Rig, "the test rig")


def status_at(time_s, setup=TINY, state=State.IMAGING, **fields):
    return Status(time_s=time_s, state=state, setup=setup, health={"laser": Health("Pump 1")}, **fields)


def made_up_shot(number, setup=TINY, **changes):
    """Its samples follow from its number."""
    rng, time_s, elements = np.random.default_rng(number), START_S + number / 20, setup.probe.elements
    shot = Shot(
        number=number,
        time_s=time_s,
        received_s=time_s + 0.003,
        wavelength_nm=setup.wavelengths_nm[number // setup.apertures % len(setup.wavelengths_nm)],
        aperture=number % setup.apertures,
        energy_mj=10.0 + number % 3,
        stage_mm=0.0,
        samples=rng.integers(-999, 999, (setup.channels, setup.sampling.samples), np.int16),
        echo=rng.integers(-999, 999, (elements, setup.echo_sampling.samples), np.int16)
        if number % 4 == 3
        else None,
    )
    return replace(shot, **changes)


def made_up_map(shot, setup=TINY):
    summary = Summary(
        shot=shot.number,
        time_s=shot.time_s,
        received_s=shot.received_s,
        oldest_s=shot.time_s - 0.35,
        stage_mm=shot.stage_mm,
        energy_mj=shot.energy_mj,
        snr_db=12.0,
        lesions=(Lesion(left_mm=-0.2, right_mm=0.1, top_mm=1.1, bottom_mm=1.4, depth_mm=0.4, area_mm2=0.09),),
        shots=shot.number + 1,
    )
    probability = np.zeros(setup.grid.shape, np.float32)
    probability[1:4, 2:5] = 0.8
    bmode = np.full(setup.grid.shape, 1 + shot.number // 4, np.float32)
    return LesionMap(summary=summary, probability=probability, bmode=bmode, surface_mm=bmode[0])


def made_up_run(numbers, setup=TINY):
    for number in numbers:
        shot = made_up_shot(number, setup)
        yield from (status_at(shot.time_s - 0.01, setup), shot, made_up_map(shot, setup))


def record(folder, messages, simulated=True, label=None):
    create_recording(folder, bare_rig(simulated), label)
    recorder = Recorder(folder, bare_rig(simulated))
    for message in messages:
        recorder.add(message)
    recorder.close()
    return folder


@dataclass
class Ablation:
    """Shots 0 to 99 are at 0 mm, with HIFU from 16 to 75; 100 to 103 move; the rest are at 5 mm."""

    folder: Path
    setup: Setup
    shots: dict[int, Shot] = field(default_factory=dict)
    maps: dict[int, LesionMap] = field(default_factory=dict)

    LOST, DOUBTED, COUNT = 41, 50, 132


def _ablate(ablation, rig):
    processor, began, ended = Processor(rig.setup, 1), {16: 0, 112: 1}, {76: 0, 122: 1}
    progress = None
    for number in range(ablation.COUNT):
        time_s = START_S + number / 20 - 0.01
        if number == 12:
            yield Event(time_s, "note", NOTE)
            yield Event(time_s, "armed", "Armed", {"plan": msgspec.to_builtins(PLAN)})
        if (index := began.get(number)) is not None:
            each, progress = PLAN.sonication[index], Progress(index)
            details = {"index": index, "x_mm": each.x_mm, "power_w": each.power_w, "drive_vpp": 0.25}
            details |= {"max_time_s": each.max_time_s, "max_energy_j": 0.6 * each.power_w * each.max_time_s}
            yield Event(time_s, "sonication_began", f"Sonication {index + 1} began", details)
        if progress and number in ended:
            details = msgspec.structs.asdict(progress) | {"reason": "the time cap was reached"}
            yield Event(time_s, "sonication_ended", f"Sonication {progress.index + 1} ended", details)
            progress = None
        rig.world.stage_mm = 0.0 if number < 102 else 5.0
        power_w = PLAN.sonication[progress.index].power_w if progress else 0.0
        if progress:
            progress = Progress(progress.index, progress.elapsed_s + 0.05, progress.energy_j + 0.03 * power_w)
        state = State.SONICATING if progress else State.IMAGING
        yield status_at(
            time_s, rig.setup, state, progress=progress, plan=progress and PLAN, stage_mm=rig.world.stage_mm
        )
        shot = rig.shot(power_w)
        problem = (
            Problem.MOVING if 100 <= number < 104 else Problem.ENERGY if number == ablation.DOUBTED else None
        )
        if number != ablation.LOST:
            shot = replace(
                shot, time_s=shot.time_s + START_S, received_s=shot.time_s + START_S, problem=problem
            )
            processor.add(shot)
            ablation.shots[number], ablation.maps[number] = shot, processor.map()
            yield from (shot, ablation.maps[number])
    yield Event(START_S + ablation.COUNT / 20, "fault", "Fault: the laser is not answering")


@functools.cache
def _ablation(base):
    rig = VirtualRig(World(3), Imaging(model="live", averages=4))
    ablation = Ablation(base / "block 3", rig.setup)
    record(ablation.folder, _ablate(ablation, rig))
    return ablation


@pytest.fixture(scope="session")
def ablation(tmp_path_factory):
    """Shared: do not change it."""
    return _ablation(tmp_path_factory.getbasetemp())


WATCHED_PLAN = Plan(
    sonication=(Sonication(x_mm=0.0, power_w=14.0, max_time_s=2.5, target_depth_mm=3.0),),
    keep_out=(KeepOut(x_mm=(4.0, 6.0), z_mm=(6.0, 12.0)),),
)


def _watch(ablation, rig):
    processor, (sonication,) = Processor(rig.setup, 1), WATCHED_PLAN.sonication
    details = {"index": 0, "x_mm": 0.0, "power_w": 14.0, "drive_vpp": 0.25, "max_time_s": 2.5}
    for number in range(210):
        time_s, heating = START_S + number / 20 - 0.01, 70 <= number < 120
        if number == 70:
            yield Event(time_s, "armed", "Armed", {"plan": msgspec.to_builtins(WATCHED_PLAN)})
            yield Event(time_s, "sonication_began", "Sonication 1 began", details | {"max_energy_j": 21.0})
        if number == 120:
            ended = {"index": 0, "elapsed_s": 2.5, "energy_j": 21.0, "reason": "the time cap was reached"}
            yield Event(time_s, "sonication_ended", "Sonication 1 ended", ended)
        yield status_at(time_s, rig.setup, State.SONICATING if heating else State.IMAGING)
        shot = rig.shot(sonication.power_w * heating)
        shot = replace(shot, time_s=shot.time_s + START_S, received_s=shot.time_s + START_S)
        ablation.shots[number] = shot = replace(shot, reference=int(number < 66), heating=heating)
        processor.add(shot)
        yield shot
        if number % 3 != 1:
            ablation.maps[number] = processor.map()
            yield ablation.maps[number]


@functools.cache
def _watched(base):
    rig = VirtualRig(World(3), Imaging(model="live", wavelengths_nm=(740.0, 760.0), averages=4))
    ablation = Ablation(base / "watched", rig.setup)
    record(ablation.folder, _watch(ablation, rig))
    return ablation


@pytest.fixture(scope="session")
def watched(tmp_path_factory):
    """Shared. A reference to shot 63, HIFU from 70 to 119, and rest to 209. Every third map was skipped."""
    return _watched(tmp_path_factory.getbasetemp())
