"""What the commands that fill a study have in common."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .. import options

if TYPE_CHECKING:
    from ...study.schedule import Step
    from ...study.store import Design, Study

count = options.between(int, 1, 1000)


def study_parser(subparsers: options.Subparsers, name: str, text: str) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(name, help=text, description=text)
    parser.add_argument("study", type=Path, metavar="STUDY", help="the study's folder")
    return parser


def add_design_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--blocks", type=options.between(int, 1, 10_000), metavar="N", help="of tissue (default: 19)")
    text = "a list, or FIRST:LAST:STEP (default: 690:950:5)"
    add("--wavelengths", dest="wavelengths_nm", type=options.wavelength_list, metavar="NM,NM", help=text)
    add("--averages", type=count, metavar="N", help="frames of each wavelength (default: 100)")
    add(
        "--fewer-averages",
        type=lambda text: () if text == "none" else options.numbers(count)(text),
        metavar="N,N",
        help='kept as well, to train for live frames (default: 1,8), or "none"',
    )


def design_from(args: argparse.Namespace, simulated: bool = False) -> "Design":
    from ...study.store import Design

    names = ("blocks", "lesions", "wavelengths_nm", "averages", "fewer_averages")
    given = {name: value for name in names if (value := getattr(args, name, None)) is not None}
    return Design(simulated=simulated, **given)


def add_rig_option(parser: argparse.ArgumentParser) -> None:
    text = "the rig file, of real instruments or from lesionscope sim"
    parser.add_argument("--rig", type=Path, required=True, metavar="RIG", help=text)


def run_steps(study: "Study", rig_file: Path, steps: list["Step"], settle_s: float = 0.0) -> None:
    import sys

    from tqdm import tqdm

    from ...control.rig import load_rig
    from ...study.collect import Collector

    rig = load_rig(rig_file)
    frames = study.design.averages * sum(len(step.wavelengths_nm) for step in steps)
    with tqdm(desc="Collecting", total=frames, unit="frame", mininterval=1, smoothing=0) as bar:
        Collector(study, rig, lambda text: bar.write(text, sys.stderr), bar.update).carry_out(steps, settle_s)
