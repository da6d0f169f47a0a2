"""The curves of one sonication, against the time from its start."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ...imaging.records import Thermometry
from ...recording.curves import Curves, View
from ...recording.sonications import Delivery
from . import page

SMOOTHED_S = 0.8
VIEW_COLOURS = {View.TEMPERATURE: page.RED, View.SPECTRUM: page.GREEN, View.ECHO: page.PURPLE}


def draw_growth(ax: Axes, delivery: Delivery, growth: NDArray) -> None:
    """`growth` is (map, 4): the time from the sonication's start, then depth, width and area."""
    times_s = growth[:, 0]
    targets_mm = delivery.targets_mm
    _shade_hifu(ax, delivery)
    for column, (name, colour) in enumerate((("depth", page.BLUE), ("width", page.GREEN)), 1):
        sizes_mm = growth[:, column]
        ax.plot(times_s, sizes_mm, color=colour, linewidth=0.6, alpha=0.3)
        ax.plot(times_s, _smoothed(times_s, sizes_mm), color=colour, linewidth=1.7, label=name)
        if target_mm := targets_mm.get(name):
            ax.axhline(target_mm, color=colour, linestyle="--", linewidth=1, label=f"target {name}")
        final = delivery.final
        if final and (at_s := final.summary.time_s - delivery.began_s) <= times_s.max(initial=0):
            size = final.sizes[name]
            ax.errorbar(at_s, size.value, size.uncertainty, color=page.INK, marker="o", markersize=3.5)
    if np.isnan(growth[:, 1:]).all():
        ax.text(0.5, 0.5, "no model's maps", ha="center", color=page.MUTED, transform=ax.transAxes)
    highest_mm = np.nanmax([1, *growth[:, 1:3].ravel(), *targets_mm.values()])
    ax.set(title="Growth", xlabel="time from its start (s)", ylabel="mm", ylim=(0, 1.3 * highest_mm))
    ax.set_xlim(left=0)
    ax.legend(loc="upper left", ncols=4, fontsize=8, handlelength=1.4, columnspacing=1, borderaxespad=0.2)


def draw_view_curve(
    ax: Axes, delivery: Delivery, curves: Curves, view: View, thermometry: Thermometry
) -> None:
    look = view.value
    times_s = curves.times_s - delivery.began_s
    values = curves.values[view]
    _shade_hifu(ax, delivery)
    ax.set_title(f"{look.title} ({look.unit})", size=8.5, pad=2)
    ax.tick_params(labelsize=8)
    ax.margins(x=0)
    if np.isnan(values).all():
        ax.text(0.5, 0.4, "too little signal at the focus", ha="center", size=8, transform=ax.transAxes)
        ax.set_yticks([])
        return
    if view is View.TEMPERATURE:
        ax.set_title(look.caveat, loc="right", size=7.5, color=page.MUTED, pad=2)
        ax.plot(times_s, values, color=page.MUTED, linewidth=1, linestyle=":")
        ax.axhline(thermometry.most_rise_c, color=page.MUTED, linewidth=0.7, linestyle="--")
        values = np.where(curves.past_thermometry(thermometry), np.nan, values)
    ax.plot(times_s, values, color=VIEW_COLOURS[view], linewidth=1.6)
    ax.set_ylim(min(np.nanmin(curves.values[view]), 0), max(ax.get_ylim()[1], 2 * look.faintest))


def _shade_hifu(ax: Axes, delivery: Delivery) -> None:
    ax.axvspan(0, delivery.ended.elapsed_s, color=page.ORANGE, alpha=0.13, linewidth=0, label="HIFU on")


def _smoothed(times_s: NDArray, sizes: NDArray) -> list[float]:
    starts = np.searchsorted(times_s, times_s - SMOOTHED_S / 2)
    stops = np.searchsorted(times_s, times_s + SMOOTHED_S / 2)
    spans = zip(sizes, starts, stops, strict=True)
    return [size if np.isnan(size) else float(np.nanmean(sizes[start:stop])) for size, start, stop in spans]
