"""Starting points for a rig file. Each holds what follows from the choice of equipment, and no measurement.

The simulator has a head and a plan for each: see simulation/presets.py.
"""

from typing import Any

from ...models.catalogue import STARTING_PAIR_NM

Tables = dict[str, dict[str, Any]]

DEFAULT_PRESET = "paper"

# Wu et al. (2023). Every other key of a rig file has this rig's value as its default.
_PAPER: Tables = {
    "laser": {"driver": "quantel"},
    "tuner": {"driver": "galil"},
    "scanner": {"driver": "verasonics"},
    "hifu": {"driver": "keysight33500"},
    "stage": {"driver": "ensemble"},
    "meter": {"driver": "gentec"},
    "imaging": {"wavelengths_nm": STARTING_PAIR_NM},  # not the paper's, whose contrast is far weaker
}

PRESETS: dict[str, Tables] = {
    DEFAULT_PRESET: _PAPER,
    # A slow laser, and a large bowl whose focus is 35 mm from the array, beyond a long path through water.
    "l11-5v": _PAPER
    | {
        "hifu": {"driver": "tektronix_afg"},
        "timing": {"rate_hz": 10.0, "burst_ms": 40.0, "bursts_per_gap": 2},
        "field_of_view": {"top_mm": 26.0},
        "focusing": {"sound_speed_m_per_s": 1488.0},
        "calibration": {"hifu_frequency_mhz": 1.1},
    },
    # A small, high-frequency field, with the tissue close to the array.
    "l22-14v": _PAPER
    | {
        "field_of_view": {"bottom_mm": 9.0},
        "focusing": {"sound_speed_m_per_s": 1520.0},
    },
}


def preset_tables(name: str) -> Tables:
    """A copy of one preset's tables."""
    if name not in PRESETS:
        raise ValueError(f"there is no preset {name!r}; there are {', '.join(PRESETS)}")
    return {key: dict(table) for key, table in PRESETS[name].items()}
