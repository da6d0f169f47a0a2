"""`lesionscope segment`: map the lesions in a file, by itself or beside a reference."""

import argparse
import dataclasses
import itertools
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..file_options import add_file_options, add_imaging_options, hints_from, imaging_from, print_outcome
from ..options import Subparsers

if TYPE_CHECKING:
    from ...formats.readers.segmentation import Segmentation
    from ...formats.readers.source import Hints


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "segment",
        help="map the lesions in a data file with an ablation model",
        description="Image a file and map each pose's lesions. --wavelengths can pick some of the file's.",
        usage="%(prog)s FILE -o OUT [--reference BEFORE] [--model M] [options]",
    )
    text = (
        "the same tissue before it was ablated: the map is far better, and views of the change need no model"
    )
    parser.add_argument("--reference", type=Path, metavar="BEFORE", help=text)
    text = 'an ONNX file, "live" or "paper"; only data that is marked as simulated has a default, "live"'
    parser.add_argument("--model", metavar="M", help=text)
    add_file_options(parser)
    add_imaging_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...formats.readers.opening import open_file
    from ...formats.readers.results import PoseResult, lesion_result, write_results
    from ...formats.readers.segmentation import segment

    lines: list[str] = []
    poses = itertools.count(1)

    def reported(found: "Segmentation") -> PoseResult:
        if not lines:
            lines.append(_model_line(found))
        if found.card:
            lines.extend(_pose_lines(found, next(poses)))
        return lesion_result(found)

    hints, chosen_nm = _split_wavelengths(args.file, hints_from(args))
    with ExitStack() as stack:
        source = stack.enter_context(open_file(args.file, hints))
        reference = stack.enter_context(open_file(args.reference, hints)) if args.reference else None
        found = segment(source, args.model, imaging_from(args), reference=reference, wavelengths_nm=chosen_nm)
        others = [args.reference] if args.reference else []
        paths = write_results(
            map(reported, found), source, args.output, overwrite=args.overwrite, inputs=others
        )
        print(*lines, sep="\n")
        print_outcome(source.notes, paths)


def _split_wavelengths(path: Path, hints: "Hints") -> "tuple[Hints, tuple[float, ...] | None]":
    """--wavelengths names a file's wavelengths, unless they are just some of those that it names itself."""
    from ...formats.readers.opening import open_file
    from ...formats.readers.reconstruction import select

    if hints.wavelengths_nm:
        unnamed = dataclasses.replace(hints, wavelengths_nm=None)
        with suppress(ValueError), open_file(path, unnamed) as source:
            if len(select(source.wavelengths_nm, hints.wavelengths_nm)) < len(source.wavelengths_nm):
                return unnamed, hints.wavelengths_nm
    return hints, None


def _model_line(found: "Segmentation") -> str:
    if not found.card:
        return "No model (--model): only the views of what has changed since the reference"
    warning = ", trained on simulation: it proves nothing about real tissue" if found.card.simulated else ""
    return f"Model: {found.card.name}{warning}"


def _pose_lines(found: "Segmentation", pose: int) -> list[str]:
    from ....models.card import ON_CELLS

    since = (
        " since the reference"
        if found.referenced and found.card and found.card.preprocessing == ON_CELLS
        else ""
    )
    origin = " (simulated data)" if found.images.simulated else ""
    lines = [f"Pose {pose}: {len(found.lesions)} lesion(s){since}, {found.area_mm2:.2f} mm2{origin}"]
    if found.dark:
        lines.append("  the image shows only noise, so there is too little signal to judge")
    for each in found.lesions:
        depth = f"{'at least ' if each.at_least else ''}{each.depth_mm:.2f} mm deep"
        lines.append(
            f"  at x {each.x_mm:.2f} mm: {each.width_mm:.2f} mm wide, z {each.top_mm:.2f} to "
            f"{each.bottom_mm:.2f} mm, {each.area_mm2:.2f} mm2, {depth}"
        )
    return lines
