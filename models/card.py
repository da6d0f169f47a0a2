"""What a model file says about itself."""

from typing import Literal

import msgspec

METADATA_KEY = "lesionscope.card"
ON_CELLS = "cells"  # the preprocessing of the `live` kind, which takes any wavelengths and any grid


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """Stored as JSON in the ONNX file's metadata."""

    version: Literal[1] = 1
    name: str
    task: Literal["ablation", "breast"]
    preprocessing: str
    shape: tuple[int, int]  # (z, x) of the images that it takes or, on cells, a usual size
    pixel_mm: float | None = None
    wavelengths_nm: tuple[float, ...] = ()
    simulated: bool  # whether any of its training data was
    trained_on: str
    command: str  # rebuilds it
    scores: dict[str, float] = {}
