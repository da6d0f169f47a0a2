"""Tell a Verasonics workspace's acquisitions apart, by the transmit that each one listened to."""

from collections import defaultdict
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ...imaging.beamforming.travel import PlaneWave
from .geometry import Doubles
from .matlab import Struct, number, numbers
from .source import Hints, Notes
from .transmits import UNSTEERED, wave_from_angle, wave_from_delays


class Kind(StrEnum):
    UNKNOWN = "unknown"
    PHOTOACOUSTIC = "photoacoustic"
    ECHO = "echo"
    NOT_PLANE = "focused or diverging echo"


class Transmit(NamedTuple):
    kind: Kind
    wave: PlaneWave = UNSTEERED
    peak_us: float | None = None  # from the pulse's start to its peak, where TW says


class Heard(NamedTuple):
    """One element of Receive, and what had been sent."""

    receive: Struct
    transmit: Transmit


class Transducer(NamedTuple):
    """What turns a TX's numbers into a wave."""

    x_mm: Doubles
    frequency_mhz: float
    mm_per_us: float


def ask_for_events(why: str, notes: Notes) -> None:
    notes.missing.append(
        f"TX and Event, which tell its acquisitions apart: {why}. Save the workspace with both"
    )
    notes.require_complete()


def choose_acquisitions(
    structs: dict[str, list[Struct]], transducer: Transducer, hints: Hints, notes: Notes
) -> tuple[int, list[Heard]]:
    """The number of a buffer, and the acquisitions of one kind in it."""
    groups: dict[tuple[Kind, int], list[Heard]] = defaultdict(list)
    for heard in _pair_up(structs, transducer, notes):
        groups[heard.transmit.kind, int(number(heard.receive, "bufnum") or 1)].append(heard)
    present = ", ".join(f"{kind} in buffer {buffer}" for kind, buffer in groups)
    wanted = (Kind.UNKNOWN, Kind(hints.mode)) if hints.mode else (Kind.UNKNOWN, Kind.PHOTOACOUSTIC, Kind.ECHO)
    usable = [key for kind in wanted for key in groups if key[0] is kind and hints.buffer in (None, key[1])]
    if not usable:
        raise ValueError(
            f"it holds {present}; only photoacoustic and plane-wave data that you ask for is imaged"
        )
    kind, buffer = usable[0]
    if len(groups) > 1:
        notes.assume(f"the {kind} data of buffer {buffer} is wanted, out of {present} (--mode, --buffer)")
    if any(number(heard.receive, "mode") for heard in groups[kind, buffer]):
        notes.assume("acquisitions that the scanner accumulated count as one shot, and did not overflow")
    return buffer, groups[kind, buffer]


def _pair_up(structs: dict[str, list[Struct]], transducer: Transducer, notes: Notes) -> list[Heard]:
    receives = structs["Receive"]
    transmits = [_transmit(tx, structs["TW"], transducer) for tx in structs["TX"]]
    sent: dict[int, Transmit] = {}
    for event in structs["Event"] if transmits else []:
        if receive := int(number(event, "rcv") or 0):
            tx = int(number(event, "tx") or 0)
            sent[receive - 1] = transmits[tx - 1] if tx else Transmit(Kind.PHOTOACOUSTIC)
    if sent:
        return [Heard(receives[index], transmit) for index, transmit in sorted(sent.items())]
    if len(set(transmits)) > 1:
        ask_for_events("it has several transmits, and no Event to say which is which", notes)
    return [Heard(receive, transmits[0] if transmits else Transmit(Kind.UNKNOWN)) for receive in receives]


def _transmit(tx: Struct, waveforms: list[Struct], transducer: Transducer) -> Transmit:
    weights = numbers(tx, "Apod")
    if weights is None or not weights.any():
        return Transmit(Kind.PHOTOACOUSTIC)
    x_mm, frequency_mhz, mm_per_us = transducer
    firing = weights.ravel() != 0 if weights.size == len(x_mm) else np.ones(len(x_mm), bool)
    if (periods := numbers(tx, "Delay")) is not None and periods.any():
        if periods.size != len(x_mm):
            raise ValueError("TX.Delay must have an entry for each element; multiplexed probes are not read")
        delays_us = periods.ravel() / frequency_mhz
    elif number(tx, "focus"):
        return Transmit(Kind.NOT_PLANE)
    else:
        steered = wave_from_angle(number(tx, "Steer") or 0.0, x_mm[firing], mm_per_us)
        delays_us = steered.delay_us + steered.slope_us_per_mm * x_mm
    wave = wave_from_delays(np.where(firing, delays_us, np.nan), x_mm)
    if wave is None:
        return Transmit(Kind.NOT_PLANE)
    waveform = int(number(tx, "waveform") or 1)
    peak = number(waveforms[waveform - 1], "peak") if 0 < waveform <= len(waveforms) else None
    return Transmit(Kind.ECHO, wave, None if peak is None else peak / frequency_mhz)
