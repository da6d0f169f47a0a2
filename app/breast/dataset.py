"""Images with their true masks, for training and scoring."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...models.breast.frame import Mask
from ...models.metrics import dice
from .cases import CASES_TABLE, CaseTable, usual_spellings
from .folders import MaskFolder, join_masks, list_scans
from .images import read_scan
from .scan import Scan


class Case(NamedTuple):
    image_path: Path
    mask_paths: list[Path]
    group: str

    def read(self) -> tuple[Scan, Mask]:
        scan = read_scan(self.image_path)
        return scan, join_masks(self.mask_paths, scan.image.shape)

    def held_out(self, share: float) -> bool:
        """Decided by the group's name alone, so no patient changes sides when images are added."""
        return hashlib.sha256(self.group.encode()).digest()[0] / 256 < share


def read_sets(folders: Sequence[Path]) -> dict[Path, list[Case]]:
    """Each folder's cases, with one spelling of each group's name throughout."""
    sets = {folder: _read_set(folder) for folder in folders}
    usual = usual_spellings(case.group for cases in sets.values() for case in cases)
    return {
        folder: [case._replace(group=usual[case.group]) for case in cases] for folder, cases in sets.items()
    }


def _read_set(folder: Path) -> list[Case]:
    """Without a `cases.csv`, each image is taken to be another patient's."""
    is_parted = (folder / "images").is_dir() and (folder / "masks").is_dir()
    scans = list_scans([folder / "images" if is_parted else folder]).scans
    masks = MaskFolder(folder / "masks" if is_parted else folder, scans)
    table = CaseTable(folder / CASES_TABLE) if (folder / CASES_TABLE).exists() else None
    cases = []
    for path in scans:
        group = table.group(path) if table else path.stem
        if not group:
            raise ValueError(f"{folder / CASES_TABLE} gives no split_group for {path.stem}")
        cases.append(Case(path, masks.find(path), group))
    return cases


class Score:
    """Dice on images with a lesion; false alarms on normal images apart, where Dice could only be 0 or 1."""

    def __init__(self, pairs: Iterable[tuple[Mask, Mask]] = ()) -> None:
        self.dice: list[float] = []
        self.false_alarms: list[bool] = []
        for mask, truth in pairs:
            self.add(mask, truth)

    def add(self, mask: Mask, truth: Mask) -> dict[str, float]:
        """Count one image, and return its cell of the measurements."""
        if truth.any():
            self.dice.append(dice(mask, truth))
            return {"dice": self.dice[-1]}
        self.false_alarms.append(bool(mask.any()))
        return {"false_alarm": int(self.false_alarms[-1])}

    def means(self) -> dict[str, float]:
        values = {"dice": self.dice, "false alarms": self.false_alarms}
        return {name: round(float(np.mean(each)), 3) for name, each in values.items() if each}

    def __str__(self) -> str:
        parts = []
        if count := len(self.dice):
            error = f" (standard error {np.std(self.dice, ddof=1) / count**0.5:.3f})" if count > 1 else ""
            parts.append(f"mean Dice {np.mean(self.dice):.3f}{error} on {count} with a lesion")
        if self.false_alarms:
            parts.append(f"false alarms on {sum(self.false_alarms)} of {len(self.false_alarms)} normal")
        return "; ".join(parts) or "no image scored"
