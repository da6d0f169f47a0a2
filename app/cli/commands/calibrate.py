"""lesionscope calibrate"""

import argparse
from pathlib import Path

from ...common.writing import check_output
from .. import options
from ._light import warning_of_light

GUIDE = """\
This makes one small test lesion where the HIFU head is now, and finds it in the image.
  1. Put a spare block under the head, with its surface about 3 mm above the expected focus.
     If that is deeper than the image, first set [field_of_view] in the rig file to hold it.
  2. Clear the laser area, and keep a hand near the hardware stop.
  3. Run this command again with --arm."""


def add_parser(subparsers: options.Subparsers) -> None:
    text = "find the HIFU focus in the image, with a guided test lesion"
    parser = subparsers.add_parser("calibrate", help=text, description=text)
    parser.add_argument("rig", type=Path, metavar="RIG.toml")
    parser.add_argument(
        "--arm", action="store_true", help="really emit; without it, only the steps are shown"
    )
    parser.add_argument(
        "--power-w", type=options.between(float, 0.01, 100, "W"), default=3.0, help="default: 3"
    )
    parser.add_argument("--time-s", type=options.between(float, 0.5, 10, "s"), default=2.0, help="default: 2")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.png", help="a picture of what changed")
    options.add_overwrite_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...control.plan import Plan, Sonication, check_plan
    from ...control.rig import load_rig

    rig = load_rig(args.rig)
    sonication = Sonication(power_w=args.power_w, max_time_s=args.time_s, cooling_s=0)
    plan = Plan(test_lesion=True, sonication=(sonication,))
    check_plan(plan, rig)
    if not args.arm:
        print(GUIDE)
        return
    if args.output:
        _check_picture_path(args.output, args.overwrite)
    from ...formats.reports.focus import save_focus
    from ...imaging.hot_spot import locate_focus
    from ...pipeline.calibration import heat_and_compare

    if rig.simulated:
        print("SIMULATION")
    with warning_of_light(rig):
        change, grid = heat_and_compare(rig, plan)
    focus_mm = locate_focus(change, grid)
    print(f"Cut the block to check the lesion's depth, then put this under [calibration] in {args.rig}:")
    print(f"focus_mm = {list(focus_mm)}")
    if args.output:
        save_focus(change, grid, focus_mm, rig.simulated, args.output)


def _check_picture_path(path: Path, overwrite: bool) -> None:
    """Before any tissue is burnt."""
    if path.suffix.lower() != ".png" or not path.parent.is_dir():
        raise ValueError(f"{path} must be a .png file in a folder that exists")
    check_output(path, overwrite=overwrite)
