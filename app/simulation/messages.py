"""What passes between the demo and its simulator. None of it reaches the controller or the processor."""

from msgspec import Struct

from ..control.plan import Plan, Sonication
from ..control.rig import Rig

# Three lesions 5 mm apart, as in Wu et al., who give no power or duration.
PLAN = Plan(sonication=tuple(Sonication(x_mm=x, power_w=6.0, max_time_s=12.0) for x in (-5.0, 0.0, 5.0)))


class Ready(Struct):
    rig: Rig
    truth_address: str
    faults: dict[str, list[str]]  # that can be injected into each role


class Injection(Struct):
    role: str
    fault: str | None  # None clears that role's faults
