"""The figures of a run's report, with their captions."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from msgspec.structs import replace

from ...control.box import Box
from ...control.line import Gap
from ...control.stopping import lesion_at
from ...imaging.records import THERMOMETRY_LIMIT_C, Summary
from ...recording.clock import clock
from ...recording.curves import View, focus_region, recorded_curves
from ...recording.reader import Recording
from ...recording.render import Renderer
from ...recording.sonications import Delivery, growth
from . import charts, page, panels
from .document import CaptionedPicture
from .panels import MapPanel

CLOSE_UP_MM = 7.0  # to either side of the focus
CURVES_BEFORE_S = 1.0
OVERVIEW_WIDTH_PT = 300  # of one of its images, roughly
OVERVIEW = (
    "B-mode and photoacoustic images. The cyan outline is where the model puts the probability of ablation "
    "at one half. Grey hatching has too little signal to judge. Numbers mark the sonications, white bars "
    "their target sizes and red boxes the keep-out zones. Times count from the first shot."
)
LOST = "A dashed outline is a lesion as it was measured, which the model no longer saw in this last map."
CLOSE_UP = (
    "The cross is the calibrated focus. Faint curves show each map, and bold ones the mean over "
    f"{charts.SMOOTHED_S:g} s; a break is a withheld map. Dots are the final measurement, if it was made "
    "in this time."
)
VIEWS = (
    "Views that need no model, each against the reference, and their means in the square at the focus. "
    f"Temperature is {View.TEMPERATURE.value.caveat}: hotter tissue is white, and the curve is dotted once "
    f"it has passed {THERMOMETRY_LIMIT_C:g} °C, because coagulation changes the signal for good. Echo "
    "brightening is the most so far."
)


class Album:
    """Makes the figures of one recording."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._renderer = Renderer(recording)
        self._focus_mm = recording.status_at(recording.end_s).focus_mm

    def overview(self, found: Sequence[Delivery], gaps: Sequence[Gap] = ()) -> list[CaptionedPicture]:
        """The whole image before the first sonication and after the last, if any image was made."""
        recording = self._recording
        before = next((summary for summary in recording.summaries() if not summary.problem), None)
        after = recording.summary_at(recording.end_s, valid=True)
        if found:
            before = found[0].before or before
            after = found[-1].final.summary if found[-1].final else after
        shown = self._panels({"Before": before, "After": after}, photoacoustic=True)
        if not shown:
            return []
        lost = list(self._lost_lesions(found, shown[-1].map.summary))
        kinds = [True, False] if any(panel.map.bmode is not None for panel in shown) else [False]
        with page.styled_figure(10, 0.3 + 3.0 * len(kinds)) as figure:
            figure.set_layout_engine("compressed", hspace=0.06)
            grid = figure.subplots(len(kinds), len(shown), squeeze=False, sharey=True)
            for axes, echo in zip(grid, kinds, strict=True):
                if image := panels.draw_images(axes, shown, echo):
                    figure.colorbar(image, ax=axes, label="dB", shrink=0.85, aspect=25, pad=0.015)
                for ax in axes:
                    panels.draw_zones(ax, found)
                for gap in gaps:
                    axes[-1].axvspan(gap.left_mm, gap.right_mm, color=page.PURPLE, alpha=0.55, linewidth=0)
                for panel, box in lost:
                    panels.draw_outline(axes[-1], panel, box)
                panels.draw_targets(axes[-1], shown[-1], found)
                axes[0].set_ylabel("z (mm)")
            for ax in grid[-1]:
                ax.set_xlabel("x in the tissue (mm)")
            panels.draw_numbers(grid[0, -1], found, OVERVIEW_WIDTH_PT)
            caption = [OVERVIEW]
            if lost:
                caption.append(LOST)
            if gaps:
                caption.append("Pink bands are the gaps that are left in a line.")
            return [CaptionedPicture(page.encode(figure, "jpeg"), " ".join(caption))]

    def _lost_lesions(self, found: Sequence[Delivery], later: Summary) -> Iterator[tuple[MapPanel, Box]]:
        """Those that were measured, and that a later map lacks, each in the map of its measurement."""
        for each in found:
            if each.final and each.final.lesion and not lesion_at(later, each.began.x_mm):
                (panel,) = self._panels({"Final": each.final.summary})
                yield panel, Box.around(each.final.lesion)

    def close_ups(self, delivery: Delivery) -> list[CaptionedPicture]:
        """Its lesion and growth and, if there was a reference, its views."""
        return [self._lesion(delivery), *self._views(delivery)]

    def _lesion(self, delivery: Delivery) -> CaptionedPicture:
        shown = self._panels({"Before": delivery.before, "After": delivery.after})
        with page.styled_figure(10, 2.9) as figure:
            figure.set_layout_engine(None)  # which would draw it twice
            margins = {"left": 0.055, "right": 0.99, "bottom": 0.15, "top": 0.91, "wspace": 0.2}
            widths = [1] * len(shown) + [1.8]
            *axes, chart = figure.subplots(
                1, len(widths), width_ratios=widths, squeeze=False, gridspec_kw=margins
            )[0]
            if shown:
                panels.draw_images(axes, shown, _all_have_echo(shown))
                axes[0].set_ylabel("z (mm)")
            for ax, panel in zip(axes, shown, strict=True):
                panels.draw_zones(ax, [delivery])
                panels.draw_targets(ax, panel, [delivery])
                self._zoom(ax, delivery)
                ax.set_xlabel("x (mm)")
                if self._focus_mm:
                    focus = (delivery.began.x_mm, self._focus_mm[1])
                    ax.plot(*focus, "+", color=page.ORANGE, markersize=8, path_effects=panels.EDGED)
            charts.draw_growth(chart, delivery, growth(self._recording, delivery))
            return CaptionedPicture(page.encode(figure, "jpeg"), CLOSE_UP)

    def _views(self, delivery: Delivery) -> list[CaptionedPicture]:
        """Temperature as the sonication ended, and the others beside its final outline."""
        recording = self._recording
        hottest = recording.summary_at(delivery.ended_s, valid=True)
        moments = {view: hottest if view is View.TEMPERATURE else delivery.after for view in View}
        views = [view for view, at in moments.items() if at and view.of(recording.views(at.shot)) is not None]
        if not views:
            return []
        shown = self._panels({view.value.title: moments[view] for view in views})
        with page.styled_figure(10, 3.2) as figure:
            figure.set_layout_engine(None)
            margins = {"left": 0.055, "right": 0.665, "bottom": 0.24, "top": 0.93, "wspace": 0.08}
            axes = figure.subplots(1, len(View), gridspec_kw=margins)
            for unused in axes[len(views) :]:
                unused.remove()
            axes = axes[: len(views)]
            panels.draw_images(axes, shown, _all_have_echo(shown), grey=True)
            for ax, panel, view in zip(axes, shown, views, strict=True):
                if image := panels.draw_view(ax, panel, view):
                    bar = ax.inset_axes((0.05, -0.2, 0.9, 0.05))
                    label = ", ".join(filter(None, (view.value.unit, view.value.caveat)))
                    scale = ScalarMappable(image.norm, image.cmap)
                    figure.colorbar(scale, bar, orientation="horizontal", extend="max", label=label)
                ax.set_title(panel.title, size=8.5)
                ax.tick_params(labelleft=ax is axes[0])
                self._zoom(ax, delivery)
            axes[0].set_ylabel("z (mm)")
            if self._focus_mm:
                region = focus_region(delivery.began.x_mm, self._focus_mm[1])
                for ax in axes:
                    panels.draw_box(ax, region, panels.TARGET, linewidth=1, path_effects=panels.EDGED)
                curves = recorded_curves(
                    recording, region, delivery.began_s - CURVES_BEFORE_S, delivery.until_s
                )
                margins = {"left": 0.715, "right": 0.99, "bottom": 0.14, "top": 0.94, "hspace": 0.45}
                column = figure.subplots(len(views), sharex=True, squeeze=False, gridspec_kw=margins)[:, 0]
                for ax, view in zip(column, views, strict=True):
                    charts.draw_view_curve(ax, delivery, curves, view, shown[0].setup.thermometry)
                column[-1].set_xlabel("time from its start (s)")
            return [CaptionedPicture(page.encode(figure, "jpeg"), VIEWS)]

    def _zoom(self, ax: Axes, delivery: Delivery) -> None:
        x_mm = delivery.began.x_mm
        ax.set_xlim(x_mm - CLOSE_UP_MM, x_mm + CLOSE_UP_MM)
        if self._focus_mm:
            top_mm = max(self._focus_mm[1] - 0.8 * CLOSE_UP_MM, 0)
            ax.set_ylim(top_mm + 2 * CLOSE_UP_MM, top_mm)

    def _panels(self, moments: dict[str, Summary | None], photoacoustic: bool = False) -> list[MapPanel]:
        """Photoacoustic images take time to make, so they come only if asked for, or B-mode is missing."""
        recording = self._recording
        maps = {name: recording.map(summary) for name, summary in moments.items() if summary}
        if photoacoustic or any(each.bmode is None for each in maps.values()):
            maps = {
                name: replace(each, images=self._renderer.map(each.summary).images)
                for name, each in maps.items()
            }
        return [
            MapPanel(
                title=f"{name}, {clock(each.summary.time_s - recording.start_s)}",
                map=each,
                setup=recording.period_of(each.summary.shot).setup,
            )
            for name, each in maps.items()
        ]


def _all_have_echo(shown: Sequence[MapPanel]) -> bool:
    return all(panel.map.bmode is not None for panel in shown)
