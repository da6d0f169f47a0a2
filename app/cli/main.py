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


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="lesionscope",
        description="Live photoacoustic lesion maps for HIFU ablation. For research, not clinical use.",
        epilog="New here? Try: lesionscope demo",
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
        parser.print_help()
        return 2
    try:
        return args.run(args) or 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except (ValueError, OSError, ImportError) as error:
        if args.traceback:
            raise
        print("lesionscope: error:", *str(error).split(), file=sys.stderr)
        return 1
