"""lesionscope study select"""

import argparse

from .. import options
from ._shared import study_parser

SHOWN = 10


def add_parser(subparsers: options.Subparsers) -> None:
    parser = study_parser(subparsers, "select", "rank the wavelengths by how well they tell ablated tissue")
    parser.add_argument("--seed", type=options.seed, default=0, help="use the one that you will train with")
    parser.add_argument("--json", action="store_true", help="print the whole ranking as one JSON object")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import msgspec

    from ....models.catalogue import listed
    from ...study.samples import BalancedPixels, StoredBlocks, split
    from ...study.select import select
    from ...study.status import counted
    from ...study.store import Study

    study = Study(args.study)
    source = StoredBlocks(study, study.wavelengths_nm)
    blocks, held = split(list(source.blocks), args.seed)
    found = select(
        BalancedPixels.draw(source, blocks, study.wavelengths_nm, args.seed), study.wavelengths_nm, args.seed
    )
    if args.json:
        options.print_figures({"simulated": study.simulated, **msgspec.to_builtins(found)}, as_json=True)
        return
    used = counted(len(blocks), "simulated block" if study.simulated else "block")
    print(f"From {used}. Not looked at, as training holds them out: {', '.join(held)}.\n")
    print("The paper's forward search, for per-pixel classifiers:")
    for count, (nm, error) in enumerate(zip(found.order_nm[:SHOWN], found.errors, strict=False), 1):
        print(f"  {count:2}  {nm:5g} nm  error {error:6.2%}")
    print(f"  Stopping when the error no longer falls keeps {found.kept} of {len(found.order_nm)}.\n")
    print("The best pairs for the live network:")
    for pair in found.best_pairs:
        print(f"  {listed(pair.wavelengths_nm):9}  error {pair.error:6.2%}")
    if pair := found.paper_pair:
        print(f"  The paper's pair, {listed(pair.wavelengths_nm)}, has {pair.error:.2%}.")
