"""lesionscope view"""

import argparse
from contextlib import closing

from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "watch a run on another computer; it cannot command the rig"
    parser = subparsers.add_parser("view", help=text, description=text)
    options.add_remote_options(parser, "viewer")
    options.add_watch_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...pipeline.headless import say
    from ...pipeline.remote.keys import load_keys
    from ...pipeline.remote.viewer import Viewer, watch

    keys = load_keys(args.keys, "viewer")
    options.check_live_options(args)
    with closing(Viewer(args.address, keys)) as viewer:
        viewer.wait()
        simulated = bool(viewer.status.setup and viewer.status.setup.simulated)
        if args.headless:
            if simulated:
                say("SIMULATION")
            figures = watch(viewer, args.seconds)
        else:
            from ...gui.console.viewer import run_viewer

            figures = run_viewer(viewer, args.seconds)
    if args.headless or args.json:
        facts = {"simulated": simulated, "provider": viewer.status.provider}
        options.print_figures(facts | figures.report() | {"maps_dropped": viewer.maps_dropped}, args.json)
