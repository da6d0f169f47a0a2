"""`lesionscope breast`: outline, measure and correct lesions in breast ultrasound images."""

import argparse
import sys
from pathlib import Path

from ..options import Subparsers, add_overwrite_option, between


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "breast",
        help="outline lesions in breast ultrasound images",
        description="Outline lesions in PNG, JPEG, BMP, TIFF or DICOM images. It does not diagnose.",
    )
    add = parser.add_argument
    add("images", nargs="*", type=Path, metavar="IMAGE_OR_FOLDER")
    add("-o", "--output", type=Path, metavar="DIR", help="for the results; with --view, for your corrections")
    add("--view", action="store_true", help="step through the images in a window, and correct their outlines")
    add("--method", choices=("network", "epso"), help="default: network")
    add("--model", type=Path, metavar="FILE", help="a network from train-breast, for the shipped one")
    add("--confidence", type=between(float, 0.01, 0.99), help="higher outlines fewer regions (default 0.7)")
    add("--masks", type=Path, metavar="FOLDER", help="measure the masks here, instead of outlining")
    add("--truth", type=Path, metavar="FOLDER", help="score against the masks here")
    add(
        "--pixel-mm",
        type=between(float, 0.001, 5, "mm"),
        metavar="MM",
        help="a pixel's width (default: from cases.csv, or else the DICOM header)",
    )
    add_overwrite_option(parser, "each result in DIR")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if args.view:
        if args.truth or args.masks:
            raise ValueError("--truth and --masks do not go with --view")
        return view(args)
    if not args.output:
        raise ValueError("give -o DIR for the results, or --view for a window")
    if not args.images:
        raise ValueError("name an image or a folder of images")
    if args.masks and (args.method or args.model or args.confidence):
        raise ValueError("--masks outlines nothing, so it takes no --method, --model or --confidence")
    return write_results(args)


def write_results(args: argparse.Namespace) -> int:
    from ...breast.batch import Batch, ImageStatus, Options
    from ...breast.folders import RESULTS_TABLE, list_scans
    from ...breast.outlining import Method

    listing = list_scans(args.images)
    options = Options(
        method=Method(args.method or Method.NETWORK),
        model=args.model,
        confidence=args.confidence,
        masks=args.masks,
        truth=args.truth,
        pixel_mm=args.pixel_mm,
        overwrite=args.overwrite,
    )
    batch = Batch(listing.scans, args.output, options, warn)
    batch.run()
    counts = [row["lesions"] for row in batch.rows if "lesions" in row]
    print(f"Images read: {len(counts)} of {len(batch.rows)}; with an outline: {sum(map(bool, counts))}")
    if listing.masks:
        print(f"Taken for masks, and not outlined: {len(listing.masks)}, such as {listing.masks[0].name}")
    if args.truth:
        print(f"Against the truth: {batch.score}")
    if not args.masks:
        print("It outlines; it does not diagnose. It misses some lesions, and outlines some normal tissue.")
    print(f"Measurements: {args.output / RESULTS_TABLE}")
    return int(any(row["status"] is not ImageStatus.OK for row in batch.rows))


def warn(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(f"lesionscope: {message}", sys.stderr)  # above the progress bar


def view(args: argparse.Namespace) -> int:
    from ...breast.folders import list_scans
    from ...breast.outlining import Outliner
    from ...gui.application import create_application, run_window

    scans = list_scans(args.images).scans
    outliner = Outliner(args.model, args.confidence)
    create_application()
    from ...gui.breast.window import BreastWindow

    window = BreastWindow(outliner, args.pixel_mm)
    if args.output:
        window.save_in(args.output)
    window.open(scans)
    return run_window(window)
