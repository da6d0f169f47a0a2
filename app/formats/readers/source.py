"""What every reader returns: frames that are read on demand, and an account of what was understood."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from threading import Event
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ...imaging.grid import Grid
from .geometry import ChannelLayout

Floats = NDArray[np.float32]
Signed = Literal["envelope", "clip"]
MAX_FRAME_VALUES = 2**24
MAX_SWEEP_VALUES = 2**27  # one frame or image at every wavelength, which is what memory must hold
MAX_FILE_VALUES = 2**35
MAX_FRAMES = 200_000
MAX_METADATA_BYTES = 2**28
MAX_VALUE = 1e15  # so that sums of squares fit single precision


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What a file does not say, or says wrongly. A hint wins over the file."""

    sound_speed_m_per_s: float | None = None
    wavelengths_nm: tuple[float, ...] | None = None
    energies: Path | str | None = None  # a table of pulse energies, and perhaps of wavelengths
    mode: Literal["photoacoustic", "echo"] | None = None
    rate_mhz: float | None = None
    pitch_mm: float | None = None
    radius_mm: float | None = None  # of an array given by its pitch: positive if convex, negative if concave
    centre_mhz: float | None = None
    first_sample_us: float | None = None
    lens_delay_us: float | None = None
    pixel_mm: float | None = None  # of an image stack
    variable: str | None = None
    axes: tuple[str, ...] | None = None
    buffer: int | None = None  # Verasonics, from 1
    geometry: str | None = None  # which struct of a .mat file describes the array
    angles_deg: tuple[float, ...] | None = None  # of plane waves, in the data's order
    signed: Signed | None = None  # what to make of ready images that have negative values

    def __post_init__(self) -> None:
        if self.mode not in (None, "photoacoustic", "echo"):
            raise ValueError(f"the mode is 'photoacoustic' or 'echo', not {self.mode!r}")
        if self.signed not in (None, *get_args(Signed)):
            raise ValueError(f"signed is 'envelope' or 'clip', not {self.signed!r}")
        if self.angles_deg is not None and self.mode == "photoacoustic":
            raise ValueError("steering angles are for echoes, not for photoacoustic data")
        for name in ("wavelengths_nm", "angles_deg"):
            if (values := getattr(self, name)) is not None:  # scripts pass NumPy's arrays
                object.__setattr__(self, name, tuple(map(float, np.ravel(values))))


class SourceFrame(NamedTuple):
    """An (element, time) record, a (wave, element, time) set of steered echoes, or a (z, x) image.

    Only frames of one pose and scene are ever averaged.
    """

    read: Callable[[], NDArray]
    wavelength: int = 0  # into Source.wavelengths_nm
    energy_mj: float | NDArray | None = None  # one value, or one for each element
    pose: tuple[float, ...] = ()  # x1, x2 and x3 in mm, then any angles as the file gives them
    scene: int = 0


class EnergyOrigin(StrEnum):
    """Where a file's pulse energies come from, as the user is told it."""

    RECORDING = "recorded with each shot"
    FILE = "in the file"
    TABLE = "from the table"
    DIVIDED_OUT = "already divided out"
    LASER_PROFILE = "not recorded; the laser's profile stands in"


@dataclass
class Notes:
    """What the user is told of a file: what it says, what was assumed, and what they must supply."""

    understood: dict[str, str] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    energy_origin: EnergyOrigin | None = None  # None while nothing tells the pulse energies

    _by_subject: dict[str, str] = field(default_factory=dict, repr=False)

    def found_energies(self, origin: EnergyOrigin, detail: str = "") -> None:
        self.energy_origin = origin
        self.understood["pulse energies"] = f"{origin}, {detail}" if detail else str(origin)

    def assume(self, text: str, subject: str = "") -> None:
        """With a `subject`, the assumption can be withdrawn."""
        self._by_subject[subject] = text
        if text not in self.assumed:
            self.assumed.append(text)

    def withdraw(self, subject: str) -> None:
        if text := self._by_subject.pop(subject, None):
            self.assumed.remove(text)

    def require_complete(self) -> None:
        if self.missing:
            raise IncompleteError(self)


class IncompleteError(ValueError):
    """The file is sound, but cannot be imaged without more hints."""

    def __init__(self, notes: Notes) -> None:
        super().__init__(f"the file does not give {'; '.join(notes.missing)}")
        self.notes = notes


@dataclass(frozen=True)
class Source:
    """An open file. Its frames can be read until the `with` block that opened it ends."""

    path: Path
    layout: ChannelLayout | Grid  # of channel data, or of ready images
    frames: list[SourceFrame]  # in the order that is quickest to read
    wavelengths_nm: tuple[float, ...]  # NaN where unknown
    notes: Notes
    simulated: bool = False
    is_plain_array: bool = False  # then its format fixes neither the order of its axes nor its transmits
    staged: bool = False  # a pose's first number is the stage's position, which adds to x
    live_averages: int | None = None  # of an exported ablation: the frames that each live map averaged
    signed: Signed | None = None  # as in Hints
    reference: "Source | None" = None  # of a recording: the tissue before it was ablated
    live_grid: Grid | None = None  # of a recording's maps
    depth_scale: float = 1.0  # as in a recording's setup
    closed: Event = field(default_factory=Event, repr=False)

    @property
    def holds_echoes(self) -> bool:
        return isinstance(self.layout, ChannelLayout) and self.layout.echo

    @property
    def scenes(self) -> list[list[SourceFrame]]:
        """The frames, in the groups that make one multi-wavelength image each."""
        groups: dict[tuple[tuple[float, ...], int], list[SourceFrame]] = {}
        for frame in self.frames:
            groups.setdefault((frame.pose, frame.scene), []).append(frame)
        return list(groups.values())

    def read(self, frame: SourceFrame) -> Floats:
        """A frame's values, per mJ where its energy is known."""
        if self.closed.is_set():
            raise ValueError(f"{self.path} is closed: read it inside the `with` block that opened it")
        with errors_naming(self.path), np.errstate(all="ignore"):
            values = frame.read().astype(np.float32, order="C")
            if frame.energy_mj is not None:
                values /= np.reshape(frame.energy_mj, (-1, 1))
            if not -MAX_VALUE <= values.min() <= values.max() <= MAX_VALUE:
                raise ValueError("its data holds NaN, infinite or absurdly large values")
        return values


def check_size(shape: tuple[int, int], wavelengths: int, frames: int) -> None:
    """Refuse by declared size alone. `frames` counts those of all wavelengths."""
    values = shape[0] * shape[1]
    if not values * frames:
        raise ValueError("its data is empty")
    for what, count, limit in (
        ("values in a frame", values, MAX_FRAME_VALUES),
        ("values in one frame of every wavelength", values * wavelengths, MAX_SWEEP_VALUES),
        ("frames", frames, MAX_FRAMES),
        ("values", values * frames, MAX_FILE_VALUES),
    ):
        if count > limit:
            raise ValueError(f"it declares {count:,} {what}, and the limit is {limit:,}")


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Turn a failure to read into a ValueError that names the file."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, IncompleteError):
            error.args = (f"{path}: {error}",)
            raise
        raise ValueError(f"{path}: {error}") from error
    except (ImportError, Warning):
        raise
    except Exception as error:  # decoders raise all kinds when bytes are not what the format promises
        raise ValueError(f"{path} is truncated, damaged or not laid out as expected: {error}") from error
