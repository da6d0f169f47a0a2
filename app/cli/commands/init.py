"""lesionscope init"""

import argparse
from pathlib import Path

from ...common.writing import check_output, replacing
from ...control.presets import preset_tables
from .. import options
from ._preset import add_preset_option


def add_parser(subparsers: options.Subparsers) -> None:
    text = "write a commented rig file to fill in"
    parser = subparsers.add_parser("init", help=text, description=text)
    parser.add_argument("file", nargs="?", type=Path, default=Path("rig.toml"), help="default: rig.toml")
    add_preset_option(parser)
    options.add_overwrite_option(parser, "the file")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...control.template import rig_text

    text = rig_text(preset_tables(args.preset))
    check_output(args.file, overwrite=args.overwrite)
    with replacing(args.file) as scratch:
        scratch.write_text(text, "utf-8")
    print(
        f"Wrote {args.file}. Fill in the addresses and calibration, then run: lesionscope check {args.file}"
    )
