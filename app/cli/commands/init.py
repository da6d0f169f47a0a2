"""lesionscope init"""

import argparse
from pathlib import Path

from ...common.writing import check_output, replacing
from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "write a commented rig file to fill in"
    parser = subparsers.add_parser("init", help=text, description=text)
    parser.add_argument("file", nargs="?", type=Path, default=Path("rig.toml"), help="default: rig.toml")
    options.add_overwrite_option(parser, "the file")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...control.template import PAPERS_RIG, rig_text

    text = rig_text({role: {"driver": driver} for role, driver in PAPERS_RIG.items()})
    check_output(args.file, overwrite=args.overwrite)
    with replacing(args.file) as scratch:
        scratch.write_text(text, "utf-8")
    print(
        f"Wrote {args.file}. Fill in the addresses and calibration, then run: lesionscope check {args.file}"
    )
