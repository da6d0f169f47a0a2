"""The shipped models, found by name without loading a runtime."""

from collections.abc import Sequence
from pathlib import Path

WEIGHTS = Path(__file__).with_name("weights")
LIVE = WEIGHTS / "live.onnx"
LIVE_RANGE_NM = (690.0, 950.0)
# What a new rig file and the simulator start from. Heat weakens the haem's peak at 760 nm.
STARTING_PAIR_NM = (740.0, 760.0)


def listed(wavelengths_nm: Sequence[float], separator: str = ",") -> str:
    return separator.join(f"{nm:g}" for nm in wavelengths_nm)


def shipped_path(kind: str, wavelengths_nm: Sequence[float]) -> Path:
    return WEIGHTS / f"{kind}-{listed(wavelengths_nm, '-')}.onnx"


def shipped_sets_nm(kind: str) -> list[tuple[float, ...]]:
    """The wavelengths of each shipped model of a kind that is tied to them, as "paper" is."""
    paths = sorted(WEIGHTS.glob(f"{kind}-*.onnx")) if kind.isalpha() else []
    return [tuple(map(float, path.stem.split("-")[1:])) for path in paths]


def find_model(name: str, wavelengths_nm: Sequence[float]) -> Path:
    """A shipped ablation model, by its kind ("live" or "paper"), or else the file of that name."""
    if name == "live":
        return LIVE
    sets_nm = shipped_sets_nm(name)
    if not sets_nm:
        if not Path(name).is_file():
            raise FileNotFoundError(f"the model {name} is not a file, nor the shipped `live` or `paper`")
        return Path(name)
    if tuple(wavelengths_nm) not in sets_nm:
        sets = " and ".join(map(listed, sets_nm))
        raise ValueError(f"no {name} model is shipped for {listed(wavelengths_nm)} nm, only for {sets}")
    return shipped_path(name, wavelengths_nm)
