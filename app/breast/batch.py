"""Outline or measure many images, and write their masks, overlays and measurements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from ...models.breast.frame import Mask
from ..common.progress import progress
from ..common.writing import check_output, replacing
from ..formats.reports.spreadsheet import write_rows
from .cases import NearbyCases
from .corrections import Review, holds_corrections
from .dataset import Score
from .folders import RESULTS_TABLE, MaskFolder, join_masks, output_names
from .outlining import Method, Outliner, remarks
from .results import COLUMNS, FORMAT_VERSION, Cells, mask_picture, measured, overlay
from .scan import NO_PIXEL_SIZE, Scan

GIVEN = "given"  # in place of a method, for masks that were drawn elsewhere


class ImageStatus(StrEnum):
    OK = "ok"
    NOT_SCORED = "not scored"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Options:
    method: Method = Method.NETWORK
    model: Path | None = None
    confidence: float | None = None
    masks: Path | None = None  # to measure, instead of outlining
    truth: Path | None = None
    pixel_mm: float | None = None
    overwrite: bool = False


class Batch:
    """One run into one folder. A file that fails is reported, and the rest go on."""

    def __init__(
        self, paths: Sequence[Path], folder: Path, options: Options, report: Callable[[str], None]
    ) -> None:
        self.paths = paths
        self.folder = folder
        self.options = options
        self.rows: list[Cells] = []
        self.score = Score()
        self._report = report
        self._names = output_names(paths)
        self._method = GIVEN if options.masks else options.method
        self._truth = MaskFolder(options.truth, paths) if options.truth else None
        self._source = (
            MaskFolder(options.masks, paths) if options.masks else Outliner(options.model, options.confidence)
        )
        self._cases = NearbyCases()

    def run(self) -> None:
        self._prepare()
        try:
            for path, name in zip(progress(self.paths, "images"), self._names, strict=True):
                row: Cells = {"file": path.name, "name": name, "method": self._method}
                try:
                    self._process(path, name, row)
                except (ValueError, OSError) as error:
                    row["status"] = ImageStatus.NOT_SCORED if "lesions" in row else ImageStatus.FAILED
                    self._report(str(error))
                self.rows.append(row | {"format_version": FORMAT_VERSION})
        finally:  # an interrupted run keeps what it has measured
            write_rows(self.folder / RESULTS_TABLE, [COLUMNS, *(map(row.get, COLUMNS) for row in self.rows)])

    def _outputs(self, name: str) -> tuple[Path, Path]:
        """An image's mask and overlay."""
        return self.folder / "masks" / f"{name}.png", self.folder / "overlays" / f"{name}.png"

    def _prepare(self) -> None:
        subfolders = [path.parent for path in self._outputs("")]
        inputs = {path.parent for path in self.paths} | {self.options.truth, self.options.masks}
        shared = {path.resolve() for path in subfolders} & {path.resolve() for path in inputs if path}
        if shared:
            raise ValueError(f"the results would be written over the inputs in {shared.pop()}")
        for mask, overlaid in map(self._outputs, self._names):
            # A data set has a masks folder too, but no overlay beside each mask.
            if mask.exists() and not overlaid.exists():
                raise FileExistsError(
                    f"{mask} is no earlier result, and may be hand-drawn: choose another -o"
                )
        if holds_corrections(self.folder):
            raise FileExistsError(f"{self.folder} holds corrections: choose another -o")
        self.folder.mkdir(parents=True, exist_ok=True)
        check_output(self.folder / RESULTS_TABLE, overwrite=self.options.overwrite)
        for subfolder in subfolders:
            subfolder.mkdir(exist_ok=True)
        for name in self._names:
            for path in self._outputs(name):
                check_output(path, overwrite=self.options.overwrite)

    def _process(self, path: Path, name: str, row: Cells) -> None:
        """Fills `row` as far as it gets."""
        mask_path, overlay_path = self._outputs(name)
        mask_path.unlink(missing_ok=True)  # an earlier result must not stand in for one that fails
        overlay_path.unlink(missing_ok=True)
        scan = self._cases.read_scaled(path, self.options.pixel_mm)
        mask = self._mask(scan, path, name, row)
        outlines = {self._method: mask}
        try:
            if self._truth:
                truth = join_masks(self._truth.find(path, name), mask.shape)
                outlines = {"truth": truth} | outlines
                row |= self.score.add(mask, truth)
        finally:  # a missing truth costs only the score
            pictures = {overlay_path: overlay(scan.image, outlines), mask_path: mask_picture(mask)}
            for output, picture in pictures.items():
                with replacing(output) as scratch:
                    picture.save(scratch, compress_level=3)
            row |= measured(mask, scan) | {"status": ImageStatus.OK}
            if row["why_no_size"] not in ("", NO_PIXEL_SIZE):
                self._report(f"{path}: no sizes in mm: {row['why_no_size']}")

    def _mask(self, scan: Scan, path: Path, name: str, row: Cells) -> Mask:
        if isinstance(self._source, MaskFolder):
            mask = join_masks(self._source.find(path, name), scan.image.shape)
            row["review"] = Review.CORRECTED
            return mask
        for remark in remarks(scan):
            self._report(f"{path}: {remark}")
        outline = self._source.outline(scan, self.options.method)
        row["certainty"] = outline.certainty
        return outline.mask
