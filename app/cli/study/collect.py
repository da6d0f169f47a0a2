"""lesionscope study collect"""

import argparse
from pathlib import Path

from .. import options
from ._shared import add_rig_option, run_steps, study_parser


def add_parser(subparsers: options.Subparsers) -> None:
    text = "take or resume a block's next acquisition or, with an armed plan, the rest of the block"
    parser = study_parser(subparsers, "collect", text)
    add_rig_option(parser)
    add = parser.add_argument
    add("--block", metavar="NAME", help="default: the one under way, or else a new one")
    add("--lesion-made", action="store_true", help="you have made the next lesion, and it has cooled")
    add(
        "--skip",
        action="store_true",
        help="you made the next lesion though the last acquisition is unfinished",
    )
    add("--plan", type=Path, metavar="PLAN", help="a plan file with one sonication for each lesion")
    add("--arm", action="store_true", help="let the plan emit HIFU")
    text = "wait after each of the plan's lesions, with the laser off (default: 60)"
    add("--settle-s", type=options.between(float, 0, 3600, "s"), default=60.0, metavar="S", help=text)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if bool(args.plan) != args.arm:
        raise ValueError("--plan and --arm go together: HIFU is emitted only with both")
    if args.arm and not args.block:
        raise ValueError("--arm needs --block: name the tissue that is in the bath")
    from ...control.plan import load_plan
    from ...study.schedule import current_block, next_steps, remaining
    from ...study.store import Study

    study = Study(args.study)
    block = args.block or current_block(study)
    steps = next_steps(study, block, args.plan and load_plan(args.plan), args.lesion_made, args.skip)
    run_steps(study, args.rig, steps, args.settle_s)
    if left := remaining(study, block):
        print(f"Saved {steps[-1].acquisition}.")
        print(f"Make lesion {left[0].name}, let it cool, and collect again with --lesion-made.")
    else:
        print(f"{block} is complete. Cut it along the imaging plane, photograph it, and label it.")
