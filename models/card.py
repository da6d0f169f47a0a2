"""What a model file says about itself."""

from typing import Literal

import msgspec

METADATA_KEY = "lesionscope.card"


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """Stored as JSON in the ONNX file's metadata."""

    version: Literal[1] = 1
    name: str
    task: Literal["ablation", "breast"]
    preprocessing: str
    shape: tuple[int, int]  # (z, x) of the images that it takes
    pixel_mm: float | None = None
    wavelengths_nm: tuple[float, ...] = ()
    simulated: bool  # whether any of its training data was
    trained_on: str
    command: str  # rebuilds it
    scores: dict[str, float] = {}
