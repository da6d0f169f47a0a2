"""Outline many images, and write their masks, overlays and measurements."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from ...models.breast.frame import Grey, Mask, rim
from ..common.writing import replacing
from ..formats.reports.spreadsheet import write_rows
from . import measure
from .dataset import MaskFolder, Score, read_truth
from .images import read_scan

Method = Callable[[Grey], Mask]

TABLE = "measurements.csv"
COLUMNS = ("file", "name", "method", "status", *measure.COLUMNS, "dice", "false_alarm", "format_version")
COLOURS = {"network": (255, 176, 0), "epso": (64, 196, 255), "truth": (255, 255, 255)}


def load_method(name: str, model: Path | None = None, confidence: float | None = None) -> Method:
    if name == "epso":
        from ...models.breast.epso import segment

        return segment
    from ...models.breast.network import FIRST_LESION, SHIPPED, Segmenter

    return Segmenter(model or SHIPPED, confidence or FIRST_LESION)


def output_names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem. Those that share one, in any case, get their extension too, then a number."""
    stems = [path.name if path.suffix[1:].isdigit() else path.stem for path in paths]  # DICOM's 1.2.840.7
    counts = Counter(stem.casefold() for stem in stems)
    taken, names = set(counts), []
    for path, stem in zip(paths, stems, strict=True):
        name, number = stem, 1
        if counts[stem.casefold()] > 1:
            name = base = path.name.replace(".", "_")
            while name.casefold() in taken:
                name = f"{base}_{(number := number + 1)}"
            taken.add(name.casefold())
        names.append(name)
    return names


def overlay(image: Grey, masks: dict[str, Mask]) -> Image.Image:
    picture = np.array(Image.fromarray(image).convert("RGB"))
    for name, mask in masks.items():
        picture[rim(mask, max(1, round(max(image.shape) / 350)))] = COLOURS[name]
    return Image.fromarray(picture)


class Batch:
    """One run into one folder. A file that fails is reported, and the rest go on."""

    def __init__(
        self,
        folder: Path,
        method: str,
        report: Callable[[str], None],
        *,
        model: Path | None = None,
        confidence: float | None = None,
        truth: Path | None = None,
        pixel_mm: float | None = None,
    ) -> None:
        self.folder, self.method, self.report = folder, method, report
        self.truth = MaskFolder(truth) if truth else None
        self.spacing_mm = (pixel_mm, pixel_mm) if pixel_mm else None
        self.segment = load_method(method, model, confidence)
        self.rows: list[dict[str, object]] = []
        self.score = Score()

    def run(self, paths: Sequence[Path], *, overwrite: bool = False) -> None:
        if self.truth:
            paths = [path for path in paths if not self.truth.holds(path)]
            if not paths:
                raise ValueError("every image named is one of the masks")
        names = output_names(paths)
        self._prepare(paths, names, overwrite)
        try:
            for path, name in zip(tqdm(paths, unit=" images", disable=None, leave=False), names, strict=True):
                row: dict[str, object] = {"file": path.name, "name": name, "method": self.method}
                try:
                    self._process(path, name, row)
                except (ValueError, OSError) as error:
                    row["status"] = "not scored" if "lesions" in row else "failed"
                    self.report(str(error))
                self.rows.append(row | {"format_version": 1})
        finally:  # an interrupted run keeps what it has measured
            write_rows(self.folder / TABLE, [COLUMNS, *(map(row.get, COLUMNS) for row in self.rows)])

    def _prepare(self, paths: Sequence[Path], names: Sequence[str], overwrite: bool) -> None:
        outputs = [self.folder / "masks", self.folder / "overlays"]
        inputs = {path.parent for path in paths} | ({self.truth.folder} if self.truth else set())
        if shared := {folder.resolve() for folder in outputs} & {folder.resolve() for folder in inputs}:
            raise ValueError(f"the results would be written over the inputs in {shared.pop()}")
        # A data set has a masks folder too, but no overlay beside each mask.
        for mask, overlaid in ([folder / f"{name}.png" for folder in outputs] for name in names):
            if mask.exists() and not overlaid.exists():
                raise FileExistsError(
                    f"{mask} is no earlier result, and may be hand-drawn: choose another -o"
                )
        for path in (self.folder / TABLE, *(folder / f"{name}.png" for folder in outputs for name in names)):
            if path.exists() and not overwrite:
                raise FileExistsError(f"{path} exists: choose another folder, or pass --overwrite")
        for folder in outputs:
            folder.mkdir(parents=True, exist_ok=True)

    def _process(self, path: Path, name: str, row: dict[str, object]) -> None:
        for folder in ("masks", "overlays"):  # an earlier result must not stand in for one that fails
            (self.folder / folder / f"{name}.png").unlink(missing_ok=True)
        scan = read_scan(path)
        if scan.frames > 1:
            self.report(f"{path} has {scan.frames} frames; only the first is outlined")
        mask = self.segment(scan.image)
        outlines = {self.method: mask}
        try:
            if self.truth:
                truth = read_truth(self.truth.find(path, name), mask.shape)
                outlines = {"truth": truth} | outlines
                row |= self.score.add(mask, truth)
        finally:  # a missing truth costs only the score
            pictures = {
                "overlays": overlay(scan.image, outlines),
                "masks": Image.fromarray(mask * np.uint8(255)),
            }
            for folder, picture in pictures.items():
                with replacing(self.folder / folder / f"{name}.png") as scratch:
                    picture.save(scratch, compress_level=3)
            row |= measure.measure(mask, self.spacing_mm or scan.spacing_mm) | {"status": "ok"}
