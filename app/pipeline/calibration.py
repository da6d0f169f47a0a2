"""Make a test lesion, and see where the image changes."""

from numpy.typing import NDArray

from ..control.messages import State
from ..control.plan import Plan
from ..control.rig import Rig
from ..imaging.grid import Grid
from ..imaging.hot_spot import relative_change
from ..imaging.records import MAX_MAP_AGE_S, LesionMap
from .headless import drive, say
from .session import default_log, launch


def heat_and_compare(rig: Rig, plan: Plan) -> NDArray:
    """The relative change of the (z, x) image, from just before the plan to its end."""
    images: dict[str, NDArray] = {}

    def keep(lesion_map: LesionMap) -> None:
        heated = "after" in images or client.status.state is State.SONICATING
        if lesion_map.images is not None:
            images["after" if heated else "before"] = lesion_map.images

    with launch() as run:
        client = run.connect(rig, log=default_log())
        say(run.whereabouts())
        drive(client, plan, None, keep, lead_s=MAX_MAP_AGE_S)
    return relative_change(images["before"], images["after"], Grid())
