"""lesionscope check"""

import argparse
from pathlib import Path

from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "test each of a rig's links, without emitting or moving"
    parser = subparsers.add_parser("check", help=text, description=text)
    parser.add_argument("rig", type=Path, metavar="RIG.toml")
    parser.add_argument("--plan", type=Path, metavar="PLAN.toml", help="also check that the rig may run this")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...control.checkup import check_rig
    from ...control.plan import check_plan_file, load_plan
    from ...control.rig import load_rig

    rig = load_rig(args.rig)
    if args.plan:
        check_plan_file(load_plan(args.plan), rig)
    findings = check_rig(rig)
    if rig.simulated:
        print("SIMULATION")
    for verdict, subject, text in findings:
        print(f"{verdict:5}{subject:9}{text}")
    failed = [finding.subject for finding in findings if finding.verdict == "FAIL"]
    if failed:
        raise OSError(f"the rig is not ready: fix the {', '.join(failed)}")
