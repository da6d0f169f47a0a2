"""What passes between the demo and its simulator. None of it reaches the controller or the processor."""

from msgspec import Struct

from ..control.plan import Plan
from ..control.rig import Rig
from ..imaging.grid import Grid


class Settings(Struct):
    """The simulator's first message."""

    seed: int
    preset: str


class Ready(Struct):
    """Its answer, once the emulators are listening."""

    rig: Rig
    plan: Plan  # that suits the rig
    grid: Grid  # of the rig's image, and so of the true lesion
    truth_address: str  # where the true lesion is published, as packed bits
    faults: dict[str, list[str]]  # that can be injected into each role


class Injection(Struct, tag=True):
    """Begin or end an instrument's fault."""

    role: str
    fault: str | None  # None clears that role's faults


class FreshBlock(Struct, tag=True):
    """Put another block in the bath. The simulator sends this back when it has done so."""

    seed: int


Request = Injection | FreshBlock
