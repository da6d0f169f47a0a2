"""A rig file and a plan for the emulators."""

from ...models.catalogue import SIMULATORS_BEST_NM
from ...sim.emulators.bench import Bench
from ...sim.light import pulse_energy_mj
from ...sim.world import FOCUS_MM, World
from ..common.settings import checked
from ..control.rig import Rig


def warm_world(seed: int) -> World:
    """Compile and load the kernels on a spare block, so that the first shots are not late."""
    spare = World(seed)
    spare.advance(0.05, 0.1)
    spare.shot(780, 10, 0)
    spare.lesion(spare.block.surface_mm[:2], spare.block.surface_mm[:2])
    return World(seed)


def rig_for(bench: Bench) -> Rig:
    """Complete and calibrated, as a laboratory would have measured it."""
    wavelengths_nm = (690, 715, 800, 880, 950)
    calibration = {
        "focus_mm": FOCUS_MM,
        "drive_vpp_to_w": [(vpp / 10, round(bench.acoustic_power_w(vpp / 10), 3)) for vpp in range(1, 7)],
        "pick_off": [(nm, round(bench.pick_off_ratio(nm), 6)) for nm in wavelengths_nm],
        "pulse_energy_mj": [(nm, pulse_energy_mj(nm)) for nm in wavelengths_nm],
    }
    tables: dict[str, object] = {
        "simulated": True,
        "imaging": {"model": "live", "wavelengths_nm": SIMULATORS_BEST_NM},
        "calibration": calibration,
    }
    tables["timing"] = {"rate_hz": 1 / bench.period_s, "meter_ms": 0.0}  # the emulated meter is instant
    return checked(tables | {"limits": {"max_drive_vpp": 0.6}} | bench.settings(), Rig, "the simulated rig")
