"""Make a test lesion, and see where it appears."""

from pathlib import Path

from matplotlib.figure import Figure
from numpy.typing import NDArray

from ..control.messages import State
from ..control.plan import Plan
from ..control.rig import Rig
from ..imaging.grid import Grid
from ..imaging.hot_spot import locate_focus, relative_change
from ..imaging.records import MAX_MAP_AGE_S, LesionMap
from ..storage.atomic import replacing
from .headless import drive
from .session import launch


def find_focus(rig: Rig, plan: Plan, picture: Path | None) -> tuple[float, float]:
    images: dict[bool, NDArray] = {}

    def keep(lesion_map: LesionMap) -> None:
        if lesion_map.images is not None:
            images[True in images or client.status.state is State.SONICATING] = lesion_map.images

    with launch() as run:
        client = run.connect(rig)
        drive(client, plan, None, keep, lead_s=MAX_MAP_AGE_S)
    grid = Grid()
    change = relative_change(images[False], images[True], grid)
    x_mm, z_mm = locate_focus(change, grid)
    if picture:
        figure = Figure(figsize=(8, 5), layout="constrained")
        axes = figure.subplots()
        figure.colorbar(
            axes.imshow(change, extent=grid.extent_mm, cmap="magma"), label="Relative change", shrink=0.8
        )
        axes.plot(x_mm, z_mm, "+", color="#56b4e9", markersize=16)
        title = f"{'SIMULATION: ' * rig.simulated}HIFU focus at x = {x_mm} mm, z = {z_mm} mm"
        axes.set(xlabel="x (mm)", ylabel="z (mm)", title=title)
        with replacing(picture) as scratch:
            figure.savefig(scratch, dpi=130)
    return x_mm, z_mm
