"""A study's results as one HTML page, beside those that Wu et al. published."""

import itertools
import os
from pathlib import Path

from ...models.catalogue import listed
from ..formats.reports.page import write_page
from . import charts
from .compare import MethodComparison
from .recipe import METHODS, PRESETS

# Wu, Sanders, Dundar and Oralkan, Bioengineering 10(9):1060 (2023), Tables 4 and 6, by number of wavelengths.
PUBLISHED_METHODS = ("qda", "nn", "svm", "forest", "paper")
PUBLISHED_F1 = {
    53: (91.34, 92.62, 92.65, 89.93, 99.63),
    5: (84.77, 85.42, 85.51, 85.13, 96.26),
    4: (84.64, 84.68, 84.76, 84.67, 94.05),
    3: (82.71, 82.77, 83.08, 82.60, 96.60),
    2: (78.45, 78.16, 78.74, 78.18, 92.79),
}
PUBLISHED_MS = {
    53: (377.99, 357.57, ">1000", 322.55, 504.20),
    5: (45.96, 127.61, ">1000", 307.75, 170.21),
    4: (42.29, 118.73, ">1000", 303.97, 163.19),
    3: (34.99, 112.87, ">1000", 271.98, 161.82),
    2: (33.65, 108.06, ">1000", 248.31, 157.38),
}
TITLES = {
    "f1": "F1",
    "dice": "Dice",
    "depth_error_mm": "Depth error (mm)",
    "width_error_mm": "Width error (mm)",
    "false_area_mm2": "False area (mm²)",
}
Table = dict[int, dict[str, float]]  # by number of wavelengths, then by method


def _published(table: dict) -> Table:
    return {count: dict(zip(PUBLISHED_METHODS, row, strict=True)) for count, row in table.items()}


def _decreases(f1: Table) -> dict[str, dict[str, float]]:
    return {
        f"{more} to {fewer}": {m: f1[more][m] - f1[fewer][m] for m in f1[more] if m in f1[fewer]}
        for more, fewer in itertools.pairwise(f1)
    }


def write_report(comparison: MethodComparison, out: Path) -> None:
    """Write the page, with its pictures inside it."""
    study = comparison.study
    rows = {len(row.wavelengths_nm): row for row in comparison.rows}
    f1 = {count: {m: 100 * each["f1"].mean for m, each in row.figures.items()} for count, row in rows.items()}
    published_f1 = _published(PUBLISHED_F1)
    titles = {name: title for name, title in TITLES.items() if name in comparison.rows[0].figures["qda"]}
    noisier = any(len(row.by_averages) > 1 for row in comparison.rows)
    write_page(
        Path(__file__).with_name("report.html"),
        out,
        title=f"Study {study.path.resolve().name}",
        simulated=study.simulated,
        comparison=comparison,
        rows=rows,
        budget=str(PRESETS[comparison.preset]),
        cores=os.cpu_count(),
        listed=lambda wavelengths_nm: listed(wavelengths_nm, ", "),
        methods=METHODS,
        columns=dict.fromkeys((*PUBLISHED_METHODS, *METHODS)),
        titles=titles,
        f1=(f1, published_f1),
        decreases=(_decreases(f1), _decreases(published_f1)),
        times=({count: row.time_ms for count, row in rows.items()}, _published(PUBLISHED_MS)),
        spectra=charts.spectra(comparison),
        selection=charts.selection(comparison),
        sweeps=charts.sweeps(comparison) if comparison.sweeps else None,
        against_averages=charts.against_averages(comparison, titles) if noisier else None,
        overlays=charts.overlays(comparison),
    )
