"""How far the picture on the screen can be believed."""

from enum import Enum

from ..control.messages import State, Status
from ..imaging.records import MAX_MAP_AGE_S, ROUTINE, Problem, Summary

MAX_SILENCE_S = 0.5
CONNECTING = "connecting to the instruments"
NEW_REFERENCE = "Put the block and the light back, or press Take a new reference in the Rig tab."
CURES = {  # what the operator can do about a withheld map
    Problem.UNREGISTERED: NEW_REFERENCE,
    Problem.IMPLAUSIBLE: NEW_REFERENCE,
    Problem.WAVELENGTH: "If it lasts, check the tuner and its trigger.",
    Problem.ENERGY: "If it lasts, check the energy meter and its beam.",
    Problem.STRAY: "If it lasts, check the trigger cables.",
    Problem.HIFU: "If it lasts, shorten the bursts in the rig file.",
    Problem.MODEL: "Choose another model in the Rig tab.",
}


class Condition(Enum):
    """What the newest map amounts to, in the words that the window shows."""

    WAITING = "No image yet"
    STOPPED = "Not live"
    PAUSED = "Map paused"
    STALE = "Stale"
    WITHHELD = "Map withheld"
    NO_SIGNAL = "No signal"
    NO_MODEL = "Images only"
    NO_LESION = "No lesion"
    LESION = "Lesion"

    @property
    def live(self) -> bool:
        return self in (Condition.NO_MODEL, Condition.NO_LESION, Condition.LESION)


def connected(status: Status) -> bool:
    """Whether every instrument has answered."""
    return bool(status.health) and all(health.identity for health in status.health.values())


def judge(status: Status, summary: Summary | None, now_s: float) -> tuple[Condition, str]:
    """The condition of the newest map, and a few words on it."""
    if summary is None:
        return Condition.WAITING, status.activity or ("" if connected(status) else CONNECTING)
    if status.state in (State.SAFE, State.FAULT):
        return Condition.STOPPED, "imaging has ended; this is its last image"
    if now_s - summary.time_s > MAX_SILENCE_S:
        return Condition.STALE, status.activity or f"no new map for {now_s - summary.time_s:.0f} s"
    if summary.problem is Problem.NO_SIGNAL:
        return Condition.NO_SIGNAL, "a lesion could not be seen: check the beam and the coupling"
    if summary.problem in ROUTINE:
        return Condition.PAUSED, str(summary.problem)
    if summary.problem:
        return Condition.WITHHELD, f"{summary.problem}.\n{CURES.get(summary.problem, '')}".strip()
    if now_s - summary.oldest_s > MAX_MAP_AGE_S:
        return Condition.STALE, f"its oldest shot is over {MAX_MAP_AGE_S:g} s old"
    if summary.lesions is None:
        return Condition.NO_MODEL, ""
    return Condition.LESION if summary.lesions else Condition.NO_LESION, ""
