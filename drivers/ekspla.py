"""The tuner of an Ekspla NT series OPO. It dwells on one wavelength at a time."""

from typing import Annotated, Literal

from msgspec import Meta

from .link import NUMBER, Baud, Dialect, Link, LinkedInstrument, Marker
from .roles import LinkSettings, require_below, require_range

_FAULTS = {
    0x0001: "housing open",
    0x0100: "diode driver",
    0x0800: "cooling",
    0x1000: "remote interlock",
    0x2000: "kill switch",
    0x4000: "key off",
}


def _frame(body: str) -> str:
    """A pattern for a reply, after any DONE frames: those come whenever a move ends."""
    return rf"(?:\s{{0,8}}\[(?:\w+:)?DONE(?:\\\w+)?\]){{0,32}}\s{{0,8}}\[(?:\w+:)?{body}(?:\\\w+)?\]"


_ANY_FRAME_BUT_DONE = r"\[(?![^\]]{0,20}DONE)[^\[\]]*\]"
_STATUS = _frame(r"(READY|BUSY|OFF)(?:=(\d{1,10}))?")


class Ekspla(LinkedInstrument):
    class Settings(LinkSettings, frozen=True, kw_only=True):
        min_nm: Annotated[float, Meta(ge=190, le=5000, description="Shortest wavelength allowed.")] = 690.0
        max_nm: Annotated[float, Meta(ge=190, le=5000, description="Longest wavelength allowed.")] = 950.0
        register: Annotated[
            Literal["W0", "W1"], Meta(description="The wavelength register: W0 on an NT, W1 on a PG.")
        ] = "W0"
        move_timeout_s: Annotated[
            float, Meta(ge=0.1, le=120, description="Longest that a change of wavelength may take.")
        ] = 20.0
        baud: Baud = 19200

        def __post_init__(self) -> None:
            require_below("min_nm", self.min_nm, "max_nm", self.max_nm)

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._wavelength_query = f"[{settings.register}/?]"
        self._wavelength_reply = _frame(f"{settings.register}/S({NUMBER})")
        dialect = Dialect("Ekspla tuner", "", _ANY_FRAME_BUT_DONE, self._marker)
        self._link = Link(settings, dialect, baud=settings.baud)
        self._target_nm: float | None = None

    @property
    def range_nm(self) -> tuple[float, float]:
        return self._settings.min_nm, self._settings.max_nm

    def home(self) -> None:
        """It finds its own reference at power-on."""
        self.poll()

    def tune(self, wavelength_nm: float) -> None:
        require_range("wavelength_nm", wavelength_nm, *self.range_nm)
        self._target_nm = None
        target_nm = round(wavelength_nm, 1)
        self._link.interrupt(f"[{self._settings.register}/S{target_nm:.1f}]")  # only some models answer
        self._link.wait_until(
            lambda: self._checked_status() != "BUSY" and self._is_at(target_nm),
            self._settings.move_timeout_s,
            f"it did not reach {target_nm:g} nm",
        )
        self._target_nm = target_nm

    def poll(self) -> None:
        self._checked_status()
        if self._target_nm is not None and not self._is_at(self._target_nm):
            raise self._link.error(f"it has left {self._target_nm:g} nm")

    def stop(self) -> None:
        """No command is known that aborts a move, so this waits for its end. The pump is the laser's."""
        self._target_nm = None
        self._link.wait_until(
            lambda: self._link.ask("[SAY]", _STATUS)[1] != "BUSY",
            self._settings.move_timeout_s,
            "it is still moving",
        )

    def _identify(self) -> str:
        return f"Ekspla tuner at {self._wavelength_nm():g} nm"

    def _marker(self, number: int) -> Marker:
        commands = ["[SAY]", *[self._wavelength_query] * number, "[SAY]"]
        return Marker(commands, f"{_STATUS}(?:{self._wavelength_reply}){{{number}}}{_STATUS}")

    def _wavelength_nm(self) -> float:
        return float(self._link.ask(self._wavelength_query, self._wavelength_reply)[1])

    def _is_at(self, target_nm: float) -> bool:
        return abs(self._wavelength_nm() - target_nm) < 0.05

    def _checked_status(self) -> str:
        """READY, BUSY or OFF, or an error that names its faults."""
        status, digits = self._link.ask("[SAY]", _STATUS).groups(default="0")
        mask = int(digits)
        if mask:  # READY can come with a fault
            names = ", ".join(name for bit, name in _FAULTS.items() if mask & bit)
            raise self._link.error(f"fault {mask:#06x} ({names or 'see its manual'})")
        return status
