"""The figures of a run's report."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patheffects import withStroke
from msgspec.structs import replace

from ...imaging.records import THRESHOLD, LesionMap, Setup, Summary
from ...recording.clock import clock
from ...recording.reader import Recording
from ...recording.render import Renderer
from ...recording.shading import BMODE_RANGE_DB, OUTLINE, PHOTOACOUSTIC_RANGE_DB, decibels, top_of
from ...recording.sonications import Delivery
from . import page

CLOSE_UP_MM = 7.0  # to either side of the focus
SMOOTHED_S = 0.8
EDGED = [withStroke(linewidth=2.6, foreground="black")]


class View(NamedTuple):
    title: str
    map: LesionMap
    setup: Setup


def _row(axes: Sequence[Axes], views: Sequence[View], echo: bool) -> AxesImage | None:
    """On one scale, so that brightness can be compared."""
    arrays = [
        view.map.bmode if echo else None if view.map.images is None else view.map.images[0] for view in views
    ]
    top, shown = max((top_of(array) for array in arrays if array is not None), default=1.0), None
    colours, range_db = ("gray", BMODE_RANGE_DB) if echo else ("inferno", PHOTOACOUSTIC_RANGE_DB)
    for ax, (title, lesion_map, setup), array in zip(axes, views, arrays, strict=True):
        grid, stage_mm = setup.grid, lesion_map.summary.stage_mm
        left, right, bottom, upper = grid.extent_mm
        extent = (left + stage_mm, right + stage_mm, bottom, upper)
        if array is None:
            ax.text(0.5, 0.5, "not recorded", ha="center", color=page.MUTED, transform=ax.transAxes)
        else:
            shown = ax.imshow(decibels(array, top), colours, vmin=-range_db, vmax=0, extent=extent)
        if (probability := lesion_map.probability) is not None and probability.max() > THRESHOLD:
            ax.contour(
                grid.x_mm + stage_mm,
                grid.z_mm,
                probability,
                [THRESHOLD],
                colors=OUTLINE,
                linewidths=1.2,
                path_effects=EDGED,
            )
        kind = "B-mode" if echo else f"{setup.wavelengths_nm[0]:g} nm"
        ax.set(title=f"{title}: {kind}", xlim=extent[:2], ylim=extent[2:], aspect="equal")
    return shown


class Album:
    """Each figure is a JPEG."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._renderer = recording, Renderer(recording)

    def overview(self, found: Sequence[Delivery]) -> bytes | None:
        recording = self._recording
        first = next((summary for summary in recording.summaries() if not summary.problem), None)
        last = recording.summary_at(recording.end_s, valid=True)
        if not (views := self._views(found[0].before if found else first, last, photoacoustic=True)):
            return None
        kinds = [True, False] if any(view.map.bmode is not None for view in views) else [False]
        with page.styled_figure(10, 0.3 + 3.2 * len(kinds)) as figure:
            figure.set_layout_engine("compressed", hspace=0.06)
            grid = figure.subplots(len(kinds), len(views), squeeze=False, sharey=True)
            for axes, echo in zip(grid, kinds, strict=True):
                if shown := _row(axes, views, echo):
                    figure.colorbar(shown, ax=axes, label="dB", shrink=0.85, aspect=25, pad=0.015)
                axes[0].set_ylabel("z (mm)")
            for ax in grid[-1]:
                ax.set_xlabel("x in the tissue (mm)")
            _number(grid[0, -1], found)
            return page.encode(figure, "jpeg")

    def close_up(self, delivery: Delivery) -> bytes:
        """Before and after, beside the growth curve."""
        views, x_mm = self._views(delivery.before, delivery.after), delivery.began.x_mm
        if not (echo := all(view.map.bmode is not None for view in views)):
            views = self._views(delivery.before, delivery.after, photoacoustic=True)
        focus_mm = self._recording.status_at(self._recording.end_s).focus_mm
        with page.styled_figure(10, 2.9) as figure:
            figure.set_layout_engine(None)  # which would draw it twice
            margins = {"left": 0.055, "right": 0.99, "bottom": 0.15, "top": 0.91, "wspace": 0.2}
            *axes, chart = figure.subplots(
                1, len(views) + 1, width_ratios=[1] * len(views) + [1.8], squeeze=False, gridspec_kw=margins
            )[0]
            _row(axes, views, echo)
            for ax in axes:
                ax.set(xlim=(x_mm - CLOSE_UP_MM, x_mm + CLOSE_UP_MM), xlabel="x (mm)")
                if focus_mm:
                    top_mm = max(focus_mm[1] - 0.8 * CLOSE_UP_MM, 0)
                    ax.set_ylim(top_mm + 2 * CLOSE_UP_MM, top_mm)
                    ax.plot(x_mm, focus_mm[1], "+", color=page.ORANGE, markersize=8, path_effects=EDGED)
            if axes:
                axes[0].set_ylabel("z (mm)")
            _growth(chart, delivery)
            return page.encode(figure, "jpeg")

    def _views(self, *ends: Summary | None, photoacoustic: bool = False) -> list[View]:
        recording, views = self._recording, []
        for name, summary in zip(("Before", "After"), ends, strict=True):
            if summary:
                images = self._renderer.map(summary).images if photoacoustic else None
                title = f"{name}, {clock(summary.time_s - recording.start_s)}"
                setup = recording.spell_of(summary.shot).setup
                views.append(View(title, replace(recording.map(summary), images=images), setup))
        return views


