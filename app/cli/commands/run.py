"""lesionscope run"""

import argparse
from pathlib import Path

from .. import options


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
    if args.arm and not (args.plan and args.headless):
        raise ValueError("--arm needs --plan and --headless; in the window, press Arm")
    if args.listen and not args.keys:
        raise ValueError("--listen needs --keys: make them with `lesionscope keys DIR`")
    if not args.listen and (args.keys or args.remote_processor):
        raise ValueError("--keys and --remote-processor need --listen")
    if args.remote_processor and args.provider:
        raise ValueError("with --remote-processor, give --provider to `lesionscope processor`")
    from ...control.plan import check_plan_file, load_plan
    from ...control.rig import load_rig
    from ...pipeline.headless import drive, say
    from ...pipeline.remote.keys import load_keys
    from ...pipeline.remote.messages import GatewaySettings
    from ...pipeline.session import default_log, launch

    rig, plan, seconds = load_rig(args.rig), args.plan and load_plan(args.plan), args.seconds
    if args.arm:
        check_plan_file(plan, rig)
    options.check_live_options(args)
    gateway = args.listen and GatewaySettings(
        args.listen, load_keys(args.keys, "controller"), args.remote_processor
    )
    with launch(options.extras_from(args, gateway)) as processes:
        client = processes.connect(rig, record=args.record, log=args.log or default_log())
        say(processes.whereabouts())
        if args.remote_processor:
            say("Imaging waits for `lesionscope processor` to connect.")
        if args.headless:
            if rig.simulated:
                say("SIMULATION")
            if not rig.imaging.model:
                say("No model is named, so there are no lesion maps. To train one, see `lesionscope study`.")
            if plan and not args.arm:
                seconds = seconds or sum(each.max_time_s for each in plan.sonication)
                say(f"Without --arm, this only images, for {seconds:g} s.")
            figures = drive(client, plan if args.arm else None, seconds)
        else:
            from ...gui.application import create_application

            create_application()
            from ...gui.console.launch import run_console

            figures = run_console(client, rig=rig, plan=plan, seconds=seconds)
    if args.headless or args.json:
        options.print_figures(
            {"simulated": rig.simulated, "provider": client.status.provider} | figures.report(), args.json
        )
