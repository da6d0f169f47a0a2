"""What the commands that run a rig say of a laser that they cannot put out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...control.rig import Rig


@contextmanager
def warning_of_light(rig: "Rig") -> Iterator[None]:
    """With a free-running laser, warn on the terminal before the run and after it, however it ends."""
    from ....drivers.roles import FreeRunningLaser
    from ...pipeline.headless import say

    laser = rig.instruments()["laser"]
    if not isinstance(laser, FreeRunningLaser):
        yield
        return
    say(f"Stopping this program cannot put out the light: use {laser.off_switch}.")
    try:
        yield
    finally:
        say(f"The laser may still be firing: use {laser.off_switch}.")
