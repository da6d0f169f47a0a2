"""lesionscope study import"""

import argparse
import re
from pathlib import Path

from .. import options
from ..file_options import add_file_options, hints_from
from ._shared import count, study_parser


def add_parser(subparsers: options.Subparsers) -> None:
    text = "add a data file as an acquisition; a study that does not exist yet is made to fit the file"
    parser = study_parser(subparsers, "import", text)
    parser.usage = "%(prog)s STUDY FILE --block NAME [--acquisition N] [--mask PNG] [options]"
    add = parser.add_argument
    add("--block", required=True, metavar="NAME", help="which piece of tissue")
    text = "how many lesions it had (default: 0); further poses of the file follow on"
    add("--acquisition", type=options.between(int, 0, 20), default=0, metavar="N", help=text)
    add("--mask", type=Path, action="append", default=[], metavar="PNG", help="its labels; one for each pose")
    add("--averages", type=count, metavar="N", help="the shots behind it, if it was averaged elsewhere")
    add("--bmode", action="store_true", help="the file is the acquisition's B-mode")
    add("--retake", action="store_true", help="supersede an acquisition that exists, keeping its files")
    add(
        "--time-zero",
        type=options.between(float, -50, 50, "us"),
        default=0.0,
        metavar="US",
        help="pulse's lag",
    )
    add_file_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.sound_speed == "auto":
        raise ValueError("a study is focused alike throughout: find the sound speed once, with reconstruct")
    if args.bmode and (args.mask or args.averages):
        raise ValueError("--mask and --averages go with the photoacoustic data, not with --bmode")
    from ...formats.readers.opening import open_file
    from ...formats.readers.planning import Beamforming
    from ...study.importing import import_bmode, import_file
    from ...study.store import Study, checked_name

    where = Beamforming(time_zero_us=args.time_zero), checked_name(args.block), args.acquisition
    with open_file(args.file, hints_from(args)) as source:
        if args.bmode:
            added = import_bmode(Study(args.study), source, *where)
        else:
            added = import_file(
                args.study, source, *where, averages=args.averages, masks=args.mask, retake=args.retake
            )
        for text in source.notes.assumed:
            print("Assumed:", re.sub(r" \(--[^)]*\)$", "", text))  # those options are `reconstruct`'s
    print(f"Imported {', '.join(map(str, added))}")
