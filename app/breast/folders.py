"""Find the scans and their masks in a data set, laid out and named as it was distributed."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...models.breast.frame import Mask, shows_tissue
from .images import is_image, read_mask, read_scan

MOST_FILES = 200_000
RESULTS_TABLE = "measurements.csv"
MASK_WORDS = (
    r"masks?|tumou?r|lesion|other|gt|ground[_ -]?truths?|seg|segmentations?|labels?|anno|annotations?|rois?"
)
# A number after the word marks a further lesion: NAME_mask_1 in BUSI, NAME_other1 in BrEaST.
SUFFIXED = re.compile(rf"(?P<scan>.+?)([_ .-]|(?<=[\d)]))(?P<word>{MASK_WORDS})([_ -]?\d{{1,2}})?")
PREFIXED = re.compile(rf"(?P<word>{MASK_WORDS})([_ -]|(?=\d))(?P<scan>.+)")
# What a scan's name may have where its mask's has the word: 001_image and 001_mask, or bus_001 and mask_001.
SCAN_SUFFIX = re.compile(r"[_ .-](image|img|scan|us)$")
SCAN_PREFIX = re.compile(r"^([^_]*_|[a-z]+[ -]?(?=\d))")
MASK_FOLDER = re.compile(rf"({MASK_WORDS})([_ -].*)?|.*[_ -]({MASK_WORDS})")
SURE_WORDS = ("mask", "masks")  # a scan, too, may be called "left_tumor"
FLAT_SHARE = 0.5  # more of a mask's lit pixels equal their neighbour, even in a JPEG; fewer of speckle's


class Listing(NamedTuple):
    scans: list[Path]
    masks: list[Path]


def list_images(sources: Iterable[Path]) -> Listing:
    """The files named, and the images anywhere under the folders named, but for earlier results."""
    is_mask: dict[Path, bool] = {}
    for source in sources:
        if source.is_dir():
            found = list(_walk(source))
            if not found:
                raise ValueError(f"{source} holds no PNG, JPEG, BMP, TIFF or DICOM file")
            is_mask |= {path: _is_mask(path, source) for path in found}
        elif source.exists():
            is_mask[source] = _is_mask(source, source.parent)
        else:
            raise FileNotFoundError(f"{source} does not exist")
    return Listing(
        [path for path in is_mask if not is_mask[path]], [path for path in is_mask if is_mask[path]]
    )


def list_scans(sources: Sequence[Path]) -> Listing:
    """As `list_images`, but there must be a scan."""
    listing = list_images(sources)
    if listing.masks and not listing.scans:
        raise ValueError(f"every image there is a mask, such as {listing.masks[0]}: name the scans")
    return listing


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    seen = 0
    for parent, subfolders, names in os.walk(folder, onerror=refuse):
        seen += len(subfolders) + len(names)
        if seen > MOST_FILES:
            raise ValueError(f"{folder} holds over {MOST_FILES:,} files: name a folder within it")
        if RESULTS_TABLE in names and "masks" in subfolders and _is_ours(Path(parent, RESULTS_TABLE)):
            if not folder.samefile(parent):
                subfolders.clear()
                continue
            subfolders[:] = set(subfolders) - {"overlays"}
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        yield from filter(is_image, (Path(parent, name) for name in sorted(names)))


def _is_ours(table: Path) -> bool:
    """Whether this program wrote it. A data set may have measurements of its own."""
    with table.open("rb") as file:
        return b"format_version" in file.readline(4096)


def _named_as_mask(stem: str) -> re.Match[str] | None:
    return SUFFIXED.fullmatch(stem) or PREFIXED.fullmatch(stem)


def _is_mask(path: Path, root: Path) -> bool:
    """By its name or that of a folder below `root`; where they leave doubt, by its pixels too."""
    named = _named_as_mask(path.stem.casefold())
    folders = [name.casefold() for name in path.parent.relative_to(root).parts]
    if (named and named["word"] in SURE_WORDS) or (folders and folders[-1] in SURE_WORDS):
        return True
    if not named and not any(map(MASK_FOLDER.fullmatch, [root.name.casefold(), *folders])):
        return False
    try:
        levels = read_scan(path).image
    except ValueError:
        return False  # reading it as a scan will say why it cannot be read
    lit = levels[1:] > levels.max() // 8
    flat = levels[1:] == levels[:-1]
    # A scan that was enlarged by repeating its pixels is flat too.
    return not lit.any() or bool(flat[lit].mean() > FLAT_SHARE and not shows_tissue(levels))


class MaskFolder:
    """Pairs each of `scans` with its masks, which may be anywhere under `folder`, in any image format."""

    def __init__(self, folder: Path, scans: Sequence[Path]) -> None:
        self.folder = folder
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_tail: dict[str, list[Path]] = defaultdict(list)
        self._by_core: dict[str, list[Path]] = defaultdict(list)  # NAME_tumor_mask, under NAME
        listing = list_images([folder])
        resolved_scans = {path.resolve() for path in scans}
        # A folder that holds none of the scans holds only masks, whatever they are called.
        holds_scans = any(path.resolve() in resolved_scans for path in listing.scans)
        scan_stems = {path.stem.casefold() for path in (*scans, *(listing.scans if holds_scans else ()))}
        for path in listing.masks if holds_scans else listing.masks + listing.scans:
            stem = path.stem.casefold()
            self._by_stem[stem].append(path)
            if stem in scan_stems or not (named := _named_as_mask(stem)):
                continue
            self._by_stem[named["scan"]].append(path)
            if named.re is PREFIXED:
                self._by_tail[named["scan"]].append(path)
            elif named["scan"] not in scan_stems and (twice := SUFFIXED.fullmatch(named["scan"])):
                self._by_core[twice["scan"]].append(path)
        # One picture saved in two formats may share a mask; two pictures may not.
        claims = {(mask, scan.with_suffix("")) for scan in scans for mask in self._match(scan, scan.stem)}
        self._claims = Counter(mask for mask, _ in claims)

    def find(self, scan: Path, name: str | None = None) -> list[Path]:
        """The masks to join for a scan. `name`, which its results have, is tried before its stem."""
        masks = []
        if name and name != scan.stem and name.casefold() in self._by_stem:
            masks = self._match(scan, name)
        if not masks:
            masks = self._match(scan, scan.stem)
            if any(self._claims[mask] > 1 for mask in masks):
                raise ValueError(f"{masks[0]} could be the mask of {scan} or of another scan")
        if not masks:
            raise ValueError(
                f"{self.folder} has no mask for {scan.stem}, such as {scan.stem}_mask, {scan.stem}_tumor "
                f"or mask_{scan.stem} (a normal image needs a black one)"
            )
        stems = {mask.stem.casefold() for mask in masks}
        if len(stems) < len(masks) or len({mask.parent for mask in masks}) > 1:
            raise ValueError(f"both {masks[0]} and {masks[-1]} could be the mask of {scan.stem}")
        return masks

    def _match(self, scan: Path, stem: str) -> list[Path]:
        """The masks of that name whose folders best match the scan's: benign/ goes with benign/."""
        stem = stem.casefold()
        named_alike = (
            self._by_stem.get(stem)
            or self._by_stem.get(scan.name.casefold())  # NAME.png_mask
            or self._by_stem.get(SCAN_SUFFIX.sub("", stem))
            or self._by_core.get(stem)
            or self._by_tail.get(SCAN_PREFIX.sub("", stem), [])
        )
        scan_folders = {name.casefold() for name in scan.resolve().parent.parts}
        by_likeness: dict[int, list[Path]] = defaultdict(list)
        for mask in named_alike:
            folders = {name.casefold() for name in mask.parent.relative_to(self.folder).parts}
            if all(map(MASK_FOLDER.fullmatch, folders - scan_folders)):
                by_likeness[len(folders & scan_folders)].append(mask)
        masks = by_likeness[max(by_likeness, default=0)]
        # Beside NAME_mask, a bare NAME is a copy of the scan.
        return [mask for mask in masks if mask.stem.casefold() != stem] or masks


