"""lesionscope study window"""

import argparse
from pathlib import Path

from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "open a window with the status grid and a button for each of these commands"
    parser = subparsers.add_parser("window", help=text, description=text)
    parser.add_argument("study", nargs="?", type=Path, metavar="STUDY", help="the study's folder")
    parser.add_argument("--rig", type=Path, metavar="RIG", help="the rig file to collect with")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ...gui.application import create_application, run_window

    create_application()
    from ...gui.study import StudyWindow

    window = StudyWindow(path=args.study, rig=args.rig)
    return run_window(window)
