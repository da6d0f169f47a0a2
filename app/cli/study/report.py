"""lesionscope study report"""

import argparse
import shlex
from pathlib import Path

from ...common.writing import check_output
from ...study.recipe import PRESETS
from .. import options
from . import _learning
from ._shared import study_parser


def add_parser(subparsers: options.Subparsers) -> None:
    text = "train and score every method, and write the paper's tables as HTML (needs the train extra)"
    add = (parser := study_parser(subparsers, "report", text)).add_argument
    text = "the page to write; its models go in the folder FILE-models"
    add("-o", "--output", type=Path, required=True, metavar="FILE", help=text)
    add("--preset", choices=PRESETS, default="quick", help="the training budget (default quick)")
    add("--own-order", action="store_true", help="take the best 5 to 2 wavelengths from this study's search")
    add("--seed", type=options.seed, default=0, help="which blocks are held out (default 0)")
    add("--overwrite", action="store_true", help="replace FILE and its models if they exist")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...study.store import Study

    check_output(args.output, overwrite=args.overwrite)
    folder = args.output.with_name(f"{args.output.stem}-models")
    if any(folder.glob("*.onnx")) and not (args.overwrite or any(folder.glob("*.checkpoint"))):
        raise FileExistsError(f"{folder} holds models: choose another name, or pass --overwrite")
    study = Study(args.study)
    study.labelled()
    _learning.require_training()
    from ...study.compare import compare
    from ...study.report import write_report

    words = ["lesionscope", "study", "report", args.study.resolve().name, "-o", args.output.name]
    words += ["--preset", args.preset, "--seed", str(args.seed)] + ["--own-order"] * args.own_order
    comparison = compare(study, args.preset, args.seed, args.own_order, folder, shlex.join(words), print)
    write_report(comparison, args.output)
    print(f"Wrote {args.output}, and the models in {folder}")
