"""A study on disk: blocks of tissue, their acquisitions, and labels. See docs/reference/study.md."""

import io
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from ..common.durable import write_durably
from ..common.settings import checked
from ..formats.readers.source import errors_naming
from ..imaging.grid import Grid
from .masks import UNLABELLED, Labels, check_mask_size, encode_mask, read_mask
from .takes import add_take, latest, takes

VERSION = 1
PAPER_WAVELENGTHS_NM = tuple(float(nm) for nm in range(690, 951, 5))
# Releases up to 0.3.0 gave this to every study that had no grid of its own yet.
_EARLIER_DEFAULT_GRID = Grid(rows=339, columns=512, pixel_mm=0.07392)
MAX_PIXELS = 4_000_000
MAX_MEMBER_BYTES = 9 * MAX_PIXELS
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
Averages = Annotated[int, Meta(ge=1, le=1000)]


class Design(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """What is to be collected. The default counts and wavelengths are those of Wu et al."""

    version: int = VERSION
    simulated: bool = False
    blocks: Annotated[int, Meta(ge=1, le=10_000)] = 19
    lesions: Annotated[int, Meta(ge=0, le=20)] = 3
    wavelengths_nm: Annotated[tuple[Annotated[float, Meta(ge=100, le=20_000)], ...], Meta(min_length=1)] = (
        PAPER_WAVELENGTHS_NM
    )
    averages: Averages = 100
    fewer_averages: tuple[Averages, ...] = (1, 8)  # kept as well, to train for live frames
    grid: Grid | None = None  # until the first images bring their own: see `Study.adopt_grid`

    def __post_init__(self) -> None:
        if len({_stem(nm) for nm in self.wavelengths_nm}) < len(self.wavelengths_nm):
            raise ValueError("a wavelength is listed twice")
        if self.grid is None:
            return
        if not (min(self.grid.shape) > 1 and self.grid.rows * self.grid.columns <= MAX_PIXELS):
            raise ValueError(f"the grid must have from 2 x 2 to {MAX_PIXELS:,} pixels")
        if not 0 < self.grid.pixel_mm < 10:
            raise ValueError("the pixel size must be between 0 and 10 mm")

    @property
    def all_averages(self) -> tuple[int, ...]:
        """Rising, so the last is the study's own."""
        return (*sorted({count for count in self.fewer_averages if count < self.averages}), self.averages)


def _stem(wavelength_nm: float) -> str:
    return f"{wavelength_nm:g}nm"


def list_nm(wavelengths_nm: Sequence[float]) -> str:
    shown = ", ".join(f"{nm:g}" for nm in wavelengths_nm[:6])
    return f"{shown} nm" + (f" and {len(wavelengths_nm) - 6} more" if len(wavelengths_nm) > 6 else "")


def _natural(name: str) -> list[tuple[bool, int, str]]:
    return [(not p.isdigit(), int(p) if p.isdigit() else 0, p) for p in re.findall(r"\d+|\D+", name)]


def _subfolders(folder: Path) -> list[str]:
    return sorted((p.name for p in folder.glob("*") if p.is_dir() and _NAME.fullmatch(p.name)), key=_natural)


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a name: use up to 64 letters, digits, - and _")
    return name


def _read(path: Path, *names: str) -> dict[str, NDArray | None]:
    """Every member's name, and the arrays of those in `names`."""
    try:
        with path.open("rb") as file, errors_naming(path), np.load(file, allow_pickle=False) as members:
            if any(member.file_size > MAX_MEMBER_BYTES for member in members.zip.infolist()):
                raise ValueError("it unpacks to more than any image needs")
            return {name: members[name] if name in names else None for name in members}
    except ValueError as error:
        raise ValueError(f"{path} is damaged: retake it, or remove it to use an earlier take") from error


@dataclass(frozen=True)
class Acquisition:
    """One view of a block: "0" before ablation, "1" after the first lesion, or a frame of a recording."""

    folder: Path
    design: Design

    @property
    def block(self) -> str:
        return self.folder.parent.name

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def grid(self) -> Grid:
        return self.design.grid or Study(self.folder.parents[2]).grid

    def __str__(self) -> str:
        return f"{self.block}/{self.name}"

    @property
    def before(self) -> "Acquisition":
        """The block's acquisition from before ablation, which need not exist."""
        return Acquisition(self.folder.with_name("0"), self.design)

    @property
    def is_frame(self) -> bool:
        """A frame holds only the wavelengths and the averages that were used live."""
        return not self.name.isdigit()

    def missing_nm(self, wavelengths_nm: Sequence[float] | None = None) -> tuple[float, ...]:
        have = takes(self.folder)
        return tuple(nm for nm in wavelengths_nm or self.design.wavelengths_nm if _stem(nm) not in have)

    @property
    def wavelengths_nm(self) -> tuple[float, ...]:
        """Those that are on disk."""
        missing_nm = self.missing_nm()
        return tuple(nm for nm in self.design.wavelengths_nm if nm not in missing_nm)

    @property
    def averages(self) -> tuple[int, ...]:
        """The counts that `images` can give, rising."""
        paths = (paths[-1] for stem, paths in takes(self.folder).items() if stem.endswith("nm"))
        return _counts(path) if (path := next(paths, None)) else ()

    def images(
        self, wavelengths_nm: Sequence[float] | None = None, averages: int | None = None
    ) -> NDArray[np.float32]:
        """(wavelength, z, x) envelopes per mJ; by default every wavelength, at the most averages."""
        wavelengths_nm = tuple(wavelengths_nm or self.design.wavelengths_nm)
        if missing_nm := self.missing_nm(wavelengths_nm):
            raise ValueError(f"mixed wavelengths: acquisition {self} lacks {list_nm(missing_nm)}")
        have = takes(self.folder)
        paths = [have[_stem(nm)][-1] for nm in wavelengths_nm]
        return np.stack([self._image(p, f"mean{averages or max(_counts(p), default=0)}") for p in paths])

    def bmode(self) -> NDArray[np.float32] | None:
        """(z, x) linear envelope."""
        return self._image(path, "bmode") if (path := latest(self.folder, "bmode")) else None

    def labels(self) -> Labels | None:
        """(z, x): 1 ablated, 0 not, -1 unlabelled. None until some pixel is labelled."""
        labels = read_mask(path, self.grid.shape) if (path := latest(self.folder, "labels")) else None
        return labels if labels is not None and (labels != UNLABELLED).any() else None

    def truth(self) -> NDArray[np.bool_] | None:
        """(z, x): every ablated pixel. Only a simulation knows it."""
        return read_mask(path, self.grid.shape) > 0 if (path := latest(self.folder, "truth")) else None

    def notes(self, wavelength_nm: float) -> dict[str, Any]:
        """How that image was made."""
        path = latest(self.folder, _stem(wavelength_nm))
        notes = _read(path, "notes").get("notes") if path else None
        return {} if notes is None else msgspec.json.decode(notes.tobytes())

    @property
    def stage_mm(self) -> float:
        """A point at x in the images is at x + stage_mm in the tissue."""
        return next((self.notes(nm).get("stage_mm", 0.0) for nm in self.wavelengths_nm), 0.0)

    def add_images(self, wavelength_nm: float, by_averages: Mapping[int, NDArray], **notes: Any) -> None:
        """Store one wavelength as a new take. The noisier images need only half precision."""
        if _stem(wavelength_nm) not in map(_stem, self.design.wavelengths_nm):
            raise ValueError(
                f"mixed wavelengths: the study has {list_nm(self.design.wavelengths_nm)}, "
                f"not {wavelength_nm:g} nm"
            )
        members = {}
        for count, image in by_averages.items():
            members[f"mean{count}"] = image = self._checked(image)
            if count < max(by_averages):
                members[f"mean{count}_scale"] = scale = np.float32(np.abs(image).max() / 2**14 or 1)
                members[f"mean{count}"] = (image / scale).astype(np.float16)
        self._add(_stem(wavelength_nm), members, notes)

    def add_bmode(self, image: NDArray, **notes: Any) -> None:
        self._add("bmode", {"bmode": self._checked(image)}, notes)

    def add_labels(self, labels: NDArray) -> Path:
        return self._add_mask("labels", labels)

    def add_truth(self, truth: NDArray[np.bool_]) -> None:
        self._add_mask("truth", truth)

    def _add_mask(self, stem: str, mask: NDArray) -> Path:
        check_mask_size(mask.shape, self.grid.shape, f"the mask for {self}")
        return add_take(self.folder, stem, ".png", encode_mask(mask))

    def _add(self, stem: str, members: dict[str, Any], notes: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, notes=np.frombuffer(msgspec.json.encode(notes), np.uint8), **members)
        add_take(self.folder, stem, ".npz", buffer.getvalue())

    def _checked(self, image: NDArray) -> NDArray[np.float32]:
        if image.shape != self.grid.shape:
            raise ValueError(f"an image of {self} is {image.shape}; the study's are {self.grid.shape}")
        if not np.isfinite(image).all():
            raise ValueError(f"an image of {self} has values that are not finite")
        return image.astype(np.float32, copy=False)

    def _image(self, path: Path, name: str) -> NDArray[np.float32]:
        members = _read(path, name, f"{name}_scale")
        if (image := members.get(name)) is None:
            raise ValueError(f"{path} holds images of {list(_counts(path))} averages, and no {name}")
        scale = members.get(f"{name}_scale")
        with errors_naming(path), np.errstate(all="ignore"):
            return self._checked(image if scale is None else image.astype(np.float32) * scale)


def _counts(path: Path) -> tuple[int, ...]:
    return tuple(sorted(int(name[4:]) for name in _read(path) if re.fullmatch(r"mean\d+", name)))


def _check_design(design: Design) -> None:
    checked(msgspec.to_builtins(design), Design, "the study's design")


def _write_design(folder: Path, design: Design) -> None:
    fields = {name: value for name, value in msgspec.structs.asdict(design).items() if value is not None}
    write_durably(folder / "study.json", msgspec.json.format(msgspec.json.encode(fields)) + b"\n")


class Study:
    """An existing study. Nothing is cached, so it shows what another process has added."""

    def __init__(self, path: Path) -> None:
        self.path = Path(path)
        file = self.path / "study.json"
        if not file.is_file():
            raise FileNotFoundError(f"{path} is not a study: it has no study.json")
        try:
            fields = msgspec.json.decode(file.read_text("utf-8-sig"), type=dict)
            if fields.get("version") != VERSION:
                raise ValueError(f"its format is version {fields.get('version')!r}, and this reads {VERSION}")
            self.design = msgspec.convert(fields, Design)
        except (ValueError, msgspec.MsgspecError) as error:
            raise ValueError(f"{file}: {error}") from error
        if self.design.grid is None and self._has_images():  # its study.json was written by hand
            self.design = msgspec.structs.replace(self.design, grid=_EARLIER_DEFAULT_GRID)

    @property
    def wavelengths_nm(self) -> tuple[float, ...]:
        return self.design.wavelengths_nm

    @property
    def grid(self) -> Grid:
        if grid := self.design.grid or Study(self.path).design.grid:  # another process may have set it
            return grid
        raise ValueError(f"{self.path} has no images yet")

    @property
    def awaits_grid(self) -> bool:
        """Whether it has neither a grid of its own nor any image."""
        return self.design.grid in (None, _EARLIER_DEFAULT_GRID) and not self._has_images()

    def _has_images(self) -> bool:
        return any(each.wavelengths_nm for each in self.acquisitions())

    @property
    def simulated(self) -> bool:
        return self.design.simulated

    @classmethod
    def create(cls, path: Path, design: Design) -> "Study":
        _check_design(design)
        path = Path(path)
        if path.exists() and any(path.iterdir()):
            raise FileExistsError(f"{path} is not empty, and a study is never overwritten")
        path.mkdir(parents=True, exist_ok=True)
        _write_design(path, design)
        return cls(path)

    def admit(self, simulated: bool, source: object) -> None:
        """The first data decides whether a study is simulated. The two kinds never mix."""
        if simulated == self.simulated:
            return
        if self.acquisitions():
            kinds = ("measured", "simulated")
            raise ValueError(
                f"{source} is {kinds[simulated]} and the study is {kinds[self.simulated]}: "
                "the two are never mixed"
            )
        self._redesign(msgspec.structs.replace(self.design, simulated=simulated))

    def adopt_grid(self, grid: Grid) -> None:
        """Take the grid of the first images, if the study awaits one."""
        if grid != self.design.grid and self.awaits_grid:
            self._redesign(msgspec.structs.replace(self.design, grid=grid))

    def _redesign(self, design: Design) -> None:
        _check_design(design)
        _write_design(self.path, design)
        self.design = design

    def require_wavelengths(self, wavelengths_nm: Sequence[float]) -> None:
        if unknown_nm := [nm for nm in wavelengths_nm if nm not in self.wavelengths_nm]:
            raise ValueError(
                f"mixed wavelengths: the study has {list_nm(self.wavelengths_nm)}, not {list_nm(unknown_nm)}"
            )

    @property
    def blocks(self) -> list[str]:
        """Those that have been begun."""
        return _subfolders(self.path / "blocks")

    def new_block_name(self) -> str:
        taken = {name.lower() for name in self.blocks}
        names = (f"block-{number:02}" for number in itertools.count(len(taken) + 1))
        return next(name for name in names if name not in taken)

    def steps(self, block: str) -> list[Acquisition]:
        """The planned acquisitions, begun or not: before ablation, then after each lesion."""
        return [self.acquisition(block, step) for step in range(self.design.lesions + 1)]

    def block_folder(self, block: str) -> Path:
        """Windows takes b1 and B1 for one folder. Elsewhere they would split one tissue into two blocks."""
        folder = self.path / "blocks" / checked_name(block)
        if not folder.exists() and (twins := [each for each in self.blocks if each.lower() == block.lower()]):
            raise ValueError(f"the study has a block {twins[0]}: write it so, not as {block}")
        return folder

    def acquisition(self, block: str, name: str | int) -> Acquisition:
        """It need not exist yet: adding to it makes it."""
        return Acquisition(self.block_folder(block) / checked_name(str(name)), self.design)

    def acquisitions(self, block: str | None = None) -> list[Acquisition]:
        """Those that have been begun, in order."""
        return [
            self.acquisition(each, name)
            for each in ([block] if block else self.blocks)
            for name in _subfolders(self.block_folder(each))
        ]

    def labelled(
        self, wavelengths_nm: Sequence[float] | None = None, min_blocks: int = 2
    ) -> dict[str, list[Acquisition]]:
        """What can be trained on at these wavelengths, by block. Frames taken at others are left out."""
        self.require_wavelengths(wavelengths_nm or ())
        labelled = [each for each in self.acquisitions() if each.labels() is not None]
        if not labelled:
            raise ValueError(f"no labels in {self.path}: label some first")
        blocks: dict[str, list[Acquisition]] = {}
        usable = [each for each in labelled if not (each.is_frame and each.missing_nm(wavelengths_nm))]
        for each in usable or labelled:
            if missing_nm := each.missing_nm(wavelengths_nm):
                raise ValueError(
                    f"mixed wavelengths: acquisition {each} lacks {list_nm(missing_nm)}; "
                    "finish collecting it, or choose wavelengths that all have"
                )
            blocks.setdefault(each.block, []).append(each)
        if len(blocks) < min_blocks:
            have = "one block" if len(blocks) == 1 else f"{len(blocks)} blocks"
            raise ValueError(
                f"only {have} of {self.path} has labels: data is split by block, which needs {min_blocks}"
            )
        return blocks
