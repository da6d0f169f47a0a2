"""A picture of where a test lesion appeared."""

from pathlib import Path

from matplotlib.figure import Figure
from numpy.typing import NDArray

from ...common.writing import replacing
from ...imaging.grid import Grid


def save_focus(
    change: NDArray, grid: Grid, focus_mm: tuple[float, float], simulated: bool, path: Path
) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(
        axes.imshow(change, extent=grid.extent_mm, cmap="magma"), label="Relative change", shrink=0.8
    )
    axes.plot(*focus_mm, "+", color="#56b4e9", markersize=16)
    title = f"{'SIMULATION: ' * simulated}HIFU focus at x = {focus_mm[0]} mm, z = {focus_mm[1]} mm"
    axes.set(xlabel="x (mm)", ylabel="z (mm)", title=title)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130, format="png")
