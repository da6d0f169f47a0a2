"""lesionscope study score"""

import argparse

from ...study.recipe import PAPER_ORDER_NM
from .. import options
from . import _learning
from ._shared import count


def add_parser(subparsers: options.Subparsers) -> None:
    text = "score the shipped models, and QDA, on fresh simulated blocks"
    parser = subparsers.add_parser("score", help=text, description=text)
    add = parser.add_argument
    add("--simulate", type=count, required=True, metavar="BLOCKS", help="how many to score")
    add("--seed", type=options.seed, default=0, help="which blocks (default 0)")
    add("--wavelengths", type=options.wavelengths, default=PAPER_ORDER_NM[:2], metavar="NM,NM")
    frames = parser.add_mutually_exclusive_group().add_argument
    frames("--averages", type=count, default=100, metavar="N", help="of settled tissue (default 100)")
    frames("--live", action="store_true", help="score shot sequences taken while the tissue heats")
    _learning.add_family(parser)
    add("--model", metavar="FILE", help="score this network alone, as `live`, in place of the shipped two")
    add("--json", action="store_true", help="print one JSON object, with 95%% intervals over blocks")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ....models.catalogue import find_model, listed, shipped_path
    from ...study.evaluate import FIGURES, UNREGISTERED
    from ...study.score import score

    networks = {"live": find_model(args.model or "live", args.wavelengths)}
    if not args.model and (paper := shipped_path("paper", args.wavelengths)).exists():
        networks = {"paper": paper} | networks
    frames = {"family": args.family, "averages": args.averages, "live": args.live}
    scores = score(networks, args.wavelengths, args.simulate, args.seed, **frames)
    if args.json:
        options.print_figures({**scores, "simulated": True}, as_json=True)
        return
    taken = "while heating" if args.live else f"at {args.averages} averages"
    print(f"{args.simulate} simulated blocks, {args.family} family, {listed(args.wavelengths)} nm, {taken}")
    widths = {method: max(len(method) + 2, 11) for method in scores}
    print(" " * 22 + "".join(method.rjust(width) for method, width in widths.items()))
    for name in (*FIGURES, UNREGISTERED, "time_ms"):
        cells = (_shown(scores[method][name]).rjust(width) for method, width in widths.items())
        print(f"{name:22}" + "".join(cells))


def _shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
