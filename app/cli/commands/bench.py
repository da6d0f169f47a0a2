"""lesionscope bench"""

import argparse
from collections.abc import Callable

from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "time each stage, and say whether this computer keeps up with the laser"
    parser = subparsers.add_parser("bench", help=text, description=text)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=run)
    others = parser.add_subparsers(title="other benchmarks", metavar="[closed-loop | line]")
    text = "ablate simulated blocks to target depths with the real stopping rule"
    _add_block_options(others.add_parser("closed-loop", help=text, description=text), run_closed_loop)
    text = "make a 15 mm line, 4 mm deep, in simulated blocks with the real procedure"
    _add_block_options(others.add_parser("line", help=text, description=text), run_line)


def _add_block_options(parser: argparse.ArgumentParser, run: Callable[[argparse.Namespace], None]) -> None:
    add = parser.add_argument
    add("--blocks", type=options.between(int, 1, 1000), default=10, help="default: 10")
    options.add_simulated_wavelengths(parser)
    add("--model", default="live", help="live (default), paper, or an ONNX file")
    add("--seed", type=options.seed, default=0, help="which blocks (default: 0)")
    add("--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object")
    parser.set_defaults(run=run)


def run_closed_loop(args: argparse.Namespace) -> None:
    from ...simulation.closed_loop import closed_loop

    options.print_figures(closed_loop(args.blocks, args.seed, args.wavelengths, args.model), args.json)


def run_line(args: argparse.Namespace) -> None:
    from ...simulation.line import line_benchmark

    options.print_figures(line_benchmark(args.blocks, args.seed, args.wavelengths, args.model), args.json)


def run(args: argparse.Namespace) -> None:
    from ...simulation.stages import LABELS, time_stages

    figures = time_stages()
    if args.json:
        options.print_figures(figures, as_json=True)
        return
    for name, label in LABELS.items():
        print(f"{figures[name]:7.2f} ms  {label}")
    verdict = "keeps up" if figures["keeps_up"] else "does NOT keep up"
    print(f"This computer {verdict} with a 20 Hz laser: it can make {figures['max_maps_per_s']:.0f} maps/s.")
