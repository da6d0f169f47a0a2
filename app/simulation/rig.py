"""A preset's emulated bench, and the rig file that describes it."""

from typing import Any

from ...models.catalogue import STARTING_PAIR_NM
from ...sim.emulators.bench import Bench
from ...sim.emulators.by_hand import FixedWavelengthEmulator
from ...sim.head import HEADS, Head
from ...sim.light import pulse_energy_mj
from ...sim.world import World
from ..common.settings import checked, to_tables
from ..control.presets import DEFAULT_PRESET, preset_tables
from ..control.rig import Rig
from .presets import DEMONSTRATIONS

CALIBRATED_NM = (690, 715, 800, 880, 950)
DRIVE_STEP_VPP = 0.1  # between the rows of the power table


def bench_for(preset: str, seed: int, **options: Any) -> Bench:
    """The preset's instruments round one block. `options` are `Bench`'s, and may choose other instruments."""
    tables = preset_tables(preset)
    drivers = {role: tables[role]["driver"] for role in ("laser", "tuner", "hifu", "stage")}
    head = HEADS[preset]
    _load_kernels(head)
    return Bench(World(seed, head=head), seed=seed, **drivers | options)


def rig_for(bench: Bench, preset: str = DEFAULT_PRESET) -> Rig:
    """The bench's rig, complete and calibrated, as a laboratory would have measured it."""
    limits = DEMONSTRATIONS[preset].limits
    tables = preset_tables(preset) | bench.settings()
    tables["imaging"] = {"model": "live", "wavelengths_nm": _wavelengths_nm(bench)}
    tables["calibration"] = _calibration(bench, limits.max_drive_vpp)
    tables["limits"] = to_tables(limits)
    timing = tables.setdefault("timing", {})
    timing["rate_hz"] = 1 / bench.period_s
    timing["meter_ms"] = 0.0  # the emulated meter is instant
    return checked({"simulated": True, **tables}, Rig, "the simulated rig")


def _load_kernels(head: Head) -> None:
    """Compile and load them on a spare block, so that the first shots are not late."""
    spare = World(0, head=head)
    spare.advance(seconds=0.05, energy_j=0.1)
    spare.shot(wavelength_nm=780, energy_mj=10, aperture=0)
    spare.lesion(spare.block.surface_mm[:2], spare.block.surface_mm[:2])


def _wavelengths_nm(bench: Bench) -> tuple[float, ...]:
    """A laser that is fixed or set by hand stays at one."""
    if isinstance(bench.tuner, FixedWavelengthEmulator):
        return (bench.tuner.set_nm,)
    return STARTING_PAIR_NM


def _calibration(bench: Bench, max_drive_vpp: float) -> dict[str, Any]:
    """The rig file's [calibration]."""
    head = bench.world.head
    rows = round(max_drive_vpp / DRIVE_STEP_VPP)
    drives_vpp = [round(row * DRIVE_STEP_VPP, 3) for row in range(1, rows + 1)]
    return {
        "hifu_frequency_mhz": head.bowl.frequency_mhz,
        "focus_mm": head.focus_mm,
        "drive_vpp_to_w": [(vpp, round(bench.acoustic_power_w(vpp), 3)) for vpp in drives_vpp],
        "pick_off": [(nm, round(bench.pick_off_ratio(nm), 6)) for nm in CALIBRATED_NM],
        "pulse_energy_mj": [(nm, pulse_energy_mj(nm)) for nm in CALIBRATED_NM],
    }
