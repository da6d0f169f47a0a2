"""lesionscope keys"""

import argparse
from pathlib import Path

from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "make the keys that let other computers process or view a run"
    parser = subparsers.add_parser("keys", help=text, description=text)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...pipeline.remote.keys import make_keys

    uses = ("run RIG.toml --listen", "processor", "view")
    for path, use in zip(make_keys(args.folder), uses, strict=True):
        print(f"{path}, for: lesionscope {use} HOST:PORT --keys {path.name}")
    print("Each is a secret. Copy it only to the computers that play that part.")
