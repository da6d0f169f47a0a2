"""lesionscope study new"""

import argparse

from .. import options
from ._shared import add_design_options, design_from, study_parser


def add_parser(subparsers: options.Subparsers) -> None:
    parser = study_parser(subparsers, "new", "begin an empty study; the defaults are those of Wu et al.")
    add_design_options(parser)
    parser.add_argument(
        "--lesions", type=options.between(int, 0, 20), metavar="N", help="a block (default: 3)"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...study.status import StudyStatus
    from ...study.store import Study

    print(StudyStatus.of(Study.create(args.study, design_from(args))))
