"""lesionscope study simulate"""

import argparse

from .. import options
from ._learning import add_family
from ._shared import add_design_options, design_from, study_parser


def add_parser(subparsers: options.Subparsers) -> None:
    parser = study_parser(subparsers, "simulate", "make a labelled study of simulated blocks; needs no rig")
    add_design_options(parser)
    parser.add_argument("--seed", type=options.seed, default=0, help="which blocks (default: 0)")
    add_family(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...study.status import StudyStatus
    from ...study.synthetic import simulate_study

    print(
        StudyStatus.of(simulate_study(args.study, design_from(args, simulated=True), args.seed, args.family))
    )
