"""lesionscope init"""

import argparse
from pathlib import Path

from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "write a commented rig file to fill in"
    parser = subparsers.add_parser("init", help=text, description=text)
    parser.add_argument("file", nargs="?", type=Path, default=Path("rig.toml"), help="default: rig.toml")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...control.template import PAPERS_RIG, rig_text

    text = rig_text({role: {"driver": driver} for role, driver in PAPERS_RIG.items()})
    if args.file.exists():
        raise FileExistsError(f"{args.file} exists already, and is left as it is")
    with args.file.open("x", encoding="utf-8") as file:
        file.write(text)
    print(
        f"Wrote {args.file}. Fill in the addresses and calibration, then run: lesionscope check {args.file}"
    )
