"""The processor's CPU time for one shot and its map: python -m benchmarks.processor [COMMIT]

It has a reference, registers it, runs the model and makes every view, while a lesion is being heated.
The processor of a git commit, such as 7e832c9, is given the same shots in turn, so both meet the same load.
Then each preset is timed at its own laser's rate, as a share of one core.
"""

import argparse
import importlib
import io
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import msgspec
from msgspec.structs import asdict, replace

from lesionscope.app.control.rig import Imaging
from lesionscope.app.simulation.presets import DEMONSTRATIONS
from lesionscope.app.simulation.stages import FIVE_NM
from lesionscope.app.simulation.virtual import VirtualRig
from lesionscope.sim.head import HEADS
from lesionscope.sim.world import World

PAIR_NM = (740.0, 760.0)
RECORDED_SHOTS = 60  # whole sweeps at two and at five wavelengths, and whole B-mode frames
TURN_SHOTS = 120  # enough for two registrations at 100 Hz


def unpacked(commit):
    """The name under which that commit's package can be imported. It is kept, with its compiled kernels."""

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=Path(__file__).parents[2])

    sha = git("rev-parse", "--short", commit).decode().strip()
    folder = Path(tempfile.gettempdir(), "lesionscope-commits", f"lesionscope_{sha}")
    if not folder.exists():
        archive = git("archive", "--format=zip", sha, "app", "drivers", "models", "sim")
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    sys.path.append(str(folder.parent))
    return folder.name


def record(preset, wavelengths_nm):
    """The setup, shots of a fresh block, and shots of the same block while its lesion is heated."""
    demonstration = DEMONSTRATIONS[preset]
    world = World(0, head=HEADS[preset])
    rig = VirtualRig(world, Imaging(wavelengths_nm=wavelengths_nm, model="live"))
    fresh = [rig.shot(reference=1) for _ in range(RECORDED_SHOTS)]
    world.advance(demonstration.time_s, 0.6 * demonstration.power_w * demonstration.time_s)
    heated = [rig.shot(demonstration.power_w) for _ in range(RECORDED_SHOTS)]
    return rig.setup, fresh, heated


class Contender:
    """One package's processor, with its reference taken and its averages full."""

    def __init__(self, package, setup, fresh, heated, threads):
        self._records = importlib.import_module(f"{package}.app.imaging.records")
        processors = importlib.import_module(f"{package}.app.imaging.processor")
        its_setup = msgspec.convert(msgspec.to_builtins(setup), self._records.Setup)
        self._processor = processors.Processor(its_setup, threads)
        self._numbers = itertools.count()
        for shot in itertools.islice(itertools.cycle(fresh), self._reference_shots(setup)):
            self._processor.add(self._as_next(shot))
        self._heated = itertools.cycle(heated)
        self.take_turn()

    def take_turn(self):
        """The CPU and wall time for each shot, in ms."""
        shots = [self._as_next(next(self._heated)) for _ in range(TURN_SHOTS)]
        cpu_s, wall_s = time.process_time(), time.perf_counter()
        for shot in shots:
            self._processor.add(shot)
            self.map = self._processor.map()
        spent_s = (time.process_time() - cpu_s, time.perf_counter() - wall_s)
        return [1000 * each_s / TURN_SHOTS for each_s in spent_s]

    @staticmethod
    def _reference_shots(setup):
        return setup.reference_averages * setup.apertures * len(setup.wavelengths_nm)

    def _as_next(self, shot):
        number = next(self._numbers)
        time_s = number / self._processor.setup.rate_hz
        fields = asdict(shot) | {"number": number, "time_s": time_s, "half": shot.aperture}  # its old name
        return self._records.Shot(**{name: fields[name] for name in self._records.Shot.__struct_fields__})


def race(packages, setup, fresh, heated, options):
    """For each package, the median CPU and wall time for a shot, in ms."""
    contenders = [Contender(package, setup, fresh, heated, options.threads) for package in packages]
    turns = [[contender.take_turn() for contender in contenders] for _ in range(options.turns)]
    made = contenders[0].map
    assert made.summary.lesions and made.views.temperature_rise_c is not None, "not every stage had work"
    return [[statistics.median(ms) for ms in zip(*own, strict=True)] for own in zip(*turns, strict=True)]


def compare(options):
    packages = ["lesionscope", *map(unpacked, options.commits)]
    for wavelengths_nm in PAIR_NM, FIVE_NM:
        setup, fresh, heated = record("paper", wavelengths_nm)
        for rate_hz in 20.0, 100.0:
            averages = Imaging(wavelengths_nm=wavelengths_nm).averages_at(rate_hz, setup.apertures)
            at_rate = replace(setup, rate_hz=rate_hz, averages=averages)
            (cpu_ms, wall_ms), *others = race(packages, at_rate, fresh, heated, options)
            line = f"{len(wavelengths_nm)} wavelengths, {rate_hz:3.0f} Hz: "
            line += f"{cpu_ms:.2f} ms of CPU time a shot ({wall_ms:.2f} by the clock)"
            for commit, (its_cpu_ms, its_wall_ms) in zip(options.commits, others, strict=True):
                line += f"; {cpu_ms / its_cpu_ms:.2f} times {commit}'s {its_cpu_ms:.2f}"
                line += f" ({wall_ms / its_wall_ms:.2f} times by the clock)"
            print(line, flush=True)


def time_presets(options):
    for preset in HEADS:
        for wavelengths_nm in PAIR_NM, FIVE_NM:
            setup, fresh, heated = record(preset, wavelengths_nm)
            ((cpu_ms, _),) = race(["lesionscope"], setup, fresh, heated, options)
            print(
                f"{preset}, {len(wavelengths_nm)} wavelengths, {setup.rate_hz:g} Hz: "
                f"{cpu_ms:.2f} ms a shot, {cpu_ms * setup.rate_hz / 1000:.0%} of one core",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commits", nargs="*", metavar="COMMIT")
    parser.add_argument("--threads", type=int, default=1, help="for the model")
    parser.add_argument("--turns", type=int, default=3, help=f"of {TURN_SHOTS} shots; their median is given")
    options = parser.parse_args()
    compare(options)
    time_presets(options)
