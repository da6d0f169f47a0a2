"""Images with their masks: a folder of `images/`, `masks/` and, optionally, `cases.csv`."""

import csv
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...models.breast.frame import Grey, Mask
from ...models.metrics import dice
from .images import list_images, read_mask, read_scan

MASK_STEM = re.compile(r"(.*_mask)(_\d+)?")  # BUSI numbers the masks of further lesions


class MaskFolder:
    """The mask of NAME.EXT is NAME, or NAME_mask with any NAME_mask_1 and so on, in any image format."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for path in list_images([folder]):
            named = MASK_STEM.fullmatch(stem := path.stem.casefold())
            self.paths[named[1] if named else stem].append(path)

    def holds(self, path: Path) -> bool:
        """Whether this is one of its masks, in a folder that has the images too."""
        return bool(MASK_STEM.fullmatch(path.stem.casefold())) and path.parent.samefile(self.folder)

    def find(self, image: Path, name: str | None = None) -> list[Path]:
        """`name` is tried before the image's stem. Beside the image, a bare NAME would be the image."""
        name, endings = name or image.stem, ["_mask"] if image.parent.samefile(self.folder) else ["_mask", ""]
        for stem in (f"{each}{ending}" for each in (name, image.stem) for ending in endings):
            if paths := self.paths.get(stem.casefold()):
                if len({path.stem.casefold() for path in paths}) < len(paths):
                    raise ValueError(f"both {paths[0]} and {paths[1].name} could be the mask of {name}")
                return paths
        raise ValueError(f"{self.folder} has no mask for {name} (a normal image needs a black one)")


def read_truth(paths: Iterable[Path], shape: tuple[int, ...]) -> Mask:
    return np.logical_or.reduce([read_mask(path, shape) for path in paths])


class Case(NamedTuple):
    image_path: Path
    mask_paths: list[Path]
    group: str

    def read(self) -> tuple[Grey, Mask]:
        image = read_scan(self.image_path).image
        return image, read_truth(self.mask_paths, image.shape)

    def held_out(self, share: float) -> bool:
        """Decided by the group's name alone, so no patient changes sides when images are added."""
        return hashlib.sha256(self.group.encode()).digest()[0] / 256 < share


def read_cases(folder: Path) -> list[Case]:
    """Without a `cases.csv`, each image is taken to be another patient's."""
    images, masks = list_images([folder / "images"]), MaskFolder(folder / "masks")
    table = folder / "cases.csv"
    groups = dict(_read_groups(table)) if table.exists() else {path.stem: path.stem for path in images}
    cases = []
    for path in images:
        if not (group := groups.get(path.stem) or groups.get(path.name)):
            raise ValueError(f"{table} gives no split_group for {path.stem}")
        cases.append(Case(path, masks.find(path), group))
    return cases


def _read_groups(table: Path) -> Iterator[tuple[str, str]]:
    try:
        rows = csv.DictReader(table.read_text("utf-8-sig").splitlines(), restval="")
        rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
        if not {"name", "split_group"} <= set(rows.fieldnames):
            raise ValueError(f"the first line of {table} must name the columns name,split_group, with commas")
        yield from ((row["name"].strip(), row["split_group"].strip()) for row in rows)
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"cannot read {table}: save it as CSV UTF-8 ({error})") from error


class Score:
    """Dice on images with a lesion; false alarms on normal images apart, where Dice could only be 0 or 1."""

    def __init__(self, pairs: Iterable[tuple[Mask, Mask]] = ()) -> None:
        self.dice: list[float] = []
        self.false_alarms: list[bool] = []
        for mask, truth in pairs:
            self.add(mask, truth)

    def add(self, mask: Mask, truth: Mask) -> dict[str, float]:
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
