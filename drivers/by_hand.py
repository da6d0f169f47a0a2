"""Equipment with no link to the computer: a free-running laser, a fixed wavelength, and what hands set.

These drivers can read nothing back. They know only what the rig file says and what the operator confirms.
"""

from typing import Annotated

from msgspec import Meta

from .roles import (
    DriverSettings,
    HighestMm,
    InstrumentError,
    LowestMm,
    MoveStage,
    OperatorNeededError,
    OperatorTask,
    SetWavelength,
    StageStatus,
    require_below,
    require_range,
)

_SAME_WAVELENGTH_NM = 0.05


class _Unlinked:
    """The life cycle of a driver that has nothing to connect to."""

    _name: str  # for messages
    _is_open = False

    def open(self) -> str:
        self._is_open = True
        self.stop()
        return self._name.capitalize()

    def poll(self) -> None:
        self._require_open()

    def stop(self) -> None:
        self._require_open()

    def close(self) -> None:
        self._is_open = False

    def _require_open(self) -> None:
        if not self._is_open:
            raise InstrumentError(f"the {self._name} has not been opened")


class _SetByHand(_Unlinked):
    """Remembers the last task that the operator did, and the one that they are being asked to do."""

    _done: OperatorTask | None = None  # None while the setting is unknown
    _asked: OperatorTask | None = None

    def open(self) -> str:
        self._done = None
        return super().open()

    def stop(self) -> None:
        super().stop()
        self._asked = None

    def confirm(self, task: OperatorTask) -> None:
        self._require_open()
        if task != self._asked:
            raise ValueError(f"the {self._name} is not waiting for this: {task}")
        self._done = task
        self._asked = None

    def _require_done(self, task: OperatorTask) -> None:
        self._require_open()
        if task != self._done:
            self._done = None  # the operator may begin at any moment, and may stop half way
            self._asked = task
            raise OperatorNeededError(task)


class FreeRunning(_Unlinked):
    """A laser that fires its own Q-switch, and that the operator switches on and off."""

    class Settings(DriverSettings, frozen=True, kw_only=True):
        off_switch: Annotated[
            str, Meta(min_length=1, max_length=200, description="What puts out the light, for the operator.")
        ] = "the laser's own switch or shutter"

    _name = "free-running laser"

    def __init__(self, settings: Settings) -> None:
        self.off_switch = settings.off_switch
        self._wanted = False

    def start_lamp(self) -> None:
        self._require_open()
        self._wanted = True

    def is_warm(self) -> bool:
        return self._wanted

    def allow_pulses(self) -> None:
        if not self._wanted:
            raise InstrumentError(f"the {self._name} has not been started")

    def stop(self) -> None:
        """The light goes on."""
        super().stop()
        self._wanted = False


class FixedWavelength(_Unlinked):
    """Takes the tuner's place for a laser of one wavelength."""

    class Settings(DriverSettings, frozen=True, kw_only=True):
        wavelength_nm: Annotated[float, Meta(ge=190, le=5000, description="The laser's one wavelength.")]

    _name = "fixed wavelength"

    def __init__(self, settings: Settings) -> None:
        self._wavelength_nm = settings.wavelength_nm

    @property
    def range_nm(self) -> tuple[float, float]:
        return self._wavelength_nm, self._wavelength_nm

    def open(self) -> str:
        return f"{super().open()}, {self._wavelength_nm:g} nm"

    def home(self) -> None:
        self._require_open()

    def tune(self, wavelength_nm: float) -> None:
        if not abs(wavelength_nm - self._wavelength_nm) < _SAME_WAVELENGTH_NM:  # NaN fails too
            raise ValueError(
                f"wavelength_nm is fixed at {self._wavelength_nm:g}, and cannot be {wavelength_nm:g}"
            )
        self._require_open()


class ManualTuner(_SetByHand):
    """A wavelength that the operator sets, on a dial or in the laser's own software."""

    class Settings(DriverSettings, frozen=True, kw_only=True):
        min_nm: Annotated[float, Meta(ge=190, le=5000, description="Shortest wavelength allowed.")] = 690.0
        max_nm: Annotated[float, Meta(ge=190, le=5000, description="Longest wavelength allowed.")] = 950.0

        def __post_init__(self) -> None:
            require_below("min_nm", self.min_nm, "max_nm", self.max_nm)

    _name = "tuner set by hand"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @property
    def range_nm(self) -> tuple[float, float]:
        return self._settings.min_nm, self._settings.max_nm

    def home(self) -> None:
        self._require_open()

    def tune(self, wavelength_nm: float) -> None:
        require_range("wavelength_nm", wavelength_nm, *self.range_nm)
        self._require_done(SetWavelength(wavelength_nm))


class ManualStage(_SetByHand):
    """A stage with a scale or micrometer. It counts as homed while its position is confirmed."""

    class Settings(DriverSettings, frozen=True, kw_only=True):
        min_mm: LowestMm
        max_mm: HighestMm

        def __post_init__(self) -> None:
            require_below("min_mm", self.min_mm, "max_mm", self.max_mm)

    _name = "stage moved by hand"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._home_mm = min(max(0.0, settings.min_mm), settings.max_mm)
        self._last_known_mm = self._home_mm

    def home(self) -> None:
        if self._done is None:
            self.move_to(self._home_mm)

    def move_to(self, position_mm: float) -> None:
        require_range("position_mm", position_mm, self._settings.min_mm, self._settings.max_mm)
        self._require_done(MoveStage(position_mm))

    def confirm(self, task: OperatorTask) -> None:
        super().confirm(task)
        if isinstance(task, MoveStage):
            self._last_known_mm = task.position_mm

    def status(self) -> StageStatus:
        self._require_open()
        moving = self._asked is not None
        return StageStatus(self._last_known_mm, moving=moving, homed=self._done is not None)
