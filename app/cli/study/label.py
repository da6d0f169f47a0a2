"""lesionscope study label"""

import argparse
from pathlib import Path

from .. import options
from ._shared import study_parser


def add_parser(subparsers: options.Subparsers) -> None:
    text = "paint labels in a window or, with --mask or --photo, attach files without one"
    parser = study_parser(subparsers, "label", text)
    add = parser.add_argument
    add("--block", metavar="NAME")
    add(
        "--acquisition", metavar="N", help="0 is before ablation, 1 after the first lesion; or a frame's name"
    )
    add("--mask", type=Path, metavar="PNG", help="white is ablated, black is not, and grey 128 is unlabelled")
    add("--photo", type=Path, metavar="IMAGE", help="of the block's cross-section")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int | None:
    from ...study.masks import describe, read_mask
    from ...study.photograph import add_photograph
    from ...study.store import Study

    study = Study(args.study)
    if args.mask and not (args.block and args.acquisition):
        raise ValueError("--mask needs --block and --acquisition")
    if (args.photo or args.acquisition) and not args.block:
        raise ValueError("say which block with --block")
    chosen = [
        each
        for each in study.acquisitions(args.block)
        if each.wavelengths_nm and args.acquisition in (None, each.name)
    ]
    if not chosen:
        where = "/".join(filter(None, (args.block, args.acquisition))) or args.study
        raise ValueError(f"{where} has no images to label: see lesionscope study status")
    if args.mask or args.photo:
        labels = read_mask(args.mask, study.grid.shape) if args.mask else None
        if args.photo:
            add_photograph(study, args.block, args.photo)
            print(f"Added the photograph of {args.block}")
        if labels is not None:
            print(f"Wrote {chosen[0].add_labels(labels)}: {describe(labels, study.grid.pixel_mm)}")
        return None
    from ...gui.application import create_application, run_window

    create_application()
    from ...gui.study import Labeller

    window = Labeller(study, chosen[0])
    return run_window(window)
