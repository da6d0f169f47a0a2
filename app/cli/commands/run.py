"""lesionscope run"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .. import options
from ._light import warning_of_light

if TYPE_CHECKING:
    from ...control.plan import Plan
    from ...control.rig import Rig
    from ...pipeline.client import Client
    from ...pipeline.figures import Figures
    from ...pipeline.remote.messages import GatewaySettings


def add_parser(subparsers: options.Subparsers) -> None:
    text = "operate the rig that a file describes"
    parser = subparsers.add_parser("run", help=text, description=text)
    parser.add_argument("rig", type=Path, metavar="RIG.toml")
    parser.add_argument("--plan", type=Path, metavar="PLAN.toml", help="the sonications to make")
    parser.add_argument(
        "--arm", action="store_true", help="with --headless, carry the plan out; otherwise it only images"
    )
    parser.add_argument(
        "--log", type=Path, metavar="FILE", help="append the log here (default: in your user's log folder)"
    )
    options.add_live_options(parser)
    add = parser.add_argument_group("other computers").add_argument
    add(
        "--listen", type=options.address, metavar="HOST:PORT", help="serve viewers at this computer's address"
    )
    add("--keys", type=Path, metavar="FILE", help="controller.key, from `lesionscope keys`")
    add("--remote-processor", action="store_true", help="leave the maps to `lesionscope processor`")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    _check_options(args)
    from ...control.plan import check_plan_file, load_plan
    from ...control.rig import load_rig
    from ...pipeline.headless import say
    from ...pipeline.session import default_log, launch

    rig = load_rig(args.rig)
    plan = load_plan(args.plan) if args.plan else None
    if plan and args.arm:
        check_plan_file(plan, rig)
    options.check_live_options(args)
    with warning_of_light(rig), launch(options.extras_from(args, _gateway(args))) as processes:
        client = processes.connect(rig, record=args.record, log=args.log or default_log())
        say(processes.whereabouts())
        if args.remote_processor:
            say("Imaging waits for `lesionscope processor` to connect.")
        if args.headless:
            figures = _run_headless(client, rig, plan, args.arm, args.seconds)
        else:
            figures = _run_window(client, rig, plan, args.seconds)
    if args.headless or args.json:
        about_run = {"simulated": rig.simulated, "provider": client.status.provider}
        options.print_figures(about_run | figures.report(), args.json)


def _check_options(args: argparse.Namespace) -> None:
    if args.arm and not (args.plan and args.headless):
        raise ValueError("--arm needs --plan and --headless; in the window, press Arm")
    if args.listen and not args.keys:
        raise ValueError("--listen needs --keys: make them with `lesionscope keys DIR`")
    if not args.listen and (args.keys or args.remote_processor):
        raise ValueError("--keys and --remote-processor need --listen")
    if args.remote_processor and args.provider:
        raise ValueError("with --remote-processor, give --provider to `lesionscope processor`")


def _gateway(args: argparse.Namespace) -> "GatewaySettings | None":
    """How to serve other computers, if that was asked for."""
    from ...pipeline.remote.keys import load_keys
    from ...pipeline.remote.messages import GatewaySettings

    if not args.listen:
        return None
    return GatewaySettings(args.listen, load_keys(args.keys, "controller"), args.remote_processor)


def _run_headless(
    client: "Client", rig: "Rig", plan: "Plan | None", arm: bool, seconds: float | None
) -> "Figures":
    from ...control.plan import laid_out
    from ...pipeline.headless import drive, say

    if rig.simulated:
        say("SIMULATION")
    if not rig.imaging.model:
        say("No model is named, so there are no lesion maps. To train one, see `lesionscope study`.")
    if plan and not arm:
        seconds = seconds or sum(sonication.max_time_s for sonication in laid_out(plan).sonication)
        say(f"Without --arm, this only images, for {seconds:g} s.")
    return drive(client, plan if arm else None, seconds)


def _run_window(client: "Client", rig: "Rig", plan: "Plan | None", seconds: float | None) -> "Figures":
    from ...gui.application import create_application

    create_application()
    from ...gui.console.launch import run_console

    return run_console(client, rig=rig, plan=plan, seconds=seconds)
