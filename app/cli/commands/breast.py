"""`lesionscope breast`: outline lesions in breast ultrasound images."""

import argparse
import sys
from pathlib import Path

from ..options import Subparsers, between


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "breast",
        help="outline lesions in breast ultrasound images",
        description="Outline lesions in PNG, JPEG, BMP, TIFF or DICOM images. It does not diagnose.",
    )
    add = parser.add_argument
    add("images", nargs="*", type=Path, metavar="IMAGE_OR_FOLDER")
    target = parser.add_mutually_exclusive_group(required=True).add_argument
    target("-o", "--output", type=Path, metavar="DIR", help="for masks/, overlays/ and measurements.csv")
    target("--view", action="store_true", help="show the stages and both methods' outlines in a window")
    add("--method", choices=("network", "epso"), default="network", help="default: network")
    add("--model", type=Path, metavar="FILE", help="a network from train-breast, for the shipped one")
    add("--confidence", type=between(float, 0.45, 0.99), help="higher outlines fewer regions (default 0.7)")
    add("--truth", type=Path, metavar="FOLDER", help="score against the masks of the same names here")
    add("--pixel-mm", type=between(float, 0.001, 5, "mm"), metavar="MM", help="default: from DICOM headers")
    add("--overwrite", action="store_true", help="replace results that are already in DIR")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ...breast.batch import TABLE, Batch
    from ...breast.images import list_images

    paths = list_images(args.images)
    if args.view:
        if args.truth or args.confidence:
            raise ValueError("--truth and --confidence go with -o DIR, not with --view")
        return view(paths, args.model, args.pixel_mm)
    if not paths:
        raise ValueError("name an image or a folder of images")
    if (args.model or args.confidence) and args.method != "network":
        raise ValueError("--model and --confidence go with --method network")
    batch = Batch(
        args.output,
        args.method,
        warn,
        model=args.model,
        confidence=args.confidence,
        truth=args.truth,
        pixel_mm=args.pixel_mm,
    )
    batch.run(paths, overwrite=args.overwrite)
    counts = [row["lesions"] for row in batch.rows if "lesions" in row]
    print(f"Images read: {len(counts)} of {len(batch.rows)}; with an outline: {sum(map(bool, counts))}")
    if args.truth:
        print(f"Against the truth: {batch.score}")
    print("It outlines; it does not diagnose. Normal tissue is often outlined too.")
    print(f"Measurements: {args.output / TABLE}")
    return int(any(row["status"] != "ok" for row in batch.rows))


def warn(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(f"lesionscope: {message}", sys.stderr)  # above the progress bar


def view(paths: list[Path], model: Path | None, pixel_mm: float | None) -> int:
    from ...breast.batch import load_method
    from ...gui.application import create_application

    application = create_application()
    from ...gui.breast.window import BreastWindow

    window = BreastWindow(load_method("network", model), pixel_mm)
    window.open(paths)
    window.show()
    return application.exec()
