"""What the controller is told and what it reports. Times are on its own clock."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from ...models.card import Card
from ..imaging.records import Setup
from .plan import Plan
from .rig import Imaging


class State(StrEnum):
    SAFE = "safe"
    IMAGING = "imaging"
    ARMED = "armed"
    SONICATING = "sonicating"
    FAULT = "fault"


class Message(Struct, frozen=True, tag=True):
    pass


class Image(Message, frozen=True):
    """Start the laser and scanner, or restart them with other settings."""

    imaging: Imaging | None = None


class Move(Message, frozen=True):
    """Home the stage if it needs it, then go there."""

    stage_mm: float


class Arm(Message, frozen=True):
    plan: Plan


class Start(Message, frozen=True):
    """Carry out the armed plan."""


class Disarm(Message, frozen=True):
    """End the plan, and go on imaging."""


class Stop(Message, frozen=True):
    """Everything off."""


class Reset(Message, frozen=True):
    """Acknowledge a fault."""


class Note(Message, frozen=True):
    text: str


Command = Image | Move | Arm | Start | Disarm | Stop | Reset | Note


class Alive(Message, frozen=True, kw_only=True):
    """From the working loop of the processor or recorder, for each status that it has worked through."""

    name: str
    seen_s: float  # that status's time
    problem: str | None = None
    setup: Setup | None = None  # what the processor is warmed up for
    card: Card | None = None
    maps_address: str | None = None
    provider: str | None = None  # of ONNX Runtime
    warning: str | None = None  # for the operator, once


class Event(Message, frozen=True):
    time_s: float
    kind: str
    text: str  # for people; empty for what only the log needs
    details: dict[str, Any] = {}


class Health(Struct, frozen=True):
    identity: str | None = None  # None until it is connected
    problem: str | None = None


class Progress(Struct, frozen=True):
    """Of the plan's current sonication."""

    index: int
    elapsed_s: float = 0.0
    energy_j: float = 0.0


class Status(Message, frozen=True, kw_only=True):
    time_s: float
    state: State
    activity: str = ""  # what is being waited for
    fault: str | None = None
    unconfirmed: tuple[str, ...] = ()  # instruments that were told to stop and have not said so
    health: dict[str, Health] = {}
    refusals: dict[str, str] = {}  # why each command, by class name, would be refused now
    setup: Setup | None = None
    card: Card | None = None
    provider: str | None = None  # on which that model runs
    maps_address: str | None = None
    focus_mm: tuple[float, float] | None = None  # in the image
    stage_mm: float = 0.0
    unhomed: bool = False  # then positions count from wherever the stage was switched on
    recording: bool | None = None
    plan: Plan | None = None
    progress: Progress | None = None