def join_masks(paths: Iterable[Path], shape: tuple[int, ...]) -> Mask:
    return np.logical_or.reduce([read_mask(path, shape) for path in paths])


def output_names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem. Those that share one, in any case, get their folder or extension, then a number."""
    stems = [path.name if path.suffix[1:].isdigit() else path.stem for path in paths]  # DICOM's 1.2.840.7
    sharers: dict[str, list[Path]] = defaultdict(list)
    for path, stem in zip(paths, stems, strict=True):
        sharers[stem.casefold()].append(path)
    taken = set(sharers)
    names = []
    for path, stem in zip(paths, stems, strict=True):
        name = stem
        if len(sharing := sharers[stem.casefold()]) > 1:
            name = base = _telling_name(path, stem, sharing)
            number = 1
            while name.casefold() in taken:
                number += 1
                name = f"{base}_{number}"
            taken.add(name.casefold())
        names.append(name)
    return names


def _telling_name(path: Path, stem: str, sharing: Sequence[Path]) -> str:
    """The stem with what tells this file from the others: the folders that differ, or the extension."""
    folders = path.absolute().parent.parts
    levels = zip(*(other.absolute().parent.parts for other in sharing), strict=False)
    common = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    has_twin = sum(other.parent == path.parent for other in sharing) > 1
    own = path.name.replace(".", "_") if has_twin else stem
    return "_".join([*folders[max(common, 1) :], own])
