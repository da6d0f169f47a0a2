"""How far a study has come, and what the rest will cost."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass

from .store import Acquisition, Design, Study

RATE_HZ = 20.0
RESTART_S = 10.0  # the lamp's 8 s warm-up, tuning and saving
MAX_SCAN_WAVELENGTHS = 9  # a live map holds an image of each, twenty times a second
MAX_SCAN_SHOTS = 1800  # about 470 MB in memory, and the 90 s that a crash can lose


def scan_length(averages: int) -> int:
    """How many wavelengths to take between two starts of the laser."""
    return max(min(MAX_SCAN_SHOTS // (2 * averages), MAX_SCAN_WAVELENGTHS), 1)


def collecting_s(design: Design, wavelengths: int, rate_hz: float = RATE_HZ) -> float:
    scans = math.ceil(wavelengths / scan_length(design.averages))
    return 2 * design.averages * wavelengths / rate_hz + scans * RESTART_S


def disk_bytes(design: Design, wavelengths: int) -> int:
    """Of one acquisition with its B-mode image."""
    per_pixel = wavelengths * (4 + 2 * (len(design.all_averages) - 1)) + 4 * bool(wavelengths)
    return per_pixel * design.grid.rows * design.grid.columns


def require_disk(study: Study, needed_bytes: int) -> None:
    if (free_bytes := shutil.disk_usage(study.path).free) < 1.1 * needed_bytes:
        raise OSError(f"this needs {size(needed_bytes)} of disk, and {study.path} has {size(free_bytes)}")


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"


def duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def step_title(name: str | int) -> str:
    return {"0": "Before"}.get(str(name), f"Lesion {name}" if str(name).isdigit() else str(name))


@dataclass(frozen=True)
class Cell:
    wavelengths: int
    missing: int
    labelled: bool

    @classmethod
    def of(cls, acquisition: Acquisition) -> "Cell":
        missing = len(acquisition.missing_nm())
        total = len(acquisition.design.wavelengths_nm)
        return cls(total - missing, missing, acquisition.labels() is not None)

    def __str__(self) -> str:
        if not self.wavelengths:
            return "-"
        if self.missing:
            return f"{self.wavelengths} of {self.wavelengths + self.missing}"
        return "labelled" if self.labelled else "collected"


@dataclass(frozen=True)
class Row:
    block: str
    steps: list[Cell]
    frames: list[Cell]

    @property
    def texts(self) -> list[str]:
        labelled = sum(frame.labelled for frame in self.frames)
        return [*map(str, self.steps), f"{labelled} of {len(self.frames)} labelled" if self.frames else "-"]


@dataclass(frozen=True)
class Status:
    study: Study
    rows: list[Row]
    blocks_to_begin: int
    remaining_s: float
    remaining_bytes: int
    free_bytes: int

    @classmethod
    def of(
        cls, study: Study, rate_hz: float = RATE_HZ, cell_of: Callable[[Acquisition], Cell] = Cell.of
    ) -> "Status":
        design, rows, missing = study.design, [], []
        for block in study.blocks:
            steps = [cell_of(each) for each in study.steps(block)]
            frames = [cell_of(each) for each in study.acquisitions(block) if each.is_frame]
            rows.append(Row(block, steps, frames))
            if not frames or any(cell.wavelengths for cell in steps):
                present = max((index for index, cell in enumerate(steps) if cell.wavelengths), default=0)
                missing += [cell.missing * (index >= present) for index, cell in enumerate(steps)]
        to_begin = max(design.blocks - len(missing) // (design.lesions + 1), 0)
        missing += [len(design.wavelengths_nm)] * to_begin * (design.lesions + 1)
        seconds = sum(collecting_s(design, count, rate_hz) for count in missing)
        needed = sum(disk_bytes(design, count) for count in missing)
        return cls(study, rows, to_begin, seconds, needed, shutil.disk_usage(study.path).free)

    @property
    def headings(self) -> list[str]:
        return [*map(step_title, range(self.study.design.lesions + 1)), "Frames"]

    @property
    def design(self) -> str:
        design, nm = self.study.design, self.study.wavelengths_nm
        span = f"{min(nm):g} to " * (len(nm) > 1) + f"{max(nm):g} nm"
        return (
            f"{'SIMULATED. ' * design.simulated}{counted(len(nm), 'wavelength')}, {span}; "
            f"{', '.join(map(str, design.all_averages))} average{'s' * (design.averages > 1)}; "
            f"{counted(max(design.blocks, len(self.rows)), 'block')} of {counted(design.lesions, 'lesion')}"
        )

    @property
    def outlook(self) -> str:
        cells = [cell for row in self.rows for cell in row.steps + row.frames if cell.wavelengths]
        labels = f" Labelled: {sum(cell.labelled for cell in cells)} of {len(cells)}." * bool(cells)
        if not self.remaining_s:
            return f"Nothing left to collect.{labels}"
        return (
            f"Left to collect: {duration(self.remaining_s)} of imaging and {size(self.remaining_bytes)} "
            f"({'ONLY ' * (self.free_bytes < self.remaining_bytes)}{size(self.free_bytes)} free).{labels}"
        )

    def __str__(self) -> str:
        table = [["Block", *self.headings], *([row.block, *row.texts] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table if self.rows]
        later = [f"{counted(self.blocks_to_begin, 'block')} not begun"] * bool(self.blocks_to_begin)
        return "\n".join([f"{self.study.path}: {self.design}", *lines, *later, self.outlook])
