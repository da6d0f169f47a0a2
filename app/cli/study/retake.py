"""lesionscope study retake"""

import argparse

from .. import options
from ._shared import add_rig_option, run_steps, study_parser


def add_parser(subparsers: options.Subparsers) -> None:
    text = "take some wavelengths of a block's latest acquisition again; the old takes are kept"
    parser = study_parser(subparsers, "retake", text)
    add_rig_option(parser)
    parser.add_argument("--block", required=True, metavar="NAME", help="it must be as it was last imaged")
    parser.add_argument("--wavelengths", type=options.wavelength_list, required=True, metavar="NM,NM")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...study.schedule import retake_step
    from ...study.store import Study, list_nm

    study = Study(args.study)
    step = retake_step(study, args.block, args.wavelengths)
    run_steps(study, args.rig, [step])
    print(f"Saved a new take of {step.acquisition} at {list_nm(step.wavelengths_nm)}.")
