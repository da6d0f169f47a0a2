"""Equipment that no cable joins to the computer. `Bench.operate` is the hand that sets it."""

from typing import Any

from .apparatus import Apparatus, Fault, OnEvent


class FreeRunningLaserEmulator(Apparatus):
    """It fires from the moment that the bench starts, until `flashing` is cleared or its interlock opens."""

    driver = "free_running"
    possible_faults = (Fault.INTERLOCK, Fault.BLOCKED_BEAM)

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.flashing = True  # its own switch

    def flashes_at(self, time_s: float) -> bool:
        return self.flashing and Fault.INTERLOCK not in self.faults

    def energy_share(self, qswitch_delay_us: float | None) -> float:
        """Always the whole pulse, since it times its own Q-switch."""
        return 1.0


class FixedWavelengthEmulator(Apparatus):
    """A laser line, in the tuner's place."""

    driver = "fixed"

    def __init__(self, on_event: OnEvent | None = None, wavelength_nm: float = 760.0) -> None:
        super().__init__(on_event)
        self.set_nm = wavelength_nm

    def settings(self) -> dict[str, Any]:
        return {"driver": self.driver, "wavelength_nm": self.set_nm}

    def wavelength_nm(self, time_s: float) -> float:
        return self.set_nm

    def trigger(self, time_s: float) -> None:
        """It has no trigger input."""


class ManualTunerEmulator(FixedWavelengthEmulator):
    """A dial, which stays at `set_nm`."""

    driver = "manual"

    def settings(self) -> dict[str, Any]:
        return {"driver": self.driver}


class ManualStageEmulator(Apparatus):
    """A micrometer stage, which stays at `set_mm`."""

    driver = "manual"

    def __init__(self, on_event: OnEvent | None = None) -> None:
        super().__init__(on_event)
        self.set_mm = 0.0

    def settings(self) -> dict[str, Any]:
        return {"driver": self.driver, "min_mm": -20.0, "max_mm": 20.0}

    def start_homed(self) -> None:
        self.set_mm = 0.0

    def position_mm(self, time_s: float) -> float:
        return self.set_mm

    def move(self, position_mm: float) -> None:
        self.emit("stage_move", from_mm=self.set_mm, to_mm=position_mm, duration_s=0.0)
        self.set_mm = position_mm
