"""How a map's arrays are stored: in steps finer than their noise, and compressed where that is quick."""

import math
import zlib

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float32]
Shape = tuple[int, int]

BMODE_STEP_DB = 0.375
VIEW_STEPS = {"temperature_rise_c": 0.1, "spectral_change_percent": 0.05, "echo_brightening_db": 0.1}
NOT_JUDGED = -32768  # in a view, for NaN
_BELOW_PEAK = (10 ** (-BMODE_STEP_DB * np.arange(256) / 20)).astype(np.float32)


def compress(array: NDArray) -> bytes:
    return zlib.compress(array.tobytes(), level=1)


def decompress(content: bytes, dtype: DTypeLike, shape: Shape) -> NDArray:
    size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(zlib.decompressobj().decompress(content, size_bytes), dtype).reshape(shape)


def probability_levels(probability: Floats) -> NDArray[np.uint8]:
    """To the nearest 255th. Exactly the pixels over one half are 128 or more, so outlines survive."""
    return np.ceil(probability * np.float32(255) - np.float32(0.5)).astype(np.uint8)


def pack_bmode(envelope: Floats) -> tuple[float, bytes]:
    """The peak, and each pixel's steps below it."""
    peak = float(envelope.max())
    steps = np.log(np.maximum(envelope / (peak or 1.0), _BELOW_PEAK[-1]))  # NumPy's log10 is far slower
    steps *= -20 / math.log(10) / BMODE_STEP_DB
    return peak, np.rint(steps, out=steps).astype(np.uint8).tobytes()


def unpack_bmode(peak: float, levels: bytes, shape: Shape) -> Floats:
    return (peak * _BELOW_PEAK).take(np.frombuffer(levels, np.uint8).reshape(shape))


def pack_view(values: Floats | None, step: float) -> bytes | None:
    if values is None:
        return None
    steps = np.rint(values / step).clip(NOT_JUDGED + 1, -NOT_JUDGED - 1)
    return compress(np.nan_to_num(steps, nan=NOT_JUDGED).astype("<i2"))


def unpack_view(content: bytes | None, step: float, shape: Shape) -> Floats | None:
    if content is None:
        return None
    steps = decompress(content, "<i2", shape)
    return np.where(steps == NOT_JUDGED, np.float32("nan"), steps * np.float32(step))
