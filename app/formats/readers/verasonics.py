"""Saved Verasonics workspaces: RcvData, with the structs that say what its rows and columns are."""

import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .describe import acquisition, band_around, label
from .geometry import Array, place
from .matlab import Mat5, Mat73, Struct, listed, number, numbers
from .source import Frame, Hints, Notes, Source, check_size
from .stored import Stored, check_real

FIELDS = {
    "Trans": "name units frequency Bandwidth ElementPos Connector ConnectorES lensCorrection",
    "Receive": "Apod bufnum framenum mode startSample endSample startDepth "
    "sampleMode decimSampleRate samplesPerWave",
    "Resource": "Parameters speedOfSound simulateMode RcvBuffer lastFrame",
    "Event": "tx rcv",
    "TX": "Apod Delay Steer focus waveform",
    "TW": "peak",
}
# Of every four samples in a period, the paired modes keep the first two of each period or of every other one.
PERIODS_PER_PAIR = {"NS200BW": 0, "custom": 0, "BS67BW": 0, "BS100BW": 1, "BS50BW": 2}


class Shot(NamedTuple):
    """One acquisition: where it lies in RcvData, and which elements it heard."""

    frame: int
    first_row: int
    last_row: int
    elements: tuple[int, ...]


def read_verasonics(path: Path, mat: Mat5 | Mat73, hints: Hints) -> Source:
    notes = Notes({"format": f"Verasonics workspace ({mat.version})"})
    structs = {name: mat.structs(name, fields.split()) for name, fields in FIELDS.items()}
    trans, resource = structs["Trans"][0], (structs["Resource"] or [{}])[0]
    parameters = (listed(resource.get("Parameters")) or [{}])[0]
    speed, frequency = number(parameters, "speedOfSound"), _needed(trans, "Trans", "frequency")
    array, lens_delay_us = _probe(trans, (speed or 1540) / 1000, frequency, notes)
    elements = len(array.positions_mm)

    buffer, receives, transmit = _choose(structs, hints, notes)
    data = mat.array("RcvData", buffer - 1)
    check_real(data)
    if len(data.shape) not in (2, 3):
        raise ValueError(f"RcvData has the shape {data.shape}, not rows x columns x frames")
    mode, rate_mhz = _sampling(receives, frequency)
    columns = _columns(trans, elements, data.shape[1], notes)
    groups = _join(receives, columns, data.shape)
    groups, oldest = _filled(groups, data, _last_frame(resource, buffer), notes)
    periods, rows = PERIODS_PER_PAIR[mode], groups[0][0].last_row - groups[0][0].first_row
    shape = (elements, rows // 2 * 4 * periods if periods else rows)
    check_size(shape, 1, len(groups))
    shot_of_element = np.zeros(elements, int)
    for shot_number, shot in enumerate(groups[0]):
        shot_of_element[list(shot.elements)] = shot_number
    notes.understood["buffer"] = (
        f"{buffer}, sample mode {mode}, {len(groups[0])} acquisition(s) joined in each frame"
    )

    frames = [Frame(functools.partial(_read, data, group, columns, periods)) for group in groups]
    frames, wavelengths_nm = label(frames, None, hints, notes, shot_of_element=shot_of_element, oldest=oldest)
    check_size(shape, len(wavelengths_nm), len(frames))
    first_sample_us = 2 * _needed(receives[0], "Receive", "startDepth") / frequency
    echo = None if transmit is None else _transmits(transmit)
    if transmit and echo:
        waveforms, waveform = structs["TW"], int(number(transmit, "waveform") or 1)
        peak = number(waveforms[waveform - 1], "peak") if waveform <= len(waveforms) else None
        if peak is None:
            notes.assume("the transmitted pulse peaks at time zero, as TW.peak is absent (--time-zero)")
        first_sample_us -= (peak or 0) / frequency
    found = {
        "rate_mhz": rate_mhz,
        "sound_speed_m_per_s": speed,
        "first_sample_us": first_sample_us,
        "lens_delay_us": lens_delay_us,
    }
    band = numbers(trans, "Bandwidth")
    band_mhz = (
        (float(band[0]), float(band[1])) if band is not None and band.size == 2 else band_around(frequency)
    )
    kept_mhz = band_around(rate_mhz / 4, 1 / periods) if periods and rate_mhz else (0.0, math.inf)
    layout = acquisition(
        shape, found, hints, notes, array=array, band_mhz=band_mhz, kept_mhz=kept_mhz, echo=echo
    )
    if not layout.echo:
        notes.assume("the light pulse comes at the start of the event (--time-zero)")
    return Source(path, layout, frames, wavelengths_nm, notes, number(parameters, "simulateMode") == 1)


def _needed(fields: Struct, owner: str, name: str) -> float:
    if (value := number(fields, name)) is None:
        raise ValueError(f"{owner}.{name} is absent: save the workspace after VSX has run")
    return value


def _probe(trans: Struct, mm_per_us: float, frequency_mhz: float, notes: Notes) -> tuple[Array, float | None]:
    units, positions = str(trans.get("units", "")), numbers(trans, "ElementPos")
    if positions is None or positions.ndim != 2 or positions.shape[1] < 4:
        raise ValueError("Trans.ElementPos must have a row of x, y, z and angles for each element")
    if units not in ("mm", "wavelengths"):
        raise ValueError(f"Trans.units is {units!r}, so ElementPos could be in 'mm' or in 'wavelengths'")
    unit_mm = 1.0 if units == "mm" else mm_per_us / frequency_mhz
    notes.understood["probe"] = f"{trans.get('name', 'unnamed')}, described in {units}"
    azimuth, lens = positions[:, 3], number(trans, "lensCorrection")
    normals = np.stack([np.sin(azimuth), 0 * azimuth, np.cos(azimuth)], axis=1)
    return place(positions[:, :3] * unit_mm, normals), None if lens is None else lens * unit_mm / mm_per_us


def _transmits(transmit: Struct) -> bool:
    return bool(np.any(numbers(transmit, "Apod")))


def _is_flat_wave(transmit: Struct) -> bool:
    return not any(np.any(numbers(transmit, name)) for name in ("Steer", "focus", "Delay"))


def _choose(
    structs: dict[str, list[Struct]], hints: Hints, notes: Notes
) -> tuple[int, list[Struct], Struct | None]:
    """The buffer, the Receives of one kind in it, and their TX: empty if there is none, None if unknown."""
    receives, transmits = structs["Receive"], structs["TX"]
    sent: dict[int, Struct | None] = {}
    for event in structs["Event"] if transmits else []:
        if receive := int(number(event, "rcv") or 0):
            tx = int(number(event, "tx") or 0)
            sent[receive - 1] = transmits[tx - 1] if tx else {}
    if not sent:
        if len({_transmits(transmit) for transmit in transmits}) > 1:
            raise ValueError(
                "it mixes light and echo acquisitions, and only Event tells them apart: save that too"
            )
        sent = dict.fromkeys(range(len(receives)), transmits[0] if transmits else None)
        if len(transmits) > 1 and _transmits(transmits[0]) and not all(map(_is_flat_wave, transmits)):
            raise ValueError("it has several transmits, and only Event tells which is which: save that too")

    kinds: dict[tuple[str, int], list[int]] = {}
    for index, transmit in sorted(sent.items()):
        kind = "unknown" if transmit is None else "photoacoustic"
        if transmit and _transmits(transmit):
            kind = "echo" if _is_flat_wave(transmit) else "steered or focused echo"
        kinds.setdefault((kind, int(number(receives[index], "bufnum") or 1)), []).append(index)
    present = ", ".join(f"{kind} in buffer {buffer}" for kind, buffer in kinds)
    wanted = ("unknown", hints.mode) if hints.mode else ("unknown", "photoacoustic", "echo")
    usable = [key for kind in wanted for key in kinds if key[0] == kind and hints.buffer in (None, key[1])]
    if not usable:
        raise ValueError(
            f"it holds {present}; only photoacoustic and unsteered plane-wave data that you ask for is imaged"
        )
    if len(kinds) > 1:
        notes.assume(
            f"the {usable[0][0]} data of buffer {usable[0][1]} is wanted, out of {present} (--mode, --buffer)"
        )
    chosen = kinds[usable[0]]
    if any(number(receives[index], "mode") for index in chosen):
        notes.assume("acquisitions that the scanner accumulated count as one shot, and did not overflow")
    return usable[0][1], [receives[index] for index in chosen], sent[chosen[0]]


def _sampling(receives: list[Struct], frequency_mhz: float) -> tuple[str, float | None]:
    """The sample mode, and the rate of the uniform samples that `_read` makes of it."""
    names = ("startDepth", "decimSampleRate", "samplesPerWave")
    kinds = {(str(r.get("sampleMode", "NS200BW")), *(number(r, name) for name in names)) for r in receives}
    if len(kinds) > 1:
        raise ValueError("its acquisitions differ in sample mode, rate or start depth")
    mode, _, rate_mhz, per_wave = kinds.pop()
    if mode not in PERIODS_PER_PAIR:
        raise ValueError(f"sample mode {mode} is not read; these are: {', '.join(PERIODS_PER_PAIR)}")
    if not rate_mhz and per_wave:
        rate_mhz = per_wave * frequency_mhz * (2 * PERIODS_PER_PAIR[str(mode)] or 1)
    return str(mode), float(rate_mhz) if rate_mhz else None


def _columns(trans: Struct, elements: int, available: int, notes: Notes) -> NDArray[np.intp]:
    connector = numbers(trans, "Connector")
    if connector is None:
        connector = numbers(trans, "ConnectorES")
        notes.assume("the adapter does not reorder channels, as Trans.Connector is absent")
    connector = np.arange(1, elements + 1) if connector is None else connector.ravel()
    if len(connector) != elements or not ((connector >= 1) & (connector <= available)).all():
        raise ValueError(
            f"Trans.Connector does not place {elements} elements in RcvData's {available} columns"
        )
    return connector.astype(np.intp) - 1


def _join(
    receives: list[Struct], columns: NDArray[np.intp], shape: tuple[int, ...]
) -> list[tuple[Shot, ...]]:
    """Within a buffer frame, the nth acquisition of each aperture makes the nth whole frame."""
    shots = set()  # those that accumulate share their rows
    for receive in receives:
        weights = numbers(receive, "Apod")
        if weights is None or weights.size != len(columns):
            raise ValueError(
                "Receive.Apod must have an entry for each element; multiplexed probes are not read"
            )
        heard = np.flatnonzero(weights)
        if len(set(columns[heard])) < len(heard):
            raise ValueError("Trans.Connector puts two elements of one acquisition in the same column")
        frame, first, last = (
            int(_needed(receive, "Receive", name)) for name in ("framenum", "startSample", "endSample")
        )
        if not 1 <= first < last - 2 <= shape[0] - 2 or frame < 1:
            raise ValueError(f"Receive names rows {first} to {last} of frame {frame}, but RcvData is {shape}")
        if heard.size:
            shots.add(Shot(frame - 1, first - 1, last, tuple(heard.tolist())))
    if len({shot.last_row - shot.first_row for shot in shots}) != 1:
        raise ValueError("its acquisitions differ in length, or hear no element")
    apertures: dict[int, dict[tuple[int, ...], list[Shot]]] = {}
    for shot in sorted(shots):
        apertures.setdefault(shot.frame, {}).setdefault(shot.elements, []).append(shot)
    if len({(tuple(frame), len(queue)) for frame in apertures.values() for queue in frame.values()}) > 1:
        raise ValueError("its apertures are not acquired equally often, so they cannot be joined")
    return [group for frame in apertures.values() for group in zip(*frame.values(), strict=True)]


def _last_frame(resource: Struct, buffer: int) -> int:
    buffers = listed(resource.get("RcvBuffer"))
    return int(number(buffers[buffer - 1], "lastFrame") or 0) if buffer <= len(buffers) else 0


def _filled(
    groups: list[tuple[Shot, ...]], data: Stored, last: int, notes: Notes
) -> tuple[list[tuple[Shot, ...]], int]:
    """The frames that the ring buffer holds, and which of them is the oldest."""
    stored = data.shape[2] if len(data.shape) == 3 else 1
    if (named := groups[-1][0].frame + 1) > stored:
        notes.assume(f"RcvData holds the first {stored} of the {named} frames that Receive describes")
        groups = [group for group in groups if group[0].frame < stored]
    newest = sum(group[0].frame < last for group in groups)
    if not groups:
        raise ValueError("RcvData holds none of the frames that Receive describes")
    if newest in (0, len(groups)):
        return groups, 0
    if not _rows(data, groups[newest][0]).any():
        return groups[:newest], 0
    notes.understood["ring"] = f"wrapped: frame {last + 1} is the oldest, and comes first in a table of shots"
    return groups, newest


def _rows(data: Stored, shot: Shot) -> NDArray:
    return data[(slice(shot.first_row, shot.last_row), slice(None), shot.frame)[: len(data.shape)]]


def _read(data: Stored, group: tuple[Shot, ...], columns: NDArray[np.intp], periods: int) -> NDArray:
    channels = np.zeros((len(columns), group[0].last_row - group[0].first_row), np.float32)
    counts = np.zeros((len(columns), 1), np.float32)
    for shot in group:
        heard = list(shot.elements)  # the other columns may hold anything
        channels[heard] += _rows(data, shot)[:, columns[heard]].T
        counts[heard] += 1
    channels /= np.maximum(counts, 1)
    channels[:, :2] = channels[:, 2:4]  # a time tag may stand in the first two samples
    return _from_pairs(channels, periods) if periods else channels


def _from_pairs(channels: NDArray, periods: int) -> NDArray:
    """Four samples a period from pairs a quarter period apart: the carrier's cosine and sine amplitudes."""
    pairs, factor = channels.shape[1] // 2, 4 * periods
    length = 2 * pairs * factor  # padded, so that the record's end does not wrap round to its start
    cosine, sine = (
        factor * np.fft.irfft(np.fft.rfft(channels[:, start : 2 * pairs : 2], 2 * pairs), length)
        for start in (0, 1)
    )
    phase = np.pi / 2 * np.arange(length)
    return (cosine * np.cos(phase) + np.roll(sine, 1, axis=1) * np.sin(phase))[:, : pairs * factor]