def _number(ax: Axes, found: Sequence[Delivery]) -> None:
    places: dict[float, list[str]] = {}
    for each in found:
        places.setdefault(round(each.began.x_mm, 1), []).append(str(each.number))
    where = {"xycoords": ax.get_xaxis_transform(), "ha": "center", "va": "top"}
    for x_mm, numbers in places.items():
        text = ",".join(numbers) if len(numbers) < 3 else f"{numbers[0]}…{numbers[-1]}"
        ax.annotate(f"{text}\n▼", (x_mm, 0.97), color=OUTLINE, size=8, path_effects=EDGED, **where)


def _smoothed(times_s: np.ndarray, sizes: np.ndarray) -> list:
    starts, stops = (np.searchsorted(times_s, np.add(times_s, side * SMOOTHED_S / 2)) for side in (-1, 1))
    spans = zip(sizes, starts, stops, strict=True)
    return [size if np.isnan(size) else np.nanmean(sizes[start:stop]) for size, start, stop in spans]


def _growth(ax: Axes, delivery: Delivery) -> None:
    times_s, sizes, targets_mm = delivery.growth[:, 0], delivery.growth[:, 1:], delivery.targets_mm
    ax.axvspan(0, delivery.ended.elapsed_s, color=page.ORANGE, alpha=0.13, linewidth=0, label="HIFU on")
    for column, (name, colour) in enumerate((("depth", page.BLUE), ("width", page.GREEN))):
        ax.plot(times_s, sizes[:, column], color=colour, linewidth=0.6, alpha=0.3)
        ax.plot(times_s, _smoothed(times_s, sizes[:, column]), color=colour, linewidth=1.7, label=name)
        if target_mm := targets_mm.get(name):
            ax.axhline(target_mm, color=colour, linestyle="--", linewidth=1, label=f"target {name}")
    if np.isnan(sizes).all():
        ax.text(0.5, 0.5, "no model's maps", ha="center", color=page.MUTED, transform=ax.transAxes)
    highest_mm = np.nanmax([1, *sizes[:, :2].ravel(), *targets_mm.values()])
    ax.set(title="Growth", xlabel="time from its start (s)", ylabel="mm", ylim=(0, 1.3 * highest_mm))
    ax.set_xlim(left=0)
    ax.legend(loc="upper left", ncols=4, fontsize=8, handlelength=1.4, columnspacing=1, borderaxespad=0.2)
