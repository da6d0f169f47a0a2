"""The photograph of a block's cut face, and where it lies on the images."""

import io
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..common.durable import write_durably
from ..formats.readers.source import errors_naming
from .store import Study
from .takes import add_take, latest

MAX_PIXELS = 80_000_000
SHOWN_PIXELS = 1600  # to a side


class Alignment(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """It is mirrored left to right, turned clockwise, then centred at (x_mm, z_mm) in the tissue."""

    version: Literal[1] = 1
    x_mm: float
    z_mm: float
    width_mm: Annotated[float, Meta(gt=0)]
    angle_deg: float = 0.0
    mirrored: bool = False


def read_photograph(path: Path) -> NDArray[np.uint8]:
    """(row, column, RGB), upright, and no larger than a screen needs."""
    with path.open("rb") as file:
        try:
            image = Image.open(file, formats=["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it has over {MAX_PIXELS:,} pixels")
            if image.mode.startswith("I;16"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = ImageOps.exif_transpose(image).convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            cause = (
                "it is not JPEG, PNG or TIFF" if isinstance(error, Image.UnidentifiedImageError) else error
            )
            raise ValueError(f"cannot read the photograph {path}: {cause}") from error
    image.thumbnail((SHOWN_PIXELS, SHOWN_PIXELS))
    return np.asarray(image)


def add_photograph(study: Study, block: str, source: Path) -> None:
    """Keep the camera's own file."""
    read_photograph(source)
    content = source.read_bytes()
    suffix = f".{Image.open(io.BytesIO(content)).format}".lower()
    add_take(study.block_folder(block), "photo", suffix, content)


def load_photograph(study: Study, block: str) -> tuple[NDArray[np.uint8], Alignment] | None:
    if not (path := latest(study.block_folder(block), "photo")):
        return None
    left, right, bottom, top = map(float, study.grid.extent_mm)
    alignment = Alignment(x_mm=(left + right) / 2, z_mm=(top + bottom) / 2, width_mm=right - left)
    if (stored := _alignment_path(path)).exists():
        with errors_naming(stored):
            alignment = msgspec.json.decode(stored.read_bytes(), type=Alignment)
    return read_photograph(path), alignment


def save_alignment(study: Study, block: str, alignment: Alignment) -> None:
    if path := latest(study.block_folder(block), "photo"):
        write_durably(_alignment_path(path), msgspec.json.encode(alignment))


def _alignment_path(photograph: Path) -> Path:
    return photograph.with_name(photograph.stem.replace("photo", "alignment") + ".json")
