"""Saved Verasonics workspaces: RcvData, with the structs that say what its rows and columns are."""

import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...imaging.beamforming.travel import PlaneWave
from .describe import band_around, channel_layout, note_unacquired
from .geometry import Array, place
from .labels import label
from .matlab import Mat5, Mat73, Struct, listed, number, numbers
from .source import Hints, Notes, Source, SourceFrame, check_size
from .stored import Stored, check_real
from .transmits import UNSTEERED, check_waves, compound, note_waves, one_cycle
from .verasonics_events import Heard, Kind, Transducer, ask_for_events, choose_acquisitions

FIELDS = {
    "Trans": "name units frequency Bandwidth ElementPos Connector ConnectorES lensCorrection",
    "Receive": "Apod bufnum framenum mode startSample endSample startDepth "
    "sampleMode decimSampleRate samplesPerWave",
    "Resource": "Parameters speedOfSound simulateMode RcvBuffer lastFrame",
    "Event": "tx rcv",
    "TX": "Apod Delay Steer focus waveform",
    "TW": "peak",
}
SCANNERS_SPEED_M_PER_S = 1540.0  # where the script sets none
# Of every four samples in a period, the paired modes keep the first two of each period or of every other one.
PERIODS_PER_PAIR = {"NS200BW": 0, "custom": 0, "BS67BW": 0, "BS100BW": 1, "BS50BW": 2}


class Record(NamedTuple):
    """One acquisition: where it lies in RcvData, which elements it heard, and what had been sent."""

    frame: int
    first_row: int
    last_row: int
    elements: tuple[int, ...]
    wave: PlaneWave


Group = tuple[Record, ...]  # the acquisitions that together cover the array, for one kind of transmit


