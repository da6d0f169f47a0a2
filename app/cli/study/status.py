"""lesionscope study status"""

import argparse

from .. import options
from ._shared import study_parser


def add_parser(subparsers: options.Subparsers) -> None:
    text = "show what is collected and labelled, and the time and disk that the rest needs"
    parser = study_parser(subparsers, "status", text)
    rate = options.between(float, 1, 200, "Hz")
    parser.add_argument("--rate-hz", type=rate, default=20.0, metavar="HZ", help="the laser's (default: 20)")
    text = "shots that the scanner needs for one frame (default: 2, as on a Vantage 64 LE)"
    parser.add_argument("--apertures", type=options.between(int, 1, 64), default=2, metavar="N", help=text)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...study.status import StudyStatus
    from ...study.store import Study

    print(StudyStatus.of(Study(args.study), args.rate_hz, apertures=args.apertures))
