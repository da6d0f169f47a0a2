"""What the state machine wants done or told, and which of its stops are still unconfirmed."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from ...drivers.roles import Instrument, Laser, Meter, Scanner, ScanningTuner, Stage
from ..imaging.records import Shot
from .calls import Call, Role
from .messages import Event, EventKind

QUERIES = (Instrument.poll, Stage.status, Scanner.read, Meter.read, ScanningTuner.pulse_count, Laser.is_warm)
UNLOGGED = {query.__name__ for query in QUERIES}  # they change nothing, and are many


class Outbox:
    """`roles` names the instruments that the rig has."""

    def __init__(self, roles: Collection[str], clock: Callable[[], float]) -> None:
        self.items: list[Call | Shot | Event] = []  # oldest first, but for stops
        self.unconfirmed_stops: dict[str, Call] = {}  # by role
        self._roles = roles
        self._clock = clock

    def log(self, kind: EventKind, text: str, **details: Any) -> None:
        self.items.append(Event(self._clock(), kind.value, text, details))

    def log_call(self, kind: EventKind, call: Call) -> None:
        if call.method not in UNLOGGED:
            self.log(kind, "", role=call.role, method=call.method, arguments=call.arguments)

    def ask(self, call: Call) -> None:
        """Log a call, and then have it made."""
        self.log_call(EventKind.COMMANDED, call)
        self.items.append(call)

    def stop(self, roles: Iterable[Role[Any]]) -> None:
        """Stop these instruments, in this order and before anything else."""
        stops = {role.name: role.call(Instrument.stop) for role in roles if role.name in self._roles}
        self.unconfirmed_stops |= stops
        # Nothing that was about to be asked of them may follow, and a stop waits for no log.
        others = [each for each in self.items if not (isinstance(each, Call) and each.role in stops)]
        self.items[:] = [*stops.values(), *others]
        self.log(EventKind.COMMANDED, "", roles=list(stops), method="stop")
