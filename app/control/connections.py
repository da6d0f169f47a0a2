"""Take the news of instruments and services as they connect and fail, and keep the setup that follows."""

from msgspec.structs import replace

from .calls import Call, FaultError, Opened, ScannerDescription
from .health_monitor import PROCESSOR, HealthMonitor
from .messages import Alive, EventKind, Health, Log
from .references import References
from .rig import Rig


class Connections:
    """Does no I/O. `rig` has the imaging settings that are in force."""

    def __init__(self, rig: Rig, monitor: HealthMonitor, references: References, log: Log) -> None:
        self.rig = rig
        self._monitor = monitor
        self._references = references
        self._log = log
        self._scanner: ScannerDescription | None = None
        self._last_working_rig = rig  # whose imaging settings the processor accepted

    def use(self, rig: Rig) -> None:
        """Take on a rig's imaging settings, or raise a ValueError and change nothing."""
        rig.check()
        setup = rig.setup(self._scanner) if self._scanner else None
        if setup != self._monitor.setup:
            self._references.set_aside()
        self.rig = rig
        self._monitor.setup = setup

    def instrument_opened(self, role: str, opened: Opened) -> None:
        """It raises a FaultError if the rig file does not suit the instrument."""
        monitor = self._monitor
        monitor.health[role] = Health(opened.identity)
        if opened.burst_limits:
            monitor.burst_limits = opened.burst_limits
        if opened.off_switch:
            monitor.laser_off_switch = opened.off_switch
            self._log(EventKind.WARNING, f"Warning: Stop cannot put out the light: use {opened.off_switch}")
        if opened.scanner:
            self._scanner = opened.scanner
            try:
                self.use(self.rig)
            except ValueError as error:
                monitor.health[role] = Health(problem=str(error))
                raise FaultError(str(error)) from error

    def instrument_failed(self, call: Call, error: str) -> None:
        if not self._monitor.health[call.role].problem:
            self._log(EventKind.INSTRUMENT_FAILED, "", role=call.role, method=call.method, error=error)
        self._monitor.health[call.role] = Health(problem=error)

    def service_answered(self, alive: Alive) -> None:
        if alive.setup:
            self._last_working_rig = self.rig
        before = self._monitor.services.get(alive.name)
        self._monitor.services[alive.name] = alive
        if alive.provider != (before and before.provider):
            self._log(EventKind.PROVIDER, "", provider=alive.provider)
        if alive.warning and alive.warning != (before and before.warning):
            self._log(EventKind.WARNING, f"Warning: {alive.warning}")

    def service_failed(self, alive: Alive) -> None:
        if alive.setup:  # go back to settings that worked, or the fault could never be reset
            self.use(self._last_working_rig)
        elif before := self._monitor.services.get(alive.name):  # its successor must warm up first
            self._monitor.services[alive.name] = replace(before, setup=None)
            if alive.name == PROCESSOR:
                self._references.forget()
