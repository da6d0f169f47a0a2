"""lesionscope replay"""

import argparse
from contextlib import closing
from pathlib import Path

from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "play a recording back, or reprocess it; reaches no instrument"
    parser = subparsers.add_parser("replay", help=text, description=text)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a recording")
    parser.add_argument("--model", help="live, paper or an ONNX file, in place of the recorded model")
    parser.add_argument(
        "--sound-speed", type=options.sound_speed, metavar="M_PER_S", help="in place of the recorded one"
    )
    parser.add_argument(
        "--headless", action="store_true", help="reprocess every shot, and compare with the recorded maps"
    )
    parser.add_argument("--json", action="store_true", help="with --headless: print one JSON object")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.headless:
        from ...recording.changes import Changes
        from ...recording.reprocess import reprocess

        options.print_figures(reprocess(args.folder, Changes(args.model, args.sound_speed)), args.json)
        return
    if args.json:
        raise ValueError("--json goes with --headless")
    from ...gui.application import create_application
    from ...recording.player import Player

    with closing(Player(args.folder)) as player:
        player.reprocess(args.model, args.sound_speed)
        create_application()
        from ...gui.console.launch import show_until_closed
        from ...gui.console.replay import ReplayConsole

        show_until_closed(ReplayConsole(player))
