"""Give each frame its wavelength and pulse energy, from the file, the options and a table of energies."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .source import EnergyOrigin, Hints, Notes, SourceFrame
from .tables import read_energies

OPTICAL_NM = (100, 20_000)
Wavelengths = tuple[float, ...]  # in nm


def label(
    frames: list[SourceFrame],
    found_nm: Wavelengths | None,
    hints: Hints,
    notes: Notes,
    *,
    shot_of_element: NDArray | None = None,
    oldest: int = 0,
) -> tuple[list[SourceFrame], Wavelengths]:
    """The labelled frames, and the wavelengths that `SourceFrame.wavelength` then counts through.

    `found_nm` has an entry, NaN if unknown, for each place on the file's wavelength axis, and is None without
    such an axis. A frame may be joined from several shots. A table's first row is of frame `oldest`.
    """
    table = read_energies(Path(hints.energies), notes) if hints.energies else None
    listed_nm = table.wavelengths_nm if table else None
    wavelengths_nm = _choose_wavelengths(found_nm, listed_nm, hints, notes)

    # A table is either a log, with a row for each frame or shot, or has a row for each wavelength.
    shots = len(frames) * (1 if shot_of_element is None else int(shot_of_element.max()) + 1)
    rows = len(table.energies_mj) if table else 0
    no_repeats = listed_nm is not None and len(set(listed_nm)) == rows
    is_log = rows in (len(frames), shots) and not (no_repeats and (found_nm or hints.wavelengths_nm))

    def by_frame(column: tuple[float, ...]) -> NDArray:
        """A log's column, as (frame, shot) in the order of storage."""
        return np.roll(np.reshape(column, (len(frames), -1)), oldest, axis=0)

    indices = [frame.wavelength for frame in frames]
    if is_log and listed_nm:
        indices = _logged_indices(by_frame(listed_nm), wavelengths_nm, indices if found_nm else None)
    elif not found_nm and len(wavelengths_nm) > 1:
        if len(frames) % len(wavelengths_nm):
            raise ValueError(f"{len(frames)} frames do not divide among {len(wavelengths_nm)} wavelengths")
        indices = [number % len(wavelengths_nm) for number in range(len(frames))]
        notes.assume("frames, as stored, take the wavelengths in turn (for another order: --energies)")

    if not table:
        energies = [frame.energy_mj for frame in frames]
    elif is_log:
        energies = [row[0] if len(row) == 1 else row[shot_of_element] for row in by_frame(table.energies_mj)]
        unit = "shot" if rows > len(frames) else "frame"
        notes.found_energies(EnergyOrigin.TABLE, f"a row for each {unit}")
    elif no_repeats or (listed_nm is None and rows == len(wavelengths_nm)):
        by_wavelength = _look_up(wavelengths_nm, listed_nm, table.energies_mj)
        energies = [by_wavelength[index] for index in indices]
        notes.found_energies(EnergyOrigin.TABLE, "a row for each wavelength")
    else:
        raise ValueError(
            f"the table has {rows} rows, but needs one for each wavelength ({len(wavelengths_nm)}), "
            f"frame ({len(frames)}) or shot ({shots})"
        )
    labelled = zip(frames, indices, energies, strict=True)
    return [frame._replace(wavelength=index, energy_mj=mj) for frame, index, mj in labelled], wavelengths_nm


def _choose_wavelengths(
    found_nm: Wavelengths | None, listed_nm: Wavelengths | None, hints: Hints, notes: Notes
) -> Wavelengths:
    """The option's, else the file's, else the table's. NaN where none says."""
    if hints.wavelengths_nm:
        chosen = hints.wavelengths_nm
    elif found_nm and not np.isnan(found_nm).any():
        chosen = found_nm
    elif listed_nm:
        chosen = tuple(dict.fromkeys(listed_nm))
        if len(chosen) > 1:
            notes.assume("the data has its wavelengths in the table's order (--wavelengths)")
    else:
        chosen = found_nm or (math.nan,)
    if wrong := [nm for nm in chosen if nm < OPTICAL_NM[0] or nm > OPTICAL_NM[1]]:
        raise ValueError(f"{wrong[0]:g} nm is no optical wavelength: give them in nm with --wavelengths")
    if found_nm and len(found_nm) != len(chosen):
        raise ValueError(f"the data has {len(found_nm)} wavelengths, but {len(chosen)} are named")
    return tuple(map(float, chosen))


def _logged_indices(logged_nm: NDArray, wavelengths_nm: Wavelengths, stored: list[int] | None) -> list[int]:
    """Each frame's wavelength by a (frame, shot) log, which must agree with any that the file `stored`."""
    if (logged_nm != logged_nm[:, :1]).any() or not set(logged_nm.flat) <= set(wavelengths_nm):
        raise ValueError("the table's wavelengths differ within a frame, or from those of the data")
    indices = [wavelengths_nm.index(nm) for nm in logged_nm[:, 0]]
    if stored is not None and indices != stored:
        raise ValueError("the table's rows must go through the data's wavelengths in order, frame by frame")
    return indices


def _look_up(
    wavelengths_nm: Wavelengths, listed_nm: Wavelengths | None, energies_mj: tuple[float, ...]
) -> tuple[float, ...]:
    """The energy at each wavelength. A table that names none is in their order."""
    if not listed_nm:
        return energies_mj
    by_nm = dict(zip(listed_nm, energies_mj, strict=True))
    if absent := [nm for nm in wavelengths_nm if nm not in by_nm]:
        raise ValueError(f"the table has no energy for {absent[0]:g} nm")
    return tuple(by_nm[nm] for nm in wavelengths_nm)
