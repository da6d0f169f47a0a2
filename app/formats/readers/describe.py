"""Merge what a file says with the user's hints, and note each thing that neither gave."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ....drivers.probe import Sampling
from .geometry import Array, ChannelLayout, arc
from .source import Hints, Notes


class Quantity(NamedTuple):
    """A number that either the file or an option gives."""

    name: str
    unit: str
    option: str
    lowest: float
    highest: float
    default: float | None = None  # assumed when neither does; with none, the user is asked


QUANTITIES = {  # by their names in Hints
    "rate_mhz": Quantity("sampling rate", "MS/s", "--rate-mhz", 0.1, 10_000),
    "pitch_mm": Quantity("element pitch", "mm", "--pitch-mm", 0.01, 50),
    "pixel_mm": Quantity("pixel size", "mm", "--pixel-mm", 0.001, 10),
    "sound_speed_m_per_s": Quantity("sound speed", "m/s", "--sound-speed", 1000, 2500, default=1540.0),
    "first_sample_us": Quantity("first sample time", "us", "--first-sample-us", -1000, 1000, default=0.0),
    "lens_delay_us": Quantity("lens delay", "us", "--lens-delay-us", 0, 20, default=0.0),
}
LEAST_SAMPLES = 16
PROBE_BANDWIDTH = 0.6  # of a typical imaging probe, as a share of its centre frequency


def quantity(key: str, found: float | None, hints: Hints, notes: Notes) -> float:
    """The hint, else the file's value, else a noted default. NaN, noted as missing, if there is none."""
    name, unit, option, low, high, default = QUANTITIES[key]
    given = getattr(hints, key)
    value = found if given is None else given
    if value is None:
        if default is None:
            notes.missing.append(f"the {name} ({option})")
            return math.nan
        notes.assume(f"{name} {default:g} {unit} ({option})", subject=key)
        return default
    if not low <= value <= high:
        raise ValueError(
            f"the {name}, {value:g} {unit}, is outside {low:g} to {high:g}: correct it with {option}"
        )
    notes.understood[name] = f"{value:g} {unit}" + ("" if given is None else " (given)")
    return float(value)


def channel_layout(
    shape: tuple[int, int],
    found: dict[str, float | None],
    hints: Hints,
    notes: Notes,
    *,
    array: Array | None = None,
    band_mhz: tuple[float, float] | None = None,
    kept_mhz: tuple[float, float] = (0.0, math.inf),
    echo: bool | None = None,
) -> ChannelLayout:
    """`shape` is a frame's (elements, samples); `found` holds the file's values, named as in Hints."""

    def value(key: str) -> float:
        return quantity(key, found.get(key), hints, notes)

    if shape[1] < LEAST_SAMPLES:
        raise ValueError(f"a record of {shape[1]} samples is too short to image")
    if hints.signed:
        raise ValueError("it is read as channel data, and --signed is for ready images (--pixel-mm)")
    if hints.pixel_mm:
        raise ValueError("it holds channel data, and --pixel-mm is for ready images (see --output-pixel-mm)")
    if hints.radius_mm and array and not hints.pitch_mm:
        raise ValueError("--radius-mm replaces the file's element positions, so it needs --pitch-mm too")
    if (array is None or hints.pitch_mm) and not math.isnan(pitch_mm := value("pitch_mm")):
        radius_mm = found.get("radius_mm") if hints.radius_mm is None else hints.radius_mm
        array = arc(shape[0], pitch_mm, radius_mm if radius_mm and math.isfinite(radius_mm) else None)
        notes.assume("a centred array whose first element has the lowest x")
    if array is not None:
        notes.understood["array"] = str(array)
    if hints.mode:
        echo = hints.mode == "echo"
    if echo is None:
        notes.assume("photoacoustic data, not pulse-echo (--mode)")
    notes.understood["data"] = (
        f"{'plane-wave echo' if echo else 'photoacoustic'}, {shape[1]} samples a channel"
    )
    sampling = Sampling(value("rate_mhz"), shape[1], value("first_sample_us"))
    speed, lens_delay_us = value("sound_speed_m_per_s"), value("lens_delay_us")
    band_mhz = band_around(hints.centre_mhz) if hints.centre_mhz else band_mhz
    if band_mhz:
        if not 0 < band_mhz[0] < band_mhz[1] < math.inf:
            raise ValueError(f"the probe's band, {band_mhz[0]:g} to {band_mhz[1]:g} MHz, is impossible")
        notes.understood["probe band"] = f"{band_mhz[0]:.3g} to {band_mhz[1]:.3g} MHz"
    notes.require_complete()
    assert array is not None
    return ChannelLayout(
        array=array,
        sampling=sampling,
        sound_speed_m_per_s=speed,
        lens_delay_us=lens_delay_us,
        band_mhz=band_mhz,
        kept_mhz=kept_mhz,
        echo=bool(echo),
    )


def number_runs(numbers: Sequence[int]) -> list[list[int]]:
    """Rising numbers, in runs that have no gap."""
    runs = itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    return [[number for _, number in run] for _, run in runs]


def ranges_text(numbers: Sequence[int]) -> str:
    """Such as "3, 8-11 and 20"."""
    *others, last = (f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in number_runs(numbers))
    return f"{', '.join(others)} and {last}" if others else last


def note_unacquired(elements: Sequence[int], notes: Notes) -> None:
    if elements:
        notes.assume(f"elements {ranges_text(elements)} were not acquired, and are left out (counted from 0)")


def band_around(centre_mhz: float, share: float = PROBE_BANDWIDTH) -> tuple[float, float]:
    """The ends of a band whose width is this share of its centre."""
    return centre_mhz * (1 - share / 2), centre_mhz * (1 + share / 2)
