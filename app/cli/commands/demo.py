"""lesionscope demo"""

import argparse

from .. import options
from ._preset import add_preset_option


def add_parser(subparsers: options.Subparsers) -> None:
    text = "watch three lesions grow in a simulated block; needs no hardware"
    parser = subparsers.add_parser("demo", help=text, description=text)
    parser.add_argument("--seed", type=options.seed, help="which block (default: a fresh one)")
    add_preset_option(parser)
    options.add_simulated_wavelengths(parser, "; the paper's pair is 780,775")
    parser.add_argument("--model", default="live", help="live (default), paper, or an ONNX file")
    options.add_live_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    options.check_live_options(args)
    from ..demo import run_demo

    figures = run_demo(
        args.seed,
        args.wavelengths,
        args.model,
        args.seconds,
        preset=args.preset,
        headless=args.headless,
        record=args.record,
        extras=options.extras_from(args),
    )
    if args.headless or args.json:
        options.print_figures(figures, args.json)
