"""Find a driver by the name that a rig file gives it."""

from importlib.metadata import entry_points
from typing import Any

ROLES = ("laser", "tuner", "timer", "scanner", "hifu", "stage", "meter")


def driver_names(role: str) -> list[str]:
    """The installed drivers of one role, as a rig file names them."""
    if role not in ROLES:
        raise ValueError(f"unknown instrument role {role!r}; the roles are {', '.join(ROLES)}")
    return sorted(entry_points(group=f"lesionscope.{role}").names)


def driver_class(role: str, name: str) -> Any:
    """The class that some installed package lists as `name` in the group `lesionscope.<role>`."""
    known = driver_names(role)
    if name not in known:
        raise ValueError(f"unknown {role} driver {name!r}; the known ones are {', '.join(known)}")
    try:
        return entry_points(group=f"lesionscope.{role}")[name].load()
    except (ImportError, AttributeError) as error:
        raise ValueError(f"the {role} driver {name!r} is installed but does not load: {error}") from error
