"""`lesionscope reconstruct`: image a file of channel data."""

import argparse

from ..file_options import (
    add_file_options,
    add_imaging_options,
    hints_from,
    imaging_from,
    length,
    print_outcome,
)
from ..options import Subparsers, between


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "reconstruct",
        help="image channel data from an IPASC, Verasonics, MATLAB or NumPy file",
        description="Average a file's frames and beamform them. Each stage pose gets an image of its own.",
        usage="%(prog)s FILE -o OUT [options]",
    )
    add_file_options(parser)
    add = add_imaging_options(parser)
    add("--depth-mm", type=length, metavar="MM", help="default: from the file")
    add("--width-mm", type=length, metavar="MM", help="default: the array's")
    pixel = between(float, 0.001, 5, "mm")
    add("--output-pixel-mm", type=pixel, metavar="MM", help="default: a quarter pitch")
    add("--coherence", action="store_true", help="weight by the coherence factor, which is not linear")
    add("--unmix", action="store_true", help="also show HbO2, Hb and metHb")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...formats.readers.opening import open_file
    from ...formats.readers.reconstruction import reconstruct
    from ...formats.readers.results import image_result, write_results

    if args.unmix and args.coherence:
        raise ValueError("--coherence distorts spectra, so it does not go with --unmix")
    with open_file(args.file, hints_from(args)) as source:
        poses = reconstruct(source, imaging_from(args))
        results = (image_result(images, echo=source.holds_echoes, unmixed=args.unmix) for images in poses)
        print_outcome(source.notes, write_results(results, source, args.output, overwrite=args.overwrite))
