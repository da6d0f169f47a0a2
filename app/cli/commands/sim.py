"""lesionscope sim"""

import argparse
from pathlib import Path

from .. import options
from ._preset import add_preset_option

DRIVERS = {
    "laser": ("quantel", "free_running"),
    "tuner": ("galil", "ekspla", "fixed", "manual"),
    "hifu": ("keysight33500", "tektronix_afg"),
    "stage": ("ensemble", "manual"),
}


def _timed_fault(text: str) -> tuple[float, str, str]:
    """An argument type, which gives the fields of a `TimedFault`."""
    role, fault, seconds = text.split(":")
    return options.between(float, 0, 86400, "s")(seconds), role, fault


_timed_fault.__name__ = "ROLE:FAULT:SECONDS"  # argparse names the type in its error


def add_parser(subparsers: options.Subparsers) -> None:
    text = "run the instruments' emulators alone, until interrupted"
    parser = subparsers.add_parser("sim", help=text, description=text)
    parser.add_argument("folder", type=Path, metavar="DIR", help="for rig.toml, plan.toml and events.jsonl")
    parser.add_argument("--seed", type=options.seed, help="which block (default: a fresh one)")
    add_preset_option(parser)
    parser.add_argument("--timer", action="store_true", help="a DG645 times the Q-switch, not the scanner")
    for role, drivers in DRIVERS.items():
        parser.add_argument(f"--{role}", choices=drivers, help="default: the preset's")
    parser.add_argument(
        "--warm-up",
        type=options.between(float, 0, 600, "s"),
        default=1.0,
        metavar="S",
        help="of the laser (default: 1)",
    )
    parser.add_argument(
        "--fault",
        type=_timed_fault,
        action="append",
        default=[],
        metavar="ROLE:FAULT:SECONDS",
        help="inject a fault this long after the first laser pulse, such as hifu:cut:5; may be repeated",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...simulation.standalone import TimedFault, serve

    faults = [TimedFault(*fields) for fields in args.fault]
    drivers = {role: getattr(args, role) for role in DRIVERS if getattr(args, role)}
    serve(args.folder, args.seed, faults, args.preset, timer=args.timer, warm_up_s=args.warm_up, **drivers)
