"""lesionscope study add"""

import argparse
from pathlib import Path

from .. import options
from ._shared import study_parser


def add_parser(subparsers: options.Subparsers) -> None:
    parser = study_parser(subparsers, "add", "add frames of a recording to a study, to be labelled")
    parser.add_argument("recording", type=Path, metavar="RECORDING", help="its folder")
    parser.add_argument("--block", required=True, metavar="NAME", help="one name for one piece of tissue")
    when = parser.add_mutually_exclusive_group().add_argument
    seconds = options.between(float, 0.05, 86400, "s")
    when("--at", type=options.numbers(seconds), metavar="S,S", help="times from the recording's start")
    when("--every", type=seconds, default=10.0, metavar="S", help="back from its end (default: 10)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from ...recording.reader import Recording
    from ...study.importing import add_frames
    from ...study.store import Study

    study, added = Study(args.study), 0
    with Recording(args.recording) as recording:
        times_s = args.at or np.arange(recording.end_s - recording.start_s, 0, -args.every).tolist()
        for acquisition in add_frames(study, recording, args.block, times_s):
            added += 1
            print(f"Added {acquisition}")
    print(f"{added} new frame(s) to label")
