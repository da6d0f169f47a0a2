"""How far a study has come, and what the rest will cost."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass

from .store import Acquisition, Design, Study

# The paper's rig, which the estimates assume unless they are told of another.
RATE_HZ = 20.0
USUAL_APERTURES = 2
RESTART_S = 10.0  # the lamp's 8 s warm-up, tuning and saving
MAX_SCAN_WAVELENGTHS = 9  # a live map holds an image of each, twenty times a second
USUAL_PIXELS = 512 * 339  # for estimates, until the first images give the study its grid
MAX_SCAN_SHOTS = 1800  # about 470 MB in memory, and the 90 s that a crash can lose


def scan_length(averages: int, apertures: int) -> int:
    """How many wavelengths to take between two starts of the laser."""
    return max(min(MAX_SCAN_SHOTS // (apertures * averages), MAX_SCAN_WAVELENGTHS), 1)


def collecting_s(
    design: Design, wavelengths: int, rate_hz: float = RATE_HZ, apertures: int = USUAL_APERTURES
) -> float:
    """The time to take this many wavelengths of one acquisition."""
    scans = math.ceil(wavelengths / scan_length(design.averages, apertures))
    return apertures * design.averages * wavelengths / rate_hz + scans * RESTART_S


def disk_bytes(design: Design, wavelengths: int) -> int:
    """The size of this many wavelengths of one acquisition, with its B-mode image."""
    pixels = math.prod(design.grid.shape) if design.grid else USUAL_PIXELS
    per_pixel = wavelengths * (4 + 2 * (len(design.all_averages) - 1)) + 4 * bool(wavelengths)
    return per_pixel * pixels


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
    """How far one acquisition has come."""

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
class BlockProgress:
    """How far one block has come."""

    block: str
    steps: list[Cell]
    frames: list[Cell]

    @property
    def texts(self) -> list[str]:
        labelled = sum(frame.labelled for frame in self.frames)
        return [*map(str, self.steps), f"{labelled} of {len(self.frames)} labelled" if self.frames else "-"]


@dataclass(frozen=True)
class StudyStatus:
    """How far a study has come, and the time and disk that the rest needs."""

    study: Study
    rows: list[BlockProgress]
    blocks_to_begin: int
    remaining_s: float
    remaining_bytes: int
    free_bytes: int

    @classmethod
    def of(
        cls,
        study: Study,
        rate_hz: float = RATE_HZ,
        cell_of: Callable[[Acquisition], Cell] = Cell.of,
        apertures: int = USUAL_APERTURES,
    ) -> "StudyStatus":
        design = study.design
        rows = []
        missing = []  # the number of wavelengths that each planned acquisition still needs
        for block in study.blocks:
            steps = [cell_of(each) for each in study.steps(block)]
            frames = [cell_of(each) for each in study.acquisitions(block) if each.is_frame]
            rows.append(BlockProgress(block, steps, frames))
            if not frames or any(cell.wavelengths for cell in steps):
                present = max((index for index, cell in enumerate(steps) if cell.wavelengths), default=0)
                missing += [0] * present  # the earlier states of the tissue are gone
                missing += [cell.missing for cell in steps[present:]]
        to_begin = max(design.blocks - len(missing) // (design.lesions + 1), 0)
        missing += [len(design.wavelengths_nm)] * to_begin * (design.lesions + 1)
        seconds = sum(collecting_s(design, count, rate_hz, apertures) for count in missing)
        needed = sum(disk_bytes(design, count) for count in missing)
        return cls(study, rows, to_begin, seconds, needed, shutil.disk_usage(study.path).free)

    @property
    def headings(self) -> list[str]:
        return [*map(step_title, range(self.study.design.lesions + 1)), "Frames"]

    @property
    def design(self) -> str:
        """The study's design, in one line."""
        design = self.study.design
        nm = design.wavelengths_nm
        span = f"{min(nm):g} to {max(nm):g} nm" if len(nm) > 1 else f"{min(nm):g} nm"
        counts = ", ".join(map(str, design.all_averages))
        averages = f"{counts} averages" if design.averages > 1 else "1 average"
        blocks = counted(max(design.blocks, len(self.rows)), "block")
        lesions = counted(design.lesions, "lesion")
        text = f"{counted(len(nm), 'wavelength')}, {span}; {averages}; {blocks} of {lesions}"
        return f"SIMULATED. {text}" if design.simulated else text

    @property
    def outlook(self) -> str:
        cells = [cell for row in self.rows for cell in row.steps + row.frames if cell.wavelengths]
        labels = f" Labelled: {sum(cell.labelled for cell in cells)} of {len(cells)}." if cells else ""
        if not self.remaining_s:
            return f"Nothing left to collect.{labels}"
        free = size(self.free_bytes)
        if self.free_bytes < self.remaining_bytes:
            free = f"ONLY {free}"
        needed = f"{duration(self.remaining_s)} of imaging and {size(self.remaining_bytes)}"
        return f"Left to collect: {needed} ({free} free).{labels}"

    def __str__(self) -> str:
        table = [["Block", *self.headings], *([row.block, *row.texts] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table if self.rows]
        later = [f"{counted(self.blocks_to_begin, 'block')} not begun"] if self.blocks_to_begin else []
        return "\n".join([f"{self.study.path}: {self.design}", *lines, *later, self.outlook])
