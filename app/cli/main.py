"""Parse the command line, run the command, and turn a failure into one line."""

import argparse
import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..common.jobs import INTERRUPTED
from ..common.system import interrupt_when_terminal_closes
from . import commands
from .discovery import add_commands

USERS_ERRORS = (ValueError, OSError, ImportError)  # whose words say what is wrong, so no traceback is shown


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="lesionscope",
        description="Live photoacoustic lesion maps for HIFU ablation. For research, not clinical use.",
        epilog="New here? Try: lesionscope demo. With no command, a window offers the main ones.",
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    parser.add_argument("--traceback", action="store_true", help="show where an error was raised")
    add_commands(parser, commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # piped on Windows, it cannot hold every file's name
        sys.stdout.reconfigure(errors="backslashreplace")
    if argv is None:  # the process ends with the command, and a last collection after Numba takes 0.25 s
        atexit.register(gc.freeze)
        # A script's background job inherits a deaf ear for Ctrl-C, which must stop a rig all the same.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupt_when_terminal_closes()
    parser = build_parser()
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print(f"lesionscope {version('lesionscope')}")
        return 0
    if "run" not in args:
        from ..gui.application import has_screen

        if not has_screen():
            parser.print_help()
            return 2
        args.run = lambda _: _offer_commands(parser)
    try:
        return args.run(args) or 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except USERS_ERRORS as error:
        if args.traceback:
            raise
        print("lesionscope: error:", *str(error).split(), file=sys.stderr)
        return 1


def _offer_commands(parser: argparse.ArgumentParser) -> None:
    """Run each command that is chosen in the first window, which comes back afterwards with any error."""
    from ..gui.application import create_application

    create_application()
    from ..gui.start.window import StartWindow

    window = StartWindow()
    problem = None
    while arguments := window.choose(problem):
        args = parser.parse_args(arguments)
        try:
            args.run(args)
            problem = None
        except USERS_ERRORS as error:
            problem = str(error)