def read_verasonics(path: Path, mat: Mat5 | Mat73, hints: Hints) -> Source:
    notes = Notes({"format": f"Verasonics workspace ({mat.version})"})
    structs = {name: mat.structs(name, fields.split()) for name, fields in FIELDS.items()}
    trans, resource = structs["Trans"][0], (structs["Resource"] or [{}])[0]
    parameters = (listed(resource.get("Parameters")) or [{}])[0]
    speed, frequency = number(parameters, "speedOfSound"), _needed(trans, "Trans", "frequency")
    mm_per_us = (speed or SCANNERS_SPEED_M_PER_S) / 1000
    array, lens_delay_us = _probe(trans, mm_per_us, frequency, notes)
    elements = len(array.positions_mm)

    transducer = Transducer(array.positions_mm[:, 0], frequency, mm_per_us)
    buffer, heard = choose_acquisitions(structs, transducer, hints, notes)
    first_receive, transmit = heard[0]
    data = mat.array("RcvData", buffer - 1)
    check_real(data)
    if len(data.shape) not in (2, 3):
        raise ValueError(f"RcvData has the shape {data.shape}, not rows x columns x frames")
    mode, rate_mhz = _sampling([each.receive for each in heard], frequency)
    columns = _columns(trans, elements, data.shape[1], notes)
    records = _records(heard, columns, data.shape)
    if transmit.kind is Kind.UNKNOWN:
        _require_one_shot_an_element(records, hints, notes)
    groups, waves = _join(records)
    groups, oldest = _filled(groups, data, _last_frame(resource, buffer), notes)
    periods, rows = PERIODS_PER_PAIR[mode], records[0].last_row - records[0].first_row
    shape = (elements, rows // 2 * 4 * periods if periods else rows)
    check_size(shape, 1, len(groups))
    check_waves(waves, shape)
    notes.understood["buffer"] = (
        f"{buffer}, sample mode {mode}, {len(groups[0])} acquisition(s) joined in each frame"
    )

    shot_of_element = np.full(elements, -1)
    for shot, record in enumerate(groups[0]):
        shot_of_element[list(record.elements)] = shot
    unacquired = tuple(np.flatnonzero(shot_of_element < 0).tolist())
    note_unacquired(unacquired, notes)
    frames = [SourceFrame(functools.partial(_read, data, group, columns, periods)) for group in groups]
    if waves:
        if len(frames) % len(waves):
            raise ValueError(f"its {len(frames)} filled frames hold no whole sets of its {len(waves)} angles")
        frames, oldest = compound(frames, len(waves)), oldest // len(waves)
    frames, wavelengths_nm = label(frames, None, hints, notes, shot_of_element=shot_of_element, oldest=oldest)
    frames = frames[oldest:] + frames[:oldest]
    check_size(shape, len(wavelengths_nm), len(frames))

    if transmit.kind is Kind.ECHO and transmit.peak_us is None:
        notes.assume("the transmitted pulse peaks at time zero, as TW.peak is absent (--time-zero)")
    start_us = 2 * _needed(first_receive, "Receive", "startDepth") / frequency
    found = {
        "rate_mhz": rate_mhz,
        "sound_speed_m_per_s": speed,
        "first_sample_us": start_us - (transmit.peak_us or 0),
        "lens_delay_us": lens_delay_us,
    }
    kept_mhz = band_around(rate_mhz / 4, 1 / periods) if periods and rate_mhz else (0.0, math.inf)
    echo = None if transmit.kind is Kind.UNKNOWN else transmit.kind is Kind.ECHO
    layout = channel_layout(
        shape,
        found,
        hints,
        notes,
        array=array,
        band_mhz=_band(trans, frequency),
        kept_mhz=kept_mhz,
        echo=echo,
    )
    layout = replace(layout, waves=waves, unacquired=unacquired)
    note_waves(waves, layout.mm_per_us, notes)
    if not layout.echo:
        notes.assume("the light pulse comes at the start of the event (--time-zero)")
    return Source(path, layout, frames, wavelengths_nm, notes, number(parameters, "simulateMode") == 1)


def _band(trans: Struct, frequency_mhz: float) -> tuple[float, float]:
    band = numbers(trans, "Bandwidth")
    if band is None or band.size != 2:
        return band_around(frequency_mhz)
    return float(band[0]), float(band[1])


def _needed(fields: Struct, owner: str, name: str) -> float:
    if (value := number(fields, name)) is None:
        raise ValueError(f"{owner}.{name} is absent: save the workspace after VSX has run")
    return value


def _probe(trans: Struct, mm_per_us: float, frequency_mhz: float, notes: Notes) -> tuple[Array, float | None]:
    """The elements, and the lens's one-way delay in us if it is given."""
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
    """Each element's column in RcvData, from 0."""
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


def _records(heard: list[Heard], columns: NDArray[np.intp], shape: tuple[int, ...]) -> list[Record]:
    """The acquisitions, in the order of their frames and rows. `shape` is RcvData's."""
    records = set()  # those that accumulate share their rows
    for receive, transmit in heard:
        weights = numbers(receive, "Apod")
        if weights is None or weights.size != len(columns):
            raise ValueError(
                "Receive.Apod must have an entry for each element; multiplexed probes are not read"
            )
        elements = np.flatnonzero(weights)
        if len(set(columns[elements])) < len(elements):
            raise ValueError("Trans.Connector puts two elements of one acquisition in the same column")
        frame, first, last = (
            int(_needed(receive, "Receive", name)) for name in ("framenum", "startSample", "endSample")
        )
        if not 1 <= first < last - 2 <= shape[0] - 2 or frame < 1:
            raise ValueError(f"Receive names rows {first} to {last} of frame {frame}, but RcvData is {shape}")
        if elements.size:
            records.add(Record(frame - 1, first - 1, last, tuple(elements.tolist()), transmit.wave))
    if len({record.last_row - record.first_row for record in records}) != 1:
        raise ValueError("its acquisitions differ in length, or hear no element")
    if len({record._replace(wave=UNSTEERED) for record in records}) < len(records):
        raise ValueError("the scanner added up echoes of different angles, which cannot be parted again")
    return sorted(records)


def _require_one_shot_an_element(records: list[Record], hints: Hints, notes: Notes) -> None:
    """Without TX, an element that a frame hears twice may have heard two different transmits."""
    first_frame = [record.elements for record in records if record.frame == records[0].frame]
    # The user may vouch that repeats of whole apertures are all light pulses.
    apertures = set(first_frame) if hints.mode == "photoacoustic" else first_frame
    times_heard = np.bincount(np.concatenate(list(apertures)))
    if times_heard.max() > 1:
        element = times_heard.argmax()
        ask_for_events(f"a frame hears element {element} in {times_heard[element]} of them", notes)


def _join(records: list[Record]) -> tuple[list[Group], tuple[PlaneWave, ...]]:
    """The groups, with the steered waves changing fastest, and those waves.

    Within a buffer frame, the nth acquisition of each aperture for one wave makes that wave's nth group.
    """
    frames: dict[int, dict[PlaneWave, dict[tuple[int, ...], list[Record]]]] = {}
    for record in records:
        apertures = frames.setdefault(record.frame, {}).setdefault(record.wave, {})
        apertures.setdefault(record.elements, []).append(record)
    by_wave = [apertures for frame in frames.values() for apertures in frame.values()]
    if len({(frozenset(apertures), len(queue)) for apertures in by_wave for queue in apertures.values()}) > 1:
        raise ValueError("its apertures are not acquired equally often, so they cannot be joined")
    groups: list[Group] = []
    for frame in frames.values():
        repeats_of_each_wave = [zip(*apertures.values(), strict=True) for apertures in frame.values()]
        for each_wave in zip(*repeats_of_each_wave, strict=True):
            groups += each_wave
    return groups, one_cycle([group[0].wave for group in groups])


def _last_frame(resource: Struct, buffer: int) -> int:
    buffers = listed(resource.get("RcvBuffer"))
    return int(number(buffers[buffer - 1], "lastFrame") or 0) if buffer <= len(buffers) else 0


def _filled(groups: list[Group], data: Stored, last: int, notes: Notes) -> tuple[list[Group], int]:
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


def _rows(data: Stored, record: Record) -> NDArray:
    return data[(slice(record.first_row, record.last_row), slice(None), record.frame)[: len(data.shape)]]


def _read(data: Stored, group: Group, columns: NDArray[np.intp], periods: int) -> NDArray:
    """One (element, time) record of the whole array."""
    channels = np.zeros((len(columns), group[0].last_row - group[0].first_row), np.float32)
    counts = np.zeros((len(columns), 1), np.float32)
    for record in group:
        heard = list(record.elements)  # the other columns may hold anything
        channels[heard] += _rows(data, record)[:, columns[heard]].T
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
