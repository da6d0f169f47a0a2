"""The figures of a study's report."""

import numpy as np
from matplotlib.colors import ListedColormap

from ..formats.reports import page
from ..recording.shading import OUTLINE, PHOTOACOUSTIC_RANGE_DB, decibels, top_of
from .compare import MethodComparison
from .masks import ABLATED
from .recipe import METHODS, NETWORKS, PAPER_ORDER_NM, SETTINGS

COLOURS = dict(
    zip(
        METHODS,
        (page.BLUE, page.RED, page.GREEN, page.ORANGE, page.PURPLE, "#56b4e9", page.INK, "#9aa4b1"),
        strict=True,
    )
)
FOUND = "#ff8a1f"


def spectra(comparison: MethodComparison) -> bytes:
    """The two classes' mean spectra, and their ratio."""
    order = np.argsort(comparison.study.wavelengths_nm)
    nm = np.array(comparison.study.wavelengths_nm)[order]
    native, ablated = comparison.mean_spectra[:, order]
    with page.styled_figure(10, 3) as figure:
        means, ratio = figure.subplots(1, 2)
        means.plot(nm, native, ".-", color=page.GREEN, label="not ablated")
        means.plot(nm, ablated, ".-", color=page.RED, label="ablated")
        means.set(title="Mean of the max-normalised spectra", xlabel="wavelength (nm)")
        means.legend()
        ratio.plot(nm, ablated / native, ".-", color=page.INK)
        for chosen_nm, marker, colour, label in (
            (comparison.selection.order_nm[:5], "o", page.BLUE, "this study's first choices"),
            (PAPER_ORDER_NM, "s", page.ORANGE, "the paper's"),
        ):
            at = np.isin(nm, chosen_nm)
            ratio.plot(
                nm[at], (ablated / native)[at], marker, color=colour, fillstyle="none", ms=9, label=label
            )
        ratio.set(title="Ablated over not ablated", xlabel="wavelength (nm)")
        ratio.legend()
        return page.encode(figure)


def selection(comparison: MethodComparison) -> bytes:
    """QDA's error as the forward search adds wavelengths."""
    found = comparison.selection
    counts = np.arange(1, len(found.errors) + 1)
    errors = 100 * np.array(found.errors)
    with page.styled_figure(10, 2.8) as figure:
        ax = figure.subplots()
        ax.plot(counts, errors, ".-", label="this study")
        for count, error, nm in zip(counts[:5], errors, found.order_nm, strict=False):
            ax.annotate(f"{nm:g}", (count, error), (3, 4), textcoords="offset points", size=8)
        if len(counts) >= 46:
            ax.plot((1, 46), (27.36, 14.69), "s", color=page.ORANGE, label="published")
        ax.set(xlabel="number of wavelengths", ylabel="QDA error (%)")
        ax.locator_params("x", integer=True)
        ax.legend()
        return page.encode(figure)


def sweeps(comparison: MethodComparison) -> bytes:
    """F1 against each classifier's settings."""
    panels = [(each.setting, 100 * np.array(each.f1), "F1 (%)") for each in comparison.sweeps]
    panels.append((comparison.sweeps[-1].setting, np.array(comparison.sweeps[-1].depths), "deepest tree"))
    with page.styled_figure(10, 2.4) as figure:
        for ax, (name, values, label) in zip(figure.subplots(1, len(panels)), panels, strict=True):
            setting = SETTINGS[name]
            ax.axvline(setting.chosen, color=page.RULE, linewidth=4)
            ax.semilogx(setting.values, values, ".-", color=COLOURS[setting.method])
            ax.set(title=METHODS[setting.method], xlabel=setting.title, ylabel=label)
            ax.set_xticks(setting.values, [f"{value:g}" for value in setting.values], size=7.5)
            ax.minorticks_off()
        return page.encode(figure)


def against_averages(comparison: MethodComparison, titles: dict[str, str]) -> bytes:
    """Each figure that `titles` names, against the number of averages."""
    rows = [row for row in comparison.rows if len(row.by_averages) > 1]
    with page.styled_figure(10, 0.5 + 2.2 * len(rows)) as figure:
        lines = {}
        for axes, row in zip(figure.subplots(len(rows), len(titles), squeeze=False), rows, strict=True):
            for ax, (name, title) in zip(axes, titles.items(), strict=True):
                for method in row.figures:
                    known = {
                        n: each[method][name] for n, each in row.by_averages.items() if name in each[method]
                    }
                    style = {"color": COLOURS[method], "linewidth": 2 if method in NETWORKS else 1}
                    [lines[METHODS[method]]] = ax.plot(
                        list(known), [f.mean for f in known.values()], ".-", **style
                    )
                    spans = np.reshape([f.interval or (f.mean, f.mean) for f in known.values()], (-1, 2))
                    ax.fill_between(list(known), *spans.T, color=COLOURS[method], alpha=0.13, linewidth=0)
                ax.set(title=title, xscale="log", xlabel="averages")
                if name.endswith(("mm", "mm2")):
                    ax.set_yscale("symlog", linthresh=0.1)
                    ax.yaxis.set_major_formatter("{x:g}")
                ax.set_ylim(bottom=0)
                ax.set_xticks(list(row.by_averages), map(str, row.by_averages))
                ax.minorticks_off()
            axes[0].set_ylabel(f"{len(row.wavelengths_nm)} wavelengths")
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines), fontsize=8)
        return page.encode(figure)


def overlays(comparison: MethodComparison) -> bytes:
    """Every method, with the most wavelengths and with the fewest."""
    example = comparison.example
    grid = comparison.study.grid
    image = example.images(comparison.rows[-1].wavelengths_nm[:1])[0]
    truth = example.truth()
    outline = example.labels() == ABLATED if truth is None else truth
    rows = {len(row.wavelengths_nm): row for row in (comparison.rows[0], comparison.rows[-1])}
    panels = [(f"{comparison.rows[-1].wavelengths_nm[0]:g} nm image", None)]
    panels += [(f"{METHODS[m]}, {n}", mask) for n, row in rows.items() for m, mask in row.masks.items()]
    lines = -(-len(panels) // 5)
    with page.styled_figure(10, lines * (0.3 + 1.92 * min(grid.rows / grid.columns, 1.5))) as figure:
        for index, (title, mask) in enumerate(panels, 1):
            ax = figure.add_subplot(lines, 5, index, title=title, xticks=[], yticks=[])
            ax.imshow(decibels(image, top_of(image)), "gray", vmin=-PHOTOACOUSTIC_RANGE_DB, vmax=0)
            if mask is not None:
                ax.imshow(mask.astype(float), ListedColormap([FOUND]), alpha=0.7 * mask, interpolation="none")
            ax.contour(outline, [0.5], colors=OUTLINE, linewidths=0.7)
        return page.encode(figure, "jpeg")
