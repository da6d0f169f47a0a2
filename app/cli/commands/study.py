"""lesionscope study"""

from .. import options, study
from ..discovery import add_commands


def add_parser(subparsers: options.Subparsers) -> None:
    text = "collect and label your own blocks, train on them, and choose wavelengths"
    parser = subparsers.add_parser(
        "study",
        help=text,
        description=text,
        epilog="The usual order: new, collect, label, select, train, report. No rig? Begin with simulate.",
    )
    add_commands(parser, study, required=True)
