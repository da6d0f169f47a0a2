"""lesionscope train"""

import argparse
from pathlib import Path

from .. import options

BUDGETS = {"live": (300, 5000), "paper": (60, 2000)}  # blocks, steps


def add_parser(subparsers: options.Subparsers) -> None:
    text = "train an ablation network on simulated blocks (needs the train extra)"
    parser = subparsers.add_parser("train", help=text, description=text)
    parser.add_argument("network", choices=BUDGETS, help="our fast network, or the CNN of Wu et al.")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the ONNX file to write")
    parser.add_argument("--wavelengths", type=options.wavelengths, default=(780.0, 775.0), metavar="NM,NM")
    parser.add_argument("--blocks", type=options.between(int, 1, 5000), help="how many to simulate")
    parser.add_argument("--steps", type=options.between(int, 1, 10**7), help="how many batches to train on")
    parser.add_argument("--seed", type=options.seed, default=0)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    options.require_extra("train", "torch", "onnx", "onnxscript", "safetensors")
    import numpy as np
    from tqdm import trange

    from ....models.card import Card
    from ....models.catalogue import listed
    from ....models.training import ablation
    from ...storage.atomic import replacing
    from ...study import simulate

    live, wavelengths_nm = args.network == "live", args.wavelengths
    blocks, steps = args.blocks or BUDGETS[args.network][0], args.steps or BUDGETS[args.network][1]
    work = args.output.with_suffix(".work") / f"{args.network}-{listed(wavelengths_nm, '-')}-{args.seed}"
    work.mkdir(parents=True, exist_ok=True)
    examples = []
    for block in trange(blocks, desc="Simulating", unit="block", mininterval=2):
        if not (path := work / f"{block}.npz").exists():
            seed = simulate.FIRST_TRAINING_SEED * (args.seed + 1) + block
            if live:
                made = [ablation.live_example(*frame) for frame in simulate.live_frames(seed, wavelengths_nm)]
            else:
                frames = simulate.settled_frames(seed, wavelengths_nm)
                made = [ablation.paper_example(i, simulate.with_unlabelled_band(t)) for i, t in frames]
            with replacing(path) as scratch:
                np.savez(scratch, features=[each[0] for each in made], targets=[each[1] for each in made])
        with np.load(path) as stored:
            examples += zip(stored["features"], stored["targets"], strict=True)
    card = Card(
        name=args.output.stem,
        task="ablation",
        preprocessing="pooled" if live else "max_normalised",
        shape=simulate.GRID.shape,
        pixel_mm=simulate.GRID.pixel_mm,
        wavelengths_nm=wavelengths_nm,
        simulated=True,
        trained_on=f"{len(examples)} frames of {blocks} simulated blocks",
        command=f"lesionscope train {args.network} --wavelengths {listed(wavelengths_nm)} --blocks {blocks} "
        f"--steps {steps} --seed {args.seed} -o {args.output.name}",
    )
    train = ablation.train_live if live else ablation.train_paper
    train(examples, card, args.output, steps, args.seed, work / f"{blocks}-{steps}.safetensors")
    print(f"Wrote {args.output}")
