"""lesionscope sim"""

import argparse
from pathlib import Path

from .. import options


def _fault(text: str) -> tuple[float, str, str]:
    role, fault, seconds = text.split(":")
    return options.between(float, 0, 86400, "s")(seconds), role, fault


_fault.__name__ = "ROLE:FAULT:SECONDS"


def add_parser(subparsers: options.Subparsers) -> None:
    text = "run the instruments' emulators alone, until interrupted"
    parser = subparsers.add_parser("sim", help=text, description=text)
    parser.add_argument("folder", type=Path, metavar="DIR", help="for rig.toml, plan.toml and events.jsonl")
    parser.add_argument("--seed", type=options.seed, help="which block (default: a fresh one)")
    parser.add_argument("--timer", action="store_true", help="a DG645 times the Q-switch, not the scanner")
    parser.add_argument("--tuner", choices=("galil", "ekspla"), default="galil")
    parser.add_argument(
        "--warm-up",
        type=options.between(float, 0, 600, "s"),
        default=1.0,
        metavar="S",
        help="of the laser (default: 1)",
    )
    parser.add_argument(
        "--fault",
        type=_fault,
        action="append",
        default=[],
        metavar="ROLE:FAULT:SECONDS",
        help="inject a fault this long after the first laser pulse, such as hifu:cut:5; may be repeated",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...simulation.standalone import serve

    serve(args.folder, args.seed, args.fault, timer=args.timer, tuner=args.tuner, warm_up_s=args.warm_up)
