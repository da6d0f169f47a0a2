"""What the controller's tests share: a rig's tables, a plan, and a stand-in for the processor."""

import numpy as np

from lesionscope.app.common.settings import checked
from lesionscope.app.control.messages import Alive
from lesionscope.app.control.plan import Plan, Sonication
from lesionscope.app.control.rig import Rig
from lesionscope.app.imaging.records import Problem, Summary

CALIBRATION = {
    "focus_mm": (0, 9),
    "drive_vpp_to_w": [(0.1, 0.4), (0.5, 10)],
    "pick_off": [(690, 0.08), (950, 0.08)],
    "pulse_energy_mj": [(690, 12), (950, 12)],
}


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
    return Alive(name="processor", seen_s=now_s, setup=machine.watch.setup)


def summary_of(shot, lesions=(), age_s=1.5):
    """The fake worlds write the truth into the first samples: nm, uJ, half, whether HIFU was on."""
    _, energy_uj, _, hifu = shot.samples[0, :4]
    problem = shot.problem or (Problem.HIFU if hifu else Problem.NO_SIGNAL if not energy_uj else None)
    times = {"time_s": shot.time_s, "received_s": shot.received_s, "oldest_s": shot.time_s - age_s}
    return Summary(shot=shot.number, stage_mm=shot.stage_mm, problem=problem, lesions=lesions, **times)


def mis_tagged(shot, energy_tolerance):
    """Whether a shot would enter a map under tags that are not its own."""
    wavelength_nm, energy_uj, half, _ = shot.samples[0, :4]
    right = (shot.wavelength_nm, shot.aperture) == (wavelength_nm, half)
    right = right and np.isclose(shot.energy_mj, energy_uj / 1000, rtol=energy_tolerance)
    return not summary_of(shot).problem and not right
