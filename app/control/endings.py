"""Why a sonication ended."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any


class EndReason(StrEnum):
    """The value is the wording for people. Logs and recordings store `code`, which never changes."""

    TARGET_DEPTH = "the target depth was reached"
    TARGET_WIDTH = "the target width was reached"
    TIME_CAP = "the time cap was reached"
    ENERGY_CAP = "the energy cap was reached"
    KEEP_OUT = "the lesion reached a keep-out zone"
    STRAY_LESION = "a lesion formed away from the focus: check calibration.focus_mm"
    NO_LESION = "the model saw no lesion long after one was due"
    OUT_OF_SIGHT = "the lesion grew deeper than the map can see"
    INTERRUPTED = "it was interrupted"  # by Stop, Disarm or a fault

    @property
    def code(self) -> str:
        return self.name.lower()

    @property
    def ends_plan(self) -> bool:
        """Whether the plan's later sonications are given up too."""
        return self in (EndReason.KEEP_OUT, EndReason.STRAY_LESION)

    @property
    def is_cap(self) -> bool:
        return self in (EndReason.TIME_CAP, EndReason.ENERGY_CAP)

    @classmethod
    def of(cls, details: Mapping[str, Any]) -> "EndReason":
        """The reason in the details of a `sonication_ended` event, whichever release wrote them."""
        if code := details.get("cause"):
            return cls.__members__.get(str(code).upper(), cls.INTERRUPTED)
        return _WORDING_BEFORE_CODES.get(str(details.get("reason")), cls.INTERRUPTED)


# Release 0.2.0 stored only these words. Any others named what interrupted the sonication.
_WORDING_BEFORE_CODES = {
    "the target depth was reached": EndReason.TARGET_DEPTH,
    "the target width was reached": EndReason.TARGET_WIDTH,
    "the time cap was reached": EndReason.TIME_CAP,
    "the energy cap was reached": EndReason.ENERGY_CAP,
    "the lesion reached a keep-out zone": EndReason.KEEP_OUT,
}
