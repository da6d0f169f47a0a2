"""`lesionscope breast-benchmark`: the figures of docs/results.md."""

import argparse
from pathlib import Path

from ..options import Subparsers, between


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("breast-benchmark", help="score the breast methods beside their baselines")
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="FOLDER", help="with images/, masks/ and cases.csv")
    add("--model", type=Path, metavar="FILE", help="a network from train-breast, for the shipped one")
    add(
        "--hold-out",
        type=between(float, 0, 1),
        default=0.2,
        metavar="SHARE",
        help="score the groups that train-breast holds out at this share; 1 scores all (default 0.2)",
    )
    add("--confidence", type=between(float, 0.01, 0.99), help="as for the breast command")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--swarms", action="store_true", help="compare EPSO with standard PSO and k-means instead")
    instead("--fit-ranking", action="store_true", help="fit EPSO's ranking on the other groups instead")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...breast import benchmark
    from ...breast.dataset import read_sets
    from ...breast.outlining import Outliner

    sets = read_sets(args.folders)
    if args.fit_ranking:
        rest = [case for cases in sets.values() for case in cases if not case.held_out(args.hold_out)]
        for name, weight in benchmark.fit_ranking(rest).items():
            print(f'"{name}": {weight},')
        return
    for folder, cases in sets.items():
        if not (held := [case for case in cases if case.held_out(args.hold_out)]):
            raise ValueError(f"no group of {folder} is held out: raise --hold-out")
        print(f"{folder}: {len(held)} images of {len({case.group for case in held})} groups")
        if args.swarms:
            lines = benchmark.compare_swarms(held)
        else:
            lines = benchmark.compare_methods(held, Outliner(args.model, args.confidence))
        print(*(f"  {line}" for line in lines), sep="\n")
