"""`lesionscope segment`: map the lesions in a file with an ablation model."""

import argparse
import itertools

from ..file_options import add_file_options, add_imaging_options, hints_from, imaging_from, print_outcome
from ..options import Subparsers


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "segment",
        help="map the lesions in a data file with an ablation model",
        description="Image a file on the model's grid and at its wavelengths, and map each pose's lesions.",
        usage="%(prog)s FILE -o OUT [--model M] [options]",
    )
    text = 'an ONNX file, "live" or "paper"; only data that is marked as simulated has a default, "live"'
    parser.add_argument("--model", metavar="M", help=text)
    add_file_options(parser)
    add_imaging_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...formats.readers.opening import open_file
    from ...formats.readers.results import Result, lesion_result, write_results
    from ...formats.readers.segmentation import Segmentation, segment

    lines: list[str] = []
    poses = itertools.count(1)

    def reported(found: Segmentation) -> Result:
        if not lines:
            warning = ", trained on simulation: it proves nothing about real tissue" * found.card.simulated
            lines.append(f"Model: {found.card.name}{warning}")
        origin = " (simulated data)" * found.images.simulated
        lines.append(f"Pose {next(poses)}: {len(found.lesions)} lesion(s), {found.area_mm2:.2f} mm2{origin}")
        lines.extend(
            f"  at x {each.x_mm:.2f} mm: {each.width_mm:.2f} mm wide, z {each.top_mm:.2f} to "
            f"{each.bottom_mm:.2f} mm, {each.area_mm2:.2f} mm2"
            for each in found.lesions
        )
        return lesion_result(found)

    with open_file(args.file, hints_from(args)) as source:
        results = map(reported, segment(source, args.model, imaging_from(args)))
        paths = write_results(results, source, args.output, overwrite=args.overwrite)
        print(*lines, sep="\n")
        print_outcome(source.notes, paths)
