"""What the controller's tests share: a rig's tables, a plan, and a stand-in for the processor."""

import numpy as np
from msgspec.structs import replace

from lesionscope.app.common.settings import checked
from lesionscope.app.control.messages import Alive
from lesionscope.app.control.plan import Plan, Sonication
from lesionscope.app.control.rig import Rig
from lesionscope.app.imaging.records import Problem, Sight, Summary

CALIBRATION = {
    "focus_mm": (0, 9),
    "drive_vpp_to_w": [(0.1, 0.4), (0.5, 10)],
    "pick_off": [(690, 0.08), (950, 0.08)],
    "pulse_energy_mj": [(690, 12), (950, 12)],
}
SIGHT = Sight(left_mm=-40, strip_mm=1, surface_mm=(7.0,) * 80, limit_mm=(22.0,) * 80)


def plan(seconds=30.0, x_mm=None, **more):
    return Plan(sonication=(Sonication(x_mm=x_mm, power_w=4, max_time_s=seconds, cooling_s=0, **more),))


def rig(without=(), **tables):
    roles = {role: {"driver": "none"} for role in ("laser", "tuner", "scanner", "hifu", "meter")}
    roles["stage"] = {"driver": "none", "min_mm": -10, "max_mm": 10}
    roles = {role: table for role, table in roles.items() if role not in without}
    return checked(
        roles | {"calibration": CALIBRATION, "imaging": {"model": "live"}} | tables, Rig, "the test rig"
    )


def warmed_up(machine, now_s):
    return Alive(name="processor", seen_s=now_s, setup=machine.monitor.setup)


def summary_of(shot, lesions=(), age_s=1.5, sight=SIGHT):
    """The fake worlds write the truth into the first samples: nm, uJ, half, whether HIFU was on."""
    _, energy_uj, _, hifu = shot.samples[0, :4]
    problem = shot.problem or (Problem.HIFU if hifu else Problem.NO_SIGNAL if not energy_uj else None)
    times = {"time_s": shot.time_s, "received_s": shot.received_s, "oldest_s": shot.time_s - age_s}
    seen = {"lesions": lesions, "sight": None if problem else sight}
    return Summary(shot=shot.number, stage_mm=shot.stage_mm, problem=problem, **seen, **times)


class References:
    """The processor's side of the references: it finishes one after so many good shots in one place."""

    def __init__(self, shots=8):
        self.shots, self.number, self.at_mm, self._gathered = shots, 0, (), []
        self.block = 0

    def add(self, shot, summary):
        """Returns the summary as the processor would send it."""
        if shot.block != self.block:
            self.block, self.number, self.at_mm = shot.block, 0, ()
        key = shot.reference, shot.stage_mm
        if shot.reference > self.number and not summary.problem:
            self._gathered = [*(each for each in self._gathered if each == key), key]
            if len(self._gathered) >= self.shots:
                self.number = shot.reference
                self.at_mm = (*(mm for mm in self.at_mm if mm != shot.stage_mm), shot.stage_mm)
        return replace(summary, reference=self.number, references_at_mm=self.at_mm)


def mis_tagged(shot, energy_tolerance):
    """Whether a shot would enter a map under tags that are not its own."""
    wavelength_nm, energy_uj, half, _ = shot.samples[0, :4]
    right = (shot.wavelength_nm, shot.aperture) == (wavelength_nm, half)
    right = right and np.isclose(shot.energy_mj, energy_uj / 1000, rtol=energy_tolerance)
    return not summary_of(shot).problem and not right
