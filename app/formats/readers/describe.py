"""Merge what a file says with the user's hints, and note each thing that neither gave."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....drivers.probe import Sampling
from .geometry import Array, ChannelLayout, arc
from .source import Frame, Hints, Notes
from .tables import read_energies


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
WAVELENGTHS_NM = (100, 20_000)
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


def label(
    frames: list[Frame],
    found_nm: tuple[float, ...] | None,
    hints: Hints,
    notes: Notes,
    *,
    shot_of_element: np.ndarray | None = None,
    oldest: int = 0,
) -> tuple[list[Frame], tuple[float, ...]]:
    """Give frames the wavelengths and energies of the hints.

    `found_nm` has an entry, NaN if unknown, for each place on the file's wavelength axis, and is None without
    such an axis. A frame may be joined from several shots. A table's first row is of frame `oldest`.
    """
    table = read_energies(Path(hints.energies), notes) if hints.energies else None
    listed = table.wavelengths_nm if table else None
    shots = 1 if shot_of_element is None else int(shot_of_element.max()) + 1
    rows = len(table.energies_mj) if table else 0
    lookup = listed is not None and len(set(listed)) == rows
    log = rows in (len(frames), len(frames) * shots) and not (lookup and (found_nm or hints.wavelengths_nm))
    known = found_nm if found_nm and not np.isnan(found_nm).any() else None
    wavelengths = hints.wavelengths_nm or known or (listed and tuple(dict.fromkeys(listed))) or found_nm
    wavelengths = tuple(map(float, wavelengths or (math.nan,)))
    if listed and len(wavelengths) > 1 and not (hints.wavelengths_nm or known):
        notes.assume("the data has its wavelengths in the table's order (--wavelengths)")
    if wrong := [nm for nm in wavelengths if nm < WAVELENGTHS_NM[0] or nm > WAVELENGTHS_NM[1]]:
        raise ValueError(f"{wrong[0]:g} nm is no optical wavelength: give them in nm with --wavelengths")
    if found_nm and len(found_nm) != len(wavelengths):
        raise ValueError(f"the data has {len(found_nm)} wavelengths, but {len(wavelengths)} are named")

    def per_frame(column: tuple[float, ...]) -> np.ndarray:
        return np.roll(np.reshape(column, (len(frames), -1)), oldest, axis=0)

    index = [frame.wavelength for frame in frames]
    if log and listed:
        named = per_frame(listed)
        if (named != named[:, :1]).any() or not set(listed) <= set(wavelengths):
            raise ValueError("the table's wavelengths differ within a frame, or from those of the data")
        logged = [wavelengths.index(nm) for nm in named[:, 0]]
        if found_nm and logged != index:
            raise ValueError(
                "the table's rows must go through the data's wavelengths in order, frame by frame"
            )
        index = logged
    elif not found_nm and len(wavelengths) > 1:
        if len(frames) % len(wavelengths):
            raise ValueError(f"{len(frames)} frames do not divide among {len(wavelengths)} wavelengths")
        index = [number % len(wavelengths) for number in range(len(frames))]
        notes.assume("frames, as stored, take the wavelengths in turn (for another order: --energies)")

    energies = [frame.energy_mj for frame in frames]
    if table and log:
        energies = [row[0] if len(row) == 1 else row[shot_of_element] for row in per_frame(table.energies_mj)]
        notes.understood["pulse energies"] = (
            f"from the table, a row for each {'shot' if rows > len(frames) else 'frame'}"
        )
    elif table and (lookup or (listed is None and rows == len(wavelengths))):
        by_nm = dict(zip(listed, table.energies_mj, strict=True)) if listed else {}
        if listed and (absent := [nm for nm in wavelengths if nm not in by_nm]):
            raise ValueError(f"the table has no energy for {absent[0]:g} nm")
        energies = [by_nm[wavelengths[i]] if listed else table.energies_mj[i] for i in index]
        notes.understood["pulse energies"] = "from the table, a row for each wavelength"
    elif table:
        raise ValueError(
            f"the table has {rows} rows, but needs one for each wavelength ({len(wavelengths)}), "
            f"frame ({len(frames)}) or shot ({len(frames) * shots})"
        )
    labelled = zip(frames, index, energies, strict=True)
    return [frame._replace(wavelength=i, energy_mj=mj) for frame, i, mj in labelled], wavelengths
