"""lesionscope processor"""

import argparse
import os

from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "make the maps for a run on another computer, until Ctrl-C"
    parser = subparsers.add_parser("processor", help=text, description=text)
    options.add_remote_options(parser, "processor")
    options.add_provider_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads would spin
    from ...pipeline.remote.keys import load_keys
    from ...pipeline.session import checked_provider

    keys, provider = load_keys(args.keys, "processor"), checked_provider(args.provider)
    from ...pipeline.remote.processor import serve_runs

    serve_runs(args.address, keys, provider)
