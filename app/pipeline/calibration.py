"""Make a test lesion, and see where the image changes."""

from numpy.typing import NDArray

from ..control.plan import Plan
from ..control.rig import Rig
from ..imaging.grid import Grid
from ..imaging.hot_spot import relative_change
from ..imaging.records import MAX_MAP_AGE_S, LesionMap
from .headless import drive, say
from .session import default_log, launch


def heat_and_compare(rig: Rig, plan: Plan) -> tuple[NDArray, Grid]:
    """The relative change of the (z, x) image from just before the plan to its end, and its grid."""
    images: dict[str, NDArray] = {}

    def keep(lesion_map: LesionMap) -> None:
        heated = client.status.burnt
        if lesion_map.images is not None:
            images["after" if heated else "before"] = lesion_map.images

    with launch() as run:
        client = run.connect(rig, log=default_log())
        say(run.whereabouts())
        drive(client, plan, None, keep, lead_s=MAX_MAP_AGE_S)
    assert client.status.setup
    grid = client.status.setup.grid
    return relative_change(images["before"], images["after"], grid), grid
