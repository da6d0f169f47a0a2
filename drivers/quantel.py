"""The Quantel pump of an Opotek Phocus Mobile, on its own flashlamp clock and an external Q-switch."""

import time
from typing import Annotated

from msgspec import Meta

from .link import Baud, Dialect, Link, LinkedInstrument
from .roles import LinkSettings

_BOOT_FAULT, _READY, _FLASHING, _PULSES_ALLOWED = 0, 2, 3, 5
_OK = r"OK[^\n]*"


def _marker(number: int) -> tuple[list[str], str]:
    state, qswitch = (rf"{key} = \d\s+{_OK}\n" for key in ("STATE", "QSW"))
    return ["STATE", *["QSW"] * number, "STATE"], f"{state}(?:{qswitch}){{{number}}}{state}"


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
        self._lamp_since: float | None = None
        self._pulses_allowed = False

    def start_lamp(self) -> None:
        if self._lamp_since is not None:
            self.poll()
            return
        if (state := self._state()) != _READY:
            raise self._link.error(f"not ready to flash (state {state}): check its key, coolant and panel")
        # With an internal Q-switch it would emit with no trigger.
        self._set("TRIG", "IE")
        self._set("QSW", "0")
        self._link.ask("RUN", _OK)
        self._await_lamp(flashing=True)
        self._lamp_since = time.perf_counter()

    def is_warm(self) -> bool:
        state = self._checked_state()
        return (
            self._lamp_since is not None
            and time.perf_counter() - self._lamp_since >= self._settings.warm_up_s
            and state >= _PULSES_ALLOWED
        )

    def allow_pulses(self) -> None:
        if not self.is_warm():
            raise self._link.error("the lamp has not warmed up")
        self._set("QSW", "1")
        self._pulses_allowed = True

    def poll(self) -> None:
        """Also the keep-alive: the pump stops its lamp after about 10 s of silence."""
        self._checked_state()

    def stop(self) -> None:
        self._lamp_since, self._pulses_allowed = None, False
        self._link.interrupt("STOP", "QSW 0")
        self._await_lamp(flashing=False)
        self._query("QSW", "0")

    def _identify(self) -> str:
        return f"Quantel pump, firmware {self._query('PSVERS', r'[ -~]{1,200}?')}"

    def _query(self, key: str, value: str) -> str:
        return self._link.ask(key, rf"{key} = ({value})\s+{_OK}")[1]

    def _set(self, key: str, value: str) -> None:
        self._link.ask(f"{key} {value}", _OK)
        self._query(key, value)

    def _state(self) -> int:
        return int(self._query("STATE", r"\d"))

    def _checked_state(self) -> int:
        state = self._state()
        if state == _BOOT_FAULT:
            raise self._link.error("it reports a boot fault")
        if self._lamp_since is None and state >= _FLASHING:
            raise self._link.error("the lamp is flashing, but was not started from here")
        if self._lamp_since is not None and state < (_PULSES_ALLOWED if self._pulses_allowed else _FLASHING):
            raise self._link.error(f"the lamp has stopped (state {state}): is an interlock open?")
        return state

    def _await_lamp(self, *, flashing: bool) -> None:
        self._link.wait_until(
            lambda: (self._state() >= _FLASHING) == flashing,
            self._settings.timeout_s,
            f"the lamp did not {'start' if flashing else 'stop'}",
        )
