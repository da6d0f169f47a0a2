"""lesionscope export"""

import argparse
import importlib
import math
from pathlib import Path

from ...common.extras import require_extra
from .. import options

NEEDS = {"ipasc": (), "nifti": ("nibabel",), "dicom": ("highdicom",), "video": ()}


def add_parser(subparsers: options.Subparsers) -> None:
    text = "write a recording as IPASC, NIfTI, DICOM or a video"
    parser = subparsers.add_parser("export", help=text, description=text)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a recording")
    parser.add_argument("--format", choices=NEEDS, required=True)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="ipasc: a file; video: .mp4 or .gif; nifti and dicom: a folder or, for the last map only, "
        ".nii.gz or .dcm",
    )
    seconds = options.between(float, 0, 1e7, "s")
    parser.add_argument("--start", type=seconds, default=0.0, metavar="S", help="counted from the first shot")
    parser.add_argument("--end", type=seconds, default=math.inf, metavar="S")
    parser.add_argument(
        "--every",
        type=options.between(float, 0.01, 1e5, "s"),
        metavar="S",
        help="an image every S seconds (default: before each sonication and each move; a video in real time)",
    )
    options.add_overwrite_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    mp4 = args.format == "video" and args.output.suffix.lower() == ".mp4"
    require_extra("formats", *NEEDS[args.format], *["av"] * mp4)
    if args.every and args.format == "ipasc":
        raise ValueError("--every chooses images, and IPASC holds every sweep: use --start and --end")
    from ...formats.export.selection import Selection
    from ...recording.reader import Recording

    selection = Selection(args.start, args.end, args.every)
    with Recording(args.folder) as recording:
        recording.protect(args.output)
        export = importlib.import_module(f"...formats.export.{args.format}", __package__).export
        for path in export(recording, args.output, selection, overwrite=args.overwrite):
            print(f"Wrote {path}")
