"""The Quantel pump of an Opotek Phocus Mobile, on its own flashlamp clock and an external Q-switch."""

import time
from typing import Annotated

from msgspec import Meta

from .link import Baud, Dialect, Link, LinkedInstrument, Marker
from .roles import LinkSettings

# Values of STATE. From _FLASHING up, the lamp is on.
_BOOT_FAULT = 0
_READY = 2
_FLASHING = 3
_PULSES_ALLOWED = 5

_FIRE_ON_EVERY_FLASH = {"QSPAR1": "0", "QSPAR2": "1", "QSPAR3": "1"}
_OK = r"OK[^\n]*"


def _marker(number: int) -> Marker:
    state = rf"STATE = \d\s+{_OK}\n"
    qswitch = rf"QSW = \d\s+{_OK}\n"
    return Marker(["STATE", *["QSW"] * number, "STATE"], f"{state}(?:{qswitch}){{{number}}}{state}")


_DIALECT = Dialect("Quantel pump", "\n", r"(?:OK|ERROR)[^\n]{0,200}\n", _marker, acknowledges=True)


class Quantel(LinkedInstrument):
    class Settings(LinkSettings, frozen=True, kw_only=True):
        baud: Baud = 115200
        warm_up_s: Annotated[
            float, Meta(ge=0, le=600, description="Least time that the lamp flashes before any pulse.")
        ] = 8.0

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._link = Link(settings, _DIALECT, baud=settings.baud)
        self._lamp_since_s: float | None = None
        self._pulses_allowed = False

    def start_lamp(self) -> None:
        if self._lamp_since_s is not None:
            self.poll()
            return
        state = self._state()
        if state != _READY:
            raise self._link.error(f"not ready to flash (state {state}): check its key, coolant and panel")
        # With an internal Q-switch it would emit with no trigger.
        self._set("TRIG", "IE")
        self._set("QSW", "0")
        for key, value in _FIRE_ON_EVERY_FLASH.items():
            self._set(key, value)
        self._link.ask("RUN", _OK)
        self._await_lamp(flashing=True)
        self._lamp_since_s = time.perf_counter()

    def is_warm(self) -> bool:
        state = self._checked_state()
        if self._lamp_since_s is None:
            return False
        flashed_for_s = time.perf_counter() - self._lamp_since_s
        return flashed_for_s >= self._settings.warm_up_s and state >= _PULSES_ALLOWED

    def allow_pulses(self) -> None:
        if not self.is_warm():
            raise self._link.error("the lamp has not warmed up")
        self._set("QSW", "1")
        self._pulses_allowed = True

    def poll(self) -> None:
        """Also the keep-alive: the pump stops its lamp after about 10 s of silence."""
        self._checked_state()

    def stop(self) -> None:
        self._lamp_since_s = None
        self._pulses_allowed = False
        self._link.interrupt("STOP", "QSW 0")
        self._await_lamp(flashing=False)
        self._query("QSW", "0")

    def _identify(self) -> str:
        return f"Quantel pump, firmware {self._query('PSVERS', r'[ -~]{1,200}?')}"

    def _query(self, key: str, pattern: str) -> str:
        """Read one setting, whose value must match the pattern."""
        return self._link.ask(key, rf"{key} = ({pattern})\s+{_OK}")[1]

    def _set(self, key: str, value: str) -> None:
        self._link.ask(f"{key} {value}", _OK)
        self._query(key, value)

    def _state(self) -> int:
        return int(self._query("STATE", r"\d"))

    def _checked_state(self) -> int:
        """STATE, or an error if it is not what this driver last asked for."""
        state = self._state()
        if state == _BOOT_FAULT:
            raise self._link.error("it reports a boot fault")
        if self._lamp_since_s is None and state >= _FLASHING:
            raise self._link.error("the lamp is flashing, but was not started from here")
        least_state = _PULSES_ALLOWED if self._pulses_allowed else _FLASHING
        if self._lamp_since_s is not None and state < least_state:
            raise self._link.error(f"the lamp has stopped (state {state}): is an interlock open?")
        return state

    def _await_lamp(self, *, flashing: bool) -> None:
        self._link.wait_until(
            lambda: (self._state() >= _FLASHING) == flashing,
            self._settings.timeout_s,
            f"the lamp did not {'start' if flashing else 'stop'}",
        )
