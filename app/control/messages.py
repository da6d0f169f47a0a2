"""What the controller is told and what it reports. Times are on its own clock."""

from enum import StrEnum
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from ...drivers.roles import OperatorTask
from ...models.card import Card
from ..imaging.records import Setup
from .line import LineResult
from .plan import Plan
from .rig import Imaging

MIN_DOSE_SHARE = 0.9  # of the planned energy: a sonication that delivers less is flagged
FIRST_BURST_S = 0.1  # the longest wait for the first gap between shots, which is no shortfall


class State(StrEnum):
    SAFE = "safe"
    IMAGING = "imaging"
    ARMED = "armed"
    SONICATING = "sonicating"
    FAULT = "fault"


class EventKind(StrEnum):
    """The `kind` of each event that the controller makes, as logs and recordings store it."""

    RUN_BEGAN = "run_began"
    RUN_ENDED = "run_ended"
    COMMAND = "command"  # from the operator
    REFUSED = "refused"
    COMMANDED = "commanded"  # to an instrument
    CONFIRMED = "confirmed"
    SKIPPED = "skipped"
    INSTRUMENT_FAILED = "instrument_failed"
    PROVIDER = "provider"
    MOVE = "move"
    DONE_BY_HAND = "done_by_hand"
    REFERENCE_BEGAN = "reference_began"
    REFERENCE_TAKEN = "reference_taken"
    NEW_BLOCK = "new_block"
    RECORDING_BEGAN = "recording_began"
    RECORDING_ENDED = "recording_ended"
    ARMED = "armed"
    DISARMED = "disarmed"
    SONICATION_BEGAN = "sonication_began"
    SONICATION_ENDED = "sonication_ended"
    POSITION_SKIPPED = "position_skipped"  # of a line; details: `index` in the armed plan, and `x_mm`
    LINE_FINISHED = "line_finished"  # details: `result`, a LineResult, and all the `block_lines`
    PLAN_FINISHED = "plan_finished"
    STOPPED = "stopped"
    FAULT = "fault"
    RESET = "reset"
    WARNING = "warning"
    NOTE = "note"


class Log(Protocol):
    """Records an event. `text` is for people, and empty for what only the log file needs."""

    def __call__(self, kind: EventKind, text: str, **details: Any) -> None: ...


class Message(Struct, frozen=True, tag=True):
    """Anything that is sent between processes under the name of its class."""


class Image(Message, frozen=True):
    """Start the laser and scanner, or restart them with other settings."""

    imaging: Imaging | None = None


class Move(Message, frozen=True):
    """Go there, after homing the stage if it needs that. No light is fired during homing."""

    stage_mm: float


class Confirm(Message, frozen=True):
    """The operator has done one of `Status.operator_tasks`."""

    task: OperatorTask


class TakeReference(Message, frozen=True):
    """Take a new reference of the tissue as it is now."""


class Arm(Message, frozen=True):
    """Check a plan and get ready to start it.

    Targets of a plan that did not run to its end get only the rest of their dose, unless their indices
    in `laid_out(plan).sonication` are in `repeat`.
    """

    plan: Plan
    repeat: tuple[int, ...] = ()


class Start(Message, frozen=True):
    """Carry out the armed plan."""


class Disarm(Message, frozen=True):
    """End the plan, and go on imaging."""


class Stop(Message, frozen=True):
    """Everything off."""

    why: str = "the operator stopped it"  # for the log


class Reset(Message, frozen=True):
    """Acknowledge a fault."""


class Note(Message, frozen=True):
    """Add the operator's words to the log and the recording."""

    text: str


class NewBlock(Message, frozen=True):
    """Another block of tissue is in the bath. It gets a new recording, reference and numbering.

    It is refused while a plan is armed or running. Imaging goes on, if it is on.
    """

    sample: str = ""
    operator: str = ""
    notes: str = ""
    folder: str | None = None  # of its recording; by default the client names one, beside the last


class StartRecording(Message, frozen=True):
    """Begin a new recording of the present block. It is refused while a plan is armed or running."""

    folder: str | None = None  # by default the client names one, beside the last


class StopRecording(Message, frozen=True):
    """Finish the recording, and go on without one. It is refused while a plan is armed or running."""


Command = (
    Image | Move | Confirm | TakeReference | Arm | Start | Disarm | Stop | Reset | Note
    | NewBlock | StartRecording | StopRecording
)  # fmt: skip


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
    """Something that happened, for the log, the recording and the operator."""

    time_s: float
    kind: str  # an EventKind, or one that a recording or a later release adds
    text: str  # for people; empty for what only the log needs
    details: dict[str, Any] = {}


class PlanFinished(Struct, frozen=True):
    """The details of a `plan_finished` event."""

    early: str | None = None  # why the rest of the plan was given up
    shortfalls: tuple[str, ...] = ()  # one for each sonication that did less than it should

    @classmethod
    def of(cls, event: Event) -> "PlanFinished":
        return msgspec.convert(event.details, cls)

    @property
    def as_planned(self) -> bool:
        return not self.early and not self.shortfalls


class Health(Struct, frozen=True):
    """Of the link to one instrument."""

    identity: str | None = None  # None until it is connected
    problem: str | None = None


class Progress(Struct, frozen=True):
    """Of the plan's current sonication."""

    index: int  # in the armed plan's `sonication`
    elapsed_s: float = 0.0
    energy_j: float = 0.0  # delivered
    planned_j: float = 0.0  # what the time so far would have delivered, with no burst held back or skipped
    number: int | None = None  # the sonication's, by which people know it; None until it has first begun

    @property
    def is_short(self) -> bool:
        """Whether markedly less energy was delivered than planned."""
        if self.elapsed_s <= FIRST_BURST_S:
            return False
        due_j = self.planned_j * (1 - FIRST_BURST_S / self.elapsed_s)
        return self.energy_j < MIN_DOSE_SHARE * due_j


class ReferenceStatus(Struct, frozen=True, kw_only=True):
    """Of the references: the images of the tissue before ablation, with which maps are compared."""

    gathering: bool = False  # whether one is being taken now
    held_at_mm: tuple[float, ...] = ()  # the stage's position for each
    reaches_here: bool = False  # whether one serves the stage's present position
    taken_s: float | None = None  # when the newest was finished


class BlockStatus(Struct, frozen=True, kw_only=True):
    """Of the block of tissue in the bath."""

    number: int = 0  # how many times NewBlock has been given, as in `Shot.block`
    sample: str = ""
    operator: str = ""
    notes: str = ""
    # The highest number so far. Sonications count from 1 as they begin, and a resumed one keeps its number,
    # which is `number` in the details of its events.
    sonications: int = 0
    lines: tuple[LineResult, ...] = ()  # the block's lines, as they were last seen at the end of a line


class Status(Message, frozen=True, kw_only=True):
    """The controller's whole state, which it publishes 25 times a second."""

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
    homing: bool = False  # then no light is fired
    operator_tasks: tuple[OperatorTask, ...] = ()  # what must be set by hand, and then confirmed
    laser_off_switch: str | None = None  # what puts out a laser that Stop cannot
    recording: bool | None = None  # whether shots are being recorded; None in a replay
    recording_folder: str | None = None  # if it is set and `recording` is false, the first arming begins it
    block: BlockStatus = BlockStatus()
    plan: Plan | None = None  # as armed: laid out, and with only what is left to deliver
    progress: Progress | None = None
    reference: ReferenceStatus | None = None  # None in a replay
    burnt: bool = False  # whether anything has been sonicated on this block
